"""The Gram matrix, centred or not, in one pass, with an estimate of its own rounding error."""

from contextlib import suppress
from functools import partial, reduce
from operator import add, iadd
from typing import Any, NamedTuple

import numpy as np

from .base import BLOCK_ITEMS, MAX_GUESS_ERROR, Matrix, Moments, NotFiniteError, power_of_two_scale
from .dense import gram_kernel
from .dense.lattice import find_lattice
from .dense.matrix import DenseMatrix

# An entry's error, relative to the root of its two diagonal entries: in float64; in one float32
# block of repeated values, which round worst; and what averaging over blocks is not trusted with.
FLOAT64_ROUNDING, FLOAT32_ROUNDING, FLOAT32_BIAS = 2e-15, 2.5e-6, 2e-8
# Data whose largest deviation lies between these needs no scaling, in either precision.
PLAIN_DEVIATIONS = 1e-4, 1e10
# A column this much smaller than the largest has squares that float32 cannot hold.
FLOAT32_RANGE = 1e-10
# A sample can miss nearly all of the variance. These sums of squares show that it did not.
PLAIN_SQUARES = 1e-15, 1e60
# Up to this many entries, one row is guess enough: a second try would cost less than a sample.
TINY_ITEMS = 100_000
# Integer arithmetic repays the search for a lattice from this width and these multiply-adds.
LATTICE_COLUMNS, LATTICE_WORK = 48, 2e7


class Scatter(NamedTuple):
    """`matrix` is Z.T @ Z, or Z @ Z.T for a transpose, where Z = (X - mean) * scale."""

    n_samples: int
    origin: np.ndarray
    offset: np.ndarray  # mean - origin: kept apart, so that a large mean loses no digits
    scale: float
    matrix: np.ndarray
    noise: np.ndarray  # v @ matrix @ v is within about noise @ v**2 of the truth
    rough: bool = False  # whether float32 rounding is in it

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.offset

    def recentred(self) -> "Scatter":
        """The same, about the rounded mean. The origin may have been one of the rows."""
        mean = self.mean
        return self._replace(origin=mean, offset=(self.origin - mean) + self.offset)

    def merged(self, other: "Scatter") -> "Scatter":
        """The scatter of both sets of rows together."""
        n = self.n_samples + other.n_samples
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        sizes = [part.noise.max() ** 0.5 / part.scale for part in (self, other)]
        scale = common_scale(max(max(sizes) / FLOAT64_ROUNDING**0.5, np.abs(gap).max()))
        between = gap * (scale * (self.n_samples * other.n_samples / n) ** 0.5)
        matrices, noise = [], FLOAT64_ROUNDING * between**2
        for part, size in zip((self, other), sizes, strict=True):
            factor = (scale / part.scale) ** 2 if size else 1
            matrices.append(part.matrix if factor == 1 else part.matrix * factor)
            noise += part.noise * factor
        matrix = matrices[0] + matrices[1]
        gram_kernel.subtract_outer(matrix, between, -between)
        offset = self.offset + gap * (other.n_samples / n)
        return Scatter(n, self.origin, offset, scale, matrix, noise, self.rough or other.rough)


def common_scale(deviation: float) -> float:
    """One factor for all columns, which keeps sums of squares far from overflow."""
    if PLAIN_DEVIATIONS[0] < deviation < PLAIN_DEVIATIONS[1]:
        return 1.0
    return float(power_of_two_scale(deviation))


def centred(X: Matrix, mean: np.ndarray, scale: float) -> Matrix:
    return X.view(mean, None if scale == 1 else np.full(len(mean), scale))


def dense_copy(X: Any) -> np.ndarray:
    return np.array(X, np.float64) if isinstance(X, np.ndarray) else X.astype(np.float64).toarray()


