"""What IncrementalPCA remembers of the rows that it has seen.

A summary is a plain dictionary, never changed in place. Besides the count and moments it holds the
scatter, as a pool or else as a factor, and recent batches that are not yet in it.
"""

from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._core.memory import require_memory
from ..._core.threads import serial_blas
from ..._matrix import DenseMatrix, Matrix, Moments, as_matrix
from ..._matrix.scatter import (
    FLOAT64_ROUNDING,
    Scatter,
    centred_rows,
    column_scatter,
    common_scale,
    uncentred_scatter,
)
from .axes import FULL_PRECISION, Axes, axes_of_scatter, principal_axes
from .factor import pivoted_cholesky, scatter_factor
from .pool import Pool, pooled
from .routes import FACTOR_COPIES

Summary = dict[str, Any]

# Batches wait until they have this many entries, or until there are this many of them.
WAITING_ITEMS, MAX_WAITING_BATCHES = 2**19, 1024
# They also wait for this many rows a column: to resolve a first pool, to outweigh the addition to
# one, and to repay a new factor.
FIRST_ROWS, POOL_ROWS, FACTOR_ROWS = 1.125, 0.125, 2
# Up to this many entries a factor waits for eight rows a column, which cost as much as it does.
SPARE_ITEMS = 2**22
# The copies of a factor that adding rows to it holds at once, those rows included.
FOLDING_COPIES = 14


class Factor(NamedTuple):
    """`rows.T @ rows` is the scatter of `n_samples` rows about their mean."""

    n_samples: int
    origin: np.ndarray
    offset: np.ndarray  # mean - origin: kept apart, so that a large mean loses no digits
    rows: np.ndarray

    def merged(self, other: "Factor") -> "Factor":
        n = self.n_samples + other.n_samples
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        between = gap * (self.n_samples * other.n_samples / n) ** 0.5
        # The origin follows the mean, so that it is never the first row.
        offset = self.offset + gap * (other.n_samples / n)
        origin = self.origin + offset
        offset += self.origin - origin
        return Factor(n, origin, offset, np.vstack([self.rows, other.rows, between]))


