"""Distances that come from elsewhere: a matrix, a neighbour graph, or scikit-learn's metrics."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors

from ..._core.runtime import thread_count
from ..._core.validation import refuse_non_finite, require_finite
from . import selection
from .space import BLOCK_ENTRIES, Neighbors, Space, Units, Weigh, rescale, sample_of, unit_exponent

# Rows whose distances set the unit, where each costs a call to the metric for every other row.
UNIT_ROWS = 5
BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
# These are 0 / 0 between empty rows.
RATIO_METRICS = ("braycurtis", "dice", "sokalsneath")
# Under these, rows of a few columns are searched in a tree and not pair by pair.
TREE_METRICS, TREE_COLUMNS = ("chebyshev", "haversine", "minkowski"), 15


class GivenSpace(Space):
    # The distances are multiplied by 2^exponent.
    exponent: int
    _negative_message: str

    def _narrowed(self, distances: np.ndarray) -> np.ndarray:
        values = np.array(distances, dtype=np.float64, order="C")
        low, high = values.min(initial=0), values.max(initial=0)
        if not np.isfinite(low) or not np.isfinite(high):
            self._refuse_non_finite(values)
        if low < 0:
            raise ValueError(self._negative_message.format(self.owner))
        return np.abs(rescale(values, self.exponent), dtype=np.float32)  # abs: no negative zeros

    def _refuse_non_finite(self, values: np.ndarray) -> None:
        refuse_non_finite(values, self.owner)

    @property
    def units(self) -> Units:
        return Units(1, -self.exponent)


class PrecomputedSpace(GivenSpace):
    """Each row is its distances to all rows or, if sparse, to its neighbours."""

    has_coordinates = False
    _negative_message = (
        "Negative values in data passed to {}. With metric='precomputed', X should contain "
        "positive distances."
    )

    def __init__(self, X: Any, owner: str) -> None:
        self.owner = owner
        self.n, self.rows = X.shape[1], self.prepare(X)
        sample = self.rows.data[:BLOCK_ENTRIES] if sparse.issparse(X) else sample_of(X)
        self.exponent = unit_exponent(sample.astype(np.float64).ravel())

    def prepare(self, X: Any) -> Any:
        return X.tocsr() if sparse.issparse(X) else X

    def distances(self, queries: Any) -> np.ndarray:
        if sparse.issparse(queries):
            raise TypeError(
                'TSNE with method="exact" does not accept sparse precomputed distance matrix, and '
                "nor does trustworthiness: both need all the distances."
            )
        return self._narrowed(queries)

    def nearest(self, k: int, X: Any = None, weigh: Weigh | None = None) -> Neighbors:
        graph = self.rows if X is None else self.prepare(X)
        if not sparse.issparse(graph):
            return super().nearest(k, X)
        counts = np.diff(graph.indptr)
        if X is not None and not counts.all():
            raise ValueError(f"Row {counts.argmin()} of the neighbour graph has no neighbours.")
        if not graph.nnz:
            raise ValueError("The precomputed neighbour graph has no entries.")
        shape = (len(counts), min(k, counts.max()))
        found = Neighbors(np.empty(shape, np.int32), np.empty(shape, np.float32))
        step = -(-BLOCK_ENTRIES // counts.max())
        for start in range(0, len(counts), step):
            part = slice(start, start + step)
            diagonal = start if X is None else None
            self._select_stored(graph[part], diagonal, found.labels[part], found.distances[part])
        return found

    def _select_stored(
        self, graph: Any, first_row: int | None, labels: np.ndarray, nearest: np.ndarray
    ) -> None:
        """Choose among a graph's stored entries, zeros too. Its diagonal starts at `first_row`."""
        counts = np.diff(graph.indptr)
        values = self._narrowed(graph.data)
        if first_row is not None:
            values[graph.indices == first_row + np.repeat(np.arange(len(counts)), counts)] = np.inf
        block = np.full((len(counts), max(counts.max(), 1)), np.inf, dtype=np.float32)
        block[np.arange(block.shape[1]) < counts[:, None]] = values
        selection.select(block, labels, nearest)
        present = labels >= 0
        labels[present] = graph.indices[(graph.indptr[:-1, None] + labels)[present]]


class ForeignSpace(GivenSpace):
    """Rows under a callable, or under one of scikit-learn's metrics that has no kernel here."""

    _negative_message = "All distances should be positive, the metric given is not correct."

    def __init__(
        self, X: Any, metric: str | Callable, parameters: dict[str, Any], owner: str
    ) -> None:
        self.metric, self.parameters, self.owner = metric, dict(parameters), owner
        self.n, self.rows = X.shape[0], self.prepare(X)
        if metric == "mahalanobis" and parameters.keys() == {"V"}:
            spreads = np.sqrt(np.diag(parameters["V"]))  # or `pinv` would drop the small columns
            units = np.outer(*[np.where(spreads > 0, spreads, 1)] * 2)
            self.parameters = {"VI": np.linalg.pinv(parameters["V"] / units) / units}
        self.exponent = unit_exponent(self._measure(self.rows[:: -(-self.n // UNIT_ROWS)]).ravel())

    def prepare(self, X: Any) -> Any:
        if self.metric != "nan_euclidean":
            require_finite(X, self.owner)
        if sparse.issparse(X) and callable(self.metric):
            return X.tocsr()
        X = X.toarray() if sparse.issparse(X) else X  # SciPy's metrics take only dense rows
        return X.astype(bool if self.metric in BOOLEAN_METRICS else np.float64, copy=False)

    def _measure(self, queries: Any) -> np.ndarray:
        found = pairwise_distances(queries, self.rows, metric=self.metric, **self.parameters)
        if self.metric in RATIO_METRICS:
            found[np.ix_(~queries.any(axis=1), ~self.rows.any(axis=1))] = 0
        return found

    def _refuse_non_finite(self, values: np.ndarray) -> None:
        raise ValueError(f"The metric {self.metric!r} gave NaN or infinity for a pair of rows.")

    def distances(self, queries: Any) -> np.ndarray:
        return self._narrowed(self._measure(queries))

    def nearest(self, k: int, X: Any = None, weigh: Weigh | None = None) -> Neighbors:
        suits_tree = self.metric in TREE_METRICS and self.rows.shape[1] <= TREE_COLUMNS
        if not suits_tree or self.parameters.get("p", 2) < 1:
            return super().nearest(k, X)
        self._tree.n_jobs = thread_count()
        distances, labels = self._tree.kneighbors(None if X is None else self.prepare(X), k)
        return Neighbors(labels.astype(np.int32), self._narrowed(distances))

    @cached_property
    def _tree(self) -> NearestNeighbors:
        others = dict(self.parameters)
        power = others.pop("p", 2)
        return NearestNeighbors(metric=self.metric, p=power, metric_params=others).fit(self.rows)
