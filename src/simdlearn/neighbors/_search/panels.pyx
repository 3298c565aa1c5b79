"""Dense rows laid out for the distance kernel, and brute-force distances to them."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from simdlearn._core.buffers cimport aligned_matrix
from simdlearn._core.runtime cimport active_isa, ceil_div, parallel_for, thread_count
from simdlearn.neighbors._search.distance cimport code_flip, code_tail, panel_rows
from simdlearn.neighbors._search.selection cimport (
    SelectionKernels, Shortlist, shortlist_capacity, start_shortlist
)

import numpy as np

cnp.import_array()

cdef enum:
    # A task's queries stay in cache while the panels stream past. They are also
    # the bits of a word.
    QUERIES_PER_TASK = 64
    PANELS_PER_TASK = 128

cdef struct Job:
    void* panels
    const float* rows
    const int32_t* order
    Index n_queries, n_panels
    float* out


cdef void pack_panels(
    Norm norm, const float* rows, const int32_t* members, Index n, Index n_features, float* panels
) noexcept nogil:
    """Transpose the member rows, or else the first n, and fill up with infinitely distant rows."""
    cdef Index i, f, n_flipped = n_features - code_tail if norm == Norm.coded else 0
    cdef uint32_t word
    cdef float* to
    cdef const float* row
    for i in range(ceil_div(n, panel_rows) * panel_rows):
        to = panels + (i - i % panel_rows) * n_features + i % panel_rows
        if i >= n:
            for f in range(n_features):
                to[f * panel_rows] = INFINITY if f == n_features - 1 else 0
            continue
        row = rows + (members[i] if members else i) * n_features
        for f in range(n_flipped):
            memcpy(&word, row + f, 4)
            word ^= code_flip
            memcpy(to + f * panel_rows, &word, 4)
        for f in range(n_flipped, n_features):
            to[f * panel_rows] = row[f]


cdef class Panels:
    """The rows in a given order, cut at `first_row` into cells that each start a new panel."""

    def __init__(self, const float[:, ::1] rows, int norm, order=None, first_row=None):
        if order is None:
            order, first_row = np.arange(len(rows), dtype=np.int32), np.array([0, len(rows)])
        cdef const int32_t[::1] members = order
        cdef Index cell, n_cells = len(first_row) - 1
        cdef int n_threads = thread_count()
        self.kernels.load(active_isa())
        self.norm, self.n_features, self.first_row = <Norm>norm, rows.shape[1], first_row
        self.first_panel = np.zeros(n_cells + 1, dtype=np.int64)
        for cell in range(n_cells):
            self.first_panel[cell + 1] = self.first_panel[cell] + ceil_div(
                self.first_row[cell + 1] - self.first_row[cell], panel_rows
            )
        self.values = aligned_matrix(
            self.first_panel[n_cells], panel_rows * self.n_features, cnp.NPY_FLOAT
        ).ravel()
        cdef Job job = Job(<void*>self, &rows[0, 0], &members[0], 0, 0, NULL)
        with nogil:
            parallel_for(pack_task, &job, n_cells, n_threads)

    cdef void measure(
        self, const float** queries, Index n_queries, Index panel, Index n_panels, float* out,
        Index out_stride,
    ) noexcept nogil:
        self.kernels.to_panels(
            self.norm, queries, n_queries, &self.values[panel * panel_rows * self.n_features],
            n_panels, self.n_features, out, out_stride,
        )

    def distances(self, const float[:, ::1] queries):
        """The matrix from the queries to the rows of a single cell."""
        cdef Index m = queries.shape[0], n_panels = self.first_panel[1]
        cdef int n_threads = thread_count()
        out = aligned_matrix(m, n_panels * panel_rows, cnp.NPY_FLOAT)
        cdef float[::1] view = out.ravel()
        cdef Job job = Job(<void*>self, &queries[0, 0], NULL, m, n_panels, &view[0])
        cdef Index n_tasks = ceil_div(m, QUERIES_PER_TASK) * ceil_div(n_panels, PANELS_PER_TASK)
        with nogil:
            parallel_for(distances_task, &job, n_tasks, n_threads)
        return out[:, :self.first_row[1]]

    def nearest(self, queries, Index k=1):
        """Each query's k nearest among the rows of a single cell, with the very nearest first."""
        cdef _Choice job = _Choice()
        job.labels = labels = np.empty((len(queries), min(k, self.first_row[1])), dtype=np.int32)
        job.run(self, queries, labels.shape[1])
        return labels

    def below(self, queries, cuts):
        """Bit b of word [i, row] says whether query 64 i + b is nearer to the row than its cut."""
        cdef _Choice job = _Choice()
        job.cuts, job.is_cut = cuts, True
        job.words = words = np.zeros((ceil_div(len(queries), 64), self.first_row[1]), np.uint64)
        job.run(self, queries, self.first_row[1])
        return words


