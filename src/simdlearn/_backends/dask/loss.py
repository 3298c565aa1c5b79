"""The cross-entropy of labelled blocks of rows."""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...linear_model._loss.loss import Evaluation, LocalLoss, LogisticLoss, Rows
from ...linear_model._loss.scored_rows import ScoredRows
from .row_blocks import RowBlocks
from .survey import Costs, Labeller, Survey, readable_block

# Nanoseconds that a scheduler takes over a pass and over a block, and to send and add a number.
ROUND_COST, TASK_COST, TRANSFER_COST = 1e7, 1e6, 10.0
# A Hessian takes more rows than asked, for up to this share of a pass, which often saves a pass.
HESSIAN_SHARE = 0.5


def renumbered(labels: np.ndarray, found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Labels that count among the classes `found` in a block, as they count among all."""
    if len(found) == len(classes):
        return labels
    return np.searchsorted(classes, found).astype(np.int32)[labels]


class Recipe(NamedTuple):
    """How a worker makes a block's `LocalLoss`. Workers keep nothing between passes."""

    labeller: Labeller
    classes: np.ndarray
    class_factors: np.ndarray
    shift: np.ndarray
    fit_intercept: bool
    features: np.ndarray | None = None  # the only columns that count

    def loss(self, X: Any, y: Any, sample_weight: Any) -> LocalLoss:
        found, (labels, weights, _) = self.labeller(y, sample_weight, X.shape[0])
        labels = renumbered(labels, found, self.classes)
        if (self.class_factors != 1).any():
            by_row = self.class_factors[labels]
            weights = by_row if weights is None else by_row * weights
        X = readable_block(X if self.features is None else X[:, self.features])
        if sparse.issparse(X) and self.shift.any():  # those few columns are nearly full already
            X = sparse.csr_array(X) - sparse.csr_array(self.shift[None])[np.zeros(len(labels), int)]
        rows = Rows(labels, weights, np.empty(len(self.classes)))
        return LocalLoss(X, rows, self.shift, self.fit_intercept)


class _Pass(NamedTuple):
    coef: np.ndarray
    sums: Evaluation
    hessian: Any = None
    n_rows: int = 0  # that the Hessian sampled
    coupled: bool = False


class BlockLoss(LogisticLoss):
    """A pass may mean reading a disk, so a Hessian that is expected shares one with a gradient."""

    def __init__(self, blocks: RowBlocks, survey: Survey, recipe: Recipe) -> None:
        self.blocks, self.survey, self.recipe = blocks, survey, recipe
        self.shift = recipe.shift
        self.fit_intercept, factors = recipe.fit_intercept, recipe.class_factors
        self.class_totals = survey.class_totals * factors
        self.smallest_weight = survey.smallest_weight * factors[factors > 0].min()
        self.n_rows, self.n_features = survey.n_rows, len(self.shift)
        self.n_scores = len(factors) if len(factors) > 2 else 1
        self.n_terms = self.n_features + self.fit_intercept
        # Each block makes a whole Hessian, so it is a block's size that must limit that of one.
        self.n_stored = survey.n_stored // blocks.n_blocks + 1
        self._expected: tuple[int, bool] | None = None
        self._last: _Pass | None = None

    def expect_hessian(self, n_rows: int, coupled: bool) -> None:
        cheap_rows = int(HESSIAN_SHARE * self.survey.costs.of_pass / self.hessian_cost(coupled)[1])
        self._expected = (max(n_rows, cheap_rows), coupled) if n_rows else None

    def evaluate(self, coef: np.ndarray, moments: bool) -> Evaluation:
        if self._last and self._last.coef is coef and not moments:
            return self._last.sums
        return self._pass(coef, moments).sums

    def _pass(self, coef: np.ndarray, moments: bool) -> _Pass:
        n_rows, coupled = moments and self._expected or (0, False)
        share, self._last = n_rows and (n_rows / self.n_rows, coupled), None
        sums = self.blocks.reduce(partial(_evaluate, self.recipe, coef, moments, share), _add)
        hessian = sums.pop() if n_rows else None
        self._last = _Pass(coef, Evaluation(*sums), hessian, n_rows, coupled)
        return self._last

    def hessian(self, coef: np.ndarray, n_rows: int, coupled: bool) -> np.ndarray:
        last = self._last
        if not (last and last.coef is coef and last.n_rows >= n_rows and last.coupled == coupled):
            self.expect_hessian(n_rows, coupled)
            last = self._pass(coef, True)
        self._last, self._expected = _Pass(coef, last.sums), None
        return np.array(last.hessian)  # what came over a network may be read-only

    def reduce(self, coef: np.ndarray, of_block: Callable[[ScoredRows], Any], combine: Any) -> Any:
        return self.blocks.reduce(partial(_reduce, self.recipe, coef, of_block, combine), combine)

    def pass_cost(self) -> float:
        per_block = TASK_COST + TRANSFER_COST * self.n_scores * self.n_terms
        return self.survey.costs.of_pass + ROUND_COST + self.blocks.n_blocks * per_block

    def hessian_cost(self, coupled: bool) -> tuple[float, float]:
        _, fixed, of_all_rows = self.survey.costs
        n_entries = self.n_scores ** (1 + coupled) * self.n_terms**2
        transfer = self.blocks.n_blocks * TRANSFER_COST * n_entries
        return fixed[int(coupled)] + transfer, of_all_rows[int(coupled)] / self.n_rows

    def of_features(self, features: np.ndarray) -> "BlockLoss | None":
        """Its passes are no cheaper, but it can afford the Hessian that makes them few."""
        if (share := len(features) / self.n_features) > 0.5:
            return None
        recipe = self.recipe._replace(shift=self.shift[features], features=features)
        of_pass, fixed, of_all_rows = self.survey.costs
        costs = Costs(of_pass, fixed * share**2, of_all_rows * share)
        return BlockLoss(self.blocks, self.survey._replace(costs=costs), recipe)


def _evaluate(
    recipe: Recipe, coef: np.ndarray, moments: bool, hessian: Any, *block: Any
) -> list[Any]:
    """The terms of an Evaluation, and a Hessian if given the share of rows and `coupled`."""
    loss = recipe.loss(*block)
    sums = [part for part in loss.evaluate(coef, moments) if part is not None]
    if hessian and np.isfinite(sums[-1]).all():
        sums.append(loss.hessian(coef, int(hessian[0] * loss.n_rows) + 1, hessian[1]))
    elif hessian:  # the solver will reject this point
        sums.append(np.nan)
    return sums


def _reduce(recipe: Recipe, coef: np.ndarray, of_block: Any, combine: Any, *block: Any) -> Any:
    return recipe.loss(*block).reduce(coef, of_block, combine)


def _add(one: list, other: list) -> list:
    return list(map(add, one, other))
