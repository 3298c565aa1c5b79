"""The map that the descent starts from."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..._matrix import as_matrix
from ..._matrix.sparse.used import without_empty_columns
from ...decomposition._solvers.axes import top_scores

# The standard deviation of the widest coordinate.
INITIAL_SPREAD = 1e-4
# The start only has to put the clusters in roughly the right places.
PCA_TOLERANCE = 1e-3
# Rows this many times further out than nine rows in ten are drawn in, or they would take the axes.
OUTLIER_RATIO = 10
# An axis with less than this share of the widest one's spread is filled with noise to that level,
# as a map that starts flat stays flat.
FLAT_SHARE = 1e-3
# In a finished map, a typical point is 1 or 2 from the mean of its neighbours. Much further away,
# the weights' heavy tails leave them too little pull to gather it.
MAX_STRETCH = 5
# Chebyshev filtering for the spectral layout: its rounds and their degree, for a rough layout and
# a good one; the eigenvalue below which it first damps; and its vectors beyond those wanted.
ROUGH_FILTER, GOOD_FILTER, FIRST_CUT, SPARE_VECTORS = (3, 10), (10, 20), 0.8, 6


def principal_layout(rows: Any, dims: int) -> np.ndarray:
    rows, _ = without_empty_columns(rows, dims)
    scores = np.zeros((rows.shape[0], dims))
    rank = min(dims, *rows.shape)
    scores[:, :rank] = top_scores(_drawn_in(rows), rank, PCA_TOLERANCE)
    return _scaled(scores)


def given_layout(start: np.ndarray, P: Any, row_sums: np.ndarray, afresh: bool) -> np.ndarray:
    """A caller's start, shrunk as ours are, unless the descent can go on from it as it is."""
    start = start.astype(np.float64)
    centred = start - np.median(start, axis=0)
    is_flat = start.std(axis=0).min() < FLAT_SHARE * max(np.abs(start).max(), INITIAL_SPREAD)
    if not afresh and not is_flat:
        pulls = as_matrix(P).product(centred) / np.maximum(row_sums, 1e-6)[:, None] - centred
        if np.median(linalg.norm(pulls, axis=1)) <= MAX_STRETCH:
            return start
    return _scaled(_drawn_in(centred))


def spectral_layout(P: Any, row_sums: np.ndarray, dims: int, rough: bool) -> np.ndarray:
    """Nearly the slowest modes of a random walk on P.

    A fixed amount of filtering bounds the time on graphs where an eigensolver would crawl, and
    early exaggeration carries on the same iteration.
    """
    n, matrix = len(row_sums), as_matrix(P)
    root = np.sqrt(np.maximum(row_sums, 1e-6), dtype=np.float64)[:, None]
    stationary = root / linalg.norm(root)

    def walk(vectors: np.ndarray) -> np.ndarray:
        moved = matrix.product(vectors / root) / root
        return moved - stationary * (stationary.T @ moved)

    def shifted(vectors: np.ndarray, cut: float) -> np.ndarray:
        """Maps the eigenvalues from -1 to `cut` onto [-1, 1]."""
        return (2 * walk(vectors) + (1 - cut) * vectors) / (1 + cut)

    basis = np.random.default_rng(0).standard_normal((n, min(dims + SPARE_VECTORS, n)))
    (rounds, degree), cut = ROUGH_FILTER if rough else GOOD_FILTER, FIRST_CUT
    for _ in range(rounds):
        earlier, basis = basis, shifted(basis, cut)
        for _ in range(degree - 1):
            earlier, basis = basis, 2 * shifted(basis, cut) - earlier
        basis = linalg.qr(basis, mode="economic")[0]
        values, rotation = linalg.eigh(basis.T @ walk(basis))
        cut = max(values[0], cut)
    leading = rotation[:, ::-1][:, :dims]
    modes = np.zeros((n, dims))
    modes[:, : leading.shape[1]] = basis @ leading / root
    # Noise parts the points of a connected component, which the slowest modes cannot tell apart.
    modes += FLAT_SHARE * modes[:, 0].std() * np.random.default_rng(1).standard_normal(modes.shape)
    return _scaled(modes - modes.mean(axis=0))


def _drawn_in(rows: Any) -> Any:
    lengths = np.sqrt(as_matrix(rows).row_squares())
    place = 9 * (len(lengths) - 1) // 10
    limit = OUTLIER_RATIO * np.partition(lengths, place)[place]
    if not 0 < limit < lengths.max():
        return rows
    return sparse.diags_array((limit / np.maximum(lengths, limit)).astype(rows.dtype)) @ rows


def _scaled(layout: np.ndarray) -> np.ndarray:
    spreads = layout.std(axis=0)
    widest = spreads.max()
    for axis in np.flatnonzero(spreads < FLAT_SHARE * widest):
        noise = np.random.default_rng(axis).standard_normal(len(layout))
        layout[:, axis] += FLAT_SHARE * widest * noise
    return layout * (INITIAL_SPREAD / (widest or 1))
