"""The sign convention for components."""

from scipy.linalg.cython_blas cimport idamax


def with_signs(components):
    """Contiguous rows, the first of whose largest entries is positive. The argument is used up."""
    if components.base is not None or not components.flags.c_contiguous:
        components = components.copy()
    cdef double[:, ::1] rows = components
    cdef int d = rows.shape[1], step = 1
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(rows.shape[0]):
            if rows[i, idamax(&d, &rows[i, 0], &step) - 1] < 0:
                for j in range(d):
                    rows[i, j] = 0 - rows[i, j]  # leaves no negative zero
    return components
