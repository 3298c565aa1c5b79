"""Build every .pyx file, and link it with its kernels, compiled once per instruction set.

A module that says `cdef extern from "kernels/NAME.h"` gets `csrc/kernels/NAME.cpp`.
"""

import copy
import os
import platform
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

WINDOWS = sys.platform == "win32"
TARGET = sysconfig.get_platform()
if sys.platform == "darwin":  # a universal build would pass the AVX flags to the Arm compiler
    TARGET = os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
X86 = TARGET.endswith(("x86_64", "amd64"))
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
JOBS = os.cpu_count() or 1
# Cython's memoryview code, generated once and not into every module.
SHARED_MODULE = "simdlearn._core.cython_shared"

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
ISA_FLAGS = {"baseline": [], "avx2": AVX2, "avx512": AVX512} if X86 else {"baseline": []}
KERNEL_FLAGS = ["-std=c++17", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-exceptions"]
# Without the macro, std::mutex crashes if another package has loaded an older msvcp140.dll.
MSVC_FLAGS = ["/std:c++17", "/D_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR"]
UNIX_FLAGS = ["-g0", "-fvisibility=hidden"]
# Drops the kernels of a module that only shares their header's types.
LINK_FLAGS = ["-pthread", "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections"]
# For sanitizers and debug symbols: given last, to the compiler and the linker.
EXTRA_FLAGS = os.environ.get("SIMDLEARN_BUILD_FLAGS", "").split()


def included_headers(source: Path) -> set[Path]:
    """The headers under csrc/ and the .pxd files that a file includes, directly or not."""
    text = source.read_text("utf-8")
    headers = re.findall(r'(?:#include|extern from) "([\w/]+\.h)"', text)
    modules = re.findall(r"from (simdlearn[\w.]+) cimport", text)
    direct = {Path("csrc", name) for name in headers}
    direct |= {Path("src", *name.split(".")).with_suffix(".pxd") for name in modules}
    direct = set(filter(Path.exists, direct))
    return direct.union(*map(included_headers, direct))


def kernel_builds(module: Extension) -> list[tuple[Path, str]]:
    """Each kernel file that a module links, with each instruction set."""
    sources = sorted({Path(header).with_suffix(".cpp") for header in module.depends})
    kernels = [source for source in sources if source.parent.name == "kernels" and source.exists()]
    return [(source, isa) for source in kernels for isa in ISA_FLAGS]


class BuildWithKernels(build_ext):
    def build_extensions(self) -> None:
        if WINDOWS:  # or several threads would each try to
            self.compiler.initialize()
        kernel_compiler = copy.copy(self.compiler)
        if WINDOWS:  # MSVC has no vector extensions
            kernel_compiler.cc = "clang-cl"
        builds = sorted({build for module in self.extensions for build in kernel_builds(module)})
        with ThreadPoolExecutor(JOBS) as pool:
            targets = pool.map(lambda build: self.compile_kernels(kernel_compiler, *build), builds)
            objects = dict(zip(builds, targets, strict=True))
        for module in self.extensions:
            module.extra_objects = [objects[build] for build in kernel_builds(module)]
            module.depends += module.extra_objects
        super().build_extensions()

    def compile_kernels(self, compiler, source: Path, isa: str) -> str:
        folder = os.path.join(self.build_temp, isa)
        (target,) = compiler.object_filenames([str(source)], output_dir=folder)
        if self.force or newer_group([source, *included_headers(source)], target):
            flags = KERNEL_FLAGS + ISA_FLAGS[isa]
            compiler.compile(
                [str(source)],
                output_dir=folder,
                include_dirs=["csrc"],
                macros=[("SIMDLEARN_ISA", isa)],
                extra_postargs=[f"/clang:{flag}" for flag in flags]
                if WINDOWS
                else flags + UNIX_FLAGS + EXTRA_FLAGS,
            )
        return target


def extension(name: str, sources: list[Path]) -> Extension:
    declarations = [*sources, *(pyx.with_suffix(".pxd") for pyx in sources)]
    headers = set().union(*map(included_headers, filter(Path.exists, declarations)))
    flags = MSVC_FLAGS if WINDOWS else ["-std=c++17", "-O2", *UNIX_FLAGS, *EXTRA_FLAGS]
    return Extension(
        name,
        [pyx.as_posix() for pyx in sources] or [f"src/{name.replace('.', '/')}.cpp"],
        language="c++" if sources else None,  # Cython refuses one for its shared module
        include_dirs=["csrc", numpy.get_include()],
        depends=sorted(path.as_posix() for path in headers),
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")]
        + ([("Py_LIMITED_API", "0x030B0000")] if ABI3 else []),
        py_limited_api=ABI3,
        extra_compile_args=flags,
        extra_link_args=[] if WINDOWS else LINK_FLAGS + EXTRA_FLAGS,
    )


def extensions() -> list[Extension]:
    modules = [
        extension(".".join(pyx.relative_to("src").with_suffix("").parts), [pyx])
        for pyx in sorted(Path("src").rglob("*.pyx"))
    ]
    return cythonize(
        [extension(SHARED_MODULE, []), *modules],
        build_dir="build/cython",
        include_path=["src"],
        nthreads=JOBS,
        shared_utility_qualified_name=SHARED_MODULE,
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "binding": False,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    )


def main() -> None:
    setup(
        ext_modules=extensions(),
        cmdclass={"build_ext": BuildWithKernels},
        options={
            "build_ext": {"parallel": JOBS},
            "bdist_wheel": {"py_limited_api": "cp311"} if ABI3 else {},
        },
    )


if __name__ == "__main__":  # Cython's worker processes may import this file
    main()
