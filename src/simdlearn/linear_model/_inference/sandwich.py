"""The scatter of the gradients of independent rows or groups: the filling of a robust covariance.

It is measured along the columns of a root D of the inverse Hessian. The covariance is then
D @ scatter @ D', and nearly dependent columns cost no more digits than they do in D.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._matrix import DenseMatrix, as_matrix
from .._labelled import LabelledProblem
from .._loss.loss import LocalLoss
from .._loss.scored_rows import ScoredRows
from .._targets import refuse_missing

# Gradients are made this many entries at a time, which stay in the cache, or this many rows.
PART_ITEMS, PART_ROWS = 2**16, 256


class Weighting(NamedTuple):
    class_factors: np.ndarray
    are_counts: bool  # whether a sample weight stands for so many independent rows

    def counts(self, rows: ScoredRows) -> np.ndarray:
        """How many observations each row is."""
        if rows.weights is None:
            return np.ones(len(rows.labels))
        if not self.are_counts:
            return 1.0 * (rows.weights > 0)
        return rows.weights / np.where(self.class_factors > 0, self.class_factors, 1)[rows.labels]


class Filling(NamedTuple):
    scatter: np.ndarray
    n_observations: float
    n_groups: int = 0


class _GroupSums(NamedTuple):
    groups: np.ndarray
    gradients: np.ndarray
    n_observations: float


def filling_by_row(
    problem: LabelledProblem, coef: np.ndarray, root: np.ndarray, weighting: Weighting
) -> Filling:
    return problem.loss.reduce(coef, partial(_row_scatter, root, weighting), _added)


def filling_by_group(
    problem: LabelledProblem, coef: np.ndarray, root: np.ndarray, weighting: Weighting, groups: Any
) -> Filling:
    sums = problem.reduce_beside(groups, partial(_group_sums, coef, weighting), _merged)
    if len(sums.groups) < 2:
        raise ValueError("Clustered errors need at least two groups, and should have dozens.")
    return Filling(_scatter(sums.gradients, root), sums.n_observations, len(sums.groups))


def _row_scatter(root: np.ndarray, weighting: Weighting, rows: ScoredRows) -> Filling:
    """A row of weight w that is c observations adds c times the square of w / c."""
    counts = weighting.counts(rows)
    factors = 1 / np.sqrt(np.where(counts > 0, counts, 1))
    scatter = np.zeros((root.shape[1],) * 2)
    for _, gradients in _gradients(rows, factors):
        scatter += _scatter(gradients, root)
    return Filling(scatter, counts.sum())


def _group_sums(coef: np.ndarray, weighting: Weighting, loss: LocalLoss, groups: Any) -> _GroupSums:
    if np.shape(groups) != (loss.n_rows,):
        raise ValueError(
            f"groups must have a label for each of {loss.n_rows:,} rows, but has the shape "
            f"{np.shape(groups)}."
        )
    refuse_missing(groups, "groups")
    groups, start, parts = np.asarray(groups), 0, []
    for rows in loss.scored(coef):
        counts = weighting.counts(rows)
        for part, gradients in _gradients(rows, np.ones(len(counts))):
            parts.append(_summed(groups[start + part], gradients, counts[part].sum()))
        start += len(counts)
    size = (len(loss.class_totals) - 1) * loss.n_terms
    return _merged(*parts) if parts else _GroupSums(groups[:0], np.empty((0, size)), 0)


def _gradients(rows: ScoredRows, factors: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
    """The numbers of a few rows that have weight, and their gradients in the contrasts."""
    errors = rows.errors[1:] if len(rows.errors) > 1 else rows.errors
    factors = factors if rows.weights is None else factors * rows.weights
    chosen = np.flatnonzero(factors)
    step = max(PART_ITEMS // (len(errors) * rows.n_terms), PART_ROWS)
    for part in (chosen[start : start + step] for start in range(0, len(chosen), step)):
        Z, multiples = rows.terms(part), errors[:, part] * factors[part]
        if isinstance(Z, np.ndarray):
            yield part, (multiples.T[:, :, None] * Z[:, None]).reshape(len(part), -1)
        else:
            yield part, sparse.hstack([Z.multiply(m[:, None]) for m in multiples], "csr")


def _scatter(gradients: Any, root: np.ndarray) -> np.ndarray:
    return DenseMatrix(as_matrix(gradients).product(root)).gram()[0]


def _summed(groups: np.ndarray, gradients: Any, n_observations: float) -> _GroupSums:
    distinct, places = np.unique(groups, return_inverse=True)
    n = len(groups)
    sums = sparse.csc_array((np.ones(n), places, np.arange(n + 1)), (len(distinct), n)) @ gradients
    return _GroupSums(distinct, sums.toarray() if sparse.issparse(sums) else sums, n_observations)


def _merged(*parts: _GroupSums) -> _GroupSums:
    groups, gradients, counts = zip(*parts, strict=True)
    if len(parts) == 1 or not any(map(len, groups)):
        return parts[0]
    return _summed(np.concatenate(groups), np.vstack(gradients), sum(counts))


def _added(one: Filling, other: Filling) -> Filling:
    return Filling(one.scatter + other.scatter, one.n_observations + other.n_observations)
