"""The logistic problem on a Dask collection: labels, weights and a start, from one pass."""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
from dask.base import is_dask_collection
from sklearn.utils.validation import column_or_1d

from ..._core.memory import require_memory
from ...linear_model._answers import accuracy as accuracy_in_memory
from ...linear_model._labelled import LabelledProblem, Strength, Table
from ...linear_model._loss.loss import Rows, usual_shift
from ...linear_model._loss.sampling import probe_rows
from ...linear_model._multi_class import needs_splitting
from ...linear_model._solvers.objective import Status, Trace
from ...linear_model._solvers.problem import Problem, centres, local_loss
from ...linear_model._solvers.quasi_newton.planner import Planner
from ...linear_model._solvers.routes import SAMPLE_GOAL, SAMPLE_ITERATIONS
from ...linear_model._targets import (
    as_vector,
    check_sample_weight,
    encode_targets,
    number_labels,
    weigh,
)
from .loss import BlockLoss, Recipe, renumbered
from .models import checked, for_workers
from .row_blocks import RowBlocks
from .survey import USEFUL_ROWS_PER_UNKNOWN, Survey, survey

# A row's label and weights, and its number in each of five folds, twice over.
TABLE_BYTES_PER_ROW = 120


class Findings(NamedTuple):
    """What comes back from the first pass. The sample itself stays on a worker."""

    survey: Survey
    class_factors: np.ndarray
    probes: Any  # a few rows of X
    sample_optimum: tuple[np.ndarray, np.ndarray] | None  # as `coef_` and `intercept_`


class BlockProblem(LabelledProblem):
    def __init__(
        self, model: Any, X: Any, targets: tuple, reset: bool, strength: Strength | None
    ) -> None:
        blocks = _labelled_blocks(model, X, targets[0], targets[1], reset)
        self.survey, self.class_factors, probes, optimum = blocks.reduce(
            partial(survey, _label, blocks.n_blocks),
            Survey.merged,
            partial(_conclude, for_workers(model), strength),
        )
        self.classes = self.survey.classes
        shift = usual_shift(probes, np.arange(probes.shape[0]), centres(model))
        self.recipe = Recipe(
            _label, self.classes, self.class_factors, shift, bool(model.fit_intercept)
        )
        super().__init__(model, blocks, BlockLoss(blocks, self.survey, self.recipe))
        self.start = None if optimum is None else self.start_from(*optimum)
        if strength and model.solver != "gd":
            Planner(self.loss).announce(0)

    def table(self) -> Table:
        require_memory(
            TABLE_BYTES_PER_ROW * self.loss.n_rows,
            "Splitting the rows into folds, which happens in this process,",
            "Choose C on a sample, and then fit LogisticRegression to all the rows.",
        )
        labels, weights = zip(*self.X.reduce(partial(_targets, self.classes), add), strict=True)
        rows = Rows(np.concatenate(labels), None, self.survey.class_counts)
        sample_weight = None if weights[0] is None else np.concatenate(weights)
        rows, _ = weigh(rows, self.classes, sample_weight, self.settings.class_weight)
        return Table(self.X.as_array(), rows, sample_weight)

    def reweighted(self, rows: Rows) -> Problem:
        assert rows.weights is not None
        marks = np.rec.fromarrays([rows.labels, rows.weights], [("label", "i4"), ("weight", "f8")])
        blocks = RowBlocks(self.X.X, self.X.companions[0], np.asarray(marks))
        least = rows.smallest_weight()
        survey = self.survey._replace(class_totals=rows.class_totals, smallest_weight=least)
        recipe = self.recipe._replace(
            labeller=partial(_label_marked, self.classes), class_factors=np.ones(len(self.classes))
        )
        return Problem(self.settings, blocks, BlockLoss(blocks, survey, recipe), path=True)

    def reduce_beside(self, vector: Any, of_block: Callable, combine: Callable) -> Any:
        blocks = RowBlocks(
            self.X.X, *self.X.companions, vector if is_dask_collection(vector) else _plain(vector)
        )
        return blocks.reduce(partial(_beside, self.recipe, of_block), combine)


