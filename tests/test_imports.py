"""Imports go one way, and importing simdlearn stays cheap."""

import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
MAY_IMPORT = {
    "_core": set(),
    "_matrix": {"_core"},
    "_linalg": {"_core", "_matrix"},
    "linear_model": {"_core", "_matrix", "_linalg"},
    "decomposition": {"_core", "_matrix", "_linalg"},
    "neighbors": {"_core", "_matrix"},
    "manifold": {"_core", "_matrix", "decomposition", "neighbors"},
    "_backends": {"_core", "_matrix", "linear_model"},
    "plot": {"decomposition", "manifold"},
}
ESTIMATOR_MODULES = {"_logistic", "_logistic_cv", "_pca", "_incremental_pca", "_tsne"}
ESTIMATOR_MODULES |= {"_truncated_svd", "_transformer"}
# Text, not a syntax tree, so that it reads Cython too.
IMPORT = re.compile(r"^( *)(?:from (\S+) )?c?import (\([^)]*\)|.*)", re.MULTILINE)
FILES = {
    file: ".".join(file.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for file in SOURCE.rglob("*")
    if file.suffix in (".py", ".pyx", ".pxd")
}


def own_imports(file):
    """Each of our modules that the file takes a name from, and whether it does so late."""
    package = ".".join(file.relative_to(SOURCE).parent.parts)
    for indent, module, names in IMPORT.findall(file.read_text("utf-8")):
        source = resolve_name(module, package) if module else ""
        for name in re.findall(r"(?:^|[,(])\s*([\w.]+)", re.sub("#.*", "", names)):
            whole = f"{source}.{name}".lstrip(".")
            if whole.split(".")[0] == "simdlearn":
                yield whole if whole in FILES.values() else source, bool(indent)


IMPORTS = [(FILES[file], *found) for file in FILES for found in own_imports(file)]


@pytest.mark.parametrize("package", sorted(p.parent.name for p in SOURCE.glob("*/*/__init__.py")))
def test_imports_go_one_way(package):
    edges = [(user, used) for user, used, _ in IMPORTS if user.split(".")[1:2] == [package]]
    assert edges
    for user, used in edges:
        assert used.split(".")[1] in {package, *MAY_IMPORT[package]}, f"{user} imports {used}"
        if used.split(".")[-1] in ESTIMATOR_MODULES:
            assert user.split(".")[-1] in {package, *ESTIMATOR_MODULES}, f"{user} imports {used}"


def test_there_is_no_cycle():
    order = TopologicalSorter()
    for user, used, _ in IMPORTS:
        order.add(user, used)
    assert len(list(order.static_order())) > 100  # which raises on a cycle


def test_no_import_is_late():
    assert not [(user, used) for user, used, late in IMPORTS if late]


@pytest.mark.slow
def test_optional_packages_are_imported_on_first_use():
    code = (
        "import sys, simdlearn\n"
        "assert not {'matplotlib', 'tqdm', 'dask'} & set(sys.modules)\n"
        "assert simdlearn.plot.embedding and 'matplotlib' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
