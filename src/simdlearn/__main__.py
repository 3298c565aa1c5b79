"""usage: python -m simdlearn (SCRIPT | -m MODULE) [ARGUMENT ...]

Run an unchanged scikit-learn program on simdlearn's estimators."""

import os
import runpy
import sys
from importlib.util import find_spec

from ._patch import patch_sklearn


def run_script(path: str, arguments: list[str]) -> None:
    if not os.path.exists(path):
        refuse(f"no such file: {path}")
    sys.argv = [path, *arguments]
    if not sys.flags.safe_path:  # a script imports from its own folder, not the current one
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    runpy.run_path(os.path.abspath(path), run_name="__main__")


def run_module(name: str, arguments: list[str]) -> None:
    package = name.partition(".")[0]
    if not package or find_spec(package) is None:
        refuse(f"no module named {name!r}")
    sys.argv = [name, *arguments]
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def refuse(reason: str) -> None:
    print(f"simdlearn: {reason}\n{__doc__}", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    patch_sklearn()
    # Not argparse, which would take some of the program's own arguments, such as "--".
    match sys.argv[1:]:
        case ["-h" | "--help", *_]:
            print(__doc__)
        case ["-m", module, *arguments]:
            run_module(module, arguments)
        case [script, *arguments] if not script.startswith("-"):
            run_script(script, arguments)
        case _:
            refuse("expected a script, or -m and a module")


if __name__ == "__main__":
    main()
