cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from simdlearn._core.runtime cimport Index, Isa


cdef extern from "kernels/logistic.h" namespace "simdlearn" nogil:
    cdef enum class Storage(int):
        by_rows
        by_columns
        csr32
        csr64

    cdef enum class Output(int):
        scores

    cdef struct Design:
        Storage storage
        bint single
        Index n_rows, n_features, stride
        const void* values
        const double* shift
        const void* indices
        const void* indptr

    cdef struct LinearModel:
        Index n_scores
        const double* coef
        const double* intercept
        const int64_t* names

    cdef struct Targets:
        const int32_t* labels
        const double* weights
        double* errors
        bint stacked

    cdef struct Sums:
        double* gradient
        double* first_moment
        double* second_moment

    cdef struct Rough:
        Index n_scores
        const float* coef
        const float* shift
        float* room

    const Index max_tile_rows, max_rough_rows, sum_padding, interleaved_sums

    cppclass LogisticKernels:
        void load(Isa)
        double accumulate(Design&, LinearModel&, Targets&, Index, Index, Sums&, Rough*, double*)
        bint predict(Design&, LinearModel&, Index, Index, Output, bint, void*, double*)


cdef LogisticKernels logistic_kernels() noexcept nogil
cdef Index describe(object X, Design* design) except -1


cdef class RowPass:
    cdef Design design
    cdef LinearModel model
    cdef Targets targets
    cdef readonly Index n_terms, n_stored
    cdef readonly cnp.ndarray errors
    cdef Index n_scores, n_tasks, task_rows, table_size, n_tables
    cdef Index n_kept_tables  # of sums that the last pass left, at the coefficients in `table`
    cdef Index task_size  # of a task's tables in the last pass that read the rows
    cdef bint interleaved  # likewise
    cdef bint repeated, is_rough, kept_rough
    cdef Rough rough
    cdef Index room_size
    cdef int n_threads
    cdef object inputs
    cdef cnp.ndarray workspace, partial_sums, rough_space
    cdef const double* coef
    cdef double* sums
    cdef double* table
    cdef double* partial
    cdef double* losses
    cdef double* scratch

    cdef int make_rough_space(self) except -1
    cdef double run(self, const double* coef, double* sums, Index n_tables, bint rough) except? -1
