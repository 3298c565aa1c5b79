from libc.stdint cimport int32_t, int64_t

from simdlearn._core.runtime cimport Index
from simdlearn.neighbors._search.distance cimport DistanceKernels, Norm


cdef class Panels:
    cdef DistanceKernels kernels
    cdef Norm norm
    cdef Index n_features
    cdef float[::1] values
    cdef const int64_t[::1] first_row
    cdef int64_t[::1] first_panel

    cdef void measure(
        self, const float** queries, Index n_queries, Index panel, Index n_panels, float* out,
        Index out_stride,
    ) noexcept nogil


cdef void pack_panels(
    Norm norm, const float* rows, const int32_t* members, Index n, Index n_features, float* panels
) noexcept nogil
