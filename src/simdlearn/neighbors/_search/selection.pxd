from libc.stdint cimport int32_t

from simdlearn._core.runtime cimport Index, Isa


cdef extern from "kernels/selection.h" namespace "simdlearn" nogil:
    struct Shortlist:
        float* distance
        int32_t* label
        int32_t k, count
        float limit

    Index shortlist_capacity(Index)

    cppclass SelectionKernels:
        void load(Isa)
        void offer(Shortlist&, const float*, Index, int32_t)
        void trim(Shortlist&)
        Index count_below(const float*, Index, float)
        Index nearest(const float*, Index)


cdef void start_shortlist(Shortlist* shortlist, float* memory, Index k) noexcept nogil
cdef void finish_shortlist(
    SelectionKernels* kernels, Shortlist* shortlist, int32_t filler, int32_t* labels,
    float* distances,
) noexcept nogil
