"""Distances from sparse queries to all sparse rows, visiting only the columns that they share."""

from libc.stdint cimport int32_t, int64_t

from simdlearn._core.runtime cimport Index, active_isa, ceil_div, parallel_for, thread_count
from simdlearn.manifold.neighbors.distance cimport DistanceKernels, Norm, panel_rows

import numpy as np

# A column with entries in this share of the rows is also stored whole: vector arithmetic on all
# of it is then quicker than scattering its entries.
COMMON_SHARE = 1 / 8


cdef class InvertedIndex:
    """Built from the rows as a CSC matrix, and the size of each row under the norm."""

    cdef DistanceKernels kernels
    cdef Norm norm
    cdef Index n, padded
    cdef const int64_t[::1] column_start
    cdef const int32_t[::1] rows, whole_slot
    cdef const float[::1] entries
    cdef const float[:, ::1] whole
    cdef const double[::1] sizes

    def __init__(self, columns, sizes, int norm):
        self.kernels.load(active_isa())
        self.norm, self.n = <Norm>norm, columns.shape[0]
        self.padded = ceil_div(self.n, panel_rows) * panel_rows
        self.column_start = columns.indptr.astype(np.int64)
        self.rows, self.entries = columns.indices.astype(np.int32, copy=False), columns.data
        self.sizes = np.pad(sizes, (0, self.padded - self.n), constant_values=1)
        common = np.flatnonzero(np.diff(columns.indptr) >= COMMON_SHARE * self.n)
        slots = np.full(columns.shape[1], -1, dtype=np.int32)
        slots[common] = np.arange(len(common))
        whole = np.zeros((len(common), self.padded), dtype=np.float32)
        for slot, column in enumerate(common):
            stored = slice(*columns.indptr[column:column + 2])
            whole[slot, columns.indices[stored]] = columns.data[stored]
        self.whole, self.whole_slot = whole, slots

    def distances(self, queries, sizes):
        """The matrix from the rows of a float32 CSR matrix, of the given sizes, to our rows."""
        cdef _Queries job = _Queries()
        cdef int n_threads = thread_count()
        job.index, job.sizes, job.values = self, sizes, queries.data
        job.start, job.column = queries.indptr.astype(np.int64), queries.indices.astype(np.int64)
        job.out = out = np.empty((queries.shape[0], self.padded), dtype=np.float32)
        job.overlap = np.zeros((n_threads, self.padded))
        job.common_values = np.empty((n_threads, self.whole.shape[0] + 1))
        job.common_columns = np.empty((n_threads, self.whole.shape[0] + 1), dtype=np.uintp)
        with nogil:
            parallel_for(query_task, <void*>job, job.out.shape[0], n_threads)
        return out[:, :self.n]


cdef class _Queries:
    cdef InvertedIndex index
    cdef const int64_t[::1] start, column
    cdef const float[::1] values
    cdef const double[::1] sizes
    cdef float[:, ::1] out
    cdef double[:, ::1] overlap, common_values
    cdef size_t[:, ::1] common_columns

    cdef void run(self, Index query, int seat) noexcept nogil:
        cdef const float** common = <const float**>&self.common_columns[seat, 0]
        cdef Index entry, column, first, n_common = 0
        for entry in range(self.start[query], self.start[query + 1]):
            column = self.column[entry]
            first = self.index.column_start[column]
            if self.index.whole_slot[column] >= 0:
                common[n_common] = &self.index.whole[self.index.whole_slot[column], 0]
                self.common_values[seat, n_common] = self.values[entry]
                n_common += 1
            else:
                self.index.kernels.add_sparse_column(
                    self.index.norm, self.values[entry], &self.index.rows[first],
                    &self.index.entries[first], self.index.column_start[column + 1] - first,
                    &self.overlap[seat, 0],
                )
        self.index.kernels.finish_sparse(
            self.index.norm, &self.common_values[seat, 0], common, n_common, self.sizes[query],
            &self.index.sizes[0], self.index.padded, &self.overlap[seat, 0], &self.out[query, 0],
        )


cdef void query_task(void* queries, Index query, int seat) noexcept nogil:
    (<_Queries>queries).run(query, seat)
