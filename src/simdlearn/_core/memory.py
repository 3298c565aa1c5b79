"""Refusing, before any work, a job that cannot fit in memory."""

import sys

import psutil

# Smaller jobs are not worth a system call; if one fails, it raises MemoryError by itself.
ALWAYS_TRIED_BYTES = 2**27


def usable_bytes() -> int:
    """The machine's memory, or what is left under this process's address-space limit."""
    total = psutil.virtual_memory().total
    if sys.platform == "linux":
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            return min(total, limit - process.memory_info().vms)
    return total


def require_memory(n_bytes: float, job: str, instead: str) -> None:
    """Raise MemoryError, with the size needed and what to use instead, if `job` cannot fit."""
    if n_bytes > ALWAYS_TRIED_BYTES and n_bytes > (usable := usable_bytes()):
        raise MemoryError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB, and {usable / 1e9:,.1f} GB can be had. {instead}"
        )
