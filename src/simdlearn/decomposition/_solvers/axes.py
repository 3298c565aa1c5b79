"""The singular values and right singular vectors of data, centred or not, to a stated accuracy.

A route returns only what residuals prove, and otherwise hands over to a sturdier one: from the
Gram matrix of the short side, to Lanczos in stages, to the SVD of a factor.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.progress import SILENT
from ..._core.threads import serial_blas
from ..._linalg.dimension import most_probable_rank
from ..._linalg.krylov import leading_eigenpairs, orthonormal_extension, staged_eigenpairs
from ..._linalg.residuals import DIRECT_RANGE, Pairs, deflated, n_proved, orthonormalised
from ..._matrix import Matrix, Moments, NotFiniteError, SparseMatrix, affine_map, as_matrix
from ..._matrix.scatter import (
    Scatter,
    centred,
    centred_rows,
    column_scatter,
    common_scale,
    dense_copy,
    rotated_gram,
    row_scatter,
    uncentred_scatter,
)
from ..._matrix.sparse.used import Columns, without_empty_columns
from . import routes
from .factor import graded_svd, scatter_factor
from .gram import Request, solve_gram
from .signs import with_signs

# The tolerance that asks for float64 arithmetic throughout.
FULL_PRECISION = 1e-10
# A variance is found by subtraction if the mean holds at most this share of its sum of squares.
# The shares of all components add up to at most one, so few need a pass instead.
MEAN_SHARE = 0.2


class Axes(NamedTuple):
    """Sums of squares are those of (X - mean) * scale."""

    mean: np.ndarray
    scale: float
    squares: np.ndarray  # along each component, descending
    components: np.ndarray
    rest: float  # along all other directions

    def widened(self, columns: Columns) -> "Axes":
        mean, components = map(columns.widened, (self.mean, self.components))
        return self._replace(mean=mean, components=components)


Solution = tuple[np.ndarray, float, Pairs]  # the mean and scale, and the eigenpairs of Z.T @ Z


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
    X, columns = _narrowed(X, int(n_components))
    n, d = X.shape
    k = min(n, d) if share else int(n_components)
    wide = n < d and X.transposable
    # Centring takes one dimension away from the rows.
    request = Request(min(k, n - 1) if wide else k, share, tolerance, wide, centred=True)
    return _solve(X, k, request, None).widened(columns)


def axes_of_scatter(scatter: Scatter, k: int, tolerance: float) -> Axes | None:
    """As `principal_axes`, without the rows. None if they would be needed."""
    with serial_blas:
        pairs = solve_gram(scatter, None, Request(k, None, tolerance, wide=False, centred=True))
    if pairs is None:
        return None
    return Axes(scatter.mean, scatter.scale, pairs.values, with_signs(pairs.vectors), pairs.rest)


def singular_axes(X: Matrix, k: int, tolerance: float) -> tuple[Axes, Axes]:
    """The k <= min(X.shape) leading axes of X as it is. Raises NotFiniteError.

    The second result has the same components, with sums of squares about X's mean.
    """
    X, columns = _narrowed(X, k)
    n, d = X.shape
    mean, deviation = moments = _moments(X)
    wide = n < d and X.transposable
    request = Request(k, None, tolerance * (1 - MEAN_SHARE), wide, centred=False)
    axes = _solve(X, k, request, Moments(np.zeros(d), np.hypot(mean, deviation)))
    of_mean = n * np.einsum("ij,j", axes.components, mean * axes.scale) ** 2
    cancelled = (of_mean > MEAN_SHARE * axes.squares) & (axes.squares > 0)
    Z, scale, sizes = _scaled(X, moments)
    lengths = np.sqrt(np.maximum(axes.squares - of_mean, 0) * ~cancelled) / axes.scale
    squares = (lengths * scale) ** 2
    if cancelled.any():
        squares[cancelled] = rotated_gram(Z, axes.components[cancelled].T).diagonal()
    axes, rest = axes.widened(columns), max(sizes.sum() - squares.sum(), 0)
    return axes, Axes(columns.widened(mean), scale, squares, axes.components, rest)


def _narrowed(X: Matrix, k: int) -> tuple[Matrix, Columns]:
    """Without the empty columns of a sparse X, which are zero in any component with variance."""
    if not isinstance(X, SparseMatrix):
        return X, Columns(X.shape[1])
    narrow, columns = without_empty_columns(X.X, max(k, 1))
    if columns.kept is None:
        return X, columns
    routes.require_components_room(X.shape, k, 0)
    return SparseMatrix(narrow), columns


def _solve(X: Matrix, k: int, request: Request, moments: Moments | None) -> Axes:
    """Without centring, `moments` are taken about zero. Otherwise they are found when needed."""
    n, d = X.shape
    wide, tolerance = request.wide, request.tolerance
    plan = routes.plan(X, k, request.share, wide, tolerance)
    with serial_blas:
        scatter, solution = None, None
        if wide:
            moments = moments or _moments(X)
        if not plan.lanczos:
            scatter, solution = _from_gram(X, moments, request, plan.dtype)
        if solution is None and (
            plan.lanczos or routes.steep_prefers_lanczos(X, plan.k, wide, tolerance)
        ):
            moments = moments or _moments(X)
            if wide and plan.lanczos and k > 0:
                solution = _from_short_lanczos(X, moments, request)
            solution = solution or _from_lanczos(X, moments, request)
            if solution is None:
                routes.require_room(X.shape, wide, min(k, n // 4, d // 4), lanczos=False)
        if solution is None and (scatter is None or scatter.rough):
            scatter, solution = _from_gram(X, moments, request, np.float64)
        if solution is None:
            assert scatter is not None
            solution = _from_factor(X, scatter, request)
        mean, scale, pairs = solution
        squares, components, rest = _with_zeros(pairs, 1 if request.share else k)
    return Axes(mean, scale, squares, with_signs(components), rest)


def _moments(X: Matrix) -> Moments:
    with SILENT.phase("moments"):
        return X.moments()


def _from_gram(
    X: Matrix, moments: Moments | None, request: Request, dtype: type
) -> tuple[Scatter, Solution | None]:
    with SILENT.phase("Gram matrix"):
        if moments and not request.centred:
            scatter = uncentred_scatter(X, moments.deviation, dtype, request.wide)
        elif moments and request.wide:
            scatter = row_scatter(X, moments, dtype)
        else:
            scatter = column_scatter(X, dtype)
    mean = scatter.mean
    Z = centred(X, mean, scatter.scale)
    with SILENT.phase("eigenvectors"):
        pairs = solve_gram(scatter, Z.T if request.wide else Z, request)
    if pairs and request.wide:
        with SILENT.phase("components"):
            columns = Z.conditioned.T.product(pairs.vectors.T / np.sqrt(pairs.values))
            pairs = pairs._replace(vectors=orthonormalised(columns))
    return scatter, pairs and (mean, scatter.scale, pairs)


def _scaled(X: Matrix, moments: Moments) -> tuple[Matrix, float, np.ndarray]:
    """Z, its scale, and each of its columns' sum of squares."""
    scale = common_scale(moments.deviation.max())
    return centred(X, moments.mean, scale), scale, X.shape[0] * (moments.deviation * scale) ** 2


