"""The instruction set and the thread team that every other extension shares."""

import os

from cpython.exc cimport PyErr_CheckSignals

from simdlearn._core.cores import default_threads


cdef extern from "cpu.h" namespace "simdlearn":
    Isa best_isa()

cdef extern from "team.h" namespace "simdlearn" nogil:
    int thread_cap
    void store_setup "simdlearn::worker_setup.store"(void (*)() noexcept nogil)
    bint poll_is_due "simdlearn::Team::poll_is_due"()
    bint run_team "simdlearn::Team::run"(Task, void*, Index, int, int (*)() except -1 nogil)

cdef extern from *:
    """
    // threadpoolctl recognises this library by the symbol.
    extern "C" {
    #ifdef _WIN32
    __declspec(dllexport)
    #else
    __attribute__((visibility("default")))
    #endif
    int simdlearn_thread_limit = 0;
    }
    """
    int simdlearn_thread_limit

ISA_NAMES = ("baseline", "avx2", "avx512")

cdef Isa isa = best_isa()


def available_isas():
    """The instruction sets that this CPU can run, the widest last."""
    return ISA_NAMES[:<int>best_isa() + 1]


def get_isa():
    return ISA_NAMES[<int>isa]


def set_isa(name):
    global isa
    if name not in available_isas():
        raise ValueError(f"SIMDLEARN_ISA is {name!r}, but this CPU runs only {available_isas()}.")
    isa = <Isa><int>ISA_NAMES.index(name)


cdef Isa active_isa() noexcept nogil:
    return isa


def get_thread_limit():
    """The process-wide limit."""
    if simdlearn_thread_limit == 0:  # not at import: a worker process may set its affinity later
        set_thread_limit(default_threads())
    return simdlearn_thread_limit


def set_thread_limit(int n_threads):
    global simdlearn_thread_limit
    simdlearn_thread_limit = max(n_threads, 1)


cdef class limit_threads:
    """Lower the calling thread's team size. As in joblib, -1 is all and -2 all but one.

    Compiled, so that Ctrl-C cannot come between leaving the block and restoring the size.
    """

    cdef int cap, earlier

    def __init__(self, n_jobs):
        if n_jobs == 0:
            raise ValueError("n_jobs=0 has no meaning; use None or -1 for all cores.")
        self.cap = thread_cap
        if n_jobs is not None:
            available = thread_count()
            self.cap = min(n_jobs, available) if n_jobs > 0 else max(available + 1 + n_jobs, 1)

    def __enter__(self):
        global thread_cap
        self.earlier, thread_cap = thread_cap, self.cap

    def __exit__(self, kind, error, traceback):
        global thread_cap
        thread_cap = self.earlier


def set_worker_setup(size_t address):
    """Have each worker call this C function once. It has no arguments and no GIL."""
    store_setup(<void (*)() noexcept nogil>address)


cpdef int thread_count() except -1:
    """The threads that a loop started from this thread may use."""
    cdef int limit = simdlearn_thread_limit or get_thread_limit()
    return min(limit, thread_cap) if thread_cap else limit


cdef int check_signals() except -1 nogil:
    with gil:
        return PyErr_CheckSignals()


cdef int poll_signals() except -1 nogil:
    return check_signals() if poll_is_due() else 0


cdef int parallel_for(Task task, void* context, Index n_tasks, int n_threads) except -1 nogil:
    # An interrupted loop has left its exception set.
    return 0 if run_team(task, context, n_tasks, n_threads, check_signals) else -1


set_isa(os.environ.get("SIMDLEARN_ISA") or available_isas()[<int>best_isa()])
