from libc.stdint cimport int32_t, int64_t

from simdlearn._core.runtime cimport Index
from simdlearn.neighbors._search.distance cimport Norm


cdef class SparseRows:
    cdef const int64_t[::1] start
    cdef const int32_t[::1] column
    cdef const double[::1] values
    # As overlaps and sizes take them.
    cdef const float[::1] rounded
    cdef double[::1] sizes, lengths
    cdef Index width


cdef double by_differences(SparseRows a, Index i, SparseRows b, Index j, Norm norm) noexcept nogil
