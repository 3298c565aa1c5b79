"""Newton's method without a line of Python in its loop, for problems that take microseconds.

It handles the plain case only. At the first sign of anything else, such as a singular Hessian,
separable classes or a proof that keeps failing, it hands its best point to the general solver.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, log
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dtrsv
from scipy.linalg.cython_lapack cimport dpotf2

from simdlearn._core.buffers cimport aligned, doubles, new_bytes, new_doubles
from simdlearn._core.runtime cimport Index, Isa, active_isa, ceil_div
from simdlearn.linear_model._loss.row_pass cimport RowPass, Storage, Targets
from simdlearn.linear_model._loss.sampling cimport faded, pair_curvature
from simdlearn.linear_model._solvers.bound cimport DualPoint, fade_level, relative_gap, tilt
from simdlearn.linear_model._solvers.l1.slopes cimport curvature_floor, least_slope

import numpy as np

from .l1.active_set import minimise_dense_model
from .objective import ROUNDING

cnp.import_array()


cdef extern from "kernels/small_gram.h" namespace "simdlearn" nogil:
    const Index small_padding

    cppclass SmallGramKernels:
        void load(Isa)
        void weighted_gram(const double*, Index, Index, Index, const double*, double*)

MAX_UNKNOWNS = 160

cdef enum:
    MAX_ITERATIONS = 30
    MAX_HALVINGS = 8
    # A Hessian costs as much as one pass for every this many unknowns.
    UNKNOWNS_PER_PASS = 10
    # So many rows for each term are usually enough for a proof.
    PROOF_ROWS_PER_TERM = 10

cdef double SMALLEST_PIVOT = 1e-11


cdef class SmallNewton:
    """Holds a shifted and padded copy of the data, and a Hessian that outlives a fit."""

    cdef RowPass rows
    cdef SmallGramKernels kernels
    cdef Index n, n_terms, n_scores, size, width, stride
    cdef cnp.ndarray memory
    cdef double* Z
    cdef double* weights
    cdef double* gram
    cdef double* H
    cdef double* factor
    cdef const double* l1  # null without an L1 term
    cdef object loss
    cdef bint has_hessian, on_path

    def __init__(self, loss, bint on_path):
        cdef RowPass rows = loss.row_pass
        self.loss, self.on_path = loss, on_path
        self.rows, self.n, self.n_terms = rows, rows.design.n_rows, rows.n_terms
        self.kernels.load(active_isa())
        self.n_scores, self.size = rows.n_scores, rows.n_scores * rows.n_terms
        self.width = small_padding * ceil_div(self.n_terms, small_padding)
        self.stride = small_padding * ceil_div(self.size, small_padding)
        self.memory = new_bytes(
            8 * ((self.n + self.width) * self.width + 2 * self.size * self.stride + self.n)
        )
        self.Z = <double*>aligned(self.memory)
        self.gram = self.Z + self.n * self.width
        self.H = self.gram + self.width * self.width
        self.factor = self.H + self.size * self.stride
        self.weights = self.factor + self.size * self.stride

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

    cdef void set_pair_gram(self, Index k, Index other, Index n_rows, double fade) noexcept:
        """The Gram matrix weighted by this pair's curvature."""
        cdef Targets rows = self.rows.targets
        cdef const double* errors = rows.errors + k * self.n
        cdef const double* others = rows.errors + max(other, 0) * self.n
        cdef double value, per_fade = 1 / fade if fade else 0
        cdef Index i
        for i in range(n_rows):
            value = pair_curvature(errors[i], others[i], rows.labels[i], k, other)
            self.weights[i] = faded(value * rows.weights[i] if rows.weights else value, per_fade)
        self.kernels.weighted_gram(
            self.Z, n_rows, self.n_terms, self.width, self.weights, self.gram
        )

    cdef void add_gram(self, Index k, Index other, double sign) noexcept:
        cdef double* block = self.H + (k * self.stride + other) * self.n_terms
        cdef Index i, j
        for i in range(self.n_terms):
            for j in range(i if k == other else 0, self.n_terms):
                block[i * self.stride + j] += sign * self.gram[max(i, j) * self.width + min(i, j)]

    cdef void update_hessian(self, Index n_rows, double fade) noexcept:
        """From the first rows, and a minorant if `fade` is positive."""
        cdef Index K = self.n_scores, k, other
        memset(self.H, 0, self.size * self.stride * sizeof(double))
        if K == 1:
            self.set_pair_gram(0, -1, n_rows, fade)
            self.add_gram(0, 0, 1)
        for k in range(K):
            for other in range(k + 1, K):
                self.set_pair_gram(k, other, n_rows, fade)
                self.add_gram(k, k, 1)
                self.add_gram(other, other, 1)
                self.add_gram(k, other, -1)
        self.has_hessian = n_rows == self.n and not self.l1

    cdef bint factorise(self, const double* l2) noexcept:
        cdef Index K = self.n_scores, q = self.n_terms, k, other, i, j
        cdef double stiffness
        cdef int size = self.size, stride = self.stride, failed
        memcpy(self.factor, self.H, self.size * self.stride * sizeof(double))
        for i in range(self.size):
            self.factor[i * (self.stride + 1)] += l2[i % q]
        # The loss ignores a shift common to all classes, so resisting it changes no step.
        for j in range(q if K > 1 else 0):
            stiffness = INFINITY
            for k in range(K):
                stiffness = min(stiffness, self.H[(k * q + j) * (self.stride + 1)])
            for k in range(K):
                for other in range(k, K):
                    self.factor[(k * q + j) * self.stride + other * q + j] += stiffness
        # The unblocked factorisation starts no BLAS thread, so its bits cannot depend on them.
        dpotf2(b"L", &size, self.factor, &stride, &failed)
        for i in range(size):
            j = i * (stride + 1)
            failed |= not self.factor[j] * self.factor[j] > SMALLEST_PIVOT * (self.H[j] + l2[i % q])
        return not failed

    cdef bint has_finite_hessian(self) noexcept:
        cdef Index i
        for i in range(self.size):
            if not self.H[i * (self.stride + 1)] < INFINITY:
                return False
        return True

    cdef double find_step(self, const double* gradient, double* step) noexcept:
        """Set the step, which is to be subtracted, and return the gain that it promises."""
        cdef double gain = 0
        cdef Index i
        cdef int size = self.size, stride = self.stride, one = 1
        memcpy(step, gradient, self.size * sizeof(double))
        dtrsv(b"L", b"N", b"N", &size, self.factor, &stride, step, &one)
        dtrsv(b"L", b"T", b"N", &size, self.factor, &stride, step, &one)
        for i in range(self.size):
            gain += gradient[i] * step[i] / 2
        return gain

    cdef double find_proximal_step(
        self, const double* l2, cnp.ndarray coef, cnp.ndarray gradient, double value, double* step
    ) except? -1:
        """Likewise with an L1 term, where the gain is at least what is returned."""
        cdef cnp.ndarray model = np.empty((self.size, self.size)), l1 = new_doubles(self.size)
        cdef double* B = doubles(model)
        cdef const double* w = doubles(coef)
        cdef double gain = 0, floor
        cdef Index i, j
        for i in range(self.size):
            for j in range(i, self.size):
                B[i * self.size + j] = B[j * self.size + i] = self.H[i * self.stride + j]
            doubles(l1)[i] = self.l1[i % self.n_terms]
            floor = curvature_floor(least_slope(w[i], doubles(gradient)[i], doubles(l1)[i]), value)
            B[i * (self.size + 1)] = max(B[i * (self.size + 1)] + l2[i % self.n_terms], floor)
        cdef cnp.ndarray move = minimise_dense_model(model, gradient, coef.ravel(), l1)
        for i in range(self.size):
            step[i] = -doubles(move)[i]
            gain += doubles(gradient)[i] * step[i]
            gain += doubles(l1)[i] * (fabs(w[i]) - fabs(w[i] - step[i]))
        return gain / 2

    cdef double objective(self, const double* l2, const double* w, double* gradient) except? -1:
        cdef double value = self.rows.run(w, gradient, 1, False)
        cdef Index _k, j, i = 0
        for _k in range(self.n_scores):
            for j in range(self.n_terms):
                value += l2[j] * w[i] * w[i] / 2
                value += self.l1[j] * fabs(w[i]) if self.l1 else 0
                gradient[i] += l2[j] * w[i]
                i += 1
        return value

    cdef bint is_worth_keeping(self, double gain, double last_gain, double allowed) noexcept:
        """Whether the old Hessian's slower steps would finish before a new one paid off."""
        if gain <= allowed or last_gain == 0:
            return True
        cdef double shrinkage = gain / last_gain
        return shrinkage < 0.1 and (
            log(allowed / gain) / log(shrinkage) < <double>self.size / UNKNOWNS_PER_PASS + 1
        )

    cdef double prove(
        self, const double* l2, cnp.ndarray coef, cnp.ndarray gradient, double value,
        double allowed, double* room,
    ) except? -1:
        """The bound on the gap. On a path, the Hessian of all the rows also serves the next fit."""
        cdef double fade = fade_level(value, allowed), gap = INFINITY
        cdef bint regular
        cdef double* step = room + 2 * self.size
        cdef Index i, n_rows = max(self.n // 8, PROOF_ROWS_PER_TERM * self.n_terms)
        cdef DualPoint dual = DualPoint(
            self.n_scores, self.n_terms, doubles(coef), self.l1, l2, room, room + self.size, 0,
            value,
        )
        if self.on_path or self.l1 or 2 * n_rows > self.n:
            n_rows = self.n
        while True:
            self.update_hessian(n_rows, fade)
            regular = self.factorise(l2)
            if regular or self.l1:
                if self.l1:
                    self.find_proximal_step(l2, coef, gradient, value, step)
                else:
                    self.find_step(doubles(gradient), step)
                for i in range(self.size):
                    step[i], dual.gradient[i] = -step[i], doubles(gradient)[i]
                if tilt(&dual, self.H, self.stride, step, n_rows, fade, regular):
                    gap = relative_gap(&dual)
            if gap <= allowed or n_rows == self.n:
                return gap
            n_rows = self.n

    def minimise(self, penalty, cnp.ndarray start, double accuracy, double allowed, trace):
        """Step until the gap seems within `accuracy` and is proved within `allowed`. Return the
        coefficients and the bound, which is infinite if it gave up."""
        cdef cnp.ndarray coef = cnp.PyArray_NewCopy(start, cnp.NPY_CORDER)
        cdef cnp.ndarray slopes = new_doubles(self.size), memory = new_doubles(5 * self.size)
        cdef double* w = doubles(coef)
        cdef double* gradient = doubles(slopes)
        cdef double* step = doubles(memory)
        cdef double* trial = step + self.size
        cdef const double* l2 = doubles(penalty.l2)
        self.l1 = <double*>NULL if penalty.l1 is None else doubles(penalty.l1)
        cdef list values = trace.values
        cdef double value = self.objective(l2, w, gradient), trial_value, length
        cdef double gain = 0, last_gain = 0, gap
        cdef double separated = 0 if l2[0] or self.l1 else self.loss.smallest_weight
        cdef Index n_left = min(trace.max_iter - len(values), MAX_ITERATIONS), i
        cdef bint usable = self.has_hessian and not self.l1 and self.factorise(l2)
        while separated < value < INFINITY:
            if usable:
                gain = self.find_step(gradient, step)
            if self.l1:
                self.update_hessian(self.n, 0)
                if not self.has_finite_hessian():
                    break
                gain = self.find_proximal_step(l2, coef, slopes, value, step)
            elif not (usable and self.is_worth_keeping(gain, last_gain, accuracy * value)):
                self.update_hessian(self.n, 0)
                usable = self.factorise(l2)
                if not usable:
                    break
                gain = self.find_step(gradient, step)
            if gain <= accuracy * value:
                if allowed == INFINITY:
                    return coef, 0.0
                gap = self.prove(l2, coef, slopes, value, allowed, trial + self.size)
                if gap <= allowed:
                    return coef, gap
                usable = False
                if gain <= ROUNDING * value:
                    break
            if n_left == 0:
                break
            length = 1
            for _ in range(MAX_HALVINGS):
                for i in range(self.size):
                    trial[i] = w[i] - length * step[i]
                trial_value = self.objective(l2, trial, gradient)
                if trial_value <= value - 1e-4 * length * gain:
                    break
                length /= 2
            else:
                break
            memcpy(w, trial, self.size * sizeof(double))
            value, last_gain, n_left = trial_value, gain, n_left - 1
            if trace.observer is None:
                values.append(value)
            else:
                trace.record(coef.copy(), value)
        self.has_hessian = False
        return coef, INFINITY
