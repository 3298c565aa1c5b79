"""How many threads run: `n_jobs`, threadpoolctl, and keeping BLAS out of the team's way."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the libraries are listed)
import threadpoolctl

from . import runtime


class _TeamController(threadpoolctl.LibController):
    """Lets `threadpool_limits` and `threadpool_info` see the team."""

    user_api = internal_api = "simdlearn"
    filename_prefixes = ("runtime.",)
    check_symbols = ("simdlearn_thread_limit",)

    def get_num_threads(self) -> int:
        return runtime.get_thread_limit()

    def set_num_threads(self, num_threads: int) -> None:
        runtime.set_thread_limit(num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_TeamController)


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Lower the calling thread's team size. As in joblib, -1 is all and -2 all but one."""
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning; use None or -1 for all cores.")
    if n_jobs is None:
        yield
        return
    available = runtime.thread_count()
    cap = min(n_jobs, available) if n_jobs > 0 else max(available + 1 + n_jobs, 1)
    earlier = runtime.swap_thread_cap(cap)
    try:
        yield
    finally:
        runtime.swap_thread_cap(earlier)


@cache
def blas_libraries() -> list[threadpoolctl.LibController]:
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    # threadpoolctl ignores every thread but the one that last set OpenBLAS's count. The last fit to
    # leave may not be on the thread of the first to enter, and neither should keep that claim.
    release = threadpoolctl.OpenBLASController.clear_controlling_thread
    release(force=True)
    for library, n_threads in zip(blas_libraries(), counts, strict=True):
        library.set_num_threads(n_threads)
    release()


class _SerialBlas:
    """Holds BLAS at one thread while any fit is inside, and restores it after the last.

    Threaded BLAS rounds differently at each thread count, and its idle threads spin on the
    cores that the team needs.
    """

    def __init__(self) -> None:
        self._holders = 0
        self._earlier: list[int] = []
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._earlier = [library.get_num_threads() for library in blas_libraries()]
                _set_blas_threads([1] * len(self._earlier))
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                _set_blas_threads(self._earlier)


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):  # the lock's holder does not exist in a forked child
    os.register_at_fork(after_in_child=serial_blas.renew_lock)
