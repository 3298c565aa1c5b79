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
    """Attraction along the edges of a sparse P, as `symmetrize` returns it."""

    cdef Layout layout
    cdef Edges edges
    cdef object arrays
    cdef double[::1] costs

    def __init__(
        self, Layout layout,
        const int64_t[::1] row_start, const int32_t[::1] column, const float[::1] p,
    ):
        self.layout, self.arrays = layout, (row_start, column, p)
        self.edges.row_start, self.edges.column, self.edges.p = &row_start[0], &column[0], &p[0]
        self.costs = np.empty(ceil_div(layout.map.n, ROWS_PER_TASK))

    def attract(self):
        cdef int n_threads = thread_count()
        with nogil:
            parallel_for(attract_task, <void*>self, self.costs.shape[0], n_threads)

    def cost(self):
        """The sum of -p log w."""
        cdef int n_threads = thread_count()
        with nogil:
            parallel_for(cost_task, <void*>self, self.costs.shape[0], n_threads)
        return float(np.sum(self.costs))

    cdef void run(self, Index task, bint cost) noexcept nogil:
        cdef Index first = task * ROWS_PER_TASK
        cdef Index last = min(first + ROWS_PER_TASK, self.layout.map.n)
        if cost:
            self.costs[task] = self.layout.kernels.edge_cost(
                self.layout.map, self.edges, first, last
            )
        else:
            self.layout.kernels.attract(self.layout.map, self.edges, first, last, self.layout.pulls)


cdef void attract_task(void* forces, Index task, int seat) noexcept nogil:
    (<EdgeForces>forces).run(task, False)


cdef void cost_task(void* forces, Index task, int seat) noexcept nogil:
    (<EdgeForces>forces).run(task, True)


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
