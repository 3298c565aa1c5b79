"""One pass over a compressed sparse matrix's indices, before any kernel trusts them."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from simdlearn._core.runtime cimport Index, Isa, active_isa, parallel_for, thread_count

cnp.import_array()


cdef extern from "kernels/indices.h" namespace "simdlearn" nogil:
    cdef enum class Indices(int):
        increasing
        in_any_order
        outside_shape
        broken_starts

    cppclass IndexKernels[I]:
        void load(Isa)
        Indices check(const I*, Index, const I*, Index, Index, bint)

ctypedef fused index_t:
    int32_t
    int64_t

cdef enum:
    # Indices and lines that are worth a task.
    TASK_ITEMS = 1 << 16
    MAX_TASKS = 64

cdef struct Check:
    void* starts
    void* indices
    bint wide, check_order
    Index n_major, n_minor, n_stored, n_tasks
    int found[MAX_TASKS]


cdef Indices check_lines(Check* c, Index task, index_t* starts) noexcept nogil:
    cdef IndexKernels[index_t] kernels
    cdef Index first = c.n_major * task // c.n_tasks, end = c.n_major * (task + 1) // c.n_tasks
    kernels.load(active_isa())
    return kernels.check(
        starts + first, end - first, <index_t*>c.indices, c.n_stored, c.n_minor, c.check_order
    )


cdef void check_task(void* context, Index task, int seat) noexcept nogil:
    cdef Check* c = <Check*>context
    if c.wide:
        c.found[task] = <int>check_lines(c, task, <int64_t*>c.starts)
    else:
        c.found[task] = <int>check_lines(c, task, <int32_t*>c.starts)


def check_compressed(X, Index n_major, Index n_minor, bint check_order):
    """Raise if an index points outside the matrix. Return whether kernels can read X as it is,
    which with `check_order` needs each line to increase strictly."""
    cdef Check c
    cdef cnp.ndarray given_starts = X.indptr, given_indices = X.indices, values = X.data
    c.wide = not cnp.PyArray_TYPE(given_starts) == cnp.PyArray_TYPE(given_indices) == cnp.NPY_INT32
    cdef int typenum = cnp.NPY_INT64 if c.wide else cnp.NPY_INT32, n_threads, worst = 0
    cdef int flags = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    cdef cnp.ndarray starts = cnp.PyArray_FROMANY(given_starts, typenum, 1, 1, flags)
    cdef cnp.ndarray indices = cnp.PyArray_FROMANY(given_indices, typenum, 1, 1, flags)
    cdef Index task
    c.starts, c.indices = cnp.PyArray_DATA(starts), cnp.PyArray_DATA(indices)
    c.n_major, c.n_minor, c.check_order = n_major, n_minor, check_order
    c.n_stored = min(indices.shape[0], len(values))
    c.n_tasks = min((c.n_stored + n_major) // TASK_ITEMS + 1, <Index>MAX_TASKS)
    if starts.shape[0] != n_major + 1 or start_of(&c, 0) != 0:
        worst = <int>Indices.broken_starts
    else:
        n_threads = thread_count()
        with nogil:
            parallel_for(check_task, &c, c.n_tasks, n_threads)
        for task in range(c.n_tasks):
            worst = max(worst, c.found[task])
    if worst == <int>Indices.broken_starts:
        raise ValueError("The sparse matrix is corrupt: indptr does not fit its shape and data.")
    if worst == <int>Indices.outside_shape:
        raise ValueError("The sparse matrix is corrupt: its indices point outside its shape.")
    return (
        (worst == <int>Indices.increasing or not check_order)
        and starts is given_starts and indices is given_indices
        and len(values) == indices.shape[0] == start_of(&c, n_major)
        and cnp.PyArray_IS_C_CONTIGUOUS(values)
    )


cdef inline Index start_of(Check* c, Index line) noexcept:
    return (<int64_t*>c.starts)[line] if c.wide else (<int32_t*>c.starts)[line]
