"""Holding BLAS at one thread.

This is compiled, and calls the libraries directly, because Ctrl-C can land between any two lines of
Python and would leave a count half restored.
"""

cimport cython

from .runtime import set_worker_setup

cdef extern from *:
    """
    constexpr int max_settings = 16;
    // How deep this thread is in holds, and the counts that it must put back.
    static thread_local int own_depth, own_earlier[max_settings];
    """
    const int max_settings
    int own_depth
    int* own_earlier

cdef struct Setting:
    int (*get)() noexcept nogil  # NULL if `set` returns the earlier value
    int (*set)(Py_ssize_t) noexcept nogil
    bint per_thread
    int earlier  # if it is the process's

cdef Setting[16] settings
cdef int n_settings = 0


cdef int lower(const Setting* setting) noexcept nogil:
    """Set the count to 1, and return what it was."""
    if setting.get == NULL:
        return setting.set(1)
    cdef int earlier = setting.get()
    if earlier != 1:
        setting.set(1)
    return earlier


cdef void restore(const Setting* setting, int earlier) noexcept:
    if earlier != 1:  # a limit that we did not set is for its owner to lift
        setting.set(earlier)


cdef void lower_for_good() noexcept nogil:
    """For the team's workers, some of whose tasks call BLAS."""
    cdef int i
    for i in range(n_settings):
        if settings[i].per_thread:
            lower(&settings[i])


cdef class SerialBlas:
    """A thread's own counts are restored when it leaves, and the process's when the last one does.

    `find_settings()` lists (address of get, address of set, per_thread) for each count.
    `reserve(n)` readies BLAS for n threads at once, and returns whether it did.
    """

    cdef object find_settings, reserve
    cdef int n_holders, n_reserved

    def __init__(self, find_settings, reserve):
        self.find_settings, self.reserve = find_settings, reserve

    cdef int prepare(self) except -1:
        global n_settings
        cdef int n_wanted = self.n_holders + 1
        cdef size_t get, set
        found = self.find_settings()[:max_settings]
        if not self.reserve(n_wanted):
            return 0
        with cython.critical_section(self):
            for get, set, per_thread in found[n_settings:]:
                settings[n_settings] = Setting(
                    <int (*)() noexcept nogil>get, <int (*)(Py_ssize_t) noexcept nogil>set,
                    per_thread, 1,
                )
                n_settings += 1
            self.n_reserved = max(self.n_reserved, n_wanted)
        set_worker_setup(<size_t>lower_for_good)
        return 0

    def __enter__(self):
        global own_depth
        cdef int i
        if own_depth == 0:
            if self.n_holders >= self.n_reserved:
                self.prepare()
            with cython.critical_section(self):
                for i in range(n_settings):
                    if settings[i].per_thread:
                        own_earlier[i] = lower(&settings[i])
                    elif settings[i].earlier == 1:
                        settings[i].earlier = lower(&settings[i])
                self.n_holders += 1
        own_depth += 1

    def __exit__(self, kind, error, traceback):
        global own_depth
        cdef int i
        own_depth -= 1
        if own_depth == 0:
            with cython.critical_section(self):
                for i in range(n_settings):
                    if settings[i].per_thread:
                        restore(&settings[i], own_earlier[i])
                self.set_holders(self.n_holders - 1)

    cdef void set_holders(self, int n_holders) noexcept:
        cdef int i
        self.n_holders = n_holders
        if n_holders == 0:
            for i in range(n_settings):
                restore(&settings[i], settings[i].earlier)
                settings[i].earlier = 1

    def forget_other_threads(self):
        """For a forked child, in which they will never leave."""
        self.set_holders(own_depth > 0)