def _beside(recipe: Recipe, of_block: Callable, *block: Any) -> Any:
    return of_block(recipe.loss(*block[:-1]), block[-1])


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    blocks = _labelled_blocks(model, X, y, sample_weight, reset=False)
    right, total = blocks.reduce(partial(_count_right, for_workers(model)), np.add)
    if not total:
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return float(right / total)


def _count_right(model: Any, X: Any, y: Any, sample_weight: Any) -> np.ndarray:
    weights = check_sample_weight(_plain(sample_weight), X.shape[0])
    total = X.shape[0] if weights is None else weights.sum()
    return total * np.array([accuracy_in_memory(model, X, np.ravel(y), weights) if total else 0, 1])


def _labelled_blocks(model: Any, X: Any, y: Any, sample_weight: Any, reset: bool) -> RowBlocks:
    if not is_dask_collection(y):
        y = as_vector(y, type(model).__name__)
    elif y.ndim != 1:
        column_or_1d(np.zeros((2, *y.shape[1:])) if y.ndim else 0, warn=True)
    if not is_dask_collection(sample_weight):
        sample_weight = _plain(sample_weight)
    if np.ndim(sample_weight) > 1:
        check_sample_weight(np.zeros((1,) * sample_weight.ndim), 1)
    return checked(X, model, reset, y, sample_weight)


def _plain(weights: Any) -> Any:
    return weights if weights is None or np.isscalar(weights) else np.asarray(weights)


def _label(y: Any, sample_weight: Any, n_rows: int) -> tuple[np.ndarray, Rows]:
    classes, rows = number_labels(as_vector(y, "") if y.ndim == 1 else np.ravel(y))
    weights = check_sample_weight(_plain(sample_weight), n_rows)
    return classes, rows if weights is None else rows.reweighted(weights)


def _targets(classes: np.ndarray, X: Any, y: Any, sample_weight: Any) -> list[tuple]:
    found, (labels, weights, _) = _label(y, sample_weight, X.shape[0])
    return [(renumbered(labels, found, classes), weights)]


def _label_marked(classes: np.ndarray, y: Any, marks: Any, n_rows: int) -> tuple[np.ndarray, Rows]:
    """Weights that were dealt out by position, each with the label that its row had then."""
    found, rows = _label(y, marks["weight"], n_rows)
    if (renumbered(rows.labels, found, classes) != marks["label"]).any():
        raise ValueError(
            "The rows of this Dask collection come in another order each time that it is computed, "
            "as after a shuffle, so they cannot be split into folds. Persist it first."
        )
    return found, rows


def _conclude(model: Any, strength: Strength | None, whole: Survey) -> Findings:
    classes, n_classes = whole.classes, len(whole.classes)
    if n_classes < 2:
        encode_targets(classes, n_classes, "")  # which explains the fault
    a_row_each = Rows(np.arange(n_classes), None, whole.class_counts)
    factors = weigh(a_row_each, classes, whole.class_totals, model.class_weight)[1]
    factors = np.ones(n_classes) if factors is None else factors
    X, rows = whole.sample(factors)
    probes = X[probe_rows(X.shape[0], rows.weights)]
    start = _sample_optimum(model, strength, X, rows) if strength else None
    return Findings(whole._replace(samples=[]), factors, probes, start)


def _sample_optimum(
    model: Any, strength: Strength, X: Any, rows: Rows
) -> tuple[np.ndarray, np.ndarray] | None:
    """The first steps are the longest, and the sample takes them without a pass."""
    n_classes = len(rows.class_totals)
    n_unknowns = (X.shape[1] + 1) * (n_classes if n_classes > 2 else 1)
    counts = np.bincount(rows.labels)
    informative_rows = min(4 * (X.shape[0] - counts.max()), X.shape[0])
    if (
        needs_splitting(model, n_classes)
        or model.solver == "gd"
        or not model.max_iter
        or not rows.class_totals.all()
        or informative_rows < USEFUL_ROWS_PER_UNKNOWN * n_unknowns
    ):
        return None
    problem = Problem(model, X, local_loss(model, X, rows))
    problem.goal = SAMPLE_GOAL
    coef, status, _ = problem.solve(*strength, None, Trace(SAMPLE_ITERATIONS))
    return problem.attributes(coef, np.float64) if status is Status.CONVERGED else None
