"""Nearest neighbours under any metric. `make_space` picks the search that suits the data."""

from collections.abc import Callable
from typing import Any

from scipy.sparse import issparse

from .dense import DenseSpace, WhitenedSpace
from .given import ForeignSpace, PrecomputedSpace
from .space import Neighbors, Space, Units, equal_weights
from .sparse import SparseSpace
from .vectors import NORMS

__all__ = [
    "ALIASES",
    "Neighbors",
    "PrecomputedSpace",
    "Space",
    "Units",
    "equal_weights",
    "make_space",
]

ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "tanimoto": "jaccard"}
# From this share of stored entries, float32 rows take no more memory than the sparse matrix.
DENSE_SHARE = 1 / 3


def make_space(
    X: Any, metric: str | Callable, parameters: dict[str, Any] | None = None, owner: str = "TSNE"
) -> Space:
    """The rows of a checked matrix under a metric. Errors name the estimator `owner`."""
    parameters = parameters or {}
    if metric == "precomputed":
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"X should be a square distance matrix, but its shape is {X.shape}.")
        return PrecomputedSpace(X, owner)
    if callable(metric):
        return ForeignSpace(X, metric, parameters, owner)
    if metric == "minkowski" and parameters.keys() <= {"p"} and parameters.get("p", 2) in (1, 2):
        metric, parameters = "l1" if parameters.get("p") == 1 else "l2", {}
    metric = ALIASES.get(metric, metric)
    if metric in ("seuclidean", "mahalanobis") and not parameters:
        return WhitenedSpace(X.tocsr() if issparse(X) else X, metric == "mahalanobis", owner)
    if parameters or metric not in NORMS:
        return ForeignSpace(X, metric, parameters, owner)
    if metric == "jaccard" or (issparse(X) and X.nnz < DENSE_SHARE * X.shape[0] * X.shape[1]):
        return SparseSpace(X, metric, owner)
    return DenseSpace(X.tocsr() if issparse(X) else X, metric, owner)
