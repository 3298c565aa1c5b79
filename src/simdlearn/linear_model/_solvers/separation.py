"""Directions in which nothing holds the coefficients, when there is no penalty.

A row has a margin over each class but its own. A direction that changes no margin makes one
coefficient redundant. One that raises some margins and lowers none leaves no optimum.
"""

from collections.abc import Iterator
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack, solve_triangular
from scipy.optimize import linprog

from ..._matrix.base import BLOCK_ITEMS
from .._loss.loss import LogisticLoss
from .._loss.scored_rows import ScoredRows
from .bound import sum_rounding
from .quasi_newton.curvature import reciprocal

# A unit column whose squared distance from the others' span is below this may lie in it.
SUSPECT_PIVOT = 1e-10
# What such pivots can leave wrong in a direction, as a share of its length.
ENTRY_ERROR = 1e-9
# A margin can hold a coefficient if its other class has this probability, whatever its weight.
LIKELY = 1e-3
# Directions that are searched one by one for a separation, besides the fit's own.
MAX_DIRECTIONS = 100


class Free(NamedTuple):
    """Directions in which the coefficients may move."""

    places: np.ndarray  # in `coef.ravel()`: the one that each direction alone moves
    directions: np.ndarray  # as columns
    blur: np.ndarray  # a bound on each entry's error; zero for a place in no held margin


class _Margins(NamedTuple):
    """Which margins count, and which of those hold the coefficients. The others are loose."""

    present: np.ndarray  # for each class, whether it has weight
    least: float  # a weighted error above this holds

    def split(self, rows: ScoredRows) -> tuple[np.ndarray, np.ndarray]:
        """The held and the loose, by class and row."""
        weights = np.ones(1) if rows.weights is None else rows.weights
        counts = (np.arange(len(self.present))[:, None] != rows.labels) & (weights > 0)
        counts &= self.present[:, None]
        errors = np.abs(rows.errors)
        held = (errors * weights > self.least) | (errors > LIKELY)
        return counts & held, counts & ~held


def redundant_directions(loss: LogisticLoss, coef: np.ndarray) -> Free:
    """Those that change no margin."""
    return _free_directions(loss, coef, _Margins(loss.class_totals > 0, -1))


def separating_directions(loss: LogisticLoss, coef: np.ndarray, least: float) -> Free | None:
    """Those that change only margins whose weighted error is below `least`, if these can rise."""
    kinds = _Margins(loss.class_totals > 0, least)
    if not loss.reduce(coef, partial(_has_loose_margins, kinds), max):
        return None
    places, directions, blur = free = _free_directions(loss, coef, kinds)
    if not len(places):
        return None
    counts = loss.reduce(coef, partial(_loose_counts, kinds, directions, blur), add)
    telling = np.flatnonzero(counts)
    if not len(telling):
        return None
    # The fit has most likely run along a separating direction already.
    own = coef.ravel()[places[telling]] / directions[places[telling], telling]
    mixtures = np.column_stack([own, np.eye(len(telling), min(len(telling), MAX_DIRECTIONS))])
    chosen = directions[:, telling] @ mixtures, blur[:, telling] @ np.abs(mixtures)
    margins = np.vstack(loss.reduce(coef, partial(_loose_margins, kinds, *chosen), add))
    margins *= reciprocal(np.abs(margins).max(axis=0, initial=0))
    margins /= np.abs(margins).max(axis=1, keepdims=True)
    found = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return free if found.success and -found.fun > 1e-4 else None


