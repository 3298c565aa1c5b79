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
from .._matrix.scatter import Scatter, centred, common_scale, row_scatter
from . import _routes
from ._dimension import most_probable_rank
from ._gram import Pairs, Request, solve_gram, with_zeros
from ._krylov import leading_eigenpairs, orthonormal_extension
from ._signs import with_signs
from ._symmetric import DIRECT_RANGE, SMALL, matmul

# The tolerance that asks for float64 arithmetic throughout.
FULL_PRECISION = 1e-10


class Axes(NamedTuple):
    """Sums of squares are those of (X - mean) * scale."""

    mean: np.ndarray
    scale: float
    squares: np.ndarray  # along each component, descending
    components: np.ndarray
    rest: float  # along all other directions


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
    plan = _routes.plan(X, k, share, wide, tolerance)

    with serial_blas if max(n * wide, d) > SMALL else nullcontext():
        moments, solution, iterated = _moments(X) if wide else None, None, False
        if not plan.lanczos:
            hasty = request._replace(shallow=plan.lanczos_if_steep)
            solution = _from_gram(X, moments, hasty, plan.dtype)
        if solution is None and (plan.lanczos or plan.lanczos_if_steep):
            moments = moments or _moments(X)
            solution = _from_lanczos(X, moments, request)
            if not (iterated := solution is not None):
                _routes.require_room(X.shape, wide, min(k, n // 4, d // 4), lanczos=False)
        solution = solution or _from_gram(X, moments, request, np.float64)
        assert solution is not None
        mean, scale, (squares, components, rest) = solution
        if wide:
            with SILENT.phase("components"):
                Z = centred(X, mean, scale)
                squares, components = _across(Z, solution[2], len(squares) if share else k)
        if moments and k > 0 and squares[-1] < DIRECT_RANGE * squares[0]:
            sizes = n * (moments.deviation * scale) ** 2
            squares, components, _ = with_zeros(Pairs(squares, components, rest), sizes)
            if iterated:
                rest = _rest_by_column(squares, components, sizes)
    return Axes(mean, scale, squares, with_signs(components), rest)


def axes_of_scatter(scatter: Scatter, k: int, X: Matrix | None) -> Axes:
    """The axes of a float64 column scatter. X, if at hand, resolves the smallest variances."""
    with serial_blas:
        Z = None if X is None else centred(X, scatter.mean, scatter.scale)
        pairs = solve_gram(scatter, Z, Request(k, None, FULL_PRECISION))
    assert pairs is not None
    return Axes(scatter.mean, scatter.scale, pairs.values, with_signs(pairs.vectors), pairs.rest)


def _moments(X: Matrix) -> Moments:
    with SILENT.phase("moments"):
        return X.moments()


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
    """None if float32 was too rough, or the spectrum too steep for a shallow request."""
    with SILENT.phase("Gram matrix"):
        scatter = row_scatter(X, moments, dtype) if request.wide and moments else X.scatter(dtype)
    mean = scatter.mean
    with SILENT.phase("eigenvectors"):
        pairs = solve_gram(scatter, request.short_side(centred(X, mean, scatter.scale)), request)
    return pairs and (mean, scatter.scale, pairs)


def _rest_by_column(squares: np.ndarray, components: np.ndarray, sizes: np.ndarray) -> float:
    """What the components leave of each column, bounded so that a huge one cannot swamp the sum."""
    shares = components**2
    most = squares[-1] * np.maximum(1 - shares.sum(axis=0), 0)
    return np.clip(sizes - squares @ shares, 0, most).sum()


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
