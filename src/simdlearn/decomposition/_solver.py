"""The singular values and right singular vectors of centred data, to a stated accuracy.

Every route solves for the eigenvectors of Z.T @ Z or Z @ Z.T, whichever is smaller. A cheap
answer is kept only if its error estimate allows; otherwise more passes over X refine it.
"""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from .._core.progress import SILENT
from .._core.threads import serial_blas
from .._matrix import DenseMatrix, Matrix, Moments, NotFiniteError, affine_map, as_matrix
from .._matrix.scatter import FLOAT64_ROUNDING, Scatter, centred, common_scale, row_scatter
from . import _routes
from ._dimension import Wanted, most_probable_rank
from ._krylov import leading_eigenpairs, orthonormal_extension
from ._signs import with_signs
from ._symmetric import DIRECT_RANGE, SMALL, graded_eigh, leading_eigh, matmul

# The tolerance for "as accurate as float64 allows", and that which a float64 Gram matrix must meet.
FULL_PRECISION, GRAM_TOLERANCE = 1e-10, 1e-7
# A variance under this share of its own columns' variances is the rounding of a zero.
ZERO_VARIANCE = 1e-26
# Each rotation resolves about 15 more orders of magnitude.
MAX_ROTATIONS = 2
# Further vectors in a Rayleigh-Ritz pass, which open a gap below the wanted ones.
OVERSAMPLING = 8


class Axes(NamedTuple):
    """Sums of squares are those of (X - mean) * scale."""

    mean: np.ndarray
    scale: float
    squares: np.ndarray  # along each component, descending
    components: np.ndarray
    rest: float  # along all other directions


