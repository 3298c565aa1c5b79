"""Eigenvalues, descending, and eigenvectors, as rows, of symmetric matrices held in memory."""

import numpy as np
from scipy.linalg import lapack

from .._matrix import DenseMatrix
from ._dimension import Wanted

# A dense solver finds eigenvalues down to this share of the largest, to ten digits.
DIRECT_RANGE = 1e-6
# A larger angle is the ratio of two rounding errors, and would spoil orthogonality.
LARGEST_ANGLE = 1e-7
# Up to this size, NumPy's call overhead is more than the time for which SciPy holds the GIL.
SMALL = 64


def descending_eigh(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All eigenpairs, from the lower triangle."""
    if len(A) <= SMALL:
        values, vectors, failed = lapack.dsyevd(A.T)
        if failed:
            raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    else:
        values, vectors = np.linalg.eigh(A)
    return values[::-1], vectors.T[::-1]


def graded_eigh(G: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All eigenpairs of a Gram matrix, as accurate as its entries, however the columns are scaled.

    A dense solver's errors are relative to the largest eigenvalue. So the small eigenvectors are
    decoupled from the large by a block Jacobi rotation, and solved again among themselves.
    """
    live = G.diagonal() > 0
    if not live.all():
        n_live = np.count_nonzero(live)
        values, vectors = np.zeros(len(G)), np.zeros(G.shape)
        vectors[np.arange(n_live, len(G)), ~live] = 1
        if n_live:
            values[:n_live], vectors[:n_live, live] = graded_eigh(G[live][:, live])
        return values, vectors
    values, vectors = descending_eigh(G)
    if values[-1] >= DIRECT_RANGE * values[0]:
        return values, vectors
    values, vectors, n_done = values.copy(), vectors.copy(), 0
    while True:
        sizes = np.abs(values[n_done:])  # rounding can be negative
        order = n_done + np.argsort(-sizes, kind="stable")
        values[n_done:], vectors[n_done:] = values[order], vectors[order]
        n_done += int(np.count_nonzero(sizes >= DIRECT_RANGE * sizes.max()))
        if n_done == len(G):
            order = np.argsort(-values, kind="stable")
            return np.maximum(values[order], 0), vectors[order]
        large, small = vectors[:n_done], vectors[n_done:]
        angles = matmul(matmul(small, G), large.T) / values[:n_done]
        angles[np.abs(angles) > LARGEST_ANGLE] = 0
        vectors[:n_done], small = large + matmul(angles.T, small), small - matmul(angles, large)
        values[n_done:], rotation = descending_eigh(matmul(matmul(small, G), small.T))
        vectors[n_done:] = matmul(rotation, small)


def leading_eigh(A: np.ndarray, wanted: Wanted) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = descending_eigh(A)
    k = wanted.among(values)
    return values[:k], vectors[:k]


def matmul(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A @ B on the team, with the same bits at any thread count."""
    return DenseMatrix(A).product(B)
