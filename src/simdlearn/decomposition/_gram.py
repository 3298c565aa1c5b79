"""Eigenpairs straight from a Gram matrix, where its rounding cannot affect them."""

from typing import NamedTuple

import numpy as np

from .._matrix import DenseMatrix, Matrix
from .._matrix.scatter import Scatter
from . import _routes
from ._dimension import Wanted
from ._krylov import leading_eigenpairs
from ._residuals import DIRECT_RANGE, Pairs, n_proved
from ._symmetric import SMALL, descending_eigh, leading_eigh, matmul

# The relative accuracy under which a float64 Gram matrix is not good enough.
GRAM_TOLERANCE = 1e-7
# A share of the variance must be exceeded by more than rounding, or ties would fall either way.
TIE = 1e-13
# Further vectors in a Rayleigh-Ritz pass, which open a gap below the wanted ones.
OVERSAMPLING = 8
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
        iterates = _routes.gram_prefers_lanczos(size, wanted.limit, tolerance)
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
    pairs = _leading(G, wanted, request)
    if pairs is None:
        return None
    shares = pairs.vectors**2
    if scatter.rough:
        elsewhere = noise @ (1 - shares.sum(axis=0))
        if elsewhere / len(G) ** 0.5 > REST_SLACK * tolerance * pairs.rest:
            return None
    if (shares @ noise <= (tolerance if scatter.rough else GRAM_TOLERANCE) * pairs.values).all():
        return pairs
    return _rayleigh_ritz(G, Z, wanted, len(shares), request) if scatter.rough else None


def _rayleigh_ritz(
    G: np.ndarray, Z: Matrix, wanted: Wanted, k: int, request: Request
) -> Pairs | None:
    """One float64 pass within a rough subspace: the error left is the square of the subspace's."""
    rough = 3 * (k + OVERSAMPLING) <= len(G) and _leading(G, Wanted(k + OVERSAMPLING), request)
    if not rough:
        return None
    images = Z.normal_product(rough.vectors.T)
    values, rotation = descending_eigh(matmul(rough.vectors, images))
    pairs = Pairs(values, matmul(rotation, rough.vectors), rough.rest)
    pairs = pairs.first(wanted.among(values))
    k = len(pairs.values)
    # Across a gap to the eigenvalues outside, an error is at most its residual's square over it.
    allowed = (request.tolerance * (1 - values[-1] / values[k - 1])) ** 0.5
    proved = n_proved(pairs.values, pairs.vectors.T, matmul(images, rotation[:k].T), allowed)
    return pairs if proved == k else None
