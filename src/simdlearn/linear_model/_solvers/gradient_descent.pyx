"""Batch gradient descent exactly as the textbooks give it, on the fused pass."""

cimport numpy as cnp
from libc.math cimport copysign, fabs, isfinite

import numpy as np

from ..._matrix import NotFiniteError
from .quasi_newton.curvature import reciprocal

cnp.import_array()


cdef inline double* checked(cnp.ndarray array) except NULL:
    if not (cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE):
        raise TypeError("Expected a contiguous array of float64.")
    return <double*>cnp.PyArray_DATA(array)


def gradient_descent(loss, penalty, start, double learning_rate, double tol, trace):
    """Take fixed steps until the gradient has shrunk to `tol` times its size at zero.

    Each term's gradient is measured against its size, so the test ignores the features' scale.
    Return the coefficients, and whether that happened.
    """
    cdef cnp.ndarray coef = np.zeros((loss.n_scores, loss.n_terms)), before
    sums = loss.evaluate(coef, True)
    if not np.isfinite(sums.gradient).all():
        raise NotFiniteError
    cdef const double[::1] l1 = np.zeros(loss.n_terms) if penalty.l1 is None else penalty.l1
    inverse_sizes = np.sqrt(reciprocal(sums.second_moment[0]))
    cdef const double[::1] l2 = penalty.l2, per_size = inverse_sizes
    cdef double rate = learning_rate / loss.class_totals.sum(), value, move, w
    cdef double small_move = tol * rate * np.linalg.norm(sums.gradient * inverse_sizes)
    cdef const double* gradient
    cdef const double* old
    cdef double* new
    cdef Py_ssize_t i, j, _k
    if start is not None:
        coef, sums = start, loss.evaluate(start, False)
    evaluate, record = loss.evaluate, trace.record
    for _ in range(trace.max_iter - len(trace.values)):
        before, coef = coef, cnp.PyArray_EMPTY(2, coef.shape, cnp.NPY_DOUBLE, False)
        gradient, old, new = checked(sums[1]), checked(before), checked(coef)
        value = move = i = 0
        for _k in range(coef.shape[0]):
            for j in range(coef.shape[1]):
                w = old[i] - rate * (gradient[i] + l2[j] * old[i])
                new[i] = w = copysign(max(fabs(w) - rate * l1[j], 0), w)
                value += l2[j] * w * w / 2 + l1[j] * fabs(w)
                move += ((w - old[i]) * per_size[j]) ** 2
                i += 1
        sums = evaluate(coef, False)
        value += <double>sums[0]
        if not isfinite(value):
            raise ValueError(
                f"Gradient descent diverged at learning_rate={learning_rate}. Lower it, "
                "or use the default solver, which needs none."
            )
        record(coef, value)
        if move < small_move * small_move:
            return coef, True
    return coef, False
