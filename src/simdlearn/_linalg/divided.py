"""Eigenvectors of a tridiagonal matrix, orthogonal however close their values.

The matrix is two smaller ones plus a term of rank one (Cuppen's divide and conquer). LAPACK solves
the small pieces. The large merges are here, where they run on the team and Ctrl-C can stop them.
"""

import math

import numpy as np

from .._matrix import DenseMatrix
from .secular import secular_roots, undivided_eigh

# LAPACK takes under a tenth of a second for this size.
LARGEST_PIECE = 1000
# Entries below this share of the largest are rounding error.
NEGLIGIBLE = 4 * np.finfo(float).eps


def leading_vectors(diagonal: np.ndarray, beside: np.ndarray, count: int) -> np.ndarray:
    """As rows, from the largest eigenvalue down."""
    noise = NEGLIGIBLE * np.abs(np.r_[diagonal, beside]).max()
    values, vectors = _eigh(diagonal, beside, noise)
    return vectors[np.argsort(values, kind="stable")[::-1][:count]]


def _eigh(diagonal: np.ndarray, beside: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs in any order."""
    n, cut = len(diagonal), len(diagonal) // 2
    if n <= LARGEST_PIECE:
        return undivided_eigh(diagonal, beside)
    link, halves = beside[cut - 1], (slice(0, cut), slice(cut, n))
    diagonal, values, vectors = diagonal.copy(), np.empty(n), np.zeros((n, n))
    diagonal[cut - 1 : cut + 1] -= abs(link)
    for half in halves:
        inside = beside[half.start : half.stop - 1]
        values[half], vectors[half, half] = _eigh(diagonal[half], inside, noise)
    # In the basis of these vectors, the matrix is diag(values) + z z'.
    z = math.sqrt(abs(link)) * (vectors[:, cut - 1] + math.copysign(1, link) * vectors[:, cut])
    if len(mixed := _deflate(values, z, vectors, noise)):
        values[mixed], rotation = _rank_one_eigh(values[mixed], z[mixed])
        for half in halves:
            used = np.any(vectors[mixed, half], axis=1)  # most lie in one half only
            if used.any():
                part = DenseMatrix(rotation.compress(used, axis=1))
                vectors[mixed, half] = part.product(vectors[mixed[used], half])
    return values, vectors


def _deflate(values: np.ndarray, z: np.ndarray, vectors: np.ndarray, noise: float) -> np.ndarray:
    """The pairs that z z' disturbs, by rising value. Of two with the same value, a rotation in
    place leaves one undisturbed."""
    order = np.argsort(values, kind="stable")
    mixed: list[int] = []
    for j in order[np.abs(z[order]) * math.sqrt(z @ z) > noise]:
        if mixed:
            i, length = mixed[-1], math.hypot(z[mixed[-1]], z[j])
            cos, sin, gap = z[j] / length, z[i] / length, values[j] - values[i]
            if abs(gap * cos * sin) <= noise:
                vectors[[i, j]] = np.array([[cos, -sin], [sin, cos]]) @ vectors[[i, j]]
                values[i] += gap * sin**2
                values[j] -= gap * sin**2
                z[j] = length
                mixed.pop()
        mixed.append(j)
    return np.array(mixed, np.intp)


def _rank_one_eigh(poles: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of diag(poles) + z z'. The vectors are orthogonal because they are those of the z for which
    the computed roots are exact (Gu and Eisenstat)."""
    roots, rows = secular_roots(poles, z / math.sqrt(z @ z), z @ z)
    if len(poles) > 2:
        squares = np.ones(len(poles))
        for i, gaps in enumerate(rows):
            spans = poles - poles[i]
            spans[i] = -1
            squares *= gaps / spans
        exact = np.copysign(np.sqrt(squares), z)
        for row in rows:
            np.divide(exact, row, out=row)
            row /= math.sqrt(row @ row)
    return roots, rows
