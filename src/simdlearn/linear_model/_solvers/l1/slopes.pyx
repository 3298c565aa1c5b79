"""How far each coefficient is from its best under an L1 term."""

from simdlearn._core.runtime cimport Index

import numpy as np


def least_slopes(point, penalty, bint as_floors=False):
    """Each coefficient's `least_slope`, which vanishes exactly at the optimum, or its floor."""
    cdef const double[:, :] w = point.coef, gradient = point.gradient
    cdef const double[::1] l1 = np.zeros(w.shape[1]) if penalty.l1 is None else penalty.l1
    result = np.empty(point.coef.shape)
    cdef double[:, ::1] out = result
    cdef double slope, objective = point.value
    cdef Index k, j
    with nogil:
        for k in range(w.shape[0]):
            for j in range(w.shape[1]):
                slope = least_slope(w[k, j], gradient[k, j], l1[j])
                out[k, j] = curvature_floor(slope, objective) if as_floors else slope
    return result
