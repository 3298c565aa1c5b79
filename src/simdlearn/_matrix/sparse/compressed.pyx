"""Threaded loops over a checked CSR or CSC matrix with float32 or float64 values."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from simdlearn._core.buffers cimport aligned, aligned_matrix, doubles
from simdlearn._core.runtime cimport (
    Index, Isa, active_isa, ceil_div, parallel_for, thread_count
)
from simdlearn._matrix.source cimport (
    Block, Source, copy_block, describe, holds_plain_doubles, point_at
)

import numpy as np

cnp.import_array()


cdef extern from "kernels/compressed.h" namespace "simdlearn" nogil:
    ctypedef struct Compressed:
        const void* values
        const void* indices
        const void* starts
        bint single, wide

    ctypedef struct Window:
        Index line, end_line, index, end_index

    cppclass CompressedKernels:
        void load(Isa)
        void gather(const Compressed&, Window, const double*, Index, double*)
        void start(Index, Index, const double*, const double*, Index, double*)
        void scatter(const Compressed&, Window, const double*, Index, double*)
        void outer(const Compressed&, Window, const double*, Index, double*)
        void moments(const Compressed&, Window, bint, const double*, const double*, const double*,
                     double*)

cdef enum:
    # The least and the most multiply-adds in a task: worth sharing, and quick to answer Ctrl-C.
    TASK_WORK = 1 << 17
    LARGEST_TASK_WORK = 1 << 28
    WANTED_TASKS = 32
    # Each task sums its lines apart if all the tasks' results together are this much smaller than
    # the work. Otherwise each thread owns a range of the results, and reads every line.
    PRIVATE_SUM_SAVING = 16
    # A range of results should stay in cache, while each line keeps several entries in it.
    RANGE_ITEMS = 1 << 16
    RANGE_ENTRIES = 48
    # Rows of B are padded to whole cache lines if each is used this often. Padded results
    # must be copied afterwards, so they count four times.
    PADDING_REUSE = 16
    # Stored entries sampled to balance those ranges.
    BALANCE_SAMPLE = 1024
    COPY_ITEMS = 1 << 15

cdef enum Job:
    GATHER
    SCATTER
    OUTER
    MOMENTS

cdef struct Copy:
    Source B
    double* out
    Index width, task_rows

cdef struct Loop:
    Compressed A
    Job job
    bint by_line
    const double* B  # or the weights
    const double* factors  # the results begin as outer(factors, row)
    const double* row
    const double* shift
    const double* scale
    double* out
    Index k, part_size
    const Index* line_bounds
    const Index* index_bounds
    Index n_ranges, first_part


cdef void run_task(void* context, Index task, int seat) noexcept nogil:
    cdef Loop* p = <Loop*>context
    cdef CompressedKernels kernels
    cdef Index part = p.first_part + task // p.n_ranges, span = task % p.n_ranges
    cdef Window window = Window(
        p.line_bounds[part], p.line_bounds[part + 1], p.index_bounds[span], p.index_bounds[span + 1]
    )
    cdef double* out = p.out + part * p.part_size
    kernels.load(active_isa())
    if p.by_line:
        kernels.start(window.line, window.end_line, p.factors, p.row, p.k, out)
    elif part == 0:
        kernels.start(window.index, window.end_index, p.factors, p.row, p.k, out)
    elif p.part_size > 0:
        kernels.start(window.index, window.end_index, NULL, NULL, p.k, out)
    if p.job == GATHER:
        kernels.gather(p.A, window, p.B, p.k, out)
    elif p.job == SCATTER:
        kernels.scatter(p.A, window, p.B, p.k, out)
    elif p.job == OUTER:
        kernels.outer(p.A, window, p.B, p.k, out)
    else:
        kernels.moments(p.A, window, p.by_line, p.shift, p.scale, p.B, out)


cdef bint is_aligned(cnp.ndarray B):
    return aligned(B) == cnp.PyArray_BYTES(B)


cdef void copy_task(void* context, Index task, int seat) noexcept nogil:
    cdef Copy* c = <Copy*>context
    cdef Index first = task * c.task_rows
    cdef Block rows = Block(first, min(c.task_rows, c.B.n_rows - first), 0, c.B.n_columns)
    copy_block(&c.B, rows, c.out + first * c.width, c.width, NULL)


cdef cnp.ndarray padded_copy(cnp.ndarray B, Index width):
    """By rows, on the team: for a wide matrix's components, this is much of the product's work."""
    cdef Copy c
    describe(&c.B, B)
    cdef cnp.ndarray out = aligned_matrix(c.B.n_rows, width, cnp.NPY_DOUBLE)
    cdef int n_threads = thread_count()
    c.out, c.width, c.task_rows = doubles(out), width, COPY_ITEMS // (width + 1) + 1
    with nogil:
        if width:
            parallel_for(copy_task, &c, ceil_div(c.B.n_rows, c.task_rows), n_threads)
    return out


cdef class Lines:
    """The rows of a CSR matrix or the columns of a CSC matrix."""

    cdef Compressed A
    cdef cnp.ndarray values, indices, starts
    cdef Index n_lines, n_indices, n_stored
    cdef dict index_ranges

    def __init__(self, values, indices, starts, Index n_indices):
        self.values, self.indices, self.starts = values, indices, starts
        self.n_lines, self.n_indices, self.n_stored = len(starts) - 1, n_indices, len(values)
        self.A = Compressed(
            cnp.PyArray_DATA(values), cnp.PyArray_DATA(indices), cnp.PyArray_DATA(starts),
            values.itemsize == 4, indices.itemsize == 8
        )
        self.index_ranges = {}

    cdef cnp.ndarray line_bounds(self, Index n_parts):
        """Runs of lines with equal shares of the stored entries."""
        cdef cnp.ndarray result = np.empty(n_parts + 1, np.intp)
        cdef Index* bounds = <Index*>cnp.PyArray_DATA(result)
        cdef Index part, low = 0, high, middle, start
        for part in range(n_parts):
            high = self.n_lines
            while low < high:
                middle = (low + high) // 2
                start = (<int64_t*>self.A.starts)[middle] if self.A.wide else (
                    (<int32_t*>self.A.starts)[middle]
                )
                if start < self.n_stored * part // n_parts:
                    low = middle + 1
                else:
                    high = middle
            bounds[part] = low
        bounds[n_parts] = self.n_lines
        return result

    cdef cnp.ndarray index_bounds(self, Index n_ranges):
        """Ranges of indices with about equal shares of the stored entries."""
        if n_ranges not in self.index_ranges:
            inner = []
            if n_ranges > 1:
                spots = np.arange(BALANCE_SAMPLE) * 0.6180339887498949 % 1 * self.n_stored
                sample = np.sort(self.indices[spots.astype(np.intp)])
                inner = sample[np.arange(1, n_ranges) * BALANCE_SAMPLE // n_ranges]
            self.index_ranges[n_ranges] = np.array([0, *inner, self.n_indices], np.intp)
        return self.index_ranges[n_ranges]

    cdef cnp.ndarray run(self, Loop* p, Index work, bint by_line):
        """Run the job, and return its parts: arrays of k results for each line or each index."""
        cdef Index n_results = self.n_lines if by_line else self.n_indices
        cdef Index n_parts = max(min(work // TASK_WORK, WANTED_TASKS), 1), part
        cdef Index n_slices = work // LARGEST_TASK_WORK + 1
        cdef int n_threads = thread_count() if n_parts > 1 else 1
        cdef bint private = (
            not by_line and n_slices <= n_parts
            and PRIVATE_SUM_SAVING * n_parts * n_results * p.k <= work
        )
        p.by_line = by_line
        p.A, p.n_ranges, p.part_size, p.first_part = self.A, 1, n_results * p.k * private, 0
        if by_line:
            n_parts = max(n_parts, n_slices)
        elif not private:  # each result is summed in the order of the lines, however they are cut
            p.n_ranges = min(n_results * p.k // RANGE_ITEMS,
                             self.n_stored // (RANGE_ENTRIES * max(self.n_lines, 1)), 256)
            n_threads = min(n_threads, n_parts)
            p.n_ranges, n_parts = max(p.n_ranges // n_threads, 1) * n_threads, n_slices
        cdef cnp.ndarray out = aligned_matrix(
            (n_parts if private else 1) * n_results, p.k, cnp.NPY_DOUBLE
        )
        line_bounds, index_bounds = self.line_bounds(n_parts), self.index_bounds(p.n_ranges)
        p.line_bounds = <Index*>cnp.PyArray_DATA(line_bounds)
        p.index_bounds = <Index*>cnp.PyArray_DATA(index_bounds)
        p.out = <double*>cnp.PyArray_DATA(out)
        with nogil:
            if by_line or private:
                parallel_for(run_task, p, n_parts, n_threads)
            else:
                for part in range(n_parts):
                    p.first_part = part
                    parallel_for(run_task, p, p.n_ranges, n_threads)
        return out.reshape(n_parts if private else 1, n_results, p.k)

    def product(self, bint by_line, B, factors, row):
        """L @ B + outer(factors, row), where the lines are L's rows if `by_line`, or its columns.

        None stands for factors of one.
        """
        cdef Loop p
        cdef Index depth = self.n_indices if by_line else self.n_lines
        if B.ndim != 2 or len(B) != depth:
            raise ValueError(f"Cannot multiply {depth} columns by shape {B.shape}.")
        cdef Index k = B.shape[1]
        cdef cnp.ndarray plain
        p.k = k
        cdef Index n_results = self.n_lines + self.n_indices - depth
        if k > 2 and self.n_stored > PADDING_REUSE * (depth + 4 * n_results):
            p.k = (k + 7) & ~7
            row = row if row is None or p.k == k else np.concatenate([row, np.zeros(p.k - k)])
        if (
            p.k == k and holds_plain_doubles(B)
            and (k % 8 or self.n_stored < depth or is_aligned(B))
        ):
            plain = B
        else:
            plain = padded_copy(B, p.k)
        _alive = (
            point_at(&p.factors, factors, self.n_lines if by_line else self.n_indices),
            point_at(&p.row, row, p.k),
        )
        p.job, p.B = GATHER if by_line else SCATTER, <const double*>cnp.PyArray_DATA(plain)
        parts = self.run(&p, (self.n_stored + self.n_lines) * max(p.k, 4), by_line)
        return np.ascontiguousarray(add_parts(parts[:, :, :k]))

    def outer(self, weights):
        """The lower triangle of L.T @ diag(weights) @ L."""
        cdef Loop p
        _alive = point_at(&p.B, weights, self.n_lines)
        p.job, p.k = OUTER, self.n_indices
        p.factors = NULL
        p.row = NULL
        return add_parts(self.run(&p, 4 * self.n_pairs(), False))

    def n_pairs(self):
        """The multiply-adds of `outer`."""
        lengths = np.diff(self.starts).astype(np.int64)
        return int(lengths @ (lengths + 1)) // 2

    def power_sums(self, bint by_line, shift, scale, weights):
        """Over each column's stored entries: total weight, sum, sum of squares, largest size."""
        cdef Loop p
        cdef Index n_columns = self.n_lines if by_line else self.n_indices
        _alive = (
            point_at(&p.B, weights, self.n_indices if by_line else self.n_lines),
            point_at(&p.shift, shift, n_columns),
            point_at(&p.scale, scale, n_columns),
        )
        p.job, p.k = MOMENTS, 4
        p.factors = NULL
        p.row = NULL
        parts = self.run(&p, 8 * self.n_stored, by_line)
        return *add_parts(parts[:, :, :3]).T, parts[:, :, 3].max(axis=0)


cdef object add_parts(parts):
    if len(parts) == 1:
        return parts[0]
    with np.errstate(all="ignore"):
        return parts.sum(axis=0)
