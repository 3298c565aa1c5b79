"""Eigenvalues, descending, and eigenvectors, as rows, of symmetric matrices held in memory."""

import numpy as np
from scipy.linalg import lapack

from .._matrix import DenseMatrix
from .dimension import Wanted
from .tridiagonal import Tridiagonal

# Up to this size, one LAPACK call is quickest.
SMALL = 22
# Eigenvectors are found one by one if their values are this share of the largest apart. They then
# overlap a little, and each Newton step towards the nearest orthonormal set squares the overlap.
LEAST_GAP = 1e-12
LARGEST_OVERLAP, NO_OVERLAP = 0.1, 1e-12
# Eigenvalues found at first, when the number wanted depends on them.
FIRST_BATCH = 96


def leading_eigh(A: np.ndarray, wanted: Wanted) -> tuple[np.ndarray, np.ndarray]:
    """From the lower triangle, with errors at the rounding level of the largest eigenvalue."""
    if len(A) <= SMALL:
        values, vectors = descending_eigh(A)
        k = wanted.among(values)
        return values[:k], vectors[:k]
    reduction, limit = Tridiagonal(A), min(wanted.limit, len(A))
    values = reduction.values(0, limit if wanted.total == np.inf else min(FIRST_BATCH, limit))
    while len(values) < min(wanted.among(values), limit):
        more = reduction.values(len(values), min(len(values), limit - len(values)))
        values = np.concatenate([values, more])
    values = values[: wanted.among(values)]
    if (values[:-1] - values[1:] > LEAST_GAP * max(values[0], -values[-1])).all():
        rows = _orthonormalised(reduction.vectors(values))
        if rows is not None:
            return values, rows
    return values, reduction.clustered_vectors(len(values))


def descending_eigh(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(A) > SMALL:
        return leading_eigh(A, Wanted(len(A)))
    values, vectors, failed = lapack.dsyevd(A.T)
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return values[::-1], vectors.T[::-1]


def _orthonormalised(rows: np.ndarray) -> np.ndarray | None:
    while True:
        overlaps = DenseMatrix(rows.T).gram()[0]
        overlaps.flat[:: len(rows) + 1] -= 1
        overlap = np.abs(overlaps).sum(axis=1).max()
        if overlap <= NO_OVERLAP:
            return rows
        if overlap > LARGEST_OVERLAP:
            return None
        rows -= matmul(overlaps / 2, rows)
        if overlap**2 <= NO_OVERLAP:
            return rows


def matmul(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A @ B on the team, with the same bits at any thread count."""
    return DenseMatrix(A).product(B)
