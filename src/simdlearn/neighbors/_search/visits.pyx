"""Queries visiting cells, which are runs of rows. A task is one cell and its visitors.

A plan says who visits what: bit b of plan[i, cell] stands for query 64 i + b. When the queries are
the rows themselves, each distance serves both of its rows.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from simdlearn._core.buffers cimport aligned_matrix
from simdlearn._core.runtime cimport Index, Isa, active_isa, ceil_div, parallel_for, thread_count
from simdlearn.neighbors._search.distance cimport DistanceKernels, Norm, panel_rows
from simdlearn.neighbors._search.panels cimport pack_panels

import numpy as np

cnp.import_array()

cdef extern from "kernels/ranking.h" namespace "simdlearn" nogil:
    const Index max_visited, ranking_step
    const float least_distance

    struct Rankings:
        double* entries
        uint32_t* bars
        uint8_t* locks
        Index length

    struct Visit:
        const float* distances
        Index stride
        const int32_t* visitors
        Index n_visitors, first_row, n_rows
        bint mutual

    cppclass RankingKernels:
        void load(Isa)
        void offer(const Rankings&, const Visit&)
        Index list_bits(uint64_t, int32_t, int32_t*)

cdef enum:
    # Queries in a word of a plan.
    WORD = 64
    # Visitors measured at once. Their distances stay in the first cache.
    BATCH = 32
    # When all visit all: the rows in a task, which stay in the second cache, and the queries that
    # go round together, which stay in the last.
    RUN_ROWS = 128
    CHUNK = 4096

MAX_CELL_ROWS = max_visited
# Infinitely far, with the label -1.
EMPTY = 0x7F800000_FFFFFFFF


cdef class Lists:
    """Each query's nearest rows so far: at least k, as a distance's bits above a label's."""

    cdef readonly const float[:, ::1] queries
    cdef readonly Index length
    cdef readonly bint mutual
    cdef object memory
    cdef uint32_t[::1] bars
    cdef uint8_t[::1] locks
    cdef Rankings lists
    cdef Index first_entry
    # The visit in progress.
    cdef DistanceKernels distance
    cdef RankingKernels ranking
    cdef Norm norm
    cdef const float[:, ::1] rows
    cdef const int64_t[::1] starts
    cdef const uint64_t[:, ::1] plan
    cdef float[:, ::1] scratch
    cdef Index first_query

    def __init__(self, queries, rows, int norm, Index k):
        """If `queries` is None, they are the rows."""
        self.mutual = queries is None
        self.queries, self.rows, self.norm = rows if self.mutual else queries, rows, <Norm>norm
        cdef Index m = self.queries.shape[0]
        self.length = Lists.length_for(k)
        self.memory = np.full(m * self.length + 8, EMPTY, np.uint64)
        self.first_entry = (64 - self.memory.ctypes.data % 64) // 8  # starts a cache line
        self.bars, self.locks = np.full(m, EMPTY >> 32, np.uint32), np.zeros(m, np.uint8)
        cdef double* entries = <double*>cnp.PyArray_DATA(self.memory) + self.first_entry
        self.lists = Rankings(entries, &self.bars[0], &self.locks[0], self.length)
        self.distance.load(active_isa())
        self.ranking.load(active_isa())

    @staticmethod
    def length_for(Index k):
        return ceil_div(k, ranking_step) * ranking_step

    cdef entries(self, Index first):
        start = self.first_entry + first * self.length
        return self.memory[start:self.first_entry - 8 or None].reshape(-1, self.length)

    def limits(self, places=-1):
        """The distances at some places in each list."""
        values = (self.entries(0)[:, places] >> np.uint64(32)).astype(np.uint32).view(np.float32)
        values[values <= least_distance] = 0
        return values

    def pop_labels(self, Index first=0):
        """The labels of the queries from `first` on, whose lists are freed. No visit may follow."""
        labels = self.entries(first).astype(np.int32)
        self.memory.resize(first * self.length + 8, refcheck=False)
        return labels

    def visit_all(self, report=None):
        """Measure each pair once, and tell `report` of the queries done."""
        cdef Index m = self.queries.shape[0], n = self.rows.shape[0], first
        starts = np.append(np.arange(0, n, RUN_ROWS), n)
        for first in range(0, m, CHUNK):
            queries = np.arange(first, min(first + CHUNK, m), WORD)[:, None]
            visits = (queries < starts[1:]) | (not self.mutual)
            self.visit(starts, visits * ~np.uint64(0), first)
            if report:
                report(min(CHUNK, m - first))
        return self

    def visit(self, starts, plan, Index first_query):
        """Follow a plan for the queries from `first_query`. Cells begin at the rows `starts`."""
        cdef int n_threads = thread_count()
        self.starts, self.plan, self.first_query = starts, plan, first_query
        room = max_visited * (BATCH + self.rows.shape[1])
        self.scratch = aligned_matrix(n_threads, room, cnp.NPY_FLOAT)
        with nogil:
            parallel_for(visit_task, <void*>self, self.plan.shape[1], n_threads)

    cdef void receive(self, Index cell, float* block) noexcept nogil:
        cdef int32_t visitors[WORD + BATCH]
        cdef const float* queries[BATCH]
        cdef float* panels = block + BATCH * max_visited
        cdef Index first = self.starts[cell], size = self.starts[cell + 1] - first
        cdef Index p = self.rows.shape[1], word = 0, waiting = 0, count, v
        cdef bint packed = False
        while True:
            while waiting < BATCH and word < self.plan.shape[0]:
                waiting += self.ranking.list_bits(
                    self.plan[word, cell], self.first_query + WORD * word, visitors + waiting
                )
                word += 1
            while waiting and visitors[waiting - 1] >= self.queries.shape[0]:
                waiting -= 1
            if not waiting:
                return
            if not packed:
                pack_panels(self.norm, &self.rows[first, 0], NULL, size, p, panels)
                packed = True
            count = min(waiting, <Index>BATCH)
            for v in range(count):
                queries[v] = &self.queries[visitors[v], 0]
            self.distance.to_panels(
                self.norm, queries, count, panels, ceil_div(size, panel_rows), p, block, max_visited
            )
            self.ranking.offer(
                self.lists,
                Visit(block, max_visited, &visitors[0], count, first, size, self.mutual),
            )
            waiting -= count
            for v in range(waiting):
                visitors[v] = visitors[count + v]


cdef void visit_task(void* lists, Index cell, int seat) noexcept nogil:
    (<Lists>lists).receive(cell, &(<Lists>lists).scratch[seat, 0])


def plan_of(const int32_t[:, :] cells, Index n_cells):
    """The plan in which each query visits the cells in its row."""
    cdef Index q, j
    plan = np.zeros((ceil_div(cells.shape[0], WORD), n_cells), np.uint64)
    cdef uint64_t[:, ::1] words = plan
    for q in range(cells.shape[0]):
        for j in range(cells.shape[1]):
            words[q // WORD, cells[q, j]] |= <uint64_t>1 << q % WORD
    return plan
