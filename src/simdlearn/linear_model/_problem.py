"""From an estimator's settings to the solver's problem, and from its answer back."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core.dot import dot
from .._core.validation import refuse_non_finite
from .._matrix import NotFiniteError
from .._matrix.logistic import LocalLoss, LogisticLoss, Rows
from ._gradient_descent import gradient_descent
from ._objective import Penalty, Solution, Status, Trace
from ._solve import Solver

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
    """One data set under one estimator's settings, to be solved at any strength of penalty.

    The solver's intercept belongs to the shifted data; `attributes` and `start_from` convert.
    """

    def __init__(self, settings: Any, X: Any, rows: Rows, path: bool = False) -> None:
        self.settings, self.X = settings, X
        self.total_weight = sum(rows.class_totals.tolist())
        self.penalises_intercept = settings.solver == "liblinear"
        if self.penalises_intercept and len(rows.class_totals) > 2:
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification "
                "(n_classes >= 3). Use another solver, or OneVsRestClassifier."
            )
        fit_intercept = bool(settings.fit_intercept)
        centre = fit_intercept and settings.solver not in ("liblinear", "gd")
        self.loss = self._make_loss(rows, fit_intercept, centre)
        self.solver = Solver(self.loss, path)

    def _make_loss(self, rows: Rows, fit_intercept: bool, centre: bool) -> LogisticLoss:
        return LocalLoss.of(self.X, rows, fit_intercept, centre)

    def penalty(self, C: float, l1_ratio: float) -> Penalty:
        """The objective is divided by C, so that the loss is the same at every strength."""
        if np.inf == 1 / C:
            raise ValueError(f"C={C} is too small to compute with.")
        scaling = 1 / self.settings.intercept_scaling if self.penalises_intercept else 0.0

        def per_term(strength: float, intercept_share: float) -> np.ndarray:
            result = np.empty(self.loss.n_terms)
            result.fill(strength)
            if self.loss.fit_intercept:
                result[-1] = strength * intercept_share
            return result

        l1 = per_term(l1_ratio / C, scaling) if l1_ratio / C else None
        return Penalty(l1, per_term((1 - l1_ratio) / C, scaling**2))

    def solve(self, C: float, l1_ratio: float, start: np.ndarray | None, trace: Trace) -> Solution:
        settings, loss, penalty = self.settings, self.loss, self.penalty(float(C), float(l1_ratio))
        if start is None and trace.max_iter == 0:
            start = np.zeros((loss.n_scores, loss.n_terms))
        try:
            if settings.solver == "gd":
                rate = settings.learning_rate
                return gradient_descent(loss, penalty, start, rate, settings.tol, trace)
            coef, status = self.solver.minimise(penalty, start, settings.tol**2, trace)
        except NotFiniteError:
            refuse_non_finite(self.X, type(settings).__name__)
        return start if trace.max_iter == 0 and start is not None else coef, status

    def attributes(self, coef: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """`coef_` and `intercept_`. The intercept makes up for the rounding of the rest."""
        loss = self.loss
        # Sparse rows are scored a feature at a time, and dense ones a class at a time.
        order: Any = "C" if isinstance(self.X, np.ndarray) else "F"
        weights: np.ndarray = np.array(coef[:, : loss.n_features], dtype, order=order)
        if not loss.fit_intercept:
            return weights, np.zeros(len(coef), dtype)
        intercept = coef[:, -1] - dot(weights, loss.shift)
        if len(coef) > 1:
            intercept -= sum(intercept.tolist()) / len(coef)
        return weights, intercept.astype(dtype, copy=False)

    def start_from(self, weights: Any, intercept: Any) -> np.ndarray:
        loss = self.loss
        weights = np.array(weights.toarray() if hasattr(weights, "toarray") else weights, float)
        if weights.shape != (loss.n_scores, loss.n_features):
            raise ValueError(
                f"coef_ has shape {weights.shape}, but the classes and features of this data need "
                f"{(loss.n_scores, loss.n_features)}."
            )
        if loss.fit_intercept:
            weights = np.column_stack([weights, intercept + dot(weights, loss.shift)])
        return np.ascontiguousarray(weights)


def warn_unless_converged(status: Status, settings: Any) -> None:
    if status is Status.CONVERGED:
        return
    message = {
        Status.OUT_OF_ITERATIONS: (
            f"{settings.solver} failed to converge in max_iter={settings.max_iter} iterations. "
            "Increase the number of iterations."
        ),
        Status.STALLED: (
            f"{settings.solver} failed to converge: rounding error stopped its progress short of "
            "the optimum. Some columns are nearly dependent; a smaller C would help."
        ),
        Status.SEPARATED: (
            "The classes are perfectly separable, so without a penalty no optimum exists. These "
            "coefficients separate them, but their size is arbitrary. A finite C would settle it."
        ),
    }[status]
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
