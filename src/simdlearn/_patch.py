"""Putting simdlearn's classes under scikit-learn's public names."""

from importlib import import_module

# The private modules that define scikit-learn's classes are left alone: its pickles name them.
ESTIMATORS = {
    "linear_model": ("LogisticRegression", "LogisticRegressionCV"),
    "decomposition": ("PCA", "IncrementalPCA"),
    "manifold": ("TSNE",),
}

_originals: dict[tuple[str, str], type] = {}


def patch_sklearn() -> None:
    """Make later imports from scikit-learn give simdlearn's estimators.

    It covers `LogisticRegression`, `LogisticRegressionCV`, `PCA`, `IncrementalPCA` and `TSNE`.
    Names that were imported before the call keep their meaning. A second call changes nothing.
    """
    for package, names in ESTIMATORS.items():
        theirs, ours = import_module(f"sklearn.{package}"), import_module(f"simdlearn.{package}")
        for name in names:
            _originals.setdefault((theirs.__name__, name), getattr(theirs, name))
            setattr(theirs, name, getattr(ours, name))


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names that were imported meanwhile keep their meaning."""
    while _originals:
        (module, name), original = _originals.popitem()
        setattr(import_module(module), name, original)
