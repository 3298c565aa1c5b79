"""The logistic problem on a Dask collection: labels, weights and a start, from one pass."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.base import is_dask_collection
from sklearn.utils.validation import column_or_1d

from ...linear_model._loss.loss import Rows, usual_shift
from ...linear_model._loss.sampling import probe_rows
from ...linear_model._solvers.objective import Status, Trace
from ...linear_model._solvers.problem import Problem
from ...linear_model._solvers.quasi_newton.planner import Planner
from ...linear_model._solvers.routes import SAMPLE_GOAL, SAMPLE_ITERATIONS
from ...linear_model._targets import (
    as_vector,
    check_sample_weight,
    encode_targets,
    number_labels,
    weigh,
)
from .loss import BlockLoss, Recipe
from .models import checked, for_workers
from .row_blocks import RowBlocks
from .survey import USEFUL_ROWS_PER_UNKNOWN, Survey, survey


class Findings(NamedTuple):
    """What comes back from the first pass. The sample itself stays on a worker."""

    survey: Survey
    class_factors: np.ndarray
    probes: Any  # a few rows of X
    sample_optimum: tuple[np.ndarray, np.ndarray] | None  # as `coef_` and `intercept_`

    @property
    def class_totals(self) -> np.ndarray:
        return self.survey.class_totals * self.class_factors


class BlockProblem(Problem):
    def __init__(self, model: Any, X: Any, y: Any, sample_weight: Any, reset: bool) -> None:
        """Only a fit, which will `reset` the model, needs a start."""
        blocks = _labelled_blocks(model, X, y, sample_weight, reset)
        findings = blocks.reduce(
            partial(survey, _label, blocks.n_blocks),
            Survey.merged,
            partial(_conclude, for_workers(model), reset),
        )
        super().__init__(model, blocks, findings)  # type: ignore[arg-type]
        self.classes, optimum = findings.survey.classes, findings.sample_optimum
        self.class_factors = findings.class_factors
        self.start = None if optimum is None else self.start_from(*optimum)
        if reset and model.solver != "gd":
            Planner(self.loss).announce(0)

    def _make_loss(self, findings: Any, fit_intercept: bool, centre: bool) -> BlockLoss:
        shift = usual_shift(findings.probes, np.arange(findings.probes.shape[0]), centre)
        classes, factors = findings.survey.classes, findings.class_factors
        recipe = Recipe(_label, classes, factors, shift, fit_intercept)
        return BlockLoss(self.X, findings.survey, recipe)


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    blocks = _labelled_blocks(model, X, y, sample_weight, reset=False)
    right, total = blocks.reduce(partial(_count_right, for_workers(model)), np.add)
    if not total:
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return float(right / total)


def _count_right(model: Any, X: Any, y: Any, sample_weight: Any) -> np.ndarray:
    weights = check_sample_weight(_plain(sample_weight), X.shape[0])
    total = X.shape[0] if weights is None else weights.sum()
    return total * np.array([model._accuracy(X, np.ravel(y), weights) if total else 0, 1])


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


def _conclude(model: Any, wants_start: bool, whole: Survey) -> Findings:
    classes, n_classes = whole.classes, len(whole.classes)
    if n_classes < 2:
        encode_targets(classes, n_classes, "")  # which explains the fault
    a_row_each = Rows(np.arange(n_classes), np.ones(n_classes), whole.class_totals)
    factors: Any = weigh(a_row_each, classes, None, model.class_weight)[0].weights
    X, rows = whole.sample(factors)
    probes = X[probe_rows(X.shape[0], rows.weights)]
    start = _sample_optimum(model, X, rows) if wants_start else None
    return Findings(whole._replace(samples=[]), factors, probes, start)


def _sample_optimum(model: Any, X: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray] | None:
    """The first steps are the longest, and the sample takes them without a pass."""
    n_classes = len(rows.class_totals)
    n_unknowns = (X.shape[1] + 1) * (n_classes if n_classes > 2 else 1)
    counts = np.bincount(rows.labels)
    informative_rows = min(4 * (X.shape[0] - counts.max()), X.shape[0])
    if (
        model.solver == "gd"
        or not model.max_iter
        or not rows.class_totals.all()
        or informative_rows < USEFUL_ROWS_PER_UNKNOWN * n_unknowns
    ):
        return None
    problem = Problem(model, X, rows)
    problem.goal = SAMPLE_GOAL
    C, l1_ratio = model._strength()
    coef, status, _ = problem.solve(C, l1_ratio, None, Trace(SAMPLE_ITERATIONS))
    return problem.attributes(coef, np.float64) if status is Status.CONVERGED else None