cdef void pack_task(void* context, Index cell, int seat) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Index first = (<Panels>job.panels).first_row[cell], p = (<Panels>job.panels).n_features
    pack_panels(
        (<Panels>job.panels).norm, job.rows, job.order + first,
        (<Panels>job.panels).first_row[cell + 1] - first, p,
        &(<Panels>job.panels).values[(<Panels>job.panels).first_panel[cell] * panel_rows * p],
    )


cdef Index measure_run(
    Job* job, Index first, Index panel, Index n_panels, float* out
) noexcept nogil:
    """Measure one task's run of queries, and return how many there are."""
    cdef const float* queries[QUERIES_PER_TASK]
    cdef Index q, count = min(<Index>QUERIES_PER_TASK, job.n_queries - first)
    for q in range(count):
        queries[q] = job.rows + (first + q) * (<Panels>job.panels).n_features
    (<Panels>job.panels).measure(queries, count, panel, n_panels, out, job.n_panels * panel_rows)
    return count


cdef void distances_task(void* context, Index task, int seat) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Index n_runs = ceil_div(job.n_queries, QUERIES_PER_TASK)
    cdef Index first = task % n_runs * QUERIES_PER_TASK, panel = task // n_runs * PANELS_PER_TASK
    measure_run(
        job, first, panel, min(<Index>PANELS_PER_TASK, job.n_panels - panel),
        job.out + (first * job.n_panels + panel) * panel_rows,
    )


cdef class _Choice:
    cdef Job job
    cdef SelectionKernels kernels
    cdef Index k
    cdef bint is_cut
    cdef const float[::1] cuts
    cdef uint64_t[:, ::1] words
    cdef int32_t[:, ::1] labels
    cdef float[:, ::1] blocks, shortlists

    cdef run(self, Panels panels, const float[:, ::1] queries, Index k):
        cdef Index m = queries.shape[0], n_panels = panels.first_panel[1]
        cdef int n_threads = thread_count()
        self.job, self.k = Job(<void*>panels, &queries[0, 0], NULL, m, n_panels, NULL), k
        self.kernels.load(active_isa())
        room = QUERIES_PER_TASK * n_panels * panel_rows
        self.blocks = aligned_matrix(n_threads, room, cnp.NPY_FLOAT)
        self.shortlists = np.empty((n_threads, 2 * shortlist_capacity(k)), np.float32)
        with nogil:
            parallel_for(choice_task, <void*>self, ceil_div(m, QUERIES_PER_TASK), n_threads)

    cdef void choose(self, Index task, int seat) noexcept nogil:
        cdef Index q, j, first = task * QUERIES_PER_TASK, width = self.job.n_panels * panel_rows
        cdef Shortlist best
        cdef const float* row
        for q in range(measure_run(&self.job, first, 0, self.job.n_panels, &self.blocks[seat, 0])):
            row = &self.blocks[seat, q * width]
            if self.k == 1 and not self.is_cut:
                self.labels[first + q, 0] = self.kernels.nearest(row, width)
                continue
            start_shortlist(&best, &self.shortlists[seat, 0], self.k)
            if self.is_cut:
                best.limit = self.cuts[first + q]
            self.kernels.offer(best, row, width, 0)
            if self.is_cut:
                for j in range(best.count):
                    self.words[task, best.label[j]] |= <uint64_t>1 << q
            else:
                self.kernels.trim(best)
                memcpy(&self.labels[first + q, 0], best.label, 4 * self.k)
                j = self.kernels.nearest(best.distance, self.k)
                self.labels[first + q, j], self.labels[first + q, 0] = best.label[0], best.label[j]


cdef void choice_task(void* choice, Index task, int seat) noexcept nogil:
    (<_Choice>choice).choose(task, seat)