def centred_rows(X: Any, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A dense float64 copy of X about its exact mean, and how far that is from `mean`."""
    rows = dense_copy(X)
    rows -= mean
    offset = rows.mean(axis=0)
    rows -= offset
    return rows, offset


def rotated_gram(Z: Matrix, B: np.ndarray, offset: np.ndarray | None = None) -> np.ndarray:
    """The Gram matrix of Z @ B + offset, which resolves what the rounding of Z.T @ Z hides."""
    return Z.reduce(partial(_rotated_gram, B, offset), add)


def _rotated_gram(B: np.ndarray, offset: np.ndarray | None, Z: Matrix) -> np.ndarray:
    blocks = Z.conditioned.row_blocks(max(BLOCK_ITEMS // B.shape[1], B.shape[1]))
    return reduce(iadd, (DenseMatrix(block.product(B, offset)).gram()[0] for block in blocks))


def column_scatter(X: Matrix, dtype: type = np.float64) -> Scatter:
    """X's mean and centred Gram matrix."""
    return X.reduce(partial(_column_scatter, dtype), Scatter.merged)


def _column_scatter(dtype: type, X: Matrix) -> Scatter:
    """From one pass about a sample's mean; from three if the sample misled."""
    n, d = X.shape
    if isinstance(X, DenseMatrix) and n * d <= TINY_ITEMS:
        guess: Moments | None = Moments(X.guess_mean(), np.ones(1))
    else:
        sample = X.sample()
        guess = None if sample is X else sample.moments()
    if guess is not None:
        with suppress(NotFiniteError):
            scatter = _centred_scatter(X, guess, dtype)
            squares = scatter.matrix.diagonal()
            if (
                PLAIN_SQUARES[0] < squares.max() < PLAIN_SQUARES[1]
                and (
                    (scatter.offset * (scatter.scale * n**0.5 / MAX_GUESS_ERROR)) ** 2 <= squares
                ).all()
            ):
                return scatter
    return _centred_scatter(X, X.moments(), dtype)


def _centred_scatter(X: Matrix, guess: Moments, dtype: type) -> Scatter:
    raw = _gram_near(X, guess, dtype, transposed=False)
    means = raw.offset / raw.n_samples
    gram_kernel.subtract_outer(raw.matrix, raw.offset, means)
    return Scatter(raw.n_samples, raw.origin, means / raw.scale, *raw[3:])


def row_scatter(X: Matrix, moments: Moments, dtype: type = np.float64) -> Scatter:
    """Z @ Z.T, for data with fewer rows than columns."""
    raw = _gram_near(X, moments, dtype, transposed=True)
    means = raw.matrix.mean(axis=1)
    gram_kernel.subtract_outer(raw.matrix, means - means.mean() / 2, np.full(len(means), 2.0))
    return raw._replace(origin=moments.mean, offset=np.zeros(X.shape[1]))


def uncentred_scatter(X: Matrix, sizes: np.ndarray, dtype: type, transposed: bool) -> Scatter:
    """As if X's mean were zero. `sizes` has each column's root mean square."""
    return X.reduce(partial(_uncentred_scatter, sizes, dtype, transposed), Scatter.merged)


def _uncentred_scatter(sizes: np.ndarray, dtype: type, transposed: bool, X: Matrix) -> Scatter:
    zeros = np.zeros(len(sizes))
    raw = _gram_near(X, Moments(zeros, sizes), dtype, transposed, pinned=True)
    return raw._replace(offset=zeros)


def _gram_near(
    X: Matrix, moments: Moments, dtype: type, transposed: bool, pinned: bool = False
) -> Scatter:
    """The matrix about an origin near `moments.mean`, or at it if `pinned`.

    The result's offset holds the totals of the columns, for the caller to centre with.
    """
    if isinstance(X, DenseMatrix):
        raw = _on_lattice(X, moments, dtype, transposed, pinned)
        if raw is None and dtype is np.float32:
            raw = _in_float32(X, moments, transposed)
        if raw is not None:
            if not (np.isfinite(raw.offset).all() and np.isfinite(raw.noise).all()):
                raise NotFiniteError
            return raw
    scale = common_scale(moments.deviation.max())
    Z = centred(X, moments.mean, scale)
    Z = Z.T if transposed else Z
    G, sums = Z.gram()
    noise = FLOAT64_ROUNDING * (abs(G.diagonal()) + Z.implicit_squares())
    return Scatter(X.shape[0], moments.mean, sums, scale, G, noise)


def _on_lattice(
    X: Matrix, moments: Moments, dtype: type, transposed: bool, pinned: bool
) -> Scatter | None:
    depth, size = X.shape[::-1] if transposed else X.shape
    if size < LATTICE_COLUMNS or depth * size**2 < LATTICE_WORK:
        return None
    lattice = find_lattice(X.sample().X, moments.mean, dtype)
    if lattice is None:
        return None
    origin, scale, tolerance, rough = lattice._replace(origin=moments.mean) if pinned else lattice
    scales = np.full(len(origin), scale)
    result = gram_kernel.gram(X.X, origin, scales, transposed, None, None, np.int16, tolerance)
    if result is None:
        return None
    G, sums, _ = result
    noise = (FLOAT32_ROUNDING if rough else FLOAT64_ROUNDING) * G.diagonal()
    return Scatter(X.shape[0], origin, sums, scale, G, noise, rough)


def _in_float32(X: Matrix, moments: Moments, transposed: bool) -> Scatter | None:
    mean, deviation = moments
    largest = deviation.max()
    if deviation.min(initial=largest, where=deviation > 0) <= FLOAT32_RANGE * largest:
        return None
    scale = common_scale(largest)
    result = gram_kernel.gram(
        X.X, mean, np.full(len(mean), scale), transposed, None, None, np.float32
    )
    assert result is not None
    G, sums, spread = result
    # The blocks' errors are independent, so they add in squares.
    noise = FLOAT32_ROUNDING * np.sqrt(spread) + FLOAT32_BIAS * G.diagonal()
    return Scatter(X.shape[0], mean, sums, scale, G, noise, True)
