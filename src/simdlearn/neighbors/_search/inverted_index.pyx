"""Distances from sparse queries to all sparse rows, visiting only the columns that they share."""

cimport numpy as cnp
from libc.math cimport fabs, sqrt

from simdlearn._core.buffers cimport aligned_matrix
from simdlearn._core.runtime cimport active_isa, ceil_div, parallel_for, thread_count
from simdlearn.neighbors._search.distance cimport DistanceKernels, panel_rows

import numpy as np

from simdlearn._matrix.sparse.matrix import with_values

cnp.import_array()

# A column with entries in this share of the rows is also stored whole: vector arithmetic on all
# of it is then quicker than scattering its entries.
COMMON_SHARE = 0.15

cdef enum:
    # A tile's overlaps fit in the first cache, and its part of the whole columns in the second,
    # where the task's queries share it.
    TILE_ROWS = 2048
    QUERIES_PER_TASK = 16


cdef class SparseRows:
    """A float64 CSR matrix with sorted indices. Its last column counts negatively in distances."""

    def __init__(self, rows, int norm):
        cdef Index i, e
        cdef double value
        self.start, self.values, self.width = rows.indptr.astype(np.int64), rows.data, rows.shape[1]
        self.column = rows.indices.astype(np.int32, copy=False)
        self.rounded = rows.data.astype(np.float32)
        self.sizes, self.lengths = np.zeros((2, rows.shape[0]))
        for i in range(self.sizes.shape[0]):
            for e in range(self.start[i], self.start[i + 1]):
                value = self.rounded[e]
                self.lengths[i] += self.values[e] * self.values[e]
                value = fabs(value) if <Norm>norm == Norm.absolute else value * value
                self.sizes[i] += -value if self.column[e] == self.width - 1 else value
            self.lengths[i] = sqrt(self.lengths[i])


cdef double by_differences(SparseRows a, Index i, SparseRows b, Index j, Norm norm) noexcept nogil:
    """A distance that does not cancel, as sizes and overlaps do."""
    cdef Index e = a.start[i], f = b.start[j], left, right
    cdef double total = 0, term
    while e < a.start[i + 1] or f < b.start[j + 1]:
        left = a.column[e] if e < a.start[i + 1] else a.width
        right = b.column[f] if f < b.start[j + 1] else a.width
        term = (a.values[e] if left <= right else 0) - (b.values[f] if right <= left else 0)
        term = fabs(term) if norm == Norm.absolute else term * term
        total += -term if min(left, right) == a.width - 1 else term
        e, f = e + (left <= right), f + (right <= left)
    return max(total, 0)


cdef class InvertedIndex:
    cdef SparseRows exact
    cdef DistanceKernels kernels
    cdef Norm norm
    cdef Index n, padded
    cdef const int64_t[::1] column_start
    cdef const int32_t[::1] rows, whole_slot
    cdef const float[::1] entries
    cdef const float[:, ::1] whole
    cdef const double[::1] sizes

    def __init__(self, rows, int norm):
        self.exact = SparseRows(rows, norm)
        columns = with_values(rows, np.asarray(self.exact.rounded)).tocsc()
        columns.data[columns.indptr[rows.shape[1] - 1]:] *= -1
        self.kernels.load(active_isa())
        self.norm, self.n = <Norm>norm, columns.shape[0]
        self.padded = ceil_div(self.n, panel_rows) * panel_rows
        self.column_start = columns.indptr.astype(np.int64)
        self.rows, self.entries = columns.indices.astype(np.int32, copy=False), columns.data
        self.sizes = np.pad(self.exact.sizes, (0, self.padded - self.n), constant_values=1)
        common = np.flatnonzero(np.diff(columns.indptr) >= COMMON_SHARE * self.n)
        slots = np.full(columns.shape[1], -1, dtype=np.int32)
        slots[common] = np.arange(len(common))
        whole = aligned_matrix(len(common), self.padded, cnp.NPY_FLOAT)
        whole[:] = 0
        for slot, column in enumerate(common):
            stored = slice(*columns.indptr[column:column + 2])
            whole[slot, columns.indices[stored]] = columns.data[stored]
        self.whole, self.whole_slot = whole, slots

    def distances(self, queries):
        """The matrix from the rows of a CSR matrix to our rows."""
        cdef _Queries job = _Queries()
        cdef Index m = queries.shape[0]
        cdef int n_threads = thread_count()
        job.index, job.rows = self, SparseRows(queries, <int>self.norm)
        job.cursor = np.asarray(self.column_start)[queries.indices]
        job.out = out = aligned_matrix(m, self.padded, cnp.NPY_FLOAT)
        job.overlap = aligned_matrix(n_threads, TILE_ROWS, cnp.NPY_DOUBLE)
        job.overlap[:, :] = 0
        # Spare columns keep the threads' lists on different cache lines.
        job.common_values = np.empty((n_threads, self.whole.shape[0] + 16))
        job.common_columns = np.empty((n_threads, self.whole.shape[0] + 16), dtype=np.uintp)
        with nogil:
            parallel_for(query_task, <void*>job, ceil_div(m, QUERIES_PER_TASK), n_threads)
        return out[:, :self.n]


cdef class _Queries:
    cdef InvertedIndex index
    cdef SparseRows rows
    # For each of the queries' entries, how far its column has been read.
    cdef int64_t[::1] cursor
    cdef float[:, ::1] out
    cdef double[:, ::1] overlap, common_values
    cdef size_t[:, ::1] common_columns

    cdef void measure(self, Index query, Index first, Index end, int seat) noexcept nogil:
        cdef const float** common = <const float**>&self.common_columns[seat, 0]
        cdef Index entry, column, at, row, n_common = 0
        for entry in range(self.rows.start[query], self.rows.start[query + 1]):
            column, at = self.rows.column[entry], self.cursor[entry]
            if self.index.whole_slot[column] >= 0:
                common[n_common] = &self.index.whole[self.index.whole_slot[column], first]
                self.common_values[seat, n_common] = self.rows.rounded[entry]
                n_common += 1
            else:
                self.cursor[entry] += self.index.kernels.add_sparse_column(
                    self.index.norm, self.rows.rounded[entry], &self.index.rows[at],
                    &self.index.entries[at], self.index.column_start[column + 1] - at, first, end,
                    &self.overlap[seat, 0],
                )
        if self.index.kernels.finish_sparse(
            self.index.norm, &self.common_values[seat, 0], common, n_common,
            self.rows.sizes[query], &self.index.sizes[first], end - first, &self.overlap[seat, 0],
            &self.out[query, first],
        ):
            for row in range(first, min(end, self.index.n)):
                if self.out[query, row] < 0:
                    self.out[query, row] = by_differences(
                        self.rows, query, self.index.exact, row, self.index.norm
                    )


cdef void query_task(void* job, Index task, int seat) noexcept nogil:
    cdef Index tile, query, n = (<_Queries>job).out.shape[1], m = (<_Queries>job).out.shape[0]
    for tile in range(ceil_div(n, TILE_ROWS)):
        for query in range(task * QUERIES_PER_TASK, min((task + 1) * QUERIES_PER_TASK, m)):
            (<_Queries>job).measure(query, tile * TILE_ROWS, min((tile + 1) * TILE_ROWS, n), seat)
