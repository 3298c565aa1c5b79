"""How far a map's neighbours are neighbours in the data."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from sklearn.utils import check_scalar

from .._core.validation import check_matrix
from ..neighbors._search import make_space
from ..neighbors._search.selection import rank


def trustworthiness(
    X: Any, X_embedded: Any, *, n_neighbors: int = 5, metric: str | Callable = "euclidean"
) -> float:
    """Venna and Kaski's trustworthiness, in memory that grows with n_samples, not its square.

    It is 1 if each point's nearest neighbours in the map are also its nearest in X, and falls by
    how far down X's ranking the intruders stand. Equal distances rank in the order of the rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Or a dense distance matrix, with ``metric="precomputed"``.
    X_embedded : array-like of shape (n_samples, n_components)
    n_neighbors : int, default=5
        Below n_samples / 2.
    metric : str or callable, default="euclidean"
        The metric on X, as for `TSNE`.
    """
    X, embedded = check_matrix(X), check_matrix(X_embedded)
    n, k = X.shape[0], int(check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1))
    if embedded.shape[0] != n:
        raise ValueError(f"X has {n} rows, but X_embedded has {embedded.shape[0]}.")
    if k >= n / 2:
        raise ValueError(f"n_neighbors ({k}) should be less than n_samples / 2 ({n / 2})")
    labels = make_space(embedded, "euclidean").nearest(k).in_row_order().labels
    blocks = make_space(X, metric).blocks()
    penalty = sum(int((rank(block, labels[part]) - k).clip(0).sum()) for part, block in blocks)
    return 1 - 2 * penalty / (n * k * (2 * n - 3 * k - 1))
