"""Eigenpairs from a Gram matrix, refined by further passes if its rounding could affect them."""

from typing import NamedTuple

import numpy as np

from .._matrix import DenseMatrix, Matrix
from .._matrix.scatter import FLOAT64_ROUNDING, Scatter
from . import _routes
from ._dimension import Wanted
from ._krylov import leading_eigenpairs
from ._symmetric import DIRECT_RANGE, SMALL, graded_eigh, leading_eigh, matmul

# The relative accuracy under which a float64 Gram matrix is not good enough.
GRAM_TOLERANCE = 1e-7
# A share of the variance must be exceeded by more than rounding, or ties would fall either way.
TIE = 1e-13
# A variance under this share of its own columns' variances is the rounding of a zero.
ZERO_VARIANCE = 1e-26
# Each rotation resolves about 15 more orders of magnitude.
MAX_ROTATIONS = 2
# Further vectors in a Rayleigh-Ritz pass, which open a gap below the wanted ones.
OVERSAMPLING = 8
# The variance left out may be this many times less accurate than those kept.
REST_SLACK = 100


class Pairs(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    rest: float


class Request(NamedTuple):
    limit: int
    share: float | None  # of the variance
    tolerance: float
    wide: bool = False
    shallow: bool = False  # whether to give up on a Gram matrix with a steep spectrum

    def wanted(self, total: float) -> Wanted:
        if self.share is None:
            return Wanted(self.limit)
        return Wanted(self.limit, self.share * total * (1 + TIE)) if total > 0 else Wanted(1)

    def short_side(self, Z: Matrix) -> Matrix:
        return Z.T if self.wide else Z


def _leading(G: np.ndarray, wanted: Wanted, tolerance: float) -> Pairs | None:
    """The wanted pairs of a Gram matrix; None if it is small, or so steep as to need them all."""
    size = len(G)
    if size <= SMALL or (wanted.limit >= size and wanted.total == np.inf) or G.trace() <= 0:
        return None
    found = None
    if wanted.total == np.inf and _routes.gram_prefers_lanczos(size, wanted.limit, tolerance):
        found = leading_eigenpairs(DenseMatrix(G).product, size, wanted, tolerance, factored=False)
        if found is None:
            return None
    values, vectors = found or leading_eigh(G, wanted)
    rest = max(G.trace() - values.sum(), 0) if len(values) < size else 0.0
    if values[-1] <= DIRECT_RANGE * values[0] or (
        len(values) < size and rest <= DIRECT_RANGE * values[0]
    ):
        return None
    return Pairs(values, vectors, rest)


def _truncated(pairs: Pairs, wanted: Wanted) -> Pairs:
    k = wanted.among(pairs.values)
    if k >= len(pairs.values):
        return pairs
    return Pairs(pairs.values[:k], pairs.vectors[:k], pairs.rest + pairs.values[k:].sum())


def solve_gram(scatter: Scatter, Z: Matrix | None, request: Request) -> Pairs | None:
    """None if the scatter is too rough to be of use."""
    G, noise, tolerance = scatter.matrix, scatter.noise, request.tolerance
    wanted = request.wanted(G.trace() if request.share else 0)
    pairs = _leading(G, wanted, tolerance)
    if pairs is None:
        if request.shallow:
            return None
        pairs = Pairs(*graded_eigh(G), 0.0)
    kept = _truncated(pairs, wanted)
    doubts = kept.vectors**2 @ noise
    unsure = doubts > (tolerance if scatter.rough else GRAM_TOLERANCE) * kept.values
    if scatter.rough:
        elsewhere = noise @ (1 - (kept.vectors**2).sum(axis=0))
        if elsewhere / len(G) ** 0.5 > REST_SLACK * tolerance * kept.rest:
            return None
    if not unsure.any():
        return kept
    if Z is None:
        return with_zeros(kept, noise / ZERO_VARIANCE)
    if scatter.rough:
        return _rayleigh_ritz(scatter, Z, wanted, len(kept.values), tolerance)

    Z, sizes = Z.conditioned, noise / FLOAT64_ROUNDING
    if not Z.transposed:  # dependent columns are the usual cause, and a thin pass proves it
        suspects = kept.vectors[unsure]
        if (Z.rotated_gram(suspects.T).diagonal() <= ZERO_VARIANCE * (suspects**2 @ sizes)).all():
            return with_zeros(kept._replace(values=np.where(unsure, 0, kept.values)), sizes)
    vectors = pairs.vectors if len(pairs.values) == len(G) else graded_eigh(G)[1]
    if Z.transposed:
        vectors = _without_constant(vectors)
    for _ in range(MAX_ROTATIONS):
        rotated = Z.rotated_gram(vectors.T)
        values, rotation = graded_eigh(rotated)
        vectors = matmul(rotation, vectors)
        doubts = np.finfo(float).eps * (rotation**2 @ rotated.diagonal())
        if (doubts <= GRAM_TOLERANCE * values)[: wanted.among(values)].all():
            break
    pairs = Pairs(values, vectors, 0.0)
    return _truncated(pairs if Z.transposed else with_zeros(pairs, sizes), wanted)


def _without_constant(basis: np.ndarray) -> np.ndarray:
    """Reflect one row onto the constant vector and drop it: the mean's rounding lies along it."""
    mirror = basis.sum(axis=1) / len(basis) ** 0.5
    nearest = np.abs(mirror).argmax()
    mirror[nearest] += np.sign(mirror[nearest])
    return np.delete(basis - np.outer(mirror / abs(mirror[nearest]), mirror @ basis), nearest, 0)


def _rayleigh_ritz(
    scatter: Scatter, Z: Matrix, wanted: Wanted, k: int, tolerance: float
) -> Pairs | None:
    """One float64 pass within a rough subspace: the error left is the square of the subspace's."""
    G, noise = scatter.matrix, scatter.noise
    if 3 * (k + OVERSAMPLING) > len(G):
        return None
    pairs = _leading(G, Wanted(k + OVERSAMPLING), tolerance)
    if pairs is None:
        return None
    values, vectors, _ = pairs
    # Entry (i, j) of the error couples a wanted vector to one outside, across at least this gap.
    coupling = (vectors[:k] ** 2 @ noise) * noise.sum()
    if not (coupling < tolerance * values[:k] * (values[:k] - values[-1])).all():
        return None
    values, rotation = graded_eigh(Z.rotated_gram(vectors.T))
    pairs = Pairs(values, matmul(rotation, vectors), max(G.trace() - values.sum(), 0))
    return _truncated(pairs, wanted)


def with_zeros(pairs: Pairs, column_squares: np.ndarray) -> Pairs:
    floors = ZERO_VARIANCE * (pairs.vectors**2 @ column_squares)
    values = np.where(pairs.values > floors, pairs.values, 0)
    order = np.argsort(-values, kind="stable")
    return Pairs(values[order], pairs.vectors[order], pairs.rest)
