"""Dense rows under a native metric."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from ..._core.validation import refuse_non_finite, require_finite
from .cells import Cells
from .coded import CodedCells, near_cell_count
from .panels import Panels
from .rowwise import coordinates, measure
from .space import (
    BLOCK_ENTRIES,
    LARGEST_VALUE,
    Neighbors,
    Norm,
    Weigh,
    lower_median,
    rescale,
    sample_of,
    unit_exponent,
    upkeep,
)
from .vectors import ANGULAR, VectorSpace

# Values converted at once. More make more tasks, and take more memory.
CONVERSION_ENTRIES = 2**21
# Values compared at once in float64. They stay in the second cache between NumPy's passes.
PAIR_ENTRIES = 2**15
# With fewer rows, cells cost more to make than they save.
MIN_ROWS_FOR_CELLS = 2500
# An exact search costs up to n * p a row. Below this, that is a small part of the whole fit.
MAX_EXACT_ENTRIES = 600_000
# Codes save arithmetic but cost more for each neighbour, so they need wide rows.
MIN_CODED_COLUMNS = 128
# Neighbours within this share of a row's distance from the centre differ only in float32's last
# few bits.
UNRESOLVED = 2.0**-17
# Standardised columns that spread this much less along some axis are dependent but for rounding.
DEPENDENT = 1e-10


class DenseSpace(VectorSpace):
    def __init__(self, X: Any, metric: str, owner: str) -> None:
        super().__init__(X.shape[0], metric, owner)
        self.source = X
        self._reaches: dict[tuple, float] = {}
        self._coded: dict[int, CodedCells] = {}
        self.centre = np.zeros(self._values(X[:1]).shape[1] + (metric in ANGULAR))
        sample = self._convert(sample_of(X), np.float64, limit=np.inf)[0]
        self.centre = lower_median(sample)
        with np.errstate(over="ignore"):
            sampled = np.abs(sample - self.centre).max(axis=1)
        self.exponent = unit_exponent(sampled)
        self.rows, magnitudes = self._convert(X, np.float32)
        # The sample may be one row repeated, or have missed the largest rows by far.
        if (
            not sampled.any()
            or rescale(magnitudes.max(keepdims=True), self.exponent) == LARGEST_VALUE
        ):
            self.exponent = unit_exponent(magnitudes)
            self.rows = self.prepare(X)

    def _values(self, X: Any) -> np.ndarray:
        X = X.toarray() if sparse.issparse(X) else X
        return np.require(X, np.float32 if X.dtype == np.float32 else np.float64, ["C", "A"])

    def _convert(
        self, X: Any, dtype: type, limit: float = LARGEST_VALUE
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows whose distances under our norm rise with the metric, and their unscaled sizes."""
        rows, magnitudes = np.empty((X.shape[0], len(self.centre)), dtype), np.empty(X.shape[0])
        step = -(-CONVERSION_ENTRIES // X.shape[1])
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            values = self._values(X[part])
            magnitudes[part] = coordinates(
                values, rows[part], self.centre, self.exponent, limit, self.metric
            )
            if np.isnan(magnitudes[part]).any():
                refuse_non_finite(values, self.owner)
        return rows, magnitudes

    def _centred(self, X: Any) -> np.ndarray:
        return self._convert(X, np.float64)[0]

    def prepare(self, X: Any) -> np.ndarray:
        return self._convert(X, np.float32)[0]

    @cached_property
    def _panels(self) -> Panels:
        return Panels(self.rows, self.norm)

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self.rows, self.norm)

    def distances(self, queries: np.ndarray) -> np.ndarray:
        return self._panels.distances(queries)

    def nearest(self, k: int, X: Any = None, weigh: Weigh | None = None) -> Neighbors:
        X = X.tocsr() if sparse.issparse(X) else X
        queries = None if X is None else self.prepare(X)
        found = self._search(k, queries, weigh if self.rows.size > MAX_EXACT_ENTRIES else None)
        self._resolve(found, X, self.rows if queries is None else queries)
        return found

    def _search(self, k: int, queries: np.ndarray | None, weigh: Weigh | None) -> Neighbors:
        if self.n < MIN_ROWS_FOR_CELLS:
            return self.scan(k, queries)
        if not weigh:
            return self._cells.search(k, 1.0, queries, self.report)

        def weights(distances: np.ndarray) -> np.ndarray:
            return weigh(distances, self.units)

        is_wide = self.rows.shape[1] >= MIN_CODED_COLUMNS and self.norm == Norm.SQUARED
        if is_wide and self.n > 4 * k and self.rows.size > upkeep(k):
            if (n_near := near_cell_count(k)) not in self._coded:
                self._coded = {n_near: CodedCells(self.rows, n_near)}
            if queries is None:
                found = self._coded[n_near].search_own(k, weights, self.report)
            else:
                found = self._coded[n_near].search(queries, k, weights, (k, weigh))
            if found:
                return found
        if (k, weigh) not in self._reaches:
            self._reaches[k, weigh] = self._cells.sufficient_reach(k, weights)
        return self._cells.search(k, self._reaches[k, weigh], queries, self.report)

    def _in_full(self, distances: np.ndarray, labels: np.ndarray, X: Any) -> np.ndarray:
        if self.source.dtype == np.float32:
            return distances
        if X is None:
            return measure(rows := self._centred(self.source), rows, labels, self.norm)
        used, places = np.unique(labels, return_inverse=True)
        queries = self._centred(X.tocsr() if sparse.issparse(X) else X)
        places = places.reshape(labels.shape).astype(np.int32)
        return measure(queries, self._centred(self.source[used]), places, self.norm)

    def blocks(self, queries: Any = None) -> Iterator[tuple[slice, np.ndarray]]:
        for part, block in super().blocks(queries):
            if queries is None:
                i, j = np.nonzero(block < self._resolution(self.rows[part])[:, None])
                block[i, j] = self._in_float64(self.source, part.start + i, j)
            yield part, block

    def _resolution(self, queries: np.ndarray) -> np.ndarray:
        """For each query, the smallest distance that float32 can be trusted with."""
        length = np.sqrt(np.einsum("ij,ij->i", queries, queries))
        length[length >= LARGEST_VALUE] = 0  # rows that were clipped are lost to float64 too
        return (UNRESOLVED * length) ** (2 if self.norm == Norm.SQUARED else 1)

    def _in_float64(self, X: Any, asked: np.ndarray, ours: np.ndarray) -> np.ndarray:
        """The distances within pairs, each of a row of X and a row of ours."""
        out, step = np.empty(len(asked)), -(-PAIR_ENTRIES // X.shape[1])
        for start in range(0, len(asked), step):
            part = slice(start, start + step)
            gaps = self._centred(X[asked[part]]) - self._centred(self.source[ours[part]])
            out[part] = (gaps**2 if self.norm == Norm.SQUARED else np.abs(gaps)).sum(axis=1)
        return out

    def _resolve(self, found: Neighbors, X: Any, queries: np.ndarray) -> None:
        """Measure again in float64, in clusters too tight and far out for float32."""
        order = np.arange(self.n) if found.order is None else found.order
        source, row_of = (self.source, order) if X is None else (X, np.arange(len(queries)))
        tight = found.distances < self._resolution(queries)[row_of, None]
        if not tight.any():
            return
        doubtful = np.flatnonzero(tight.all(axis=1))
        tight[doubtful] = False
        i, j = np.nonzero(tight)
        found.distances[i, j] = self._in_float64(source, row_of[i], order[found.labels[i, j]])
        # Where all are that close, they may also be the wrong ones, unless they are copies.
        ends = (order[found.labels[doubtful, end]] for end in (0, -1))
        apart = sum(self._in_float64(source, row_of[doubtful], end) for end in ends)
        doubtful = doubtful[found.distances[doubtful].any(axis=1) | (apart > 0)]
        if not len(doubtful):
            return
        asked = self._centred(source[row_of[doubtful]])
        rows, step = self._centred(self.source[order]), -(-BLOCK_ENTRIES // self.n)
        name = "sqeuclidean" if self.norm == Norm.SQUARED else "cityblock"
        k = found.labels.shape[1]
        for start in range(0, len(doubtful), step):
            part = doubtful[start : start + step]
            block = cdist(asked[start : start + step], rows, name)
            if X is None:
                block[np.arange(len(part)), part] = np.inf
            found.labels[part] = labels = np.argpartition(block, k - 1)[:, :k]
            found.distances[part] = np.take_along_axis(block, labels, axis=1)


class WhitenedSpace(DenseSpace):
    """The standardised Euclidean or Mahalanobis distance, as the Euclidean one on other axes."""

    def __init__(self, X: Any, decorrelate: bool, owner: str) -> None:
        self.owner = owner
        values = _float64(X, self.owner)
        self.origin = lower_median(values)
        values -= self.origin
        values /= (largest := _or_infinite(np.abs(values).max(axis=0)))
        values -= values.mean(axis=0)
        values /= (spreads := _or_infinite(values.std(axis=0, ddof=1)))
        self.scales, self.axes = largest * spreads, None
        if decorrelate and values.any():
            # The default driver can fail to converge on repeated rows.
            _, singular, axes = linalg.svd(values, full_matrices=False, lapack_driver="gesvd")
            kept = singular > DEPENDENT * singular[0]
            self.axes = axes[kept] / singular[kept, None] * (len(values) - 1) ** 0.5
        super().__init__(X, "euclidean", owner)

    def _values(self, X: Any) -> np.ndarray:
        values = (_float64(X, self.owner) - self.origin) / self.scales
        # Not BLAS, whose rounding of a row depends on its batch.
        return values if self.axes is None else np.einsum("ij,kj->ik", values, self.axes)


def _float64(X: Any, owner: str) -> np.ndarray:
    values = np.array(X.toarray() if sparse.issparse(X) else X, dtype=np.float64, order="C")
    require_finite(values, owner)
    return values


def _or_infinite(scales: np.ndarray) -> np.ndarray:
    """Divisors under which a constant column adds nothing to any distance."""
    return np.where(scales > 0, scales, np.inf)
