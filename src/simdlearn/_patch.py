"""Putting simdlearn's classes under scikit-learn's public names."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from ._core.estimator import patched

# The private modules that define scikit-learn's classes are left alone: its pickles name them.
ESTIMATORS = {
    "linear_model": ("LogisticRegression", "LogisticRegressionCV"),
    "decomposition": ("PCA", "IncrementalPCA", "TruncatedSVD"),
    "neighbors": ("KNeighborsTransformer",),
    "manifold": ("TSNE",),
}
# Each class, and the module in which scikit-learn offers its namesake.
CLASSES: dict[Any, ModuleType] = {
    getattr(import_module(f"simdlearn.{package}"), name): import_module(f"sklearn.{package}")
    for package, names in ESTIMATORS.items()
    for name in names
}

# On import, these list scikit-learn's classes by their public names, to export or to trust them.
CATALOGUES = ("skl2onnx", "skops.io")
# skl2onnx looks a model's exact class up in these.
ONNX_TABLES = {
    "skl2onnx._supported_operators": "sklearn_operator_name_map",
    "skl2onnx._parse": "sklearn_parsers_map",
}


def patch_sklearn() -> None:
    """Make later imports from scikit-learn give simdlearn's estimators.

    It covers every estimator that simdlearn has. Names that were imported before the call keep
    their meaning. A second call changes nothing.
    """
    if not patched:
        sys.meta_path.insert(0, _CatalogueFinder)
        patched.update(CLASSES)
    for ours, module in CLASSES.items():
        setattr(module, ours.__name__, ours)
        ours._abc_caches_clear()  # of what `isinstance` said before
        for exporter, name in ONNX_TABLES.items():
            table = getattr(sys.modules.get(exporter), name, {})
            if ours._original in table:
                table.setdefault(ours, table[ours._original])


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names that were imported meanwhile keep their meaning."""
    if patched:
        sys.meta_path.remove(_CatalogueFinder)
    while patched:
        ours = patched.pop()
        setattr(CLASSES[ours], ours.__name__, ours._original)
        ours._abc_caches_clear()


class _CatalogueFinder:
    """Lifts the patch while a catalogue is imported, so that it still lists the originals."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in CATALOGUES else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_unpatched(module: ModuleType) -> None:
            was_patched = bool(patched)
            unpatch_sklearn()
            try:
                execute(module)
            finally:
                if was_patched:
                    patch_sklearn()

        spec.loader.exec_module = execute_unpatched
        return spec