def _from_lanczos(X: Matrix, moments: Moments, request: Request) -> Solution | None:
    Z, scale, sizes = _scaled(X, moments)
    total = sizes.sum()
    if request.limit == 0 or total == 0:
        return moments.mean, scale, Pairs(np.empty(0), np.empty((0, len(sizes))), total)
    with SILENT.phase("Lanczos"):
        pairs = staged_eigenpairs(Z, sizes, request.wanted(total), request.tolerance)
    return pairs and (moments.mean, scale, pairs)


def _from_short_lanczos(X: Matrix, moments: Moments, request: Request) -> Solution | None:
    """One stage on Z @ Z.T, where a huge column is in every entry and cannot be projected out."""
    Z, scale, sizes = _scaled(X, moments)
    total, tolerance = sizes.sum(), request.tolerance
    with SILENT.phase("Lanczos"):
        found = leading_eigenpairs(Z.T.normal_product, X.shape[0], request.wanted(total), tolerance)
    if found is None or not (rest := total - found[0].sum()) > DIRECT_RANGE * found[0][0] > 0:
        return None
    with SILENT.phase("components"):
        values, vectors = found
        columns = Z.conditioned.T.product(vectors.T)
        if n_proved(values, vectors.T, Z.conditioned.product(columns), tolerance) < len(values):
            return None
        columns /= np.sqrt(values)
        return moments.mean, scale, Pairs(values, orthonormalised(columns), rest)


def _from_factor(X: Matrix, scatter: Scatter, request: Request) -> Solution:
    routes.require_factor_room(X.shape, request.wide)
    with SILENT.phase("factor"):
        if request.wide:
            F = centred_rows(X.X, scatter.mean)[0] if request.centred else dense_copy(X.X)
            F *= scatter.scale
        else:
            F = scatter_factor(scatter, X)
        return scatter.mean, scatter.scale, graded_svd(F, request.wanted(np.vdot(F, F)))


def _with_zeros(pairs: Pairs, k: int) -> Pairs:
    """At least k pairs: any directions orthogonal to all the variance make up the number."""
    values, vectors, rest = pairs
    rank, d = vectors.shape
    if rank >= k:
        return pairs
    if rank == 0:
        return Pairs(np.zeros(k), np.eye(k, d), rest)
    rng = np.random.default_rng(0)
    filling = orthonormal_extension(vectors, rng.random((d, k - rank)) - 0.5, rng)[0]
    if values[-1] <= DIRECT_RANGE * values[0]:
        filling = deflated(vectors, filling)
    return Pairs(np.r_[values, np.zeros(k - rank)], np.vstack([vectors, filling.T]), rest)
