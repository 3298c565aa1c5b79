"""Microsoft's tools, as setuptools calls them under Wine, played by Zig's Clang on the Linux side.

The modules get MinGW's headers and runtime. An option that is not listed here is an error.
"""

import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

TARGET = ["-target", "x86_64-windows-gnu", "-mcpu=x86_64"]
# Each pattern of an argument, and what Clang is given for it.
COMPILER = {
    r"/(nologo|W3|GL|MD|EHsc)": "",
    r"/(c|O2|D.*)": r"-\1",
    r"/std:(.*)": r"-std=\1",
    r"/Fo(.*)": r"-o\1",
    r"/(?:Tp|clang:)(.*)": r"\1",
    r"(-[DI].*)": r"\1",
}
LINKER = {
    r"/(nologo|LTCG|(INCREMENTAL|MANIFEST|MANIFESTUAC|IMPLIB|EXPORT):.*)": "",
    r"/DLL": "-shared",
    r"/LIBPATH:(.*libs)": r"-L\1",
    r"/LIBPATH:.*": "",
    r"/OUT:(.*)": r"-o\1",
    r"(.*\.obj)": r"\1",
}


def unix(text: str) -> str:
    return text.replace("Z:", "").replace("\\", "/")


def translated(rules: dict[str, str]) -> list[str]:
    arguments = []
    for argument in map(unix, sys.argv[1:]):
        pattern = next((pattern for pattern in rules if re.fullmatch(pattern, argument)), None)
        if pattern is None:
            sys.exit(f"Unknown option {argument}")
        arguments.append(re.fullmatch(pattern, argument).expand(rules[pattern]))
    return list(filter(None, arguments))


def zig(*arguments: str) -> None:
    """Wine starts a Linux program but cannot wait for it, so its status comes back in a file."""
    with TemporaryDirectory(dir=".") as name:
        folder = Path(name).absolute()
        script, output, status = (folder / file for file in ("script", "output", "status"))
        command = shlex.join([os.environ["ZIG"], *arguments])
        there, here = (shlex.quote(unix(str(path))) for path in (folder, Path.cwd()))
        script.write_bytes(
            f"cd {here}; {command} > {there}/output 2>&1; echo $? > {there}/status".encode()
        )
        subprocess.run(["start.exe", "/unix", "/bin/sh", unix(str(script))], check=True)
        while not (status.exists() and status.read_text()):
            time.sleep(0.05)
        if int(status.read_text()):
            sys.exit(output.read_text())


def cl() -> None:
    zig("c++", *TARGET, "-g0", "-w", "-DMS_WIN64", "-mxsave", *translated(COMPILER))


def clang_cl() -> None:
    """Kernels need no C library, so each is also compiled just as it is for Microsoft's ABI."""
    arguments = [unix(argument).replace(".obj", ".msvc") for argument in sys.argv[1:]]
    headers = unix(os.environ["ZIG"]).removesuffix("zig") + "lib/include"
    own = ["--target=x86_64-pc-windows-msvc", "/clang:-ffreestanding", f"/imsvc{headers}"]
    zig("clang", "--driver-mode=cl", "-Werror=unknown-argument", *own, *arguments)
    zig("c++", *TARGET, "-g0", *translated(COMPILER))


def link() -> None:
    zig("c++", *TARGET, "-s", *translated(LINKER), "-lpython3")
