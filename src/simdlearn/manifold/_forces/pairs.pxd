from libc.stdint cimport int32_t, int64_t

from simdlearn._core.runtime cimport Index, Isa


cdef extern from "kernels/forces.h" namespace "simdlearn" nogil:
    struct Map:
        const float* points
        Index n
        int dims, stride
        float dof

    struct Sources:
        float* position[3]
        float* mass
        float* softening
        Index n

    struct Edges:
        const int64_t* row_start
        const int32_t* column
        const float* p

    cppclass ForceKernels:
        void load(Isa)
        void repel(const Sources&, const float**, Index, int, float, float*)
        void attract(const Map&, const Edges&, Index, Index, const float*, float*)
        double edge_cost(const Map&, const Edges&, Index, Index)
        double all_pairs(
            const Map&, const float*, const float*, Index, Index, Index, float*, float*, float*
        )
        double all_pairs_cost(const Map&, const float*, const float*, Index, Index, Index)


cdef class Layout:
    cdef Map map
    cdef ForceKernels kernels
    cdef float* pulls
    cdef float* pushes
    cdef readonly object points, attraction, repulsion
    cdef readonly int dims
    cdef readonly double dof
