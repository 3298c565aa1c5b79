"""Cheap looks at the rows: each column's usual value, and a sample for the Hessian."""

cimport numpy as cnp
from cython cimport floating
from libc.stdint cimport int32_t, uint64_t

from simdlearn._core.runtime cimport Index, ceil_div

import numpy as np

cnp.import_array()

cdef enum:
    N_PROBES = 9
    LOOKS_PER_PICK = 4


cdef inline double median_of_three(double a, double b, double c) noexcept nogil:
    return max(min(a, b), min(max(a, b), c))


cdef void find_medians(
    const char* data, Index* offsets, Index step, Index p, double* shift, floating _type
) noexcept nogil:
    cdef double[N_PROBES] x
    cdef Index i, j
    for j in range(p):
        for i in range(N_PROBES):
            x[i] = (<const floating*>(data + offsets[i] + j * step))[0]
        shift[j] = median_of_three(
            median_of_three(x[0], x[3], x[6]),
            median_of_three(x[1], x[4], x[7]),
            median_of_three(x[2], x[5], x[8]),
        )


def probe_rows(Index n_rows, cnp.ndarray weights):
    """A few rows that count, from all over the data."""
    cdef cnp.npy_intp n_probes = N_PROBES
    cdef cnp.ndarray rows = cnp.PyArray_EMPTY(1, &n_probes, cnp.NPY_INTP, False)
    cdef Index* row = <Index*>cnp.PyArray_DATA(rows)
    cdef Index i
    counted = None if weights is None or weights.all() else np.flatnonzero(weights)
    if counted is not None and len(counted):
        return counted[probe_rows(len(counted), None)]
    for i in range(N_PROBES):
        row[i] = (2 * i + 1) * n_rows // (2 * N_PROBES)
    return rows


def usual_values(cnp.ndarray X, cnp.ndarray rows):
    """A centre for each column of the probed rows, which one outlier cannot move."""
    cdef cnp.npy_intp p = X.shape[1]
    cdef cnp.ndarray shifts = cnp.PyArray_EMPTY(1, &p, cnp.NPY_DOUBLE, False)
    cdef double* shift = <double*>cnp.PyArray_DATA(shifts)
    cdef const char* data = <char*>cnp.PyArray_DATA(X)
    cdef Index[N_PROBES] offsets
    cdef Index i
    for i in range(N_PROBES):
        offsets[i] = (<Index*>cnp.PyArray_DATA(rows))[i] * X.strides[0]
    if cnp.PyArray_ITEMSIZE(X) == 4:
        find_medians[float](data, offsets, X.strides[1], p, shift, 0)
    else:
        find_medians[double](data, offsets, X.strides[1], p, shift, 0)
    return shifts


cdef inline double uniform(uint64_t i) noexcept nogil:
    """A fixed number in [0, 1) for each row, with no period that ordered data could match."""
    i = (i + 1) * 0x9E3779B97F4A7C15ULL
    i = (i ^ (i >> 32)) * 0xD6E8FEB86659FD93ULL
    return <Index>(i >> 11) * (1.0 / 9007199254740992.0)


def curvature_sample(
    const double[:, ::1] errors, const int32_t[::1] labels, const double[::1] weights,
    Index k, Index other, Index n_wanted, double fade,
):
    """Rows, drawn in proportion to their curvature, and the weights that undo that bias.

    The curvature is s p_k (1 - p_k) if `other` is negative, and otherwise s p_k p_other. The rows
    are None if all are wanted. A positive `fade` gives the weights of a minorant instead.
    """
    cdef Index n_rows = labels.shape[0], place, i, n_kept = 0
    # Any rows at all give a minorant, so it need not look at most of them.
    cdef Index step = n_rows // (LOOKS_PER_PICK * n_wanted) | 1 if fade else 1
    cdef Index n = ceil_div(n_rows, step)
    result, picks = np.empty(n), np.empty(n, np.intp)
    cdef double[::1] h = result
    cdef Index[::1] rows = picks
    cdef double total = 0, value, per_fade = 1 / fade if fade else 0
    cdef bint weighted = weights is not None
    with nogil:
        for place in range(n):
            i = place * step
            value = pair_curvature(errors[k, i], errors[max(other, 0), i], labels[i], k, other)
            h[place] = faded(value * weights[i] if weighted else value, per_fade)
            total += h[place]
    if n_wanted >= n_rows:
        return None, result
    cdef double certain = total / n_wanted  # a row with this much is always drawn
    with nogil:
        for place in range(n):
            value = h[place]
            rows[n_kept], h[n_kept] = place * step, value if fade else max(value, certain)
            n_kept += value > certain * uniform(place)
    return picks[:n_kept], result[:n_kept]
