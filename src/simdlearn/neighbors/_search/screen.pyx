"""The nearest sparse rows under a norm that is built on their dot products.

Every pair gets a lower bound on its distance, in 16-bit arithmetic, and the rows with the least
bounds are then measured. Those are surely the nearest if no other's bound is below their distances.
"""

cimport numpy as cnp
from libc.math cimport lrint, sqrt
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t

from simdlearn._core.buffers cimport aligned_matrix
from simdlearn._core.runtime cimport Index, Isa, active_isa, ceil_div, parallel_for, thread_count
from simdlearn.neighbors._search.distance cimport Norm, unresolved_square
from simdlearn.neighbors._search.selection cimport (
    SelectionKernels, Shortlist, finish_shortlist, shortlist_capacity, start_shortlist
)
from simdlearn.neighbors._search.inverted_index cimport SparseRows, by_differences

import numpy as np

cnp.import_array()

cdef extern from "kernels/screen.h" namespace "simdlearn" nogil:
    const int fixed_length
    const Index strip_rows

    struct FixedEntry:
        int32_t place, value

    struct ScreenedQuery:
        const FixedEntry* common
        Index n_common
        float length, size, error
        Shortlist nearest

    struct Strip:
        const int16_t* columns
        Index n_values
        const float* lengths
        const float* sizes
        int32_t first_row
        Norm norm
        void (*offer)(Shortlist&, const float*, Index, int32_t)

    cppclass ScreenKernels:
        void load(Isa)
        void multiply_rare(
            const int16_t*, int64_t*, Index, const FixedEntry*, Index, Index, int16_t*
        )
        void screen(const Strip&, ScreenedQuery*, Index, const int16_t*, Index)
        void overlaps(
            const double*, const int64_t*, const int32_t*, const float*, const int32_t*, Index,
            double*,
        )

# A column with entries in this share of the rows is stored whole: vector arithmetic on all of it is
# then quicker than scattering its entries.
COMMON_SHARE = 0.04

cdef enum:
    # A task's products with a tile stay in the second cache, and a strip in the first.
    QUERIES_PER_TASK = 64
    TILE_ROWS = 4096
    # Keeps the queries' products out of each other's cache sets.
    STRIDE = TILE_ROWS + 160
    # With a larger error, a sum might wrap round.
    MAX_ERROR = 5000


cdef inline int16_t fixed(double value, double length) noexcept nogil:
    return <int16_t>lrint(value * (fixed_length / length)) if length > 0 else 0


