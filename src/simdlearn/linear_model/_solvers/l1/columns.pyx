"""The exact Hessian in a few of a softmax's coefficients, kept as the columns of X that make it.

Row i adds s (diag(p) - p p') to the Hessian in its scores. With h = s p (1 - p) and the odds
o = p / (1 - p), that is sqrt(h_k h_l) times 1 for k = l, and times -sqrt(o_k o_l) otherwise. So a
coefficient of class k is its column times sqrt(h_k), and classes meet only in one sum for each row.

A class has curvature on few of the rows. A *slot* is a row that a class keeps; the curvature of its
other rows goes on the diagonal.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t
from scipy.linalg.cython_blas cimport daxpy, ddot

from simdlearn._core.runtime cimport Index
from simdlearn.linear_model._solvers.l1.lasso cimport Product

import numpy as np

# A column with entries in this share of its class's slots is stored whole, and so can be centred.
cdef double FULL_SHARE = 0.35


cdef class Columns:
    """`X` has `indices`, `indptr` and float64 `data` by columns; a dense one needs no indices.

    Coefficients come by class, and `features` numbers their columns, with -1 for an intercept.
    `curvatures` has a line for each class, and `slots` has their classes, rows and roots of odds.
    """

    cdef readonly const Index[::1] classes
    cdef Index[::1] first_slot, starts, index_starts
    cdef int32_t[::1] slot_rows, slots
    cdef double[::1] values, root_odds
    cdef Index n_rows
    # Each coefficient's curvature in the slots and outside them, and its column's shift.
    cdef readonly double[::1] within, outside, means

    def __init__(self, X, classes, features, curvatures, slots, bint centre):
        cdef const double[:, ::1] h = curvatures
        cdef Index n = len(classes), k
        owners, rows, root_odds = slots
        self.classes, self.n_rows = classes, h.shape[1]
        self.slot_rows, self.root_odds = rows.astype(np.int32), root_odds
        self.first_slot = np.searchsorted(owners, np.arange(len(h) + 1))
        self.within, self.outside, self.means = np.zeros((3, n))
        self.starts, self.index_starts = np.zeros((2, n + 1), np.intp)
        room = np.minimum(
            np.diff(self.first_slot)[classes],
            np.append(np.diff(X.indptr) / FULL_SHARE + 1, np.inf)[features],
        )
        self.values = np.empty(int(room.sum()) + 1)  # of which only the start is touched
        self.slots = np.empty(int(FULL_SHARE * room.sum()) + self.n_rows, np.int32)
        bounds = np.searchsorted(classes, np.arange(len(h) + 1))
        for k in range(len(h)):
            self.add_class(X, features, k, bounds[k], bounds[k + 1], h[k], centre)

    cdef int add_class(
        self, X, const Index[::1] features, Index k, Index first, Index end, const double[::1] h,
        bint centre,
    ) except -1:
        cdef const double[::1] data = X.data
        cdef const int32_t[::1] indices = X.indices
        cdef const Index[::1] indptr = X.indptr
        rows = np.asarray(self.slot_rows)[self.first_slot[k]:self.first_slot[k + 1]]
        cdef Index n_slots = len(rows), a, e, i, count, start
        numbers = np.full(self.n_rows, -1, np.int32)
        numbers[rows] = np.arange(n_slots)
        cdef const int32_t[::1] slot_of = numbers
        cdef const double[::1] roots = np.sqrt(np.asarray(h)[rows])
        cdef double[::1] found = np.empty(self.n_rows + 1)
        cdef double total = np.sum(h), dropped = np.sum(h, where=numbers < 0)
        cdef double x, mean, first_moment, dropped_first, dropped_second
        cdef double* column
        cdef int32_t* places
        cdef bint dense = indices is None
        with nogil:
            for a in range(first, end):
                column, places = &self.values[self.starts[a]], &self.slots[self.index_starts[a]]
                count = 0
                first_moment = dropped_first = dropped_second = 0
                start = indptr[max(features[a], 0)]
                for e in range(start, indptr[features[a] + 1]):
                    i, x = e - start if dense else indices[e], data[e]
                    first_moment += h[i] * x
                    places[count], found[count] = slot_of[i], x
                    count += (slot_of[i] >= 0) & (x != 0)
                    dropped_first += h[i] * x * (slot_of[i] < 0)
                    dropped_second += h[i] * x * (slot_of[i] < 0) * x
                mean = 0
                if features[a] < 0 or count >= FULL_SHARE * n_slots:
                    mean = first_moment / total if centre and total else 0
                    mean = -1 if features[a] < 0 else mean  # a column of ones
                    for i in range(n_slots):
                        column[i] = -mean * roots[i]
                    for e in range(count):
                        column[places[e]] = (found[e] - mean) * roots[places[e]]
                    self.index_starts[a + 1], count = self.index_starts[a], n_slots
                else:
                    for e in range(count):
                        column[e] = found[e] * roots[places[e]]
                    self.index_starts[a + 1] = self.index_starts[a] + count
                self.starts[a + 1] = self.starts[a] + count
                self.within[a] = dot(count, column, column)
                self.outside[a] = fabs(dropped_second + mean * (mean * dropped - 2 * dropped_first))
                self.means[a] = 0 if features[a] < 0 else mean
        return 0

    @property
    def size(self):
        return self.starts[self.starts.shape[0] - 1]


cdef inline double dot(int n, const double* a, const double* b) noexcept nogil:
    cdef int one = 1
    return ddot(&n, <double*>a, &one, <double*>b, &one)


cdef class ColumnProduct(Product):
    """Quickest if coefficients are taken a class at a time. `ridge` is added to the diagonal."""

    cdef Columns B
    cdef const double[::1] ridge
    cdef double[::1] moved  # the vector itself
    cdef double[::1] scores  # for each slot: its class's columns times the vector
    cdef double[::1] totals  # for each row: its scores times their roots of odds
    cdef double[::1] pulls  # for each slot of the open class: its score less the other classes'
    cdef double[::1] ties  # which is this much less
    cdef Index open_class
    cdef bint changed

    def __init__(self, Columns columns, ridge):
        self.B, self.ridge, self.open_class = columns, ridge, -1
        self.moved, self.scores = np.zeros(len(ridge)), np.zeros(len(columns.slot_rows) + 1)
        self.totals, self.pulls, self.ties = np.zeros((3, columns.n_rows))

    cdef void clear(self) noexcept nogil:
        self.moved[:], self.scores[:], self.totals[:] = 0, 0, 0
        self.open_class, self.changed = -1, False

    cdef void open(self, Index k) noexcept nogil:
        cdef const int32_t* rows = &self.B.slot_rows[0]
        cdef const double* roots = &self.B.root_odds[0]
        cdef double* scores = &self.scores[0]
        cdef double* totals = &self.totals[0]
        cdef double* pulls = &self.pulls[0]
        cdef double* ties = &self.ties[0]
        cdef double score
        cdef Index first, s
        if self.changed:
            first = self.B.first_slot[self.open_class]
            for s in range(first, self.B.first_slot[self.open_class + 1]):
                score = pulls[s - first] + ties[s - first]
                totals[rows[s]] += roots[s] * (score - scores[s])
                scores[s] = score
        first, self.open_class, self.changed = self.B.first_slot[k], k, False
        for s in range(first, self.B.first_slot[k + 1]):
            ties[s - first] = roots[s] * (totals[rows[s]] - roots[s] * scores[s])
            pulls[s - first] = scores[s] - ties[s - first]

    cdef void add(self, Index i, double amount) noexcept nogil:
        if self.B.classes[i] != self.open_class:
            self.open(self.B.classes[i])
        cdef double* values = &self.B.values[self.B.starts[i]]
        cdef const int32_t* slots = &self.B.slots[self.B.index_starts[i]]
        cdef double* pulls = &self.pulls[0]
        cdef int n = self.B.starts[i + 1] - self.B.starts[i], one = 1, e
        self.moved[i] += amount
        self.changed = True
        if self.B.index_starts[i + 1] == self.B.index_starts[i]:
            daxpy(&n, &amount, values, &one, pulls, &one)
        else:
            for e in range(n):
                pulls[slots[e]] += amount * values[e]

    cdef double entry(self, Index i) noexcept nogil:
        if self.B.classes[i] != self.open_class:
            self.open(self.B.classes[i])
        cdef const double* values = &self.B.values[self.B.starts[i]]
        cdef const int32_t* slots = &self.B.slots[self.B.index_starts[i]]
        cdef const double* pulls = &self.pulls[0]
        cdef Index n = self.B.starts[i + 1] - self.B.starts[i], e
        cdef double even = self.ridge[i] * self.moved[i], odd = 0
        if self.B.index_starts[i + 1] == self.B.index_starts[i]:
            return even + dot(n, values, pulls)
        for e in range(0, n - 1, 2):  # two sums hide each other's latency
            even += values[e] * pulls[slots[e]]
            odd += values[e + 1] * pulls[slots[e + 1]]
        return even + odd + (values[n - 1] * pulls[slots[n - 1]] if n % 2 else 0)

    cdef double diagonal(self, Index i) noexcept nogil:
        return self.B.within[i] + self.ridge[i]