class Pairs(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    rest: float


class Request(NamedTuple):
    limit: int
    share: float | None  # of the variance
    tolerance: float
    wide: bool = False

    def wanted(self, total: float) -> Wanted:
        if self.share is None:
            return Wanted(self.limit)
        return Wanted(self.limit, self.share * total) if total > 0 else Wanted(1)

    def short_side(self, Z: Matrix) -> Matrix:
        return Z.T if self.wide else Z


Solution = tuple[np.ndarray, float, Pairs]  # the mean and scale, and the short side's eigenpairs


def top_scores(X: Any, k: int, tolerance: float = 1e-6, dtype: type = np.float64) -> np.ndarray:
    """The first k <= min(X.shape) scores of a checked matrix. Raises NotFiniteError."""
    axes = principal_axes(as_matrix(X), k, tolerance)
    scores = affine_map(X, axes.components.T, axes.mean, None, dtype)
    if scores is None:
        raise NotFiniteError
    return scores


def principal_axes(X: Matrix, n_components: Any, tolerance: float) -> Axes:
    """`n_components` is a count, a share of the variance, or "mle". Raises NotFiniteError.

    Each sum of squares is within a relative `tolerance` of the truth.
    """
    n, d = X.shape
    if n_components == "mle":
        mean, scale, squares, components, _ = principal_axes(X, min(n, d), tolerance)
        k = most_probable_rank(squares, n)
        return Axes(mean, scale, squares[:k], components[:k], squares[k:].sum())
    share = n_components if 0 < n_components < 1 else None
    k = min(n, d) if share else int(n_components)
    wide = n < d and X.transposable
    # Centring takes one dimension away from the rows.
    request = Request(min(k, n - 1) if wide else k, share, tolerance, wide)
    plan = _routes.plan(X, None if share else k, wide, tolerance)

    with serial_blas if max(n * wide, d) > SMALL else nullcontext():
        moments, solution = None, None
        if plan.lanczos or wide:
            with SILENT.phase("moments"):
                moments = X.moments()
        if plan.lanczos and moments:
            solution = _from_lanczos(X, moments, request)
            if solution is None:
                _routes.require_room(X.shape, wide, min(k, n // 4, d // 4), lanczos=False)
        solution = solution or _from_gram(X, moments, request, plan.dtype)
        solution = solution or _from_gram(X, moments, request, np.float64)
        assert solution is not None
        mean, scale, (squares, components, rest) = solution
        if wide:
            with SILENT.phase("components"):
                Z = centred(X, mean, scale)
                squares, components = _across(Z, solution[2], len(squares) if share else k)
        if moments and k > 0 and squares[-1] < DIRECT_RANGE * squares[0]:
            sizes = n * (moments.deviation * scale) ** 2
            squares, components, _ = _with_zeros(Pairs(squares, components, rest), sizes)
    return Axes(mean, scale, squares, with_signs(components), rest)


def axes_of_scatter(scatter: Scatter, k: int, X: Matrix | None) -> Axes:
    """The axes of a float64 column scatter. X, if at hand, resolves the smallest variances."""
    with serial_blas:
        Z = None if X is None else centred(X, scatter.mean, scatter.scale)
        pairs = _by_gram(scatter, Z, Request(k, None, FULL_PRECISION))
    assert pairs is not None
    return Axes(scatter.mean, scatter.scale, pairs.values, with_signs(pairs.vectors), pairs.rest)


def _from_lanczos(X: Matrix, moments: Moments, request: Request) -> Solution | None:
    """None if so many components are wanted that the Gram matrix is the better way."""
    scale = common_scale(moments.deviation.max())
    total = X.shape[0] * ((moments.deviation * scale) ** 2).sum()
    Z, wanted = request.short_side(centred(X, moments.mean, scale)), request.wanted(total)
    size = Z.shape[1]
    if wanted.limit == 0 or total == 0:
        return moments.mean, scale, Pairs(np.zeros(wanted.limit), np.eye(wanted.limit, size), total)
    with SILENT.phase("Lanczos"):
        found = leading_eigenpairs(Z.normal_product, size, wanted, request.tolerance, factored=True)
    return found and (moments.mean, scale, Pairs(*found, max(total - found[0].sum(), 0)))


def _from_gram(
    X: Matrix, moments: Moments | None, request: Request, dtype: type
) -> Solution | None:
    """None if float32 was too rough."""
    with SILENT.phase("Gram matrix"):
        scatter = row_scatter(X, moments, dtype) if request.wide and moments else X.scatter(dtype)
    mean = scatter.mean
    with SILENT.phase("eigenvectors"):
        pairs = _by_gram(scatter, request.short_side(centred(X, mean, scatter.scale)), request)
    return pairs and (mean, scatter.scale, pairs)


def _eigenpairs(G: np.ndarray, wanted: Wanted, tolerance: float) -> Pairs:
    """The wanted pairs of a Gram matrix, or all of them if its spectrum is too steep for less."""
    size = len(G)
    if size > SMALL and (wanted.limit < size or wanted.total < np.inf) and (total := G.trace()) > 0:
        found = None
        if wanted.total == np.inf and _routes.gram_prefers_lanczos(size, wanted.limit, tolerance):
            found = leading_eigenpairs(
                DenseMatrix(G).product, size, wanted, tolerance, factored=False
            )
        values, vectors = found or leading_eigh(G, wanted)
        rest = total - values.sum()
        if min(values[-1], rest if len(values) < size else np.inf) > DIRECT_RANGE * values[0]:
            return Pairs(values, vectors, rest)
    return Pairs(*graded_eigh(G), 0.0)


def _truncated(pairs: Pairs, wanted: Wanted) -> Pairs:
    k = wanted.among(pairs.values)
    if k >= len(pairs.values):
        return pairs
    return Pairs(pairs.values[:k], pairs.vectors[:k], pairs.rest + pairs.values[k:].sum())


def _by_gram(scatter: Scatter, Z: Matrix | None, request: Request) -> Pairs | None:
    """None if the scatter is too rough to be of use."""
    G, noise, tolerance = scatter.matrix, scatter.noise, request.tolerance
    wanted = request.wanted(G.trace() if request.share else 0)
    pairs = _eigenpairs(G, wanted, tolerance)
    kept = _truncated(pairs, wanted)
    doubts = kept.vectors**2 @ noise
    unsure = doubts > (tolerance if scatter.rough else GRAM_TOLERANCE) * kept.values
    if scatter.rough and noise.sum() / len(G) ** 0.5 > 100 * tolerance * kept.rest:
        return None
    if not unsure.any():
        return kept
    if Z is None:
        return _with_zeros(kept, noise / ZERO_VARIANCE)
    if scatter.rough:
        return _rayleigh_ritz(scatter, Z, wanted, len(kept.values), tolerance)

    Z, sizes = Z.conditioned, noise / FLOAT64_ROUNDING
    if not Z.transposed:  # dependent columns are the usual cause, and a thin pass proves it
        suspects = kept.vectors[unsure]
        if (Z.rotated_gram(suspects.T).diagonal() <= ZERO_VARIANCE * (suspects**2 @ sizes)).all():
            return _with_zeros(kept._replace(values=np.where(unsure, 0, kept.values)), sizes)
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
    return _truncated(pairs if Z.transposed else _with_zeros(pairs, sizes), wanted)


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
    values, vectors, _ = _eigenpairs(G, Wanted(k + OVERSAMPLING), tolerance)
    values, vectors = values[: k + OVERSAMPLING], vectors[: k + OVERSAMPLING]
    # Entry (i, j) of the error couples a wanted vector to one outside, across at least this gap.
    coupling = (vectors[:k] ** 2 @ noise) * noise.sum()
    if not (coupling < tolerance * values[:k] * (values[:k] - values[-1])).all():
        return None
    values, rotation = graded_eigh(Z.rotated_gram(vectors.T))
    pairs = Pairs(values, matmul(rotation, vectors), max(G.trace() - values.sum(), 0))
    return _truncated(pairs, wanted)


def _with_zeros(pairs: Pairs, column_squares: np.ndarray) -> Pairs:
    floors = ZERO_VARIANCE * (pairs.vectors**2 @ column_squares)
    values = np.where(pairs.values > floors, pairs.values, 0)
    order = np.argsort(-values, kind="stable")
    return Pairs(values[order], pairs.vectors[order], pairs.rest)


def _across(Z: Matrix, pairs: Pairs, k: int) -> tuple[np.ndarray, np.ndarray]:
    """k sums of squares and orthonormal components, from the eigenpairs of Z @ Z.T."""
    squares = np.zeros(k)
    squares[: len(pairs.values)] = pairs.values
    rank = int(np.count_nonzero(squares))
    columns = Z.conditioned.T.product(pairs.vectors[:rank].T / np.sqrt(squares[:rank]))
    overlaps = DenseMatrix(columns).gram()[0] if rank else np.eye(0)
    error = np.abs(overlaps - np.eye(rank)).max(initial=0)
    # Errors point along the larger components, so a triangular correction removes them.
    if error * rank > 0.5:
        columns = np.linalg.qr(columns)[0]
    elif error > 1e-13:
        columns = matmul(columns, np.linalg.inv(np.linalg.cholesky(overlaps)).T)
    if rank == k:
        return squares, columns.T
    rng = np.random.default_rng(0)
    filling = rng.random((len(columns), k - rank)) - 0.5
    return squares, np.hstack([columns, orthonormal_extension(columns.T, filling, rng)[0]]).T