cdef class Screen:
    cdef SparseRows rows
    cdef Norm norm
    cdef const int32_t[::1] slots
    cdef const int64_t[::1] column_start
    cdef int32_t[:, ::1] entries
    cdef int16_t[:, ::1] strips
    cdef const float[::1] lengths, sizes

    def __init__(self, SparseRows rows, int norm):
        cdef Index i, e, column, place, n = rows.sizes.shape[0], n_strips = ceil_div(n, strip_rows)
        cdef int16_t value
        self.rows, self.norm = rows, <Norm>norm
        padding = (0, n_strips * strip_rows - n)
        self.lengths = np.pad(np.float32(rows.lengths), padding)
        self.sizes = np.pad(np.float32(rows.sizes), padding, constant_values=np.inf)
        counts = np.bincount(rows.column, minlength=rows.width)
        is_common = counts >= COMMON_SHARE * n
        self.slots = np.where(is_common, np.cumsum(is_common) - 1, -1).astype(np.int32)
        self.strips = aligned_matrix(n_strips, is_common.sum() * strip_rows, cnp.NPY_INT16)
        self.strips[:, :] = 0
        counts = np.where(is_common, 0, counts + 1)
        self.column_start = starts = np.cumsum(counts) - counts
        self.entries = np.full((counts.sum(), 2), INT32_MAX, np.int32)
        cdef int64_t[::1] ends = starts.copy()
        for i in range(n):
            for e in range(rows.start[i], rows.start[i + 1]):
                column, value = rows.column[e], fixed(rows.values[e], rows.lengths[i])
                value = -value if column == rows.width - 1 else value
                if self.slots[column] >= 0:
                    place = self.slots[column] * strip_rows + i % strip_rows
                    self.strips[i // strip_rows, place] = value
                else:
                    self.entries[ends[column], 0], self.entries[ends[column], 1] = i, value
                    ends[column] += 1

    def search(self, SparseRows queries, Index first, Index end, Index n_candidates):
        """The candidates of queries first..end, their distances, and a bound on all others."""
        cdef _Search job = _Search()
        cdef int n_threads = thread_count()
        cdef Index m = end - first, n_entries = queries.start[end] - queries.start[first] + 1
        job.kernels.load(active_isa())
        job.selection.load(active_isa())
        job.screen, job.queries, job.first = self, queries, first
        job.labels = labels = np.empty((m, n_candidates), np.int32)
        job.distances = distances = np.empty((m, n_candidates), np.float32)
        job.bounds = bounds = np.empty(m, np.float32)
        job.common, job.cursors = np.empty((n_entries, 2), np.int32), np.empty(n_entries, np.int64)
        job.rare = np.empty(n_entries, np.int16)
        job.products = aligned_matrix(n_threads, QUERIES_PER_TASK * STRIDE, cnp.NPY_INT16)
        room = QUERIES_PER_TASK * 2 * shortlist_capacity(n_candidates)
        job.shortlists = np.empty((n_threads, room), np.float32)
        job.spread = np.zeros((n_threads, queries.width + n_candidates))
        with nogil:
            parallel_for(search_task, <void*>job, ceil_div(m, QUERIES_PER_TASK), n_threads)
        return labels, distances, bounds


cdef class _Search:
    cdef Screen screen
    cdef SparseRows queries
    cdef ScreenKernels kernels
    cdef SelectionKernels selection
    cdef Index first
    cdef int32_t[:, ::1] labels, common
    cdef float[:, ::1] distances, shortlists
    cdef double[:, ::1] spread
    cdef float[::1] bounds
    cdef int64_t[::1] cursors
    cdef int16_t[::1] rare
    cdef int16_t[:, ::1] products

    cdef inline Index offset(self, Index i) noexcept nogil:
        """Where a query's entries go in `common`, `rare` and `cursors`."""
        return self.queries.start[self.first + i] - self.queries.start[self.first]

    cdef Index split(self, Index i, ScreenedQuery* query) noexcept nogil:
        """Sort a query's entries into common and rare ones, and count the rare."""
        cdef Index e, column, row = self.first + i, at = self.offset(i), n_rare = 0
        cdef Index n = self.offset(i + 1) - at
        cdef FixedEntry* common = <FixedEntry*>&self.common[at, 0]
        cdef int16_t value
        query.common, query.n_common = common, 0
        query.length, query.size = self.queries.lengths[row], self.queries.sizes[row]
        # Half a unit for each product, and as much for the rounding of each unit of its factors.
        query.error = n / 2.0 + sqrt(n) + 1 if n < MAX_ERROR else 2.0**16
        for e in range(self.queries.start[row], self.queries.start[row + 1]):
            column = self.queries.column[e]
            value = fixed(self.queries.values[e], self.queries.lengths[row])
            if self.screen.slots[column] >= 0:
                common[query.n_common].place = self.screen.slots[column] * strip_rows
                common[query.n_common].value = value * 0x10000 + (value & 0xffff)
                query.n_common += 1
            else:
                self.rare[at + n_rare] = value
                self.cursors[at + n_rare] = self.screen.column_start[column]
                n_rare += 1
        return n_rare

    cdef void run(self, Index task, int seat) noexcept nogil:
        cdef ScreenedQuery queries[QUERIES_PER_TASK]
        cdef Index n_rare[QUERIES_PER_TASK]
        cdef Index first = task * QUERIES_PER_TASK, k = self.labels.shape[1], q, tile, row, at, end
        cdef Index m = min(<Index>QUERIES_PER_TASK, self.labels.shape[0] - first), s
        cdef int16_t* products = &self.products[seat, 0]
        cdef Strip strip
        strip.norm, strip.offer = self.screen.norm, self.selection.offer
        strip.n_values = self.screen.strips.shape[1]
        for q in range(m):
            n_rare[q] = self.split(first + q, &queries[q])
            at = q * 2 * shortlist_capacity(k)
            start_shortlist(&queries[q].nearest, &self.shortlists[seat, at], k)
        for tile in range(ceil_div(self.screen.sizes.shape[0], TILE_ROWS)):
            row, end = tile * TILE_ROWS, min((tile + 1) * TILE_ROWS, self.screen.sizes.shape[0])
            for q in range(m):
                at = self.offset(first + q)
                self.kernels.multiply_rare(
                    &self.rare[at], &self.cursors[at], n_rare[q],
                    <FixedEntry*>&self.screen.entries[0, 0], row, end, products + q * STRIDE,
                )
            for s in range(row // strip_rows, end // strip_rows):
                strip.columns, strip.first_row = &self.screen.strips[s, 0], s * strip_rows
                strip.lengths = &self.screen.lengths[strip.first_row]
                strip.sizes = &self.screen.sizes[strip.first_row]
                self.kernels.screen(strip, queries, m, products + strip.first_row - row, STRIDE)
        for q in range(m):
            finish_shortlist(
                &self.selection, &queries[q].nearest, 0, &self.labels[first + q, 0],
                &self.distances[first + q, 0],
            )
            self.bounds[first + q] = queries[q].nearest.limit
            self.measure(first + q, &self.spread[seat, 0], self.screen.rows, self.queries)

    cdef void measure(
        self, Index i, double* spread, SparseRows rows, SparseRows queries
    ) noexcept nogil:
        """Replace a query's bounds by distances. `spread` is a row of zeros, then room for k."""
        cdef Index e, j, row, query = self.first + i, k = self.labels.shape[1]
        cdef double overlap, both, apart
        for e in range(queries.start[query], queries.start[query + 1]):
            spread[queries.column[e]] = queries.rounded[e]
        spread[queries.width - 1] *= -1
        self.kernels.overlaps(
            spread, &rows.start[0], &rows.column[0], &rows.rounded[0], &self.labels[i, 0], k,
            spread + rows.width,
        )
        for j in range(k):
            row, overlap = self.labels[i, j], spread[rows.width + j]
            both = queries.sizes[query] + rows.sizes[row]
            apart = both - 2 * overlap
            if apart < unresolved_square * both:
                apart = by_differences(queries, query, rows, row, Norm.squared)
            if self.screen.norm == Norm.jaccard:
                apart /= both - overlap
            self.distances[i, j] = apart
        for e in range(queries.start[query], queries.start[query + 1]):
            spread[queries.column[e]] = 0


cdef void search_task(void* search, Index task, int seat) noexcept nogil:
    (<_Search>search).run(task, seat)
