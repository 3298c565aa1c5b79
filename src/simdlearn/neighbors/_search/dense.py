"""Dense rows under a native metric."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from ..._core.validation import require_finite
from .cells import Cells
from .panels import Panels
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
)
from .vectors import ANGULAR, VectorSpace

# Values converted at once: the block stays in the second cache between NumPy's passes.
CONVERSION_ENTRIES = 2**15
# With fewer rows, cells cost more to make than they save.
MIN_ROWS_FOR_CELLS = 2500
# An exact search costs up to n * p a row. Below this, that is a small part of the whole fit.
MAX_EXACT_ENTRIES = 600_000
# The search widens through these reaches until a sample's neighbours hold enough of the weight.
REACHES = (0.1, 0.13, 0.16, 0.2, 0.24, 0.29, 0.33, 0.37, 0.41, 0.46, 0.52, 0.6, 0.75)
WANTED_MASS = 0.99
RECALL_SAMPLE = 400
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
        with np.errstate(all="ignore"):  # `prepare` refuses what is not finite
            sample = self._coordinates(sample_of(X))
            self.centre = lower_median(sample)
            magnitudes = np.abs(sample - self.centre).max(axis=1)
        self.exponent = unit_exponent(magnitudes)
        self.rows = self.prepare(X)
        # The sample may be one row repeated, or have missed the largest rows by far.
        if not magnitudes.any() or max(self.rows.max(), -self.rows.min()) == LARGEST_VALUE:
            self.exponent = unit_exponent(self._magnitudes(X))
            self.rows = self.prepare(X)

    def _magnitudes(self, X: Any) -> np.ndarray:
        with np.errstate(over="ignore"):
            parts = (self._coordinates(X[part]) - self.centre for part in self._parts(X))
            return np.concatenate([np.abs(part).max(axis=1) for part in parts])

    @staticmethod
    def _parts(X: Any) -> list[slice]:
        step = -(-CONVERSION_ENTRIES // X.shape[1])
        return [slice(start, start + step) for start in range(0, X.shape[0], step)]

    def _coordinates(self, X: Any) -> np.ndarray:
        """New float64 rows, whose distances under our norm rise with the metric."""
        values = _float64(X, self.owner)
        if self.metric not in ANGULAR:
            return values
        if self.metric == "correlation":
            values = values / 2 - values[:, :1] / 2  # a constant row must come out exactly empty
        largest = np.abs(values).max(axis=1, keepdims=True)
        empty = largest == 0
        values /= largest + empty
        if self.metric == "correlation":
            values -= values.mean(axis=1, keepdims=True)
        values /= np.sqrt(np.square(values).sum(axis=1, keepdims=True)) + empty
        return np.hstack([values, empty])

    def _centred(self, X: Any) -> np.ndarray:
        values = self._coordinates(X)
        with np.errstate(over="ignore"):
            values -= self.centre
        return rescale(values, self.exponent)

    def prepare(self, X: Any) -> np.ndarray:
        rows = np.empty((X.shape[0], len(self.centre)), dtype=np.float32)
        for part in self._parts(X):
            rows[part] = self._centred(X[part])
        return rows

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
        if self.n < MIN_ROWS_FOR_CELLS:
            found = self.scan(k, queries)
        else:
            reach = 1.0
            if weigh and self.rows.size > MAX_EXACT_ENTRIES:
                reach = self._sufficient_reach(k, weigh)
            found = self._cells.search(k, reach, queries, self.report)
        self._resolve(found, X, self.rows if queries is None else queries)
        return found

    def _sufficient_reach(self, k: int, weigh: Weigh) -> float:
        """The first reach that finds WANTED_MASS on a sample, with two standard errors to spare."""
        if (k, weigh) not in self._reaches:
            sample = np.random.default_rng(0).choice(self.n, RECALL_SAMPLE, replace=False)
            truth = self._cells.search_members(k, 1.0, sample)
            weights = weigh(truth.distances, self.units)
            offsets = np.arange(RECALL_SAMPLE)[:, None] * (self.n + 1)
            for reach in (*REACHES, 1.0):
                found = self._cells.search_members(k, reach, sample)
                is_found = np.isin(truth.labels + offsets, found.labels + offsets, kind="sort")
                held = (weights * is_found).sum(axis=1)
                if held.mean() - 2 * held.std() / RECALL_SAMPLE**0.5 >= WANTED_MASS:
                    break
            self._reaches[k, weigh] = reach
        return self._reaches[k, weigh]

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
        out, step = np.empty(len(asked)), -(-CONVERSION_ENTRIES // X.shape[1])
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

    def _coordinates(self, X: Any) -> np.ndarray:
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
