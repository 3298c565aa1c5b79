"""The forces that are summed pair by pair: along P's edges, or between all pairs."""

from simdlearn._core.runtime cimport active_isa, ceil_div, parallel_for, thread_count

import numpy as np

cdef enum:
    # About 10 microseconds of work each.
    ROWS_PER_TASK = 256
    PAIRS_PER_TASK = 65536
    WIDEST_VECTOR = 16


cdef float* data_of(float[:, ::1] array):
    return &array[0, 0]


cdef class Layout:
    """A map and the forces on it, padded with zero coordinates as kernels/forces.h describes."""

    def __init__(self, embedding, double dof):
        n, dims = embedding.shape
        self.dims, self.dof = dims, dof
        stride = 2 if dims < 3 else max(dims, 4)
        self.points, self.attraction, self.repulsion = np.zeros((3, n, stride), dtype=np.float32)
        self.points[:, :dims] = embedding
        self.pulls, self.pushes = data_of(self.attraction), data_of(self.repulsion)
        self.map.points, self.map.n = data_of(self.points), n
        self.map.dims, self.map.stride, self.map.dof = max(dims, 2), stride, dof
        self.kernels.load(active_isa())


cdef class EdgeForces:
    """Attraction along the edges of a sparse P, as `symmetrize` returns it. P is used up.

    An edge is strong if it has its row's mean or more. Such edges are usually a fifth of all, and
    hold four fifths of P.
    """

    cdef Layout layout
    cdef Edges strong, weak
    cdef list arrays
    cdef float[:, ::1] weak_pulls
    cdef double[::1] costs
    cdef bint weak_too

    def __init__(self, Layout layout, row_start, column, p):
        self.layout, self.arrays = layout, []
        self.weak = self.kept(row_start, column, p)
        row_start, column, p = take_strong_edges(row_start, column, p)
        self.strong = self.kept(row_start, column, p)
        self.weak_pulls = np.zeros_like(layout.attraction)
        self.costs = np.empty(ceil_div(layout.map.n, ROWS_PER_TASK))

    def attract(self, bint weak_too):
        """Fill in the layout's attraction. Unless `weak_too`, those edges pull as they last did."""
        cdef int n_threads = thread_count()
        self.weak_too = weak_too
        with nogil:
            parallel_for(attract_task, <void*>self, self.costs.shape[0], n_threads)

    def cost(self):
        """The sum of -p log w."""
        cdef int n_threads = thread_count()
        with nogil:
            parallel_for(cost_task, <void*>self, self.costs.shape[0], n_threads)
        return float(np.sum(self.costs))

    cdef Edges kept(self, const int64_t[::1] start, const int32_t[::1] column, const float[::1] p):
        self.arrays += start, column, p
        return Edges(&start[0], &column[0], &p[0])

    cdef void run(self, Index task, bint cost) noexcept nogil:
        cdef Map map = self.layout.map
        cdef ForceKernels* kernels = &self.layout.kernels
        cdef Index first = task * ROWS_PER_TASK, last = min(first + ROWS_PER_TASK, map.n)
        if cost:
            self.costs[task] = kernels.edge_cost(map, self.strong, first, last)
            self.costs[task] += kernels.edge_cost(map, self.weak, first, last)
            return
        if self.weak_too:
            kernels.attract(map, self.weak, first, last, NULL, &self.weak_pulls[0, 0])
        kernels.attract(map, self.strong, first, last, &self.weak_pulls[0, 0], self.layout.pulls)


cdef void attract_task(void* forces, Index task, int seat) noexcept nogil:
    (<EdgeForces>forces).run(task, False)


cdef void cost_task(void* forces, Index task, int seat) noexcept nogil:
    (<EdgeForces>forces).run(task, True)


def take_strong_edges(int64_t[::1] row_start, int32_t[::1] column, float[::1] p):
    """Return them as compressed rows, and close up the weak ones where they are."""
    means = np.add.reduceat(p, row_start[:len(row_start) - 1]) / np.diff(row_start)
    # Just under the mean, so that equal edges are strong however it rounds.
    cdef const float[::1] limit = (0.99 * means).astype(np.float32)
    # Pages that are never touched cost nothing.
    taken = np.zeros_like(row_start), np.zeros(len(p), np.int32), np.zeros(len(p), np.float32)
    cdef int64_t[::1] strong_start = taken[0]
    cdef int32_t[::1] strong_column = taken[1]
    cdef float[::1] strong_p = taken[2]
    cdef Index i, edge, n_strong = 0
    cdef int32_t label
    cdef float value
    with nogil:
        for i in range(limit.shape[0]):
            for edge in range(row_start[i] + n_strong, row_start[i + 1]):
                label, value = column[edge], p[edge]  # both get it: a branch would mispredict
                strong_column[n_strong] = column[edge - n_strong] = label
                strong_p[n_strong] = p[edge - n_strong] = value
                n_strong += value >= limit[i]
            strong_start[i + 1] = n_strong
            row_start[i + 1] -= n_strong
    return taken


def padded_length(Index n):
    """How long the rows of a dense P must be."""
    return ceil_div(n, WIDEST_VECTOR) * WIDEST_VECTOR


cdef class AllPairs:
    """Exact attraction and repulsion, in any dimension."""

    cdef Layout layout
    cdef const float[:, ::1] P
    cdef float[:, ::1] axes, scratch
    cdef double[::1] totals
    cdef Index rows_per_task
    cdef bint wants_cost

    def __init__(self, Layout layout, const float[:, ::1] P):
        self.layout, self.P = layout, P
        self.rows_per_task = ceil_div(PAIRS_PER_TASK, layout.map.n)
        self.axes = np.zeros((layout.map.dims, P.shape[1]), dtype=np.float32)
        self.scratch = np.empty((thread_count(), 2 * P.shape[1]), dtype=np.float32)
        self.totals = np.empty(ceil_div(layout.map.n, self.rows_per_task))

    def update(self):
        """Fill in both forces, and return Z."""
        return self.sweep(False)

    def cost(self):
        """The sum of -p log w."""
        return self.sweep(True)

    cdef double sweep(self, bint cost) except? -1:
        cdef Map map = self.layout.map
        cdef Index i, d
        cdef double total = 0
        self.wants_cost = cost
        with nogil:
            for d in range(map.dims):
                for i in range(map.n):
                    self.axes[d, i] = map.points[i * map.stride + d]
            parallel_for(all_pairs_task, <void*>self, self.totals.shape[0], self.scratch.shape[0])
            for i in range(self.totals.shape[0]):
                total += self.totals[i]
        return total

    cdef void run(self, Index task, int seat) noexcept nogil:
        cdef Index first = task * self.rows_per_task
        cdef Index last = min(first + self.rows_per_task, self.layout.map.n)
        if self.wants_cost:
            self.totals[task] = self.layout.kernels.all_pairs_cost(
                self.layout.map, &self.axes[0, 0], &self.P[0, 0], self.P.shape[1], first, last
            )
        else:
            self.totals[task] = self.layout.kernels.all_pairs(
                self.layout.map, &self.axes[0, 0], &self.P[0, 0], self.P.shape[1], first, last,
                &self.scratch[seat, 0], self.layout.pulls, self.layout.pushes,
            )


cdef void all_pairs_task(void* forces, Index task, int seat) noexcept nogil:
    (<AllPairs>forces).run(task, seat)
