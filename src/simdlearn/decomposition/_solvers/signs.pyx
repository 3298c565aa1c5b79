"""The sign convention for components."""

from libc.math cimport fabs

import numpy as np

cdef enum:
    # Columns copied at once, so that a transposed source is read within the cache.
    RUN = 64


def with_signs(const double[:, :] components):
    """A contiguous copy, in which the first of each row's largest entries is positive."""
    cdef Py_ssize_t k = components.shape[0], d = components.shape[1], first = 0, i, j
    cdef double largest
    result = np.empty((k, d))
    cdef double[:, ::1] out = result
    with nogil:
        while first < d:
            for i in range(k):
                for j in range(first, min(first + RUN, d)):
                    out[i, j] = components[i, j]
            first += RUN
        for i in range(k):
            largest = 0
            for j in range(d):
                if fabs(out[i, j]) > fabs(largest):
                    largest = out[i, j]
            if largest < 0:
                for j in range(d):
                    out[i, j] = 0 - out[i, j]
    return result
