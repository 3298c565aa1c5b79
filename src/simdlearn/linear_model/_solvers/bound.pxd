from simdlearn._core.runtime cimport Index


cdef struct DualPoint:
    Index n_scores, n_terms
    const double* coef
    const double* l1  # null without an L1 term
    const double* l2
    double* gradient
    double* doubt
    double divergence, value


cdef double relative_gap(const DualPoint* dual) noexcept nogil
cpdef double fade_level(double value, double allowed) noexcept nogil
cpdef double sum_rounding(double n_rows) noexcept nogil
cdef bint tilt(
    DualPoint* dual, const double* B, Index stride, const double* step, Index n_rows, double fade,
    bint regular,
) noexcept nogil
