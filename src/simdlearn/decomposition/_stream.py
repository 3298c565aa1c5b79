"""What IncrementalPCA remembers of the rows that it has seen.

A summary is a plain dictionary, never changed in place. Besides the count and moments it holds
either the exact scatter, with recent rows that are not yet in it, or a low-rank sketch of it.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._core.memory import ALWAYS_TRIED_BYTES, usable_bytes
from .._matrix import DenseMatrix, Moments, as_matrix
from .._matrix.scatter import Scatter
from ._solver import FULL_PRECISION, Axes, axes_of_scatter, principal_axes

Summary = dict[str, Any]

# Adding to the scatter costs as much as this many rows a column, so smaller batches wait.
WAITING_ROWS_PER_COLUMN = 0.5
MAX_WAITING_BATCHES = 1024
# The scatter, its update and the eigensolver need this many copies of a square matrix.
SCATTER_COPIES = 8
# `fit` keeps an exact scatter of wide data up to this many columns; the model grows as its square.
WIDE_SCATTER_COLUMNS = 2048
# Directions that a sketch keeps beyond those asked for, in case they grow.
SKETCH_MARGIN = 16
# Entries of a batch that a sketch takes in at once.
SKETCH_STEP_ITEMS = 2**25


def summarise(X: Any, k: int) -> tuple[Summary, Axes]:
    """The summary and the exact axes of X."""
    matrix, (n, d) = as_matrix(X), X.shape
    if n < WAITING_ROWS_PER_COLUMN * d and n * d <= WIDE_SCATTER_COLUMNS**2:
        summary = _summary(n, matrix.moments(), waiting=(_stored(X),))
        return summary, solve(summary, k)
    if d <= WIDE_SCATTER_COLUMNS or (d <= n and _scatter_fits(d)):
        scatter = matrix.scatter()
        summary = _summary(n, _moments(scatter), scatter=scatter._asdict())
        return summary, axes_of_scatter(scatter, k, matrix)
    axes = principal_axes(matrix, min(k + SKETCH_MARGIN, n, d), 1e-6)
    return _summary(n, matrix.moments(), sketch=_sketch(axes)), _first(axes, k)


def extended(summary: Summary | None, X: Any, k: int) -> Summary:
    """The summary with X's rows added. Raises NotFiniteError."""
    d = X.shape[1]
    if summary is None:
        sketch = None if _scatter_fits(d) else np.empty((0, d))
        summary = _summary(0, Moments(np.zeros(d), np.zeros(d)), sketch=sketch)
    if summary["sketch"] is None and not (summary["scatter"] or _scatter_fits(d)):
        summary = {
            **summary,
            "sketch": _sketch(solve(summary, min(summary["n_samples"], d))),
            "waiting": (),
        }
    if summary["sketch"] is not None:
        step = max(SKETCH_STEP_ITEMS // d, k)
        for start in range(0, X.shape[0], step):
            summary = _with_sketched(summary, X[start : start + step], k)
        return summary
    n, waiting = summary["n_samples"] + X.shape[0], summary["waiting"]
    n_folded = summary["scatter"]["n_samples"] if summary["scatter"] else 0
    if n - n_folded < WAITING_ROWS_PER_COLUMN * d and len(waiting) < MAX_WAITING_BATCHES:
        moments = _merged_moments(summary, X)
        return _summary(n, moments, summary["scatter"], (*waiting, _stored(X)))
    scatter = _folded(summary, X)
    return _summary(n, _moments(scatter), scatter._asdict())


def solve(summary: Summary, k: int) -> Axes:
    if summary["sketch"] is not None:
        axes = _first(_axes_of_rows(summary["sketch"], k), k)
        total = summary["n_samples"] * ((summary["deviation"] * axes.scale) ** 2).sum()
        return axes._replace(rest=max(total - axes.squares.sum(), 0))
    if summary["n_samples"] == 1:
        d = len(summary["mean"])
        return Axes(summary["mean"], 1.0, np.zeros(k), np.eye(k, d), 0.0)
    if summary["scatter"] is None:
        return principal_axes(as_matrix(_stacked(summary["waiting"])), k, FULL_PRECISION)
    return axes_of_scatter(_folded(summary), k, None)


def _summary(
    n: int, moments: Moments, scatter: Any = None, waiting: tuple = (), sketch: Any = None
) -> Summary:
    parts = {"scatter": scatter, "waiting": waiting, "sketch": sketch}
    return {"n_samples": n, **moments._asdict(), **parts}


def _scatter_fits(d: int) -> bool:
    n_bytes = SCATTER_COPIES * 8 * d**2
    return n_bytes <= ALWAYS_TRIED_BYTES or n_bytes <= usable_bytes()


def _moments(scatter: Scatter) -> Moments:
    variances = np.maximum(scatter.matrix.diagonal(), 0) / scatter.n_samples
    return Moments(scatter.mean, np.sqrt(variances) / scatter.scale)


def _merged_moments(summary: Summary, X: Any) -> Moments:
    mean, deviation = as_matrix(X).moments()
    if summary["n_samples"] == 0:
        return Moments(mean, deviation)
    new = X.shape[0] / (summary["n_samples"] + X.shape[0])
    old, gap = 1 - new, mean - summary["mean"]
    within = np.hypot(summary["deviation"] * old**0.5, deviation * new**0.5)
    return Moments(summary["mean"] + gap * new, np.hypot(within, gap * (old * new) ** 0.5))


def _stored(X: Any) -> Any:
    """A copy made of plain arrays: the caller may reuse the batch's buffer."""
    if not sparse.issparse(X):
        return np.array(X)
    X = X.tocsr(copy=True)
    return (X.data, X.indices, X.indptr), X.shape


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


def _folded(summary: Summary, X: Any = None) -> Scatter:
    """The scatter of all rows: those already in it, those waiting, and X."""
    batches, waiting = [] if X is None else [X], summary["waiting"]
    if waiting and X is not None and X.shape[0] < X.shape[1]:
        batches = [_stacked((*waiting, _stored(X)))]
    elif waiting:
        batches.append(_stacked(waiting))
    total = summary["scatter"] and Scatter(**summary["scatter"])
    for batch in batches:
        scatter = as_matrix(batch).scatter()
        total = total.merged(scatter) if total else scatter
    return total


def _with_sketched(summary: Summary, X: Any, k: int) -> Summary:
    """Rows whose Gram matrix is the scatter so far are cut back to their leading directions."""
    n_old, n_new = summary["n_samples"], X.shape[0]
    mean = as_matrix(X).moments().mean
    between = (mean - summary["mean"]) * (n_old * n_new / (n_old + n_new)) ** 0.5
    rows = np.vstack(
        [summary["sketch"], (X.toarray() if sparse.issparse(X) else X) - mean, between]
    )
    sketch = _sketch(_axes_of_rows(rows, min(k + SKETCH_MARGIN, *rows.shape)))
    return _summary(n_old + n_new, _merged_moments(summary, X), sketch=sketch)


def _axes_of_rows(rows: np.ndarray, k: int) -> Axes:
    """The axes of rows taken about zero: a reflection gives rows of mean zero and the same Gram."""
    n, total = len(rows), rows.sum(axis=0)
    last = (n + 1) ** -0.5
    reflected = np.vstack([rows - total * ((1 - last) / n), -last * total])
    return principal_axes(DenseMatrix(reflected), k, 1e-6)


def _sketch(axes: Axes) -> np.ndarray:
    return axes.components * (np.sqrt(axes.squares) / axes.scale)[:, None]


def _first(axes: Axes, k: int) -> Axes:
    rest = axes.rest + axes.squares[k:].sum()
    return axes._replace(squares=axes.squares[:k], components=axes.components[:k].copy(), rest=rest)
