"""Sums of Z = (X - shift) * scale and its squares, where X is dense and read in place."""

cimport numpy as cnp

from simdlearn._core.runtime cimport (
    Index, Isa, active_isa, ceil_div, parallel_for, thread_count
)
from simdlearn._matrix.source cimport Source, describe_view, point_at

import numpy as np

cnp.import_array()


cdef extern from "kernels/moments.h" namespace "simdlearn" nogil:
    cppclass MomentKernels:
        void load(Isa)
        void moments(const Source&, Index, Index, const double*, double*)
        void row_squares(const Source&, Index, Index, double*)

cdef enum:
    # Tasks that own a partial sum: enough to balance many threads, each worth its summing.
    MAX_PARTS = 32
    PART_ITEMS = 1 << 15
    # Items that one parallel loop reads, so that no task is slow to answer Ctrl-C.
    ROUND_ITEMS = 1 << 27

cdef struct Moments:
    Source Z
    const double* weights
    double* out
    Index first_row, n_rows, n_parts


cdef void moments_task(void* context, Index part, int seat) noexcept nogil:
    cdef Moments* m = <Moments*>context
    cdef MomentKernels kernels
    cdef Index first = m.n_rows * part // m.n_parts, end = m.n_rows * (part + 1) // m.n_parts
    kernels.load(active_isa())
    kernels.moments(
        m.Z, m.first_row + first, end - first, m.weights, m.out + part * 3 * m.Z.n_columns
    )


def power_sums(X, shift, scale, weights):
    """Each column's weighted total, weighted total of squares, and largest magnitude."""
    cdef Moments m
    _alive = describe_view(&m.Z, X, shift, scale, False), point_at(&m.weights, weights, m.Z.n_rows)
    cdef Index d = m.Z.n_columns, part, j
    m.n_parts = max(min(m.Z.n_rows * d // PART_ITEMS, m.Z.n_rows // 128, MAX_PARTS), 1)
    cdef int n_threads = min(thread_count(), m.n_parts)
    parts = np.zeros((m.n_parts, 3, d))
    m.out, m.first_row = <double*>cnp.PyArray_DATA(parts), 0
    with nogil:
        while m.first_row < m.Z.n_rows and d > 0:
            m.n_rows = min(ceil_div(ROUND_ITEMS, d), m.Z.n_rows - m.first_row)
            parallel_for(moments_task, &m, m.n_parts, n_threads)
            m.first_row += m.n_rows
        for part in range(1, m.n_parts):
            for j in range(2 * d):
                m.out[j] += m.out[3 * d * part + j]
            for j in range(2 * d, 3 * d):
                m.out[j] = max(m.out[j], m.out[3 * d * part + j])
    return parts[0]


cdef void row_squares_task(void* context, Index task, int seat) noexcept nogil:
    cdef Moments* m = <Moments*>context
    cdef MomentKernels kernels
    cdef Index first = task * m.n_rows
    kernels.load(active_isa())
    kernels.row_squares(m.Z, first, min(m.n_rows, m.Z.n_rows - first), m.out)


def row_squares(X, shift, scale):
    cdef Moments m
    _alive = describe_view(&m.Z, X, shift, scale, False)
    cdef int n_threads = thread_count()
    out = np.zeros(m.Z.n_rows)
    m.out, m.n_rows = <double*>cnp.PyArray_DATA(out), max(PART_ITEMS // max(m.Z.n_columns, 1), 192)
    if m.Z.n_columns > 0:
        with nogil:
            parallel_for(row_squares_task, &m, ceil_div(m.Z.n_rows, m.n_rows), n_threads)
    return out
