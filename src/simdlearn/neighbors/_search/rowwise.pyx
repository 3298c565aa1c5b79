"""Work on dense rows, one row or cell at a time: coordinates, codes, means and chosen distances."""

from libc.stdint cimport int32_t, int64_t

from simdlearn._core.runtime cimport Index, Isa, active_isa, ceil_div, parallel_for, thread_count
from simdlearn.neighbors._search.distance cimport Norm, code_tail

import numpy as np


cdef extern from "kernels/rowwise.h" namespace "simdlearn" nogil:
    struct Coordinates:
        Index n_values
        bint angular, less_mean
        const double* centre
        double factor, second_factor, limit

    cppclass RowKernels:
        void load(Isa)
        double coordinates(const Coordinates&, const float*, const double*, double*, float*)
        void encode(const float*, Index, float*)
        void add_row(float, const float*, Index, float*)
        void to_rows(Norm, const float*, const float*, const int32_t*, Index, Index, float*)
        void to_wide_rows(Norm, const double*, const double*, const int32_t*, Index, Index, double*)

cdef enum:
    VALUES_PER_TASK = 16384


cdef class _Job:
    cdef RowKernels kernels
    cdef Index n, per_task
    cdef int n_threads

    def __cinit__(self):
        self.n_threads = thread_count()

    cdef void row(self, Index i, int seat) noexcept nogil:
        pass

    cdef run(self, Index n, Index values_per_row):
        self.kernels.load(active_isa())
        self.n, self.per_task = n, ceil_div(VALUES_PER_TASK, values_per_row)
        with nogil:
            parallel_for(rows_task, <void*>self, ceil_div(n, self.per_task), self.n_threads)


cdef void rows_task(void* job, Index task, int seat) noexcept nogil:
    cdef Index i, step = (<_Job>job).per_task
    for i in range(task * step, min((task + 1) * step, (<_Job>job).n)):
        (<_Job>job).row(i, seat)


cdef class _Coordinates(_Job):
    cdef const float[:, ::1] narrow_values
    cdef const double[:, ::1] values
    cdef bint is_narrow, wants_narrow
    cdef Coordinates settings
    cdef float[:, ::1] narrow_out
    cdef double[:, ::1] out, scratch
    cdef double[::1] magnitudes

    cdef void row(self, Index i, int seat) noexcept nogil:
        cdef double* row = &self.scratch[seat, 0] if self.wants_narrow else &self.out[i, 0]
        self.magnitudes[i] = self.kernels.coordinates(
            self.settings,
            &self.narrow_values[i, 0] if self.is_narrow else NULL,
            &self.values[i, 0] if not self.is_narrow else NULL,
            row,
            &self.narrow_out[i, 0] if self.wants_narrow else NULL,
        )


def coordinates(values, out, const double[::1] centre, int exponent, double limit, str metric):
    """Fill `out` with (the metric's coordinates - centre) * 2^exponent, clipped at the limit.

    Return each row's largest magnitude before the scaling, or NaN if its values are not finite.
    """
    cdef _Coordinates job = _Coordinates()
    cdef int first = min(exponent, 1000)  # a subnormal unit needs more than one factor
    job.settings = Coordinates(
        values.shape[1], metric in ("cosine", "correlation"), metric == "correlation", &centre[0],
        2.0**first, 2.0**(exponent - first), limit,
    )
    job.is_narrow, job.wants_narrow = values.dtype == np.float32, out.dtype == np.float32
    job.narrow_values, job.values = (values, None) if job.is_narrow else (None, values)
    job.narrow_out, job.out = (out, None) if job.wants_narrow else (None, out)
    job.scratch = np.empty((job.n_threads, out.shape[1] + 16))  # apart by a cache line
    job.magnitudes = magnitudes = np.empty(len(values))
    job.run(len(values), values.shape[1])
    return magnitudes


cdef class _Codes(_Job):
    cdef const float[:, ::1] rows
    cdef const int32_t[::1] order
    cdef float[:, ::1] codes

    cdef void row(self, Index i, int seat) noexcept nogil:
        self.kernels.encode(&self.rows[self.order[i], 0], self.rows.shape[1], &self.codes[i, 0])


def encode(rows, order=None):
    """The codes of kernels/distance.h, as float32 words. The last is the row's squared length."""
    cdef _Codes job = _Codes()
    job.rows, job.order = rows, np.arange(len(rows), dtype=np.int32) if order is None else order
    job.codes = codes = np.empty((len(rows), ceil_div(rows.shape[1], 4) + code_tail), np.float32)
    job.run(len(rows), rows.shape[1])
    return codes


cdef class _Sums(_Job):
    cdef const float[:, ::1] rows
    cdef const float[::1] weights
    cdef const int32_t[::1] order
    cdef const int64_t[::1] starts
    cdef float[:, ::1] sums

    cdef void row(self, Index cell, int seat) noexcept nogil:
        cdef Index i
        for i in range(self.starts[cell], self.starts[cell + 1]):
            self.kernels.add_row(
                self.weights[i], &self.rows[self.order[i], 0], self.rows.shape[1],
                &self.sums[cell, 0],
            )


def cell_sums(rows, order, starts, weights):
    """The sums of rows[order] * weights, in the runs that begin at `starts`."""
    cdef _Sums job = _Sums()
    job.rows, job.order, job.starts, job.weights = rows, order, starts, weights
    job.sums = sums = np.zeros((len(starts) - 1, rows.shape[1]), np.float32)
    job.run(len(sums), rows.size // len(sums))
    return sums


cdef class _Pairs(_Job):
    cdef Norm norm
    cdef const int32_t[:, ::1] labels
    cdef const float[:, ::1] queries, rows
    cdef const double[:, ::1] wide_queries, wide_rows
    cdef float[:, ::1] out
    cdef double[:, ::1] wide_out
    cdef bint is_wide

    cdef void row(self, Index i, int seat) noexcept nogil:
        if self.is_wide:
            self.kernels.to_wide_rows(
                self.norm, &self.wide_queries[i, 0], &self.wide_rows[0, 0], &self.labels[i, 0],
                self.labels.shape[1], self.wide_rows.shape[1], &self.wide_out[i, 0],
            )
        else:
            self.kernels.to_rows(
                self.norm, &self.queries[i, 0], &self.rows[0, 0], &self.labels[i, 0],
                self.labels.shape[1], self.rows.shape[1], &self.out[i, 0],
            )


def measure(queries, rows, labels, int norm):
    """From each query to the rows that its labels name, in the precision of the rows."""
    cdef _Pairs job = _Pairs()
    out = np.empty(labels.shape, rows.dtype)
    job.labels, job.norm, job.is_wide = labels, <Norm>norm, rows.dtype == np.float64
    if job.is_wide:
        job.wide_queries, job.wide_rows, job.wide_out = queries, rows, out
    else:
        job.queries, job.rows, job.out = queries, rows, out
    job.run(len(labels), labels.shape[1] * rows.shape[1])
    return out
