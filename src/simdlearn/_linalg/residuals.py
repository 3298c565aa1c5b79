"""The test that every route's eigenpairs must pass, and removing those that did from the rest."""

from typing import NamedTuple

import numpy as np

from .._matrix import DenseMatrix

# A residual in float64 cannot be held to a smaller share of its eigenvalue, over a useful range.
LEAST_RESIDUAL = 1e-9
# One solve is trusted to miss no eigenvalue above this share of its largest.
DIRECT_RANGE = 1e-6
# A variance under this share of its own columns' variances is the rounding of a zero.
ZERO_VARIANCE = 1e-26
# Unit vectors that overlap by less than this are orthogonal.
NO_OVERLAP = 1e-13


class Pairs(NamedTuple):
    values: np.ndarray  # descending
    vectors: np.ndarray  # orthonormal rows
    rest: float = 0.0  # the sum of the other eigenvalues

    def first(self, k: int) -> "Pairs":
        if k >= len(self.values):
            return self
        return Pairs(self.values[:k], self.vectors[:k], self.rest + self.values[k:].sum())


def n_proved(values: np.ndarray, vectors: np.ndarray, images: np.ndarray, tolerance: float) -> int:
    """How many leading values are within a relative `tolerance` of an eigenvalue.

    `images` is the operator times `vectors`, both as columns. A value's error is at most the
    length of its residual, which is held to that value's own size and never to the largest.
    """
    if not values[-1] > DIRECT_RANGE * values[0]:
        k = np.count_nonzero(values > DIRECT_RANGE * values[0])
        values, vectors, images = values[:k], vectors[:, :k], images[:, :k]
    residuals, allowed = images / values, max(tolerance, LEAST_RESIDUAL) ** 2
    residuals -= vectors
    if np.vdot(residuals, residuals) <= allowed / 2:  # all at once, as is usual
        return len(values)
    proved = np.einsum("ij,ij->j", residuals, residuals) <= allowed
    return int(len(values) if proved.all() else proved.argmin())


def above_rounding(squares: np.ndarray, vectors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Which of these sums of squares, along the columns of `vectors`, are not a rounded zero."""
    return squares > ZERO_VARIANCE * (sizes @ vectors**2)


def project_out(basis: np.ndarray, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates of the block's columns along the rows of `basis`, and what is left."""
    rows = DenseMatrix(basis)
    coordinates = rows.product(block)
    along = rows.T.product(coordinates)
    return coordinates, np.subtract(block, along, out=along)


def deflated(basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Project out again while that gains: a huge column would magnify one projection's rounding."""
    least = np.full(len(basis), np.inf)
    while basis.size and block.size:
        coordinates, block = project_out(basis, block)
        sizes = np.abs(coordinates).max(axis=1)
        gained = sizes < 1e-6 * least
        basis, least = basis[gained], sizes[gained]
    return block


def orthonormalised(columns: np.ndarray) -> np.ndarray:
    """Nearly orthonormal columns as orthonormal rows. Errors point along the earlier ones."""
    rows = columns.T
    while True:
        overlaps = DenseMatrix(rows.T).gram()[0]
        overlaps.flat[:: len(overlaps) + 1] = (overlaps.diagonal() - 1) / 2
        error = np.abs(overlaps).max()
        if error > NO_OVERLAP:  # a Newton step, which squares it
            rows = DenseMatrix(np.eye(len(rows)) - np.tril(overlaps)).product(rows)
        if len(overlaps) * error**2 <= NO_OVERLAP:
            return rows
