from libc.math cimport fabs

from simdlearn._core.runtime cimport Index


cdef inline double pair_curvature(
    double error, double other_error, Index label, Index k, Index other
) noexcept nogil:
    """p_k p_other, from a row's errors in those classes. A negative `other` is all the rest."""
    if other < 0:
        return fabs(error) * fabs(1 - fabs(error))
    return fabs(error + (label == k)) * fabs(other_error + (label == other))


cdef inline double faded(double curvature, double per_fade) noexcept nogil:
    """Its share in a minorant, where small ones count for less. Unchanged if `per_fade` is zero."""
    return curvature * min(curvature * per_fade, 1) if per_fade else curvature
