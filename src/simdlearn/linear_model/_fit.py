"""One fit of a LogisticRegression, from its problem to its attributes."""

from typing import Any

import numpy as np
from scipy import sparse

from .._core import versions
from .._core.progress import SILENT, Progress
from .._core.validation import as_floats, result_dtype
from ._callbacks import Stopped, Tasks
from ._labelled import LabelledProblem, LocalProblem, Strength
from ._multi_class import binary_problems, joined
from ._parameters import solver_name
from ._solvers.objective import Solution, Status, Trace


def fit_problem(problem: LabelledProblem, strength: Strength, data: tuple, params: dict) -> Status:
    """Set the attributes of `problem.settings`. `data` is the X, y and weights as given."""
    model, start = problem.settings, problem.start
    model.classes_ = problem.classes
    model.solver_ = solver_name(model, strength[1] / strength[0] > 0, problem.loss.n_rows)
    if model.warm_start and getattr(model, "coef_", None) is not None:
        start = problem.start_from(*_last_fit(model))
    if model.verbose or params or "_skl_callbacks" in model.__dict__:
        return _fit_observed(model, problem, strength, start, (*data, params))
    trace = Trace(model.max_iter)
    with SILENT.phase("optimise"):
        return _store(problem, problem.solve(*strength, start, trace), strength, trace)


@versions.with_callbacks
def _fit_observed(
    model: Any, problem: LabelledProblem, strength: Strength, start: Any, given: tuple
) -> Status:
    X, y, sample_weight, params = given
    if isinstance(problem, LocalProblem):  # as checked, like scikit-learn's
        _, rows, sample_weight = problem.table()
        X, y = problem.X, problem.classes[rows.labels]
    metadata = versions.callback_metadata(model, sample_weight, params)
    tasks = Tasks(problem, X, y, metadata) if hasattr(model, "_skl_callbacks") else None
    loss, progress = problem.loss, Progress(model.verbose)

    def observe(coef: np.ndarray, value: float) -> None:
        phase.advance(loss=value / problem.total_weight)
        progress.line(f"iteration {len(trace.values)}: loss {value / problem.total_weight:.10g}")
        if tasks:
            tasks.end_iteration(coef)

    trace = Trace(model.max_iter, observe)
    with progress.phase("optimise", model.max_iter) as phase:
        if tasks:
            tasks.begin(np.zeros((loss.n_scores, loss.n_terms)) if start is None else start)
        try:
            solution = problem.solve(*strength, start, trace)
            if tasks and not trace.values:
                tasks.end_iteration(solution.coef)
            status = _store(problem, solution, strength, trace)
        except Stopped as stop:
            status = Status.CONVERGED  # which was asked for, and needs no warning
            _store(problem, Solution(stop.args[0], status, np.inf), strength, trace)
        if tasks:
            tasks.end()
    return status


def fit_each_class(
    whole: LabelledProblem, strength: Strength, data: tuple, params: dict
) -> set[Status]:
    """The same, for one class against the rest."""
    model, parts, statuses = whole.settings, [], set()
    warm = model.warm_start and getattr(model, "coef_", None) is not None
    if warm:
        coef, intercept = _last_fit(model)
        whole.start_from(coef, intercept)  # which checks the shapes
    for k, problem in enumerate(binary_problems(whole, data, for_folds=False)):
        parts.append(part := problem.settings)
        if warm:
            part.coef_, part.intercept_ = coef[k], np.resize(intercept, len(coef))[k]
        statuses.add(fit_problem(problem, strength, data, params))
    model.__dict__.update(joined(parts), classes_=whole.classes, solver_=part.solver_)
    model.loss_curve_ = np.zeros(model.n_iter_.max())
    for curve in (part.loss_curve_ for part in parts if len(part.loss_curve_)):
        model.loss_curve_ += np.pad(curve, (0, len(model.loss_curve_) - len(curve)), "edge")
    return statuses


def _last_fit(model: Any) -> tuple[np.ndarray, Any]:
    coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    intercept = as_floats(model.intercept_).ravel() if model.fit_intercept else 0.0
    return np.atleast_2d(as_floats(coef)), intercept


def _store(
    problem: LabelledProblem, solution: Solution, strength: Strength, trace: Trace
) -> Status:
    model = problem.settings
    dtype = np.float64 if model.solver in versions.FLOAT64_SOLVERS else result_dtype(problem.X)
    attributes, status = problem.stored(solution, *strength, dtype)
    model.__dict__.update(attributes)
    model.n_iter_ = np.array([len(trace.values)], np.int32)
    model.loss_curve_ = np.divide(trace.values, problem.total_weight)
    return status
