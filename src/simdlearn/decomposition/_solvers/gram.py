"""Eigenpairs straight from a Gram matrix, where its rounding cannot affect them."""

from typing import NamedTuple

import numpy as np

from ..._linalg.dimension import Wanted
from ..._linalg.krylov import leading_eigenpairs
from ..._linalg.residuals import DIRECT_RANGE, Pairs, n_proved
from ..._linalg.symmetric import SMALL, descending_eigh, leading_eigh, matmul
from ..._matrix import DenseMatrix, Matrix
from ..._matrix.scatter import Scatter
from . import routes

# The relative accuracy under which a float64 Gram matrix is not good enough.
GRAM_TOLERANCE = 1e-7
# A share of the variance must be exceeded by more than rounding, or ties would fall either way.
TIE = 1e-13
# Further vectors in a Rayleigh-Ritz pass, which open a gap below the wanted ones.
OVERSAMPLING = 8
# How far float32's rounding can exceed its estimate, which is a typical error of the worst data.
ROUGH_MARGIN = 3
# The variance left out may be this many times less accurate than those kept.
REST_SLACK = 100


class Request(NamedTuple):
    limit: int
    share: float | None  # of the variance
    tolerance: float
    wide: bool  # whether to solve on the side of the rows

    def wanted(self, total: float) -> Wanted:
        if self.share is None:
            return Wanted(self.limit)
        return Wanted(self.limit, self.share * total * (1 + TIE)) if total > 0 else Wanted(1)


def _leading(G: np.ndarray, wanted: Wanted, request: Request) -> Pairs | None:
    """The wanted pairs of a Gram matrix; None if they, or the rest, are too small to prove."""
    size, tolerance, diagonal = len(G), request.tolerance, G.diagonal()
    rank = size - request.wide  # centring takes one dimension away from the rows
    if size > SMALL and wanted.total == np.inf:
        ordered = np.sort(diagonal)  # its smallest entries bound the smallest eigenvalues
        if ordered[: size - min(wanted.limit, rank - 1)].sum() <= DIRECT_RANGE * ordered[-1]:
            return None
        iterates = routes.gram_prefers_lanczos(size, wanted.limit, tolerance)
        found = iterates and leading_eigenpairs(DenseMatrix(G).product, size, wanted, tolerance)
    else:
        found = None
    values, vectors = found or leading_eigh(G, wanted)
    k = len(values)
    rest = diagonal.sum() - values.sum() if k < rank else 0.0
    if k < rank and rest <= DIRECT_RANGE * values[0]:
        return None
    if n_proved(values, vectors.T, matmul(G, vectors.T), tolerance) < k:
        return None
    return Pairs(values, vectors, rest)


def solve_gram(scatter: Scatter, Z: Matrix, request: Request) -> Pairs | None:
    """None if the scatter is too rough, or its spectrum too steep."""
    G, noise, tolerance = scatter.matrix, scatter.noise, request.tolerance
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
    return wider and _rayleigh_ritz(wider, Z, wanted, tolerance)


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
