"""Nearest neighbours among dense rows that are sorted into the Voronoi cells of some centres.

A query visits its own cell, then the others in order of their centres' distance from its own. No
row of another cell is nearer than the boundary between the two cells, so a cell is skipped when
that bound exceeds `reach` times the distance of the k-th neighbour so far. A reach of 1 is exact.
The queries of one cell travel together to share loads, but each decides for itself, so a query's
result does not depend on its company.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t

from simdlearn._core.buffers cimport aligned_matrix
from simdlearn._core.runtime cimport Index, active_isa, ceil_div, parallel_for, thread_count
from simdlearn.neighbors._search.distance cimport Norm, panel_rows
from simdlearn.neighbors._search.panels cimport Panels, pack_panels
from simdlearn.neighbors._search.selection cimport (
    SelectionKernels, Shortlist, finish_shortlist, shortlist_capacity, start_shortlist
)

import numpy as np

from simdlearn.neighbors._search.space import even_parts

cnp.import_array()

cdef enum:
    MAX_COMPANY = 256
    # The distances from this many queries to this many rows are in the first cache at once.
    QUERY_BATCH = 8
    PANEL_BATCH = 16
    CENTRE_BATCH = 4
    # For each thread. Fewer would leave threads idle at the end of each run.
    TASKS_PER_REPORT = 16

# Covers the rounding of the two distances in a bound, which matters to an exact search.
cdef float ROUNDING = 1e-5
# A task's worst case, every row for every query, in multiply-adds: well under a second.
MAX_TASK_WORK = 2e10


cdef class _Search:
    cdef Panels panels
    cdef SelectionKernels kernels
    cdef const float[:, ::1] centres, centre_distances, queries
    cdef const int32_t[:, ::1] visits
    cdef const int32_t[::1] query_order, homes, own_rows
    cdef const int64_t[::1] task_start
    cdef int64_t[::1] n_measured
    cdef float reach
    cdef Index k
    cdef int32_t[:, ::1] labels
    cdef float[:, ::1] distances, shortlist_memory, query_panels

    cdef void run(self, Index task, int seat) noexcept nogil:
        cdef Index first = self.task_start[task], n = self.task_start[task + 1] - first
        cdef Index p = self.panels.n_features, n_cells = self.centres.shape[0], q, step, c, batch
        cdef Index home = self.homes[self.query_order[first]], cell, n_visitors
        cdef Shortlist shortlists[MAX_COMPANY]
        cdef int32_t visitors[MAX_COMPANY]
        cdef float to_home[MAX_COMPANY]
        cdef float to_centre[CENTRE_BATCH * MAX_COMPANY]
        cdef const float* centres[CENTRE_BATCH]
        cdef float* packed = &self.query_panels[seat, 0]
        cdef float gap, allowance
        cdef bint squared = self.panels.norm == Norm.squared
        cdef Index room = 2 * shortlist_capacity(self.k)
        for q in range(n):
            start_shortlist(&shortlists[q], &self.shortlist_memory[seat, q * room], self.k)
        pack_panels(self.panels.norm, &self.queries[0, 0], &self.query_order[first], n, p, packed)

        for step in range(n_cells):
            c = step % CENTRE_BATCH
            if c == 0:
                batch = min(<Index>CENTRE_BATCH, n_cells - step)
                for q in range(batch):
                    centres[q] = &self.centres[self.visits[home, step + q], 0]
                self.panels.kernels.to_panels(
                    self.panels.norm, centres, batch, packed, ceil_div(n, panel_rows), p,
                    to_centre, MAX_COMPANY,
                )
            if step == 0:
                for q in range(n):
                    to_home[q] = to_centre[q] * (1 + ROUNDING)
            cell = self.visits[home, step]
            # In squares, the boundary is gap / (2 |centre - home|) away; otherwise gap / 2.
            allowance = 2 * self.reach
            if squared:
                allowance *= sqrtf(self.centre_distances[home, cell])
            n_visitors = 0
            for q in range(n):
                gap = to_centre[c * MAX_COMPANY + q] - to_home[q]
                visitors[n_visitors] = <int32_t>q
                n_visitors += (shortlists[q].limit > 0) & (not gap > allowance * (
                    sqrtf(shortlists[q].limit) if squared else shortlists[q].limit
                ))
            self.n_measured[first] += n_visitors * (
                self.panels.first_row[cell + 1] - self.panels.first_row[cell]
            )
            self.visit(cell, first, shortlists, visitors, n_visitors, cell == home)

        for q in range(n):
            finish_shortlist(
                &self.kernels, &shortlists[q], -1,
                &self.labels[first + q, 0], &self.distances[first + q, 0],
            )

    cdef void visit(
        self, Index cell, Index first_query, Shortlist* shortlists, const int32_t* visitors,
        Index n_visitors, bint is_home,
    ) noexcept nogil:
        cdef const float* queries[QUERY_BATCH]
        cdef float block[QUERY_BATCH * PANEL_BATCH * 16]
        cdef Index width = PANEL_BATCH * panel_rows, start = self.panels.first_row[cell]
        cdef Index size = self.panels.first_row[cell + 1] - start
        cdef Index part, first_row, n_panels, batch, v, q, count, own
        for part in range(ceil_div(size, width)):
            first_row = start + part * width
            n_panels = ceil_div(min(width, size - part * width), panel_rows)
            for batch in range(ceil_div(n_visitors, QUERY_BATCH)):
                count = min(<Index>QUERY_BATCH, n_visitors - batch * QUERY_BATCH)
                for v in range(count):
                    q = visitors[batch * QUERY_BATCH + v]
                    queries[v] = &self.queries[self.query_order[first_query + q], 0]
                self.panels.measure(
                    queries, count, self.panels.first_panel[cell] + part * PANEL_BATCH, n_panels,
                    block, width,
                )
                for v in range(count):
                    q = visitors[batch * QUERY_BATCH + v]
                    if is_home:
                        own = self.own_rows[self.query_order[first_query + q]] - first_row
                        if 0 <= own < width:
                            block[v * width + own] = INFINITY
                    self.kernels.offer(
                        shortlists[q], block + v * width, n_panels * panel_rows, <int32_t>first_row
                    )


cdef void search_task(void* search, Index task, int seat) noexcept nogil:
    (<_Search>search).run(task, seat)


def search(cells, queries, homes, own_rows, Index k, float reach, report=None):
    """Return labels, distances, the order of their queries, and the number of pairs measured.

    Labels count the rows in the cells' order. A query never finds its entry of `own_rows`.
    `report` is told, now and then, how many more queries are done.
    """
    cdef _Search job = _Search()
    cdef int n_threads = thread_count()
    m, p = queries.shape
    order = np.argsort(homes, kind="stable").astype(np.int32)
    company = int(np.clip(MAX_TASK_WORK / (len(cells.order) * p), QUERY_BATCH, MAX_COMPANY))
    starts = even_parts(np.bincount(homes), company)

    job.kernels.load(active_isa())
    job.panels, job.centres = cells.panels, cells.centres
    job.centre_distances, job.visits = cells.centre_distances, cells.visits
    job.queries, job.query_order, job.homes, job.own_rows = queries, order, homes, own_rows
    job.k, job.reach, job.n_measured = k, reach, np.zeros(m, np.int64)
    job.labels = labels = np.empty((m, k), dtype=np.int32)
    job.distances = distances = np.empty((m, k), dtype=np.float32)
    job.shortlist_memory = np.empty((n_threads, company * 2 * shortlist_capacity(k)), np.float32)
    job.query_panels = aligned_matrix(n_threads, MAX_COMPANY * p, cnp.NPY_FLOAT)
    step = TASKS_PER_REPORT * n_threads if report else len(starts)
    for first in range(0, len(starts) - 1, step):
        job.task_start = part = starts[first:first + step + 1]
        with nogil:
            parallel_for(search_task, <void*>job, job.task_start.shape[0] - 1, n_threads)
        if report:
            report(int(part[len(part) - 1] - part[0]))
    return labels, distances, order, np.sum(job.n_measured)
