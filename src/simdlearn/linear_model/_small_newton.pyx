"""Newton's method without a line of Python in its loop, for problems that take microseconds.

It handles the plain case only. At the first sign of anything else, such as a singular Hessian or
separable classes, it hands its best point to the general solver.
"""

cimport numpy as cnp
from libc.math cimport fabs
from libc.string cimport memcpy, memset

from simdlearn._core.runtime cimport Index, Isa, active_isa, ceil_div
from simdlearn._matrix.logistic_pass cimport RowPass, Storage, doubles, new_doubles

cnp.import_array()


cdef extern from "kernels/small_system.h" namespace "simdlearn" nogil:
    const Index small_padding, small_system_limit

    cppclass SmallSystemKernels:
        void load(Isa)
        void weighted_gram(const double*, Index, Index, Index, const double*, double*)
        bint solve(double*, Index, Index, double, double*)

MAX_UNKNOWNS = small_system_limit

cdef enum:
    MAX_ITERATIONS = 20
    MAX_HALVINGS = 8

cdef double SMALLEST_PIVOT = 1e-11


cdef class System:
    """The Newton system, from a shifted and padded copy of the data."""

    cdef RowPass rows
    cdef SmallSystemKernels kernels
    cdef Index n, n_terms, n_scores, size, width, stride
    cdef cnp.ndarray memory
    cdef double* Z
    cdef double* weights
    cdef double* gram
    cdef double* H

    def __init__(self, RowPass rows):
        self.rows, self.n, self.n_terms = rows, rows.design.n_rows, rows.n_terms
        self.kernels.load(active_isa())
        self.n_scores, self.size = rows.n_scores, rows.n_scores * rows.n_terms
        self.width = small_padding * ceil_div(self.n_terms, small_padding)
        self.stride = small_padding * ceil_div(self.size, small_padding)
        self.memory = new_doubles(
            (self.n + self.width) * self.width + self.size * self.stride + self.n + 8
        )
        self.Z = <double*>((<size_t>doubles(self.memory) + 63) & ~(<size_t>63))
        self.gram = self.Z + self.n * self.width
        self.H = self.gram + self.width * self.width
        self.weights = self.H + self.size * self.stride

        cdef Index i, j, p = rows.design.n_features, row_step = rows.design.stride, step = 1
        cdef const double* shift = rows.design.shift
        cdef double* row
        if rows.design.storage == Storage.by_columns:
            row_step, step = step, row_step
        memset(self.Z, 0, self.n * self.width * sizeof(double))
        for i in range(self.n):
            row = self.Z + i * self.width
            if rows.design.single:
                for j in range(p):
                    row[j] = (<const float*>rows.design.values)[i * row_step + j * step] - shift[j]
            else:
                for j in range(p):
                    row[j] = (<const double*>rows.design.values)[i * row_step + j * step] - shift[j]
            if self.n_terms > p:
                row[p] = 1

    cdef void set_pair_gram(self, Index k, Index other) noexcept:
        """The Gram matrix with weights s p_k p_other. The one pair of a sigmoid is (0, 0)."""
        cdef const double* errors = self.rows.targets.errors
        cdef Index i, label
        for i in range(self.n):
            if k == other:
                self.weights[i] = fabs(errors[i]) * (1 - fabs(errors[i]))
            else:
                label = self.rows.targets.labels[i]
                self.weights[i] = errors[k * self.n + i] + (label == k)
                self.weights[i] *= errors[other * self.n + i] + (label == other)
        if self.rows.targets.weights:
            for i in range(self.n):
                self.weights[i] *= self.rows.targets.weights[i]
        self.kernels.weighted_gram(
            self.Z, self.n, self.n_terms, self.width, self.weights, self.gram
        )

    cdef void add_gram(self, Index k, Index other, double sign) noexcept:
        cdef double* block = self.H + (k * self.stride + other) * self.n_terms
        cdef Index i, j
        for i in range(self.n_terms):
            for j in range(i if k == other else 0, self.n_terms):
                block[i * self.stride + j] += sign * self.gram[max(i, j) * self.width + min(i, j)]

    cdef bint solve(self, const double* l2, double* x) noexcept:
        cdef Index K = self.n_scores, q = self.n_terms, k, other, j
        cdef double stiffness
        memset(self.H, 0, self.size * self.stride * sizeof(double))
        if K == 1:
            self.set_pair_gram(0, 0)
            self.add_gram(0, 0, 1)
        for k in range(K):
            for other in range(k + 1, K):
                self.set_pair_gram(k, other)
                self.add_gram(k, k, 1)
                self.add_gram(other, other, 1)
                self.add_gram(k, other, -1)
        for j in range(q):
            # The loss ignores a shift common to all classes. Resisting it changes no step.
            stiffness = self.H[j * (self.stride + 1)] if K > 1 else 0
            for k in range(1, K):
                stiffness = min(stiffness, self.H[(k * q + j) * (self.stride + 1)])
            for k in range(K):
                self.H[(k * q + j) * (self.stride + 1)] += l2[j]
                for other in range(k, K):
                    self.H[(k * q + j) * self.stride + other * q + j] += stiffness
        return self.kernels.solve(self.H, self.size, self.stride, SMALLEST_PIVOT, x)


cdef double objective(RowPass rows, const double* l2, const double* w, double* gradient) except? -1:
    cdef double value = rows.run(w, gradient, False)
    cdef Index _k, j, i = 0
    for _k in range(rows.n_scores):
        for j in range(rows.n_terms):
            value += l2[j] * w[i] * w[i] / 2
            gradient[i] += l2[j] * w[i]
            i += 1
    return value


def small_newton(loss, cnp.ndarray penalty, cnp.ndarray start, double accuracy, trace):
    """Return the best coefficients found, and whether they are the optimum."""
    cdef RowPass rows = loss.row_pass
    cdef System system = System(rows)
    cdef cnp.ndarray coef = cnp.PyArray_NewCopy(start, cnp.NPY_CORDER), spreads = loss.spread
    cdef cnp.ndarray memory = new_doubles(3 * system.size)
    cdef double* w = doubles(coef)
    cdef double* gradient = doubles(memory)
    cdef double* step = gradient + system.size
    cdef double* trial = step + system.size
    cdef const double* l2 = doubles(penalty)
    cdef const double* spread = doubles(spreads)
    cdef list values = trace.values
    cdef double value = objective(rows, l2, w, gradient), trial_value, descent, length
    cdef double separated = 0 if l2[0] else loss.smallest_weight
    cdef Index n_left = min(trace.max_iter - len(values), MAX_ITERATIONS), i, j
    cdef bint observed = trace.observer is not None, settled
    while value > separated:
        memcpy(step, gradient, system.size * sizeof(double))
        if not system.solve(l2, step):
            break
        descent, settled = 0, True
        for i in range(system.size):
            j = i % system.n_terms
            descent += gradient[i] * step[i]
            settled &= gradient[i] ** 2 <= 100 * accuracy * value * (value * spread[j] ** 2 + l2[j])
        if descent <= 2 * accuracy * value and settled:
            return coef, True
        if n_left == 0:
            break
        length = 1
        for _ in range(MAX_HALVINGS):
            for i in range(system.size):
                trial[i] = w[i] - length * step[i]
            trial_value = objective(rows, l2, trial, gradient)
            if trial_value <= value - 1e-4 * length * descent:
                break
            length /= 2
        else:
            break
        memcpy(w, trial, system.size * sizeof(double))
        value, n_left = trial_value, n_left - 1
        if observed:
            trace.record(coef.copy(), value)
        else:
            values.append(value)
    return coef, False
