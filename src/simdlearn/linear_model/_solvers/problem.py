"""From an estimator's settings to the solver's problem, and from its answer back."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._core.validation import refuse_non_finite
from ..._core.versions import UNSET
from ..._matrix import NotFiniteError
from ..._matrix.dot import dot
from ..._matrix.sparse.used import Columns
from .._loss.loss import LocalLoss, LogisticLoss, Rows
from .bound import PROMISED_GAP, with_unshifted_intercept
from .gradient_descent import gradient_descent
from .objective import Goal, Penalty, Solution, Status, Trace, least_penalised
from .proof import Prover
from .routes import Solver, require_room

# What rounding to float32 costs is a difference of two rounded values, so it gets a margin.
RISE_MARGIN = 1.1
SOLVERS = {
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
}


class Problem:
    """One loss under one estimator's settings, to be solved at any strength of penalty.

    The solver's intercept belongs to the shifted data, and its loss may have only some of X's
    `columns`; `attributes` and `start_from` convert.
    """

    def __init__(
        self,
        settings: Any,
        X: Any,
        loss: LogisticLoss,
        path: bool = False,
        columns: Columns | None = None,
    ) -> None:
        self.columns = columns or Columns(loss.n_features)
        self.settings, self.X, self.loss, self.goal = settings, X, loss, Goal.of(settings.tol)
        self.total_weight = sum(loss.class_totals.tolist())
        self.penalises_intercept = settings.solver == "liblinear"
        # A softmax of two classes has the scores -w and w, and the solver finds their difference.
        mirrored = vars(settings).get("multi_class") == "multinomial" and not loss.softmax
        self.share = 0.5 if mirrored else 1.0
        self.solver = Solver(loss, path)

    def penalty(self, C: float, l1_ratio: float) -> Penalty:
        """The objective is divided by C, so that the loss is the same at every strength."""
        if np.inf == 1 / C:
            raise ValueError(f"C={C} is too small to compute with.")
        scaling = float(self.penalises_intercept)
        if scaling and self.settings.intercept_scaling != UNSET:
            scaling /= self.settings.intercept_scaling

        def per_term(strength: float, intercept_share: float) -> np.ndarray:
            result = np.empty(self.loss.n_terms)
            result.fill(strength)
            if self.loss.fit_intercept:
                result[-1] = strength * intercept_share
            return result

        l1 = per_term(l1_ratio / C, scaling) if l1_ratio / C else None
        return Penalty(l1, per_term(self.share * (1 - l1_ratio) / C, scaling**2))

    def solve(self, C: float, l1_ratio: float, start: np.ndarray | None, trace: Trace) -> Solution:
        settings, loss, penalty = self.settings, self.loss, self.penalty(float(C), float(l1_ratio))
        if start is None and trace.max_iter == 0:
            start = np.zeros((loss.n_scores, loss.n_terms))
        try:
            if settings.solver == "gd":
                return self._solve_by_gradient_descent(penalty, start, trace)
            solution = self.solver.minimise(penalty, start, self.goal, trace)
        except NotFiniteError:
            refuse_non_finite(self.X, type(settings).__name__)
        if trace.max_iter == 0 and start is not None and not np.array_equal(start, solution.coef):
            return Solution(start, Status.OUT_OF_ITERATIONS, np.inf)
        if loss.softmax and penalty.l1 is not None and solution.status is Status.CONVERGED:
            return solution._replace(coef=least_penalised(solution.coef, penalty))
        return solution

    def _solve_by_gradient_descent(
        self, penalty: Penalty, start: np.ndarray | None, trace: Trace
    ) -> Solution:
        """The textbook's rule says when to try a proof, and is tightened each time that fails."""
        loss, rate, tol = self.loss, self.settings.learning_rate, self.settings.tol
        require_room(loss, of_coefficients=12, of_scores=1)
        while True:
            start, stopped = gradient_descent(loss, penalty, start, rate, tol, trace)
            gap = Prover(loss, penalty, self.goal.allowed).gap_of(start) if tol else np.inf
            if gap <= self.goal.acceptable:
                return Solution(start, Status.CONVERGED, gap)
            if not stopped:
                return Solution(start, Status.OUT_OF_ITERATIONS, gap)
            tol /= 2

    def stored(
        self, solution: Solution, C: float, l1_ratio: float, dtype: type
    ) -> tuple[dict[str, Any], Status]:
        """The fitted attributes, in `dtype` if it can hold the answer, and otherwise in float64."""
        coef, status, gap = solution
        allowed, loss = self.goal.acceptable, self.loss
        if gap < np.inf:
            gap = with_unshifted_intercept(gap, coef, loss.shift)
        if dtype is not np.float64:
            penalty = self.penalty(float(C), float(l1_ratio))
            with np.errstate(all="ignore"):
                rounded = self.start_from(*self.attributes(coef, dtype))
                exact, rough = (loss.value(w) + penalty.value(w) for w in (coef, rounded))
            rise = RISE_MARGIN * max(rough / exact - 1 if exact else rough, 0)
            wider = (1 + gap) * (1 + rise) - 1
            if wider <= allowed or (gap > allowed and rise <= PROMISED_GAP):
                gap = wider
            else:
                dtype = np.float64
        if status is Status.CONVERGED and gap > allowed:
            status = Status.STALLED
        weights, intercept = self.attributes(coef, dtype)
        return {"coef_": weights, "intercept_": intercept, "optimality_gap_": gap}, status

    def attributes(self, coef: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """`coef_` and `intercept_`. The intercept makes up for the rounding of the rest."""
        loss, coef = self.loss, coef if self.share == 1 else coef * self.share
        # Sparse rows are scored a feature at a time, and dense ones a class at a time.
        order: Any = "C" if isinstance(self.X, np.ndarray) else "F"
        weights: np.ndarray = np.array(coef[:, : loss.n_features], dtype, order=order)
        if not loss.fit_intercept:
            return self.columns.widened(weights), np.zeros(len(coef), dtype)
        intercept = coef[:, -1] - dot(weights, loss.shift)
        if len(coef) > 1:
            intercept -= sum(intercept.tolist()) / len(coef)
        return self.columns.widened(weights), intercept.astype(dtype, copy=False)

    def start_from(self, weights: Any, intercept: Any) -> np.ndarray:
        loss = self.loss
        weights = np.asarray(weights.toarray() if hasattr(weights, "toarray") else weights)
        if weights.shape != (shape := (loss.n_scores, self.columns.width)):
            raise ValueError(
                f"coef_ has shape {weights.shape}, but the classes and features of this data need "
                f"{shape}."
            )
        weights = np.array(self.columns.narrowed(weights), float)
        if loss.fit_intercept:
            weights = np.column_stack([weights, intercept + dot(weights, loss.shift)])
        return np.ascontiguousarray(weights if self.share == 1 else weights / self.share)


def local_loss(settings: Any, X: Any, rows: Rows) -> LocalLoss:
    return LocalLoss.of(X, rows, bool(settings.fit_intercept), centres(settings))


def centres(settings: Any) -> bool:
    """Only a free intercept can absorb a shift of X, and the textbook method makes none."""
    return bool(settings.fit_intercept) and settings.solver not in ("liblinear", "gd")


def warn_unless_converged(status: Status, settings: Any) -> None:
    if status is Status.CONVERGED:
        return
    message = {
        Status.OUT_OF_ITERATIONS: (
            f"{settings.solver_} failed to converge in max_iter={settings.max_iter} iterations. "
            "Increase the number of iterations."
        ),
        Status.STALLED: (
            f"{settings.solver_} could not prove that it reached the optimum: rounding error "
            "stopped its progress. If some columns agree in nearly all their digits, replace "
            "one by their difference. If a column is of an extreme size, rescale it."
        ),
        Status.SEPARATED: (
            "The classes are perfectly separable, in all of the rows or in some, so without a "
            "penalty no optimum exists. The coefficients that separate them have an arbitrary "
            "size. `summary` helps to find them, and a finite C would settle it."
        ),
        Status.ONE_CLASS: (
            "Only one class has any weight in the training rows, so no optimum exists. The "
            "intercept has an arbitrary size."
        ),
        Status.TOO_LARGE: (
            "There are too many coefficients to prove that an optimum exists without a penalty. "
            "A finite C would settle it."
        ),
    }[status]
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
