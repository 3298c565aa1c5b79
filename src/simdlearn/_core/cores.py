"""How many threads are worth running."""

import os
import subprocess
import sys
from pathlib import Path

import joblib
import psutil

CPUS = Path("/sys/devices/system/cpu")


def physical_cores() -> int | None:
    """Hyperthreads add nothing to our kernels, and Apple's efficiency cores hold a loop back."""
    if sys.platform == "linux":
        lists = [CPUS / f"cpu{i}/topology/thread_siblings_list" for i in os.sched_getaffinity(0)]
        return len({path.read_text() if path.exists() else path for path in lists})
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
        if fast := subprocess.run(command, capture_output=True).stdout.strip():  # from macOS 12
            return int(fast)
    return psutil.cpu_count(logical=False)


def default_threads() -> int:
    """The physical cores, or fewer under an affinity mask, a quota or OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    counts = joblib.cpu_count(), physical_cores(), int(asked) if asked.isdecimal() else None
    return min(filter(None, counts))
