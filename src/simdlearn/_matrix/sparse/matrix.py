"""CSR and CSC matrices, which are centred implicitly."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..base import BLOCK_ITEMS, Matrix, Moments, NotFiniteError
from ..dense.gram_kernel import subtract_outer
from ..dense.matrix import DenseMatrix
from .compressed import Lines
from .used import without_empty_columns

# Dense multiply-adds that take as long as one sparse one, and as making one entry dense.
SPARSE_PAIR_COST = 40
DENSIFY_COST = 60
# Cutting across a matrix's lines reads all of it, so that is done at most this many times.
MAX_CROSS_CUTS = 8
# Up to this many centred rows are multiplied as a dense matrix.
FEW_ROWS = 2
# Implicit centring cancels in a column whose values lie within this share of its mean. A few rows
# tell which columns do.
NARROW_SPREAD, PROBED_ROWS = 0.03, 5
# Entries of Z @ B that a normal product holds at once, unless eight columns have more.
MIDDLE_ITEMS = 2**22
# Values between these sizes can be multiplied first and scaled afterwards.
SAFE_SCALES = 1e-50, 1e50


class SparseMatrix(Matrix):
    """Its arithmetic is always float64."""

    def __init__(self, X: Any, *view: Any) -> None:
        if X.dtype != np.float64 and X.dtype != np.float32:
            with np.errstate(over="ignore"):
                X = with_values(X, X.data.astype(np.float64))
        super().__init__(X, *view)
        self.by_rows = (X.format == "csr") != self.transposed  # whether Z's rows are X's lines
        self.lines = Lines(X.data, X.indices, X.indptr, self.shape[self.by_rows])

    def product(
        self, B: np.ndarray, offset: np.ndarray | None = None, dtype: type = np.float64
    ) -> np.ndarray:
        if self.shape[0] <= FEW_ROWS and self.shift is not None and not self.transposed:
            # Centring reads all of B in any case, and a dense product does so without a copy.
            return DenseMatrix(self.X.toarray(), self.shift, self.scale).product(B, offset, dtype)
        with np.errstate(all="ignore"):
            out: np.ndarray = self._unchecked_product(B, offset).astype(dtype, copy=False)
        if not np.isfinite(out).all():
            raise NotFiniteError
        return out

    def _unchecked_product(self, B: np.ndarray, offset: np.ndarray | None = None) -> np.ndarray:
        shift, scale = self.shift, self.scale
        if not self.transposed:
            B = B if scale is None else B * scale[:, None]
            if shift is not None:
                centre = DenseMatrix(B.T).product(shift[:, None])[:, 0]
                offset = -centre if offset is None else offset - centre
            return self.lines.product(self.by_rows, B, None, offset)
        totals = None if shift is None else -DenseMatrix(B).power_sums()[0]
        out = self.lines.product(self.by_rows, B, shift, totals)
        if scale is not None:
            out *= scale[:, None]
        return out if offset is None else np.add(out, offset, out=out)

    def gram(
        self,
        weights: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        dtype: type = np.float64,
    ) -> tuple[np.ndarray, np.ndarray]:
        if rows is not None:
            return SparseMatrix(self.X[rows], self.shift, self.scale).gram(weights, None, dtype)
        n, d = self.shape
        pairs = self.lines.n_pairs() if self.by_rows else self.X.nnz**2 / n
        if SPARSE_PAIR_COST * pairs < n * d * (d / 2 + DENSIFY_COST):
            return self.conditioned._implicit_gram(weights)
        G, sums, start = np.zeros((d, d)), np.zeros(d), 0
        for block in self.row_blocks(max(BLOCK_ITEMS // d, d // 2)):
            dense = DenseMatrix(block.X.toarray(), block.shift, block.scale, self.transposed)
            end = start + block.shape[0]
            part = dense.gram(None if weights is None else weights[start:end], None, dtype)
            G += part[0]
            sums += part[1]
            start = end
        return G, sums

    def _implicit_gram(self, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        n, d = self.shape
        shift = np.zeros(self.X.shape[1]) if self.shift is None else self.shift
        scale = np.ones(self.X.shape[1]) if self.scale is None else self.scale
        factors = scale**2 if self.transposed else np.ones(n) if weights is None else weights
        blocks = SparseMatrix(self.X, None, None, self.transposed).row_blocks(n)
        G, start = np.zeros((d, d)), 0
        with np.errstate(all="ignore"):
            for block in blocks:
                G += block.lines.outer(factors[start : start + block.shape[0]])
                start += block.shape[0]
            G += np.tril(G, -1).T
            if self.transposed:
                cross = SparseMatrix(self.X).product((factors * shift)[:, None])
                G -= cross + (cross.T - (factors * shift**2).sum())
                sums = self.T.product(scale[:, None])[:, 0]
            else:
                raw = SparseMatrix(self.X).T.product(factors[:, None])[:, 0]
                sums = raw - factors.sum() * shift
                if shift.any():
                    subtract_outer(G, shift, raw + sums)
                if self.scale is not None:
                    G *= np.outer(scale, scale)
                    sums *= scale
        if not np.isfinite(G.diagonal()).all():
            raise NotFiniteError
        return G, sums

    def normal_product(self, B: np.ndarray) -> np.ndarray:
        step = max(MIDDLE_ITEMS // self.shape[0], 8)
        if B.shape[1] > step:
            parts = np.split(B, range(step, B.shape[1], step), axis=1)
            return np.hstack([self.normal_product(part) for part in parts])
        return self._transpose.product(self.conditioned._unchecked_product(B))

    @cached_property
    def _transpose(self) -> "SparseMatrix":
        return self.conditioned.T

    @property
    def conditioned(self) -> "SparseMatrix":
        """The same Z, in a form in which implicit centring neither cancels nor overflows."""
        return self._rewritten or self

    @cached_property
    def _rewritten(self) -> "SparseMatrix | None":
        X, d = self.X, self.X.shape[1]
        shift = np.zeros(d) if self.shift is None else self.shift
        scale = np.ones(d) if self.scale is None else self.scale
        full = self._offset_columns(shift)
        if not full.any() and SAFE_SCALES[0] < scale.min() <= scale.max() < SAFE_SCALES[1]:
            return None
        columns = X.indices if X.format == "csr" else np.repeat(np.arange(d), np.diff(X.indptr))
        with np.errstate(all="ignore"):
            values = (X.data - np.where(full, shift, 0)[columns]) * scale[columns]
        rest = np.where(full, 0, shift * scale)
        return SparseMatrix(with_values(X, values), rest, None, self.transposed)

    def _offset_columns(self, shift: np.ndarray) -> np.ndarray:
        """The columns that have no missing entry, and seem to lie close around their shift."""
        X, (n, d) = self.X, self.X.shape
        if X.format == "csc":
            columns = np.flatnonzero(np.diff(X.indptr) == n)
            rows = np.zeros((PROBED_ROWS, d))
            rows[:, columns] = X.data[X.indptr[columns] + _probes(n)[:, None]]
        else:
            rows = dense_rows(X, _probes(n))
        with np.errstate(all="ignore"):
            close = np.abs(rows - shift) < NARROW_SPREAD * np.abs(shift)
        offset = 2 * close.sum(axis=0) > PROBED_ROWS
        return offset & self._full_columns() if offset.any() else offset

    def _full_columns(self) -> np.ndarray:
        n, d = self.X.shape
        if self.X.format == "csc":
            return np.diff(self.X.indptr) == n
        return self.lines.power_sums(False, np.zeros(d), np.zeros(d), None)[0] == n

    def implicit_squares(self) -> Any:
        Z = self.conditioned
        if Z.shift is None:
            return 0.0
        squares = (Z.shift if Z.scale is None else Z.shift * Z.scale) ** 2
        return squares.sum() if self.transposed else self.shape[0] * squares

    @property
    def n_stored(self) -> int:
        return self.X.nnz

    def power_sums(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        n, d = self.shape
        shift = np.zeros(d) if self.shift is None else self.shift
        scale = np.ones(d) if self.scale is None else self.scale
        stored, sums, squares, sizes = self.lines.power_sums(
            not self.by_rows, shift, scale, weights
        )
        missing = n - stored
        if weights is not None:  # the two sums of weights round differently
            missing = np.maximum(weights.sum() - stored, 0)
            if (missing < 1e-6 * stored).any():
                missing[self._full_columns()] = 0
        with np.errstate(all="ignore"):
            zero = np.where(missing > 0, -shift * scale, 0)
            return sums + missing * zero, squares + missing * zero**2, np.maximum(sizes, abs(zero))

    def row_blocks(self, n_rows: int) -> Iterator["SparseMatrix"]:
        """Blocks whose rows are their lines."""
        n = self.shape[0]
        if self.by_rows and n_rows >= n:
            yield self
            return
        step = (
            n_rows if self.by_rows else max(-(-n // MAX_CROSS_CUTS), n * 2**18 // (self.X.nnz + 1))
        )
        for start in range(0, n, step):
            part = slice(start, start + step)
            if self.transposed:
                shift, scale = (None if v is None else v[part] for v in (self.shift, self.scale))
                block = SparseMatrix(self.X[:, part].tocsc(), shift, scale, True)
            else:
                block = SparseMatrix(self.X[part].tocsr(), self.shift, self.scale)
            yield from block.row_blocks(n_rows)

    def row_squares(self) -> np.ndarray:
        Z, d = self.conditioned, self.shape[1]
        shift = np.zeros(d) if Z.shift is None else Z.shift.astype(np.float64)
        factors = np.ones((d, 1)) if Z.scale is None else Z.scale[:, None] ** 2
        squares = SparseMatrix(with_values(Z.X, np.square(Z.X.data, dtype=np.float64)))
        cross = SparseMatrix(Z.X).product(-2 * shift[:, None] * factors)
        return (squares.product(factors) + cross)[:, 0] + (shift**2 * factors[:, 0]).sum()

    def moments(self, weights: np.ndarray | None = None) -> Moments:
        narrow, columns = without_empty_columns(self.X)
        if columns.kept is None:
            return super().moments(weights)
        return Moments(*map(columns.widened, Matrix.moments(SparseMatrix(narrow), weights)))

    def guess_mean(self, weights: np.ndarray | None = None) -> np.ndarray:
        return np.zeros(self.X.shape[1])


def _probes(n: int) -> np.ndarray:
    return np.arange(1, 2 * PROBED_ROWS, 2) * n // (2 * PROBED_ROWS)


def dense_rows(X: Any, rows: np.ndarray) -> np.ndarray:
    """`X[rows].toarray()` for a few rows of a CSR matrix, without SciPy's overhead."""
    result = np.zeros((len(rows), X.shape[1]), X.dtype)
    for line, row in zip(result, rows, strict=True):
        stored = slice(X.indptr[row], X.indptr[row + 1])
        line[X.indices[stored]] = X.data[stored]
    return result


def with_values(X: Any, values: np.ndarray) -> Any:
    """A matrix that shares X's indices, and holds other values."""
    result = type(X)(X.shape)
    result.data, result.indices, result.indptr = values, X.indices, X.indptr
    return result
