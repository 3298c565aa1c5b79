"""Imports go one way, and importing simdlearn stays cheap."""

import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
MAY_IMPORT = {
    "_core": set(),
    "_matrix": {"_core"},
    "linear_model": {"_core", "_matrix"},
    "decomposition": {"_core", "_matrix"},
    "manifold": {"_core", "_matrix", "decomposition"},
    "plot": {"decomposition", "manifold"},
}
ESTIMATOR_MODULES = {"_logistic", "_logistic_cv", "_pca", "_incremental_pca", "_tsne"}
# Text, not a syntax tree, so that it reads Cython too.
IMPORT = re.compile(r"^\s*(?:from (\S+) )?c?import (\([^)]*\)|.*)", re.MULTILINE)


def own_imports(file):
    """Each name that the file takes from simdlearn, as its parts: ["_core", "runtime", ...]."""
    package = ".".join(file.relative_to(SOURCE).parent.parts)
    for module, names in IMPORT.findall(file.read_text("utf-8")):
        prefix = resolve_name(module, package) + "." if module else ""
        for name in re.findall(r"(?:^|[,(])\s*([\w.]+)", re.sub("#.*", "", names)):
            top, *parts = (prefix + name).split(".")
            if top == "simdlearn":
                yield parts or ["simdlearn"]


@pytest.mark.parametrize("package", sorted(p.parent.name for p in SOURCE.glob("*/*/__init__.py")))
def test_imports_go_one_way(package):
    files = (SOURCE / "simdlearn" / package).rglob("*")
    sources = [file for file in files if file.suffix in (".py", ".pyx", ".pxd")]
    imports = [(file, parts) for file in sources for parts in own_imports(file)]
    assert imports
    for file, parts in imports:
        assert parts[0] in {package, *MAY_IMPORT[package]}, f"{file.name} imports {parts}"
        if file.stem not in {"__init__", *ESTIMATOR_MODULES} and parts[0] == package:
            assert parts[1] not in ESTIMATOR_MODULES, f"{file.name} imports an estimator"


def test_optional_packages_are_imported_on_first_use():
    code = (
        "import sys, simdlearn\n"
        "assert not {'matplotlib', 'tqdm', 'dask'} & set(sys.modules)\n"
        "assert simdlearn.plot.embedding and 'matplotlib' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
