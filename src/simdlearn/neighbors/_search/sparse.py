"""Sparse rows under a native metric. Time grows with n^2, and memory with the stored entries."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._core.validation import require_finite
from ..._matrix.sparse.matrix import with_values
from .inverted_index import InvertedIndex
from .space import Norm, lower_median, rescale, sample_of, unit_exponent
from .vectors import ANGULAR, VectorSpace


class SparseSpace(VectorSpace):
    """Two columns are added. One marks empty rows, and one carries the means, whose product
    correlation subtracts."""

    def __init__(self, X: Any, metric: str, owner: str) -> None:
        super().__init__(X.shape[0], metric, owner)
        self.centre = None
        coordinates = self._coordinates(X)
        if metric not in (*ANGULAR, "jaccard"):
            self.centre = _centre_of_full_columns(coordinates)
            coordinates = self._centred(coordinates)
            self.exponent = unit_exponent(_row_reduce(np.maximum, abs(coordinates)))
        self.rows = self._scaled(coordinates)
        self._index = InvertedIndex(self.rows, self._sizes(self.rows), self.norm)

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

    def _sizes(self, rows: sparse.csr_array) -> np.ndarray:
        measure = np.abs if self.norm == Norm.ABSOLUTE else np.square
        terms = measure(rows.data.astype(np.float32), dtype=np.float64)  # rounded as in the index
        terms[rows.indices == rows.shape[1] - 1] *= -1
        return _row_reduce(np.add, with_values(rows, terms))

    def prepare(self, X: Any) -> sparse.csr_array:
        return self._scaled(self._centred(self._coordinates(X)))

    def distances(self, queries: sparse.csr_array) -> np.ndarray:
        return self._index.distances(queries, self._sizes(queries))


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
