"""Picking columns of a CSR matrix."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t

import numpy as np

ctypedef fused index_t:
    int32_t
    int64_t


def pick_columns(
    const floating[::1] values, const index_t[::1] indices, const index_t[::1] indptr,
    const index_t[::1] places,
):
    """The three arrays after column j moves to places[j], or is dropped if that is -1."""
    cdef Py_ssize_t n_rows = indptr.shape[0] - 1, n_kept = 0, i, e
    cdef index_t place
    # Pages that are never written take no memory, so there is no need to count first.
    parts = np.empty_like(values), np.empty_like(indices), np.empty_like(indptr)
    cdef floating[::1] new_values = parts[0]
    cdef index_t[::1] new_indices = parts[1], new_indptr = parts[2]
    with nogil:
        new_indptr[0] = 0
        for i in range(n_rows):
            for e in range(indptr[i], indptr[i + 1]):
                place = places[indices[e]]  # written either way: a branch would be mispredicted
                new_values[n_kept], new_indices[n_kept] = values[e], place
                n_kept += place >= 0
            new_indptr[i + 1] = n_kept
    return parts[0][:n_kept], parts[1][:n_kept], parts[2]


def mark_columns(const index_t[::1] indices, Py_ssize_t n_columns):
    """Whether each column has an entry."""
    used = np.zeros(n_columns, np.uint8)
    cdef unsigned char[::1] marks = used
    cdef Py_ssize_t e
    with nogil:
        for e in range(indices.shape[0]):
            marks[indices[e]] = True
    return used.view(bool)
