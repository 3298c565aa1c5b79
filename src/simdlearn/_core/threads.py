"""How many threads run: `n_jobs`, threadpoolctl, and keeping BLAS out of the team's way."""

import ctypes
import os
import sys
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the libraries are listed)
import threadpoolctl

from . import runtime
from .holds import SerialBlas
from .memory import address_room
from .runtime import limit_threads

__all__ = ["blas_libraries", "limit_threads", "serial_blas"]

ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
# What OpenBLAS maps for each thread that calls it, in its largest builds.
BLAS_BUFFER_BYTES = 2**27 + 2**20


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


@cache
def blas_libraries() -> list[threadpoolctl.LibController]:
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


def _address(library: Any, name: str) -> int:
    """Of a function, or 0 if the library has none of that name."""
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0


def _thread_setting(library: threadpoolctl.LibController) -> tuple[int, int, bool]:
    dynlib, kind = library.dynlib, library.internal_api
    if kind == "mkl":
        return 0, _address(dynlib, "MKL_Set_Num_Threads_Local"), True
    if kind == "openblas" and library.threading_layer == "openmp" and sys.platform != "win32":
        get = _address(dynlib, "omp_get_max_threads")
        return get, _address(dynlib, "omp_set_num_threads"), True
    name = next(name for name in library.check_symbols if hasattr(dynlib, name))  # the getter's
    return _address(dynlib, name), _address(dynlib, name.replace("_get_", "_set_")), kind == "blis"


@cache
def _thread_settings() -> list[tuple[int, int, bool]]:
    # FlexiBLAS only passes calls on, to a library that is listed too.
    found = [_thread_setting(lib) for lib in blas_libraries() if lib.internal_api != "flexiblas"]
    if sys.platform == "darwin":  # threadpoolctl does not know Apple's, which macOS 15 can limit
        apple = ctypes.CDLL(ACCELERATE)
        found += [(_address(apple, "BLASGetThreading"), _address(apple, "BLASSetThreading"), True)]
    return [setting for setting in found if setting[1]]


def _reserve_buffers(n_threads: int) -> bool:
    """Have OpenBLAS map its work memory now: if that fails later, it retries for ever or exits."""
    if address_room() < float("inf"):
        if runtime.get_isa() == "baseline":  # whose large products call BLAS from the team
            n_threads += runtime.get_thread_limit() - 1
    elif n_threads > 1:
        return False
    for library in blas_libraries():
        if _address(library.dynlib, "blas_memory_alloc"):
            take, give_back = library.dynlib.blas_memory_alloc, library.dynlib.blas_memory_free
            take.restype, give_back.argtypes, buffers = ctypes.c_void_p, [ctypes.c_void_p], []
            try:
                for _ in range(n_threads):
                    if address_room() < BLAS_BUFFER_BYTES:
                        raise MemoryError("The address-space limit leaves no room for BLAS.")
                    buffers.append(take(0))
            finally:
                for buffer in buffers:
                    give_back(buffer)
    return True


# Threaded BLAS rounds differently at each thread count, and its idle threads spin on the cores
# that the team needs.
serial_blas = SerialBlas(_thread_settings, _reserve_buffers)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_other_threads)
