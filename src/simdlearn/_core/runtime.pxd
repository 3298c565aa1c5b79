cdef extern from "dispatch.h" namespace "simdlearn":
    ctypedef Py_ssize_t Index

    cdef enum class Isa(int):
        baseline
        avx2
        avx512

# `seat` is below the loop's n_threads, and indexes scratch memory. Results must depend on `task`
# alone, and be combined in task order, so that the thread count cannot change them.
ctypedef void (*Task)(void* context, Index task, int seat) noexcept nogil

cdef Isa active_isa() noexcept nogil
cpdef int thread_count() except -1
# Call without the GIL. Raises KeyboardInterrupt between tasks, so keep each well under a second.
cdef int parallel_for(Task task, void* context, Index n_tasks, int n_threads) except -1 nogil
# For a long serial loop without the GIL, which this takes only now and then.
cdef int poll_signals() except -1 nogil


cdef inline Index ceil_div(Index n, Index size) noexcept nogil:
    return (n + size - 1) // size
