"""Sparse rows under a native metric. Time grows with n^2, and memory with the stored entries."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..._core.validation import require_finite
from ..._matrix.sparse.matrix import with_values
from .inverted_index import InvertedIndex, SparseRows
from .screen import Screen
from .space import Neighbors, Norm, Weigh, lower_median, rescale, sample_of, unit_exponent
from .vectors import ANGULAR, VectorSpace

# Candidates beyond those asked for. With fewer, more queries are left in doubt, and scanned.
SPARE_SHARE, MIN_SPARE = 0.25, 16
# Measuring a candidate costs about as much as scanning this many rows.
MIN_ROWS_PER_CANDIDATE = 20
# Queries between reports of progress.
SCREENED_ROWS = 2**14


class SparseSpace(VectorSpace):
    """Two columns are added. One marks empty rows, and one carries the means, whose product
    correlation subtracts."""

    def __init__(self, X: Any, metric: str, owner: str) -> None:
        super().__init__(X.shape[0], metric, owner)
        self.centre = None
        coordinates, self.used = self._coordinates(X), None
        if (width := coordinates.shape[1]) > coordinates.nnz:  # as from a hash
            self.used = np.union1d(coordinates.indices, [width - 2, width - 1])
        coordinates = self._narrowed(coordinates)
        if metric not in (*ANGULAR, "jaccard"):
            self.centre = _centre_of_full_columns(coordinates)
            coordinates = self._centred(coordinates)
            self.exponent = unit_exponent(_row_reduce(np.maximum, abs(coordinates)))
        self.rows = self._scaled(coordinates)

    def _coordinates(self, X: Any) -> sparse.csr_array:
        require_finite(X, self.owner)
        if not sparse.issparse(X):  # SciPy takes only some dtypes
            X = X != 0 if self.metric == "jaccard" else X.astype(np.float64)
        rows = sparse.csr_array(X, dtype=np.float64, copy=True)
        rows.eliminate_zeros()
        counts, p = np.diff(rows.indptr), rows.shape[1]
        extra = np.zeros((len(counts), 2))
        if self.metric == "jaccard":
            rows.data[:] = 1
            extra[:, 0] = counts == 0
        elif self.metric in ANGULAR:
            rows.data /= np.repeat(_row_reduce(np.maximum, abs(rows)), counts)
            means = _row_reduce(np.add, rows) / p * (self.metric == "correlation")
            deviations = with_values(rows, (rows.data - np.repeat(means, counts)) ** 2)
            lengths = np.sqrt(_row_reduce(np.add, deviations) + (p - counts) * means**2)
            scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
            rows.data *= np.repeat(scales, counts)
            extra[:, 0], extra[:, 1] = lengths == 0, means * scales * p**0.5
        return sparse.hstack([rows, sparse.csr_array(extra)], format="csr")

    def _centred(self, rows: sparse.csr_array) -> sparse.csr_array:
        if self.centre is None or not self.centre.nnz:
            return rows
        return rows - self.centre[np.zeros(rows.shape[0], dtype=np.intp)]

    def _scaled(self, rows: sparse.csr_array) -> sparse.csr_array:
        rows.sort_indices()
        rescale(rows.data, self.exponent)
        return rows

    def _narrowed(self, rows: sparse.csr_array) -> sparse.csr_array:
        """The columns in use, after one that stands for all that none of our rows has."""
        if self.used is None:
            return rows
        places = self.used.searchsorted(rows.indices)
        is_new = self.used[places] != rows.indices
        sizes = np.abs(rows.data * is_new)
        sizes = _row_reduce(
            np.add if self.norm == Norm.ABSOLUTE else np.hypot, with_values(rows, sizes)
        )
        shape = (rows.shape[0], len(self.used))
        known = sparse.csr_array((rows.data * ~is_new, places, rows.indptr), shape=shape)
        known.eliminate_zeros()
        return sparse.hstack([sparse.csr_array(sizes[:, None]), known], format="csr")

    def prepare(self, X: Any) -> sparse.csr_array:
        return self._scaled(self._centred(self._narrowed(self._coordinates(X))))

    @cached_property
    def _index(self) -> InvertedIndex:
        return InvertedIndex(self.rows, self.norm)

    @cached_property
    def _screen(self) -> Screen:
        return Screen(SparseRows(self.rows, self.norm), self.norm)

    def distances(self, queries: sparse.csr_array) -> np.ndarray:
        return self._index.distances(queries)

    def nearest(self, k: int, X: Any = None, weigh: Weigh | None = None) -> Neighbors:
        n_candidates = k + int(SPARE_SHARE * k) + MIN_SPARE
        if self.norm == Norm.ABSOLUTE or self.n < MIN_ROWS_PER_CANDIDATE * n_candidates:
            return super().nearest(k, X)
        queries = self.rows if X is None else self.prepare(X)
        asked, m = SparseRows(queries, self.norm), queries.shape[0]
        found = Neighbors(np.empty((m, k), np.int32), np.empty((m, k), np.float32))
        for first in range(0, m, SCREENED_ROWS):
            rows = np.arange(first, min(first + SCREENED_ROWS, m))
            *candidates, bounds = self._screen.search(asked, first, rows[-1] + 1, n_candidates)
            best = Neighbors(*candidates).closest(k, rows if X is None else None)
            found.labels[rows], found.distances[rows] = best[:2]
            if len(doubtful := rows[best.distances.max(axis=1) > bounds]):
                best = self.scan(k + 1, queries[doubtful])
                best = best.closest(k, doubtful if X is None else None)
                found.labels[doubtful], found.distances[doubtful] = best[:2]
            if self.report:
                self.report(len(rows))
        return found


def _row_reduce(operation: np.ufunc, rows: sparse.csr_array) -> np.ndarray:
    """Over each row's stored entries; zero for an empty row."""
    out = np.zeros(rows.shape[0])
    filled = np.flatnonzero(np.diff(rows.indptr))
    out[filled] = operation.reduceat(rows.data, rows.indptr[filled])
    return out


def _centre_of_full_columns(rows: sparse.csr_array) -> sparse.csr_array:
    """The medians of columns that are mostly nonzero, such as a timestamp, as one sparse row."""
    full = np.flatnonzero(np.bincount(rows.indices, minlength=rows.shape[1]) > rows.shape[0] / 2)
    medians = lower_median(sample_of(rows)[:, full].toarray())
    return sparse.csr_array((medians, full, [0, len(full)]), shape=(1, rows.shape[1]))
