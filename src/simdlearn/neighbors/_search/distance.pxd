from libc.stdint cimport int32_t, uint32_t

from simdlearn._core.runtime cimport Index, Isa


cdef extern from "kernels/distance.h" namespace "simdlearn" nogil:
    cdef enum class Norm(int):
        squared
        absolute
        jaccard
        coded

    const Index panel_rows, code_tail
    const uint32_t code_flip
    const double unresolved_square

    cppclass DistanceKernels:
        void load(Isa)
        void to_panels(Norm, const float**, Index, const float*, Index, Index, float*, Index)
        Index add_sparse_column(
            Norm, double, const int32_t*, const float*, Index, Index, Index, double*
        )
        bint finish_sparse(
            Norm, const double*, const float**, Index, double, const double*, Index, double*, float*
        )