def extended(summary: Summary | None, X: Any) -> Summary:
    """The summary with X's rows added. Raises NotFiniteError and MemoryError."""
    m, d = X.shape
    summary = summary or {"n_samples": 0, "factor": None, "waiting": (), "lost": 0.0}
    n, waiting = summary["n_samples"] + m, summary["waiting"]
    _require_room(FACTOR_COPIES, n, d)
    enough = (POOL_ROWS if "pool" in summary else FIRST_ROWS) * d
    if summary["factor"]:
        enough = max(FACTOR_ROWS * d, min(8 * d, SPARE_ITEMS // d))
    enough = max(enough, WAITING_ITEMS // d)
    if m >= enough:
        summary, moments = _absorbed(summary, X)
    else:
        moments, waiting = as_matrix(X).moments(), waiting + as_matrix(X).reduce(_stored, add)
    moments = _merged_moments(summary, m, moments)
    summary = {**summary, **moments._asdict(), "n_samples": n, "waiting": waiting}
    held = summary.get("pool") or summary["factor"]
    n_waiting = n - (held[0] if held else 0)
    if n_waiting >= enough or (len(waiting) >= MAX_WAITING_BATCHES and n > d):
        return without_rows(summary)
    return summary


def without_rows(summary: Summary) -> Summary:
    """The same summary, holding only what the mean and the scatter determine."""
    if not summary["waiting"]:
        return summary
    factor, X = summary["factor"], _stacked(summary["waiting"])
    summary = {**summary, "waiting": ()}
    if "pool" in summary or X.shape[0] + (len(factor[3]) if factor else 0) > X.shape[1]:
        return _absorbed(summary, X)[0]
    return {**summary, "factor": tuple(_compact(_whole(factor, X)))}


def solve(summary: Summary, k: int, tolerance: float) -> Axes:
    if summary["n_samples"] == 1:
        return Axes(summary["mean"], 1.0, np.zeros(k), np.eye(k, len(summary["mean"])), 0.0)
    summary = without_rows(summary) if "pool" in summary else summary
    factor, axes = summary["factor"], None
    if pool := _pool_in(summary):
        axes = axes_of_scatter(pool.scatter, k, tolerance)
        factor = None if axes else _factor_of(pool.scatter)
    if axes is None:
        X = _stacked(summary["waiting"]) if summary["waiting"] else None
        if factor:
            X = _with_mean_zero(factor[3] if X is None else _whole(factor, X).rows, k)
        axes = principal_axes(as_matrix(X), k, tolerance)
    return axes._replace(rest=axes.rest + (summary["lost"] * axes.scale) ** 2)


def from_sketch(n: int, mean: np.ndarray, deviation: np.ndarray, sketch: np.ndarray) -> Summary:
    """The Gram matrix of `sketch` is a part of the scatter, whose rest is lost."""
    unit = deviation.max() or 1
    squares = n * ((deviation / unit) ** 2).sum() - ((sketch / unit) ** 2).sum()
    factor, lost = (n, mean, np.zeros(len(mean)), sketch), float(unit * max(squares, 0) ** 0.5)
    moments = {"n_samples": n, "mean": mean, "deviation": deviation}
    return {**moments, "factor": factor, "waiting": (), "lost": lost}


def upgraded(old: Summary) -> Summary:
    """From release 0.1.0's summary, which held a scatter, or a sketch that had lost variance."""
    scatter, factor = old["scatter"], None
    if old["sketch"] is not None:
        summary = from_sketch(old["n_samples"], old["mean"], old["deviation"], old["sketch"])
        return {**summary, "waiting": old["waiting"]}
    if scatter:
        factor = tuple(_factor_of(Scatter(*(scatter[name] for name in Scatter._fields[:-1]))))
    kept = {key: old[key] for key in ("n_samples", "mean", "deviation", "waiting")}
    return {**kept, "factor": factor, "lost": 0.0}


def _merged_moments(summary: Summary, m: int, moments: Moments) -> Moments:
    if summary["n_samples"] == 0:
        return moments
    new = m / (summary["n_samples"] + m)
    old, gap = 1 - new, moments.mean - summary["mean"]
    within = np.hypot(summary["deviation"] * old**0.5, moments.deviation * new**0.5)
    return Moments(summary["mean"] + gap * new, np.hypot(within, gap * (old * new) ** 0.5))


def _stored(block: Matrix) -> tuple:
    """One waiting batch, copied into plain arrays: the caller may reuse its buffer."""
    if not sparse.issparse(block.X):
        return (np.array(block.X),)
    X = block.X.tocsr(copy=True)
    return (((X.data, X.indices, X.indptr), X.shape),)


def _stacked(waiting: tuple) -> Any:
    if all(isinstance(batch, np.ndarray) for batch in waiting):
        return np.concatenate(waiting)
    return sparse.vstack(
        [
            sparse.csr_array(*batch)
            if isinstance(batch, tuple)
            else sparse.csr_array(batch.astype(float))
            for batch in waiting
        ],
        format="csr",
    )


def _require_room(copies: int, n: int, d: int) -> None:
    require_memory(
        8 * copies * min(n, d) * d,
        f"partial_fit on {n:,} rows of {d:,} columns",
        "PCA.fit needs far less, and reads a memory map, a sparse matrix or a Dask array in place.",
    )


def _pool_in(summary: Summary) -> Pool | None:
    parts = summary.get("pool")
    return parts and Pool(Scatter(*parts[:-1]), parts[-1])


def _factor_of(scatter: Scatter) -> Factor:
    scatter = scatter.recentred()
    with serial_blas:
        R, order = pivoted_cholesky(scatter.matrix, scatter.noise)
    return Factor(*scatter[:3], R[:, order.argsort()] / scatter.scale)


def _scatter_of(factor: Factor) -> Scatter:
    sizes = np.abs(factor.rows).max(axis=0)
    scatter = uncentred_scatter(DenseMatrix(factor.rows), sizes, np.float64, transposed=False)
    return scatter._replace(n_samples=factor.n_samples, origin=factor.origin, offset=factor.offset)


def _absorbed(summary: Summary, X: Any) -> tuple[Summary, Moments]:
    """The summary with X in its pool or factor, though not yet in its count, and X's moments."""
    m, matrix = X.shape[0], as_matrix(X)
    earlier, factor = _pool_in(summary), summary["factor"] and Factor(*summary["factor"])
    summary = {key: value for key, value in summary.items() if key != "pool"}
    with serial_blas:
        scatter = column_scatter(matrix).recentred()
        deviation = np.sqrt(np.maximum(scatter.matrix.diagonal(), 0) / m) / scatter.scale
        moments, pool = Moments(scatter.origin, deviation), None
        if earlier:
            pool = pooled(earlier.scatter.merged(scatter).recentred(), earlier)
        elif not factor:
            pool = pooled(scatter, None)
        # A factor of lower rank than its rows allow has dependent columns, which seldom part.
        elif 0 < min(factor.n_samples - 1, factor.rows.any(axis=0).sum()) <= len(factor.rows):
            pool = pooled(_scatter_of(factor).merged(scatter).recentred(), None)
        if pool:
            return {**summary, "factor": None, "pool": (*pool.scatter, pool.remainders)}, moments
        factor = _folded(_factor_of(earlier.scatter) if earlier else factor, matrix, scatter)
    return {**summary, "factor": tuple(factor)}, moments


def _folded(earlier: tuple | None, X: Matrix, scatter: Scatter | None = None) -> Factor:
    """One triangular factor of an earlier factor's rows and X's together. Spends X's `scatter`."""
    n, d = X.shape
    _require_room(FOLDING_COPIES, n + (earlier[0] if earlier else 0), d)
    with serial_blas:
        scatter = scatter or column_scatter(X).recentred()
        factor, rows = Factor(n, scatter.origin, scatter.offset, np.empty((0, d))), None
        if earlier:
            factor = Factor(*earlier).merged(factor)
            size = (scatter.noise.max() / FLOAT64_ROUNDING) ** 0.5 / scatter.scale
            scale = common_scale(max(size, factor.rows.max(), -factor.rows.min()))
            ratio, rows = (scale / scatter.scale) ** 2 if size else 1, factor.rows
            for part, multiple in (rows, scale), (scatter.matrix, ratio), (scatter.noise, ratio):
                part *= multiple
            scatter = scatter._replace(scale=scale)
        rows = scatter_factor(scatter, X, rows)
        rows /= scatter.scale
    return factor._replace(rows=rows)


def _whole(earlier: tuple | None, X: Any) -> Factor:
    """A factor of both, which may hold X's very rows."""
    n, d = X.shape
    if n > 2 * d:
        return _folded(earlier, as_matrix(X))
    mean = as_matrix(X).moments().mean
    rows, offset = centred_rows(X, mean)
    factor = Factor(n, mean, offset, rows)
    return Factor(*earlier).merged(factor) if earlier else factor


def _compact(factor: Factor) -> Factor:
    """With no more rows than the rank, which depend on the data only through the scatter."""
    X = _with_mean_zero(factor.rows)
    if len(X) > X.shape[1]:
        return factor._replace(rows=_folded(None, DenseMatrix(X)).rows)
    axes = principal_axes(DenseMatrix(X), len(X), FULL_PRECISION)
    rows = axes.components * (np.sqrt(axes.squares) / axes.scale)[:, None]
    return factor._replace(rows=rows[axes.squares > 0])


def _with_mean_zero(rows: np.ndarray, least: int = 1) -> np.ndarray:
    """A reflection gives one more row, a mean of zero and the same Gram matrix."""
    n, total = max(len(rows), least), rows.sum(axis=0)
    last = (n + 1) ** -0.5
    reflected = np.zeros((n + 1, rows.shape[1]))
    reflected[: len(rows)] = rows
    reflected[:n] -= total * ((1 - last) / n)
    reflected[n] = -last * total
    return reflected
