"""Build every .pyx file, and link it with its kernels, compiled once per instruction set.

A module that says `cdef extern from "kernels/NAME.h"` gets `csrc/kernels/NAME.cpp`.
"""

import copy
import os
import re
import sys
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

WINDOWS = sys.platform == "win32"
X86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
ISA_FLAGS = {"baseline": [], "avx2": AVX2, "avx512": AVX512} if X86 else {"baseline": []}
KERNEL_FLAGS = ["-std=c++17", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-exceptions"]
UNIX_FLAGS = ["-g0", "-fvisibility=hidden"]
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


class BuildWithKernels(build_ext):
    def build_extensions(self) -> None:
        kernel_compiler = copy.copy(self.compiler)
        if WINDOWS:  # MSVC has no vector extensions
            kernel_compiler.initialize()
            kernel_compiler.cc = "clang-cl"
        for extension in self.extensions:
            sources = [Path(header).with_suffix(".cpp") for header in extension.depends]
            extension.extra_objects = [
                self.compile_kernels(kernel_compiler, source, isa)
                for source in sorted(set(sources))
                if source.parent.name == "kernels" and source.exists()
                for isa in ISA_FLAGS
            ]
            extension.depends += extension.extra_objects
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


def extension(pyx: Path) -> Extension:
    declarations = [path for path in (pyx, pyx.with_suffix(".pxd")) if path.exists()]
    headers = set().union(*map(included_headers, declarations))
    flags = ["/std:c++17"] if WINDOWS else ["-std=c++17", "-O2", *UNIX_FLAGS, *EXTRA_FLAGS]
    return Extension(
        ".".join(pyx.relative_to("src").with_suffix("").parts),
        [pyx.as_posix()],
        language="c++",
        include_dirs=["csrc", numpy.get_include()],
        depends=sorted(path.as_posix() for path in headers),
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")]
        + ([("Py_LIMITED_API", "0x030B0000")] if ABI3 else []),
        py_limited_api=ABI3,
        extra_compile_args=flags,
        extra_link_args=[] if WINDOWS else ["-pthread", *EXTRA_FLAGS],
    )


setup(
    ext_modules=cythonize(
        [extension(pyx) for pyx in sorted(Path("src").rglob("*.pyx"))],
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "binding": False,
            "freethreading_compatible": True,
        },
    ),
    cmdclass={"build_ext": BuildWithKernels},
    options={
        "build_ext": {"parallel": os.cpu_count()},
        "bdist_wheel": {"py_limited_api": "cp311"} if ABI3 else {},
    },
)
