"""Dense rows laid out for the distance kernel, and brute-force distances to them."""

cimport numpy as cnp
from libc.math cimport INFINITY

from simdlearn._core.buffers cimport aligned_matrix
from simdlearn._core.runtime cimport active_isa, ceil_div, parallel_for, thread_count
from simdlearn.neighbors._search.distance cimport panel_rows
from simdlearn.neighbors._search.selection cimport SelectionKernels

import numpy as np

cnp.import_array()

cdef enum:
    # A task's queries stay in the first cache while the panels stream past.
    QUERIES_PER_TASK = 32
    PANELS_PER_TASK = 128

cdef struct Job:
    void* panels
    const float* rows
    const int32_t* order
    Index n_queries, n_panels
    float* out
    int32_t* nearest


cdef void pack_panels(
    const float* rows, const int32_t* members, Index n, Index n_features, float* panels
) noexcept nogil:
    """Transpose the member rows into panels, and fill up the last with infinitely distant rows."""
    cdef Index i, f
    cdef float* to
    cdef const float* row
    for i in range(ceil_div(n, panel_rows) * panel_rows):
        to = panels + (i - i % panel_rows) * n_features + i % panel_rows
        row = rows + members[min(i, n - 1)] * n_features
        for f in range(n_features):
            to[f * panel_rows] = row[f] if i < n else INFINITY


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
        cdef Job job = Job(<void*>self, &rows[0, 0], &members[0], 0, 0, NULL, NULL)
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
        cdef Job job = Job(<void*>self, &queries[0, 0], NULL, m, n_panels, &view[0], NULL)
        cdef Index n_tasks = ceil_div(m, QUERIES_PER_TASK) * ceil_div(n_panels, PANELS_PER_TASK)
        with nogil:
            parallel_for(distances_task, &job, n_tasks, n_threads)
        return out[:, :self.first_row[1]]

    def nearest(self, const float[:, ::1] queries):
        """Each query's nearest among the rows of a single cell."""
        cdef Index m = queries.shape[0], n_panels = self.first_panel[1]
        cdef int n_threads = thread_count()
        cdef float[::1] scratch = aligned_matrix(
            n_threads * QUERIES_PER_TASK, n_panels * panel_rows, cnp.NPY_FLOAT
        ).ravel()
        nearest = np.empty(m, dtype=np.int32)
        cdef int32_t[::1] view = nearest
        cdef Job job = Job(<void*>self, &queries[0, 0], NULL, m, n_panels, &scratch[0], &view[0])
        with nogil:
            parallel_for(nearest_task, &job, ceil_div(m, QUERIES_PER_TASK), n_threads)
        return nearest


cdef void pack_task(void* context, Index cell, int seat) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Index first = (<Panels>job.panels).first_row[cell], p = (<Panels>job.panels).n_features
    pack_panels(
        job.rows, job.order + first, (<Panels>job.panels).first_row[cell + 1] - first, p,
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


cdef void nearest_task(void* context, Index task, int seat) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Index q, width = job.n_panels * panel_rows, first = task * QUERIES_PER_TASK
    cdef float* block = job.out + seat * QUERIES_PER_TASK * width
    cdef SelectionKernels kernels
    kernels.load(active_isa())
    for q in range(measure_run(job, first, 0, job.n_panels, block)):
        job.nearest[first + q] = <int32_t>kernels.nearest(block + q * width, width)