def _free_directions(loss: LogisticLoss, coef: np.ndarray, kinds: _Margins) -> Free:
    """Directions that change no held margin.

    The Gram matrix names suspects. Only the rows can tell them from narrow valleys.
    """
    gram = loss.reduce(coef, partial(_held_gram, kinds), add)
    lengths = np.sqrt(gram.diagonal())
    scale = 1 / np.where(lengths > 0, lengths, 1)
    factor, order, rank, _ = lapack.dpstrf(gram * scale * scale[:, None], SUSPECT_PIVOT)
    sure, suspects, triangle = order[:rank] - 1, order[rank:] - 1, factor[:rank, :rank]
    unit = np.zeros((len(gram), len(suspects)))
    unit[suspects, np.arange(len(suspects))] = 1
    if rank and len(suspects):
        unit[sure] = -solve_triangular(triangle, factor[:rank, rank:])
        images = loss.reduce(coef, partial(_held_images, kinds, unit * scale[:, None]), add)
        unit[sure] -= cho_solve((triangle, False), images[sure] * scale[sure, None])
        rounding = sum_rounding(loss.n_rows) * np.abs(unit).sum(axis=0)
        depths = loss.reduce(coef, partial(_held_squares, kinds, unit * scale[:, None]), add)
        suspects, unit = suspects[depths <= rounding**2], unit[:, depths <= rounding**2]
    blur = np.outer(scale * (lengths > 0), ENTRY_ERROR * np.abs(unit).sum(axis=0))
    return Free(suspects, unit * scale[:, None], blur)


def _has_loose_margins(kinds: _Margins, rows: ScoredRows) -> bool:
    return bool(kinds.split(rows)[1].any())


def _held_gram(kinds: _Margins, rows: ScoredRows) -> np.ndarray:
    held, _ = kinds.split(rows)

    def of_pair(k: int, other: int) -> tuple[np.ndarray, np.ndarray]:
        k, other = (0, 1) if other < 0 else (k, other)
        picks = np.flatnonzero(held[k] & (rows.labels == other) | held[other] & (rows.labels == k))
        return picks, np.ones(len(picks))

    return rows.sum_over_pairs(of_pair)


def _changes(
    rows: ScoredRows, directions: np.ndarray, wanted: np.ndarray, blur: np.ndarray | None = None
) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    """For each block, its terms, its labels, and the wanted margins by class, row and direction."""
    by_score = directions.reshape(len(rows.errors), rows.n_terms, -1)
    chosen = np.flatnonzero(wanted.any(axis=0))
    size = len(wanted) * directions.shape[1] + (0 if sparse.issparse(rows.X) else rows.n_terms)
    for part in np.array_split(chosen, len(chosen) * size // BLOCK_ITEMS + 1):
        Z, labels = rows.terms(part), rows.labels[part]
        scores = _by_class([Z @ W for W in by_score])
        margins = scores[labels, np.arange(len(part))] - scores
        if blur is not None:
            sizes = _by_class([abs(Z) @ W for W in blur.reshape(by_score.shape)])
            margins *= np.abs(margins) > sizes[labels, np.arange(len(part))] + sizes
        yield Z, labels, margins * wanted[:, part, None]


def _by_class(scores: list[np.ndarray]) -> np.ndarray:
    return np.array([0 * scores[0], *scores] if len(scores) == 1 else scores)


def _held_images(kinds: _Margins, directions: np.ndarray, rows: ScoredRows) -> np.ndarray:
    """`_held_gram` times the directions, without its rounding."""
    images = np.zeros(directions.shape)
    for Z, labels, margins in _changes(rows, directions, kinds.split(rows)[0]):
        pulls = -margins
        pulls[labels, np.arange(len(labels))] = margins.sum(axis=0)
        images += np.vstack([Z.T @ pull for pull in pulls[-len(rows.errors) :]])
    return images


def _held_squares(kinds: _Margins, directions: np.ndarray, rows: ScoredRows) -> Any:
    blocks = _changes(rows, directions, kinds.split(rows)[0])
    return sum((margins**2).sum(axis=(0, 1)) for *_, margins in blocks)


def _loose_counts(
    kinds: _Margins, directions: np.ndarray, blur: np.ndarray, rows: ScoredRows
) -> Any:
    """How many loose margins each direction changes."""
    blocks = _changes(rows, directions, kinds.split(rows)[1], blur)
    return sum(np.count_nonzero(margins, axis=(0, 1)) for *_, margins in blocks)


def _loose_margins(
    kinds: _Margins, directions: np.ndarray, blur: np.ndarray, rows: ScoredRows
) -> list[np.ndarray]:
    blocks = _changes(rows, directions, kinds.split(rows)[1], blur)
    return [margins[margins.any(axis=2)] for *_, margins in blocks]
