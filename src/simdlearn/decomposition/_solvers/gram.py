"""Eigenpairs straight from a Gram matrix, where its rounding cannot affect them."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._linalg.dimension import Wanted
from ..._linalg.krylov import leading_eigenpairs
from ..._linalg.residuals import DIRECT_RANGE, LEAST_RESIDUAL, ZERO_VARIANCE, Pairs, n_proved
from ..._linalg.symmetric import SMALL, descending_eigh, leading_eigh, matmul
from ..._matrix import DenseMatrix, Matrix
from ..._matrix.scatter import FLOAT64_ROUNDING, Scatter, rotated_gram
from . import routes

# The relative accuracy under which a float64 Gram matrix is not good enough.
GRAM_TOLERANCE = 1e-7
# Rotations by smaller angles are orthogonal to first order.
LARGEST_ANGLE = 1e-7
# A share of the variance must be exceeded by more than rounding, or ties would fall either way.
TIE = 1e-13
# Further vectors in a Rayleigh-Ritz pass, which open a gap below the wanted ones.
OVERSAMPLING = 8
# How far float32's rounding can exceed its estimate, which is a typical error of the worst data.
ROUGH_MARGIN = 3
# The variance left out may be this many times less accurate than those kept.
REST_SLACK = 100


class Request(NamedTuple):
    limit: int  # on the number of pairs
    share: float | None  # of the variance
    tolerance: float
    wide: bool  # whether to solve on the side of the rows
    centred: bool

    def wanted(self, total: float) -> Wanted:
        if self.share is None:
            return Wanted(self.limit)
        return Wanted(self.limit, self.share * total * (1 + TIE)) if total > 0 else Wanted(1)


def _leading(G: np.ndarray, wanted: Wanted, request: Request) -> Pairs | None:
    """The wanted pairs of a Gram matrix; None if they, or the rest, are too small to prove."""
    size, tolerance = len(G), request.tolerance
    # Centring takes one dimension away from the rows.
    rank = size - (request.wide and request.centred)
    found = None
    if size > SMALL and wanted.total == np.inf:
        ordered = np.sort(G.diagonal())  # its smallest entries bound the smallest eigenvalues
        if ordered[: size - min(wanted.limit, rank - 1)].sum() <= DIRECT_RANGE * ordered[-1]:
            return None
        if routes.gram_prefers_lanczos(size, wanted.limit, tolerance):
            found = leading_eigenpairs(DenseMatrix(G).product, size, wanted, tolerance)
    values, vectors = found or leading_eigh(G, wanted)
    k = len(values)
    rest = G.trace() - values.sum() if k < rank else 0.0
    if k < rank and rest <= DIRECT_RANGE * values[0]:
        return None
    if n_proved(values, vectors.T, matmul(G, vectors.T), tolerance) < k:
        return None
    return Pairs(values, vectors, rest)


def solve_gram(scatter: Scatter, Z: Matrix | None, request: Request) -> Pairs | None:
    """None if the scatter is too rough, or its spectrum too steep, or a pass needs a missing Z."""
    G, noise, tolerance = scatter.matrix, scatter.noise, request.tolerance
    if request.limit == len(G) and not (request.share or request.wide or scatter.rough):
        return _all_pairs(scatter, Z)
    wanted = request.wanted(G.trace() if request.share else 0)
    # Where a Rayleigh-Ritz pass is bound to follow, one solve serves both.
    if scatter.rough and not request.share and ROUGH_MARGIN * noise.sum() > tolerance * G.trace():
        wider = _oversampled(G, wanted.limit, request)
        pairs = wider and wider.first(wanted.limit)
    else:
        wider, pairs = None, _leading(G, wanted, request)
    if pairs is None:
        return None
    shares = pairs.vectors**2
    doubts = shares @ noise
    if not scatter.rough:
        return pairs if (doubts <= GRAM_TOLERANCE * pairs.values).all() else None
    if noise.sum() - doubts.sum() > REST_SLACK * tolerance * pairs.rest:
        return None
    # Equal columns round alike, so their errors add up as their variances do.
    if (ROUGH_MARGIN * doubts <= tolerance * np.minimum(pairs.values, shares @ G.diagonal())).all():
        return pairs
    wider = wider or _oversampled(G, len(shares), request)
    return _rayleigh_ritz(wider, Z, wanted, tolerance) if wider and Z else None


def _all_pairs(scatter: Scatter, Z: Matrix | None) -> Pairs | None:
    """With every pair at hand none can be missed, so the spectrum may be steep or end in zeros."""
    G, noise, live = scatter.matrix, scatter.noise, scatter.noise > 0
    size, n_live = len(G), np.count_nonzero(live)
    if n_live == size:
        found = _graded(G, noise)
    elif found := _graded(G[live][:, live], noise[live]) if n_live else None:
        vectors = np.zeros(G.shape)  # a constant column is a component by itself
        vectors[:n_live, live], vectors[np.arange(n_live, size), ~live] = found[1], 1
        found = found[0], vectors
    if not found:
        return None
    values, vectors = found
    if len(null := vectors[len(values) : n_live]):
        if Z is None:
            return None
        # A pass must show that every mixture of these is a zero, to the size of its own columns.
        drift = scatter.recentred().offset * scatter.scale
        left = rotated_gram(Z, null.T, -drift @ null.T)
        floor = matmul(null * (noise * (ZERO_VARIANCE / FLOAT64_ROUNDING)), null.T)
        if lapack.dpotrf(floor - left)[1]:
            return None
    return Pairs(np.concatenate([values, np.zeros(size - len(values))]), vectors)


def _graded(G: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The proved eigenvalues, and all eigenvectors: the values of the others are lost in rounding.

    A solver's errors are relative to the largest value. So each stage rotates the small vectors
    free of the large ones, and solves again among them.
    """
    values, vectors = descending_eigh(G)
    first = k = n_proved(values, vectors.T, matmul(G, vectors.T), 0)
    while 0 < k < len(G):
        large, small = vectors[:k], vectors[k:]
        angles = matmul(matmul(small, G), large.T) / values[:k]
        if np.abs(angles).max() > LARGEST_ANGLE:
            return None
        vectors[:k], small = large + matmul(angles.T, small), small - matmul(angles, large)
        values[k:], rotation = descending_eigh(matmul(matmul(small, G), small.T))
        vectors[k:] = matmul(rotation, small)
        if (values[k:] <= ROUGH_MARGIN * (vectors[k:] ** 2 @ noise)).all():
            break
        k += int(np.count_nonzero(values[k:] > DIRECT_RANGE * values[k])) or 1
        if values[k - 1] <= 0:
            return None
    values, kept = values[:k], vectors[:k]
    if k == 0 or not (kept**2 @ noise <= GRAM_TOLERANCE * values).all():
        return None
    if first < k:
        # In units of the deviations G is nearly the identity, and a residual is a relative error.
        units = values**-0.5
        residuals = matmul(matmul(kept[first:], G), kept.T) * units * units[first:, None]
        residuals.flat[first :: k + 1] -= 1
        if not np.einsum("ij,ij->i", residuals, residuals).max() <= LEAST_RESIDUAL**2:
            return None
    return np.minimum.accumulate(values), vectors


def _oversampled(G: np.ndarray, k: int, request: Request) -> Pairs | None:
    k += OVERSAMPLING
    return _leading(G, Wanted(k), request) if 3 * k <= len(G) else None


def _rayleigh_ritz(rough: Pairs, Z: Matrix, wanted: Wanted, tolerance: float) -> Pairs | None:
    """One float64 pass within a rough subspace: the error left is the square of the subspace's."""
    images = Z.normal_product(rough.vectors.T)
    values, rotation = descending_eigh(matmul(rough.vectors, images))
    pairs = Pairs(values, matmul(rotation, rough.vectors), rough.rest)
    pairs = pairs.first(wanted.among(values))
    k = len(pairs.values)
    # Across a gap to the eigenvalues outside, an error is at most its residual's square over it.
    allowed = (tolerance * (1 - values[-1] / values[k - 1])) ** 0.5
    proved = n_proved(pairs.values, pairs.vectors.T, matmul(images, rotation[:k].T), allowed)
    return pairs if proved == k else None
