"""Refusing, before any work, a job that cannot fit in memory."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

# Smaller jobs are not worth a system call; if one fails, it raises MemoryError by itself.
ALWAYS_TRIED_BYTES = 2**27

# Linux limits containers and batch jobs by control groups, which psutil does not read. For each of
# their two versions: the folder, the limit's file, and the statistics of what cannot be evicted.
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
GROUP_FILES = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def _group_rooms() -> Iterator[int]:
    """What is left under each limit. A group's parents limit it too, and a container sees its own
    group as the root, whatever its path."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller not in GROUP_FILES:
            continue
        (limit_file, held), group = GROUP_FILES[controller], Path(path.lstrip("/"))
        for folder in (GROUPS / controller / part for part in (group, *group.parents)):
            try:
                limit = int((folder / limit_file).read_text())
                usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # no such group, or a limit of "max"
                continue
            yield limit - sum(int(usage.get(name, 0)) for name in held)


def address_room() -> float:
    """What is left under `ulimit -v` and `ulimit -d`, which only Linux enforces."""
    room = math.inf
    if sys.platform == "linux":
        process = psutil.Process()
        for resource, used in (psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data"):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                room = min(room, limit - getattr(process.memory_info(), used))
    return room


def usable_bytes() -> float:
    """How much more this process can have in memory at once."""
    machine = psutil.virtual_memory()
    room = machine.total - psutil.Process().memory_info().rss  # if all others are paged out
    if sys.platform == "linux":  # whose swap does not grow, and whose resident files can go
        room = min(machine.total, machine.available + psutil.swap_memory().free, *_group_rooms())
    return max(min(room, address_room()), 0)


def require_memory(n_bytes: float, job: str, instead: str) -> None:
    """Raise MemoryError, with the size needed and what to use instead, if `job` cannot fit."""
    if n_bytes > ALWAYS_TRIED_BYTES and n_bytes > (usable := usable_bytes()):
        raise MemoryError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB, and {usable / 1e9:,.1f} GB can be had. {instead}"
        )
