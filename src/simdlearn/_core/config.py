"""A report of what simdlearn runs on."""

from . import runtime
from .threads import blas_libraries


def show_config() -> None:
    """Print the instruction set, the thread count and the BLAS libraries in use."""
    print(f"instruction set: {runtime.get_isa()} (of {', '.join(runtime.available_isas())})")
    print(f"threads:         {runtime.thread_count()}")
    for library in blas_libraries():
        info = library.info()
        details = (info["internal_api"], info["version"], info.get("architecture"))
        print("BLAS:           ", *filter(None, details))
    if not blas_libraries():
        print("BLAS:            the system's")
