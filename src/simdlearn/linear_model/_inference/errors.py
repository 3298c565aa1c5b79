"""Standard errors from the Hessian at the fit, and the reasons why some may not exist."""

import warnings
from functools import partial
from itertools import combinations_with_replacement
from operator import add
from typing import Any

import numpy as np

from ..._core.memory import require_memory
from ..._core.threads import serial_blas
from ..._core.validation import refuse_non_finite
from ..._linalg.symmetric import descending_eigh, matmul
from ..._matrix import NotFiniteError
from .._labelled import LabelledProblem
from .._loss.scored_rows import ScoredRows
from .summary import Summary

# An eigenvalue of a unit-diagonal Hessian below this is rounding error.
NULL_EIGENVALUE = 1e-13
# A Newton step leaves the curvature as it was at an optimum, and divides it by e along a direction
# that separates some rows.
DRAINED = 0.6
# A Newton step of more standard errors than this means that the fit is not this data's optimum.
OFF_OPTIMUM = 0.3
MAX_NAMED = 12


class _Contrasts:
    """The objective as a function of each class's difference from the first."""

    def __init__(self, problem: LabelledProblem, l2: np.ndarray) -> None:
        self.loss = loss = problem.loss
        self.n_contrasts = max(loss.n_scores - 1, 1)
        self.size = self.n_contrasts * loss.n_terms
        # The penalised coefficients are the contrasts less their mean over all classes.
        centring = np.eye(self.n_contrasts) - (1 / loss.n_scores if loss.n_scores > 1 else 0)
        self.prior = np.kron(centring, np.diag(l2))

    def of(self, coef: np.ndarray) -> np.ndarray:
        return (coef[1:] - coef[0] if len(coef) > 1 else coef).ravel()

    def _coef(self, contrasts: np.ndarray) -> np.ndarray:
        coef = np.zeros((self.loss.n_scores, self.loss.n_terms))
        coef.ravel()[-self.size :] = contrasts
        return coef

    def gradient_covariance(self, contrasts: np.ndarray, class_factors: np.ndarray) -> np.ndarray:
        """The filling of the sandwich: the rows' squared gradients, and the prior's precision."""
        of_block = partial(_squared_gradients, class_factors)
        return self.loss.reduce(self._coef(contrasts), of_block, add) + self.prior

    def derivatives(self, contrasts: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The cross-entropy, and the objective's gradient and Hessian."""
        loss, tail, coef = self.loss, slice(-self.size, None), self._coef(contrasts)
        sums = loss.evaluate(coef, False)
        if not np.isfinite(sums.gradient).all():
            raise NotFiniteError
        hessian = loss.hessian(coef, loss.n_rows, True)[0, tail, tail] + self.prior
        return sums.loss, sums.gradient.ravel()[tail] + self.prior @ contrasts, hessian

    def reported(self, columns: np.ndarray) -> np.ndarray:
        """Vectors of contrasts as the table has them: for unshifted data, the intercept first."""
        terms = columns.reshape(self.n_contrasts, self.loss.n_terms, -1).copy()
        if self.loss.fit_intercept:
            terms[:, -1] -= self.loss.shift @ terms[:, :-1]
            terms = np.roll(terms, 1, axis=1)
        return terms.reshape(columns.shape)

    def variances(self, directions: np.ndarray) -> np.ndarray:
        if not directions.size:
            return np.zeros(self.size)
        return (self.reported(directions) ** 2).sum(axis=1)


def _squared_gradients(class_factors: np.ndarray, rows: ScoredRows) -> np.ndarray:
    """A row that stands for f others, each weighted by c, adds f c^2 times its outer product."""
    weights = class_factors[rows.labels] * (1 if rows.weights is None else rows.weights)
    errors, size = rows.errors[1:] if len(rows.errors) > 1 else rows.errors, rows.n_terms
    blocks = np.zeros((len(errors), size, len(errors), size))
    for k, other in combinations_with_replacement(range(len(errors)), 2):
        products = weights * errors[k] * errors[other]
        for sign in 1, -1:  # a Gram matrix takes no negative weights
            picks = np.flatnonzero(sign * products > 0)
            part = rows.gram(picks, sign * products[picks], np.empty((size, size)))
            blocks[k, :, other] += sign * part
        blocks[other, :, k] = blocks[k, :, other]
    return blocks.reshape(len(errors) * size, -1)


def _unit_directions(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """D with D D' the inverse, and which of its columns stand for a null direction."""
    scale = np.where(hessian.diagonal() > 0, hessian.diagonal(), 1) ** -0.5
    values, vectors = descending_eigh(hessian * scale * scale[:, None])
    floor = NULL_EIGENVALUE * max(values[0], 1)
    return vectors.T * scale[:, None] / np.sqrt(np.maximum(values, floor)), values < floor


def _standard_errors(
    model: _Contrasts, fit: np.ndarray, names: list[str], class_factors: np.ndarray | None
) -> tuple[Any, ...]:
    """The errors, the cross-entropy, and a description of each trouble."""

    def listed(chosen: np.ndarray) -> str:
        found = [names[i] for i in np.flatnonzero(chosen)]
        more = f" and {len(found) - MAX_NAMED} more" if len(found) > MAX_NAMED else ""
        return ", ".join(found[:MAX_NAMED]) + more

    cross_entropy, gradient, hessian = model.derivatives(fit)
    directions, null = _unit_directions(hessian)
    errors, troubles = np.sqrt(model.variances(directions)), []
    newton = directions[:, ~null].T @ gradient
    penalised = model.prior.any()
    separated = not penalised and cross_entropy < np.log(2) * model.loss.smallest_weight
    if newton @ newton > OFF_OPTIMUM**2 + 1e-6 * cross_entropy and not separated:
        troubles.append(
            "The coefficients are not the optimum for this data, so these figures do not hold. "
            "Pass the data and weights of a fit that converged."
        )
    dependent = np.zeros(model.size, bool)
    if null.any() or separated:  # at zero, no row's curvature has vanished
        plain, plain_null = _unit_directions(model.derivatives(0 * fit)[2])
        dependent = model.variances(plain[:, plain_null]) > model.variances(plain[:, ~plain_null])
    unbounded = np.zeros(model.size, bool)
    if separated:
        unbounded[:] = True
        pull = np.abs(model.reported(fit)) / np.sqrt(model.variances(plain))
        troubles.append(
            f"Complete separation, chiefly by {listed(pull >= pull.max() / 4)}: every row is "
            "classified correctly, so no finite estimate or standard error exists. Use a finite C."
        )
    elif not penalised and not troubles:
        later = model.derivatives(fit - directions[:, ~null] @ newton)[2]
        ratios, rotation = descending_eigh(matmul(directions.T, matmul(later, directions)))
        drained = model.variances(matmul(directions, rotation[ratios < DRAINED].T))
        unbounded = (drained > errors**2 / 2) & ~dependent
        if unbounded.any():
            troubles.append(
                f"Quasi-separation by {listed(unbounded)}: some rows are predicted perfectly, so "
                "these have no finite estimate or standard error. Drop them, or use a finite C."
            )
    if dependent.any():
        troubles.append(
            f"Linearly dependent columns: {listed(dependent)}. Their separate effects cannot be "
            "told apart, so they have no standard error. Drop the redundant ones."
        )
    if class_factors is not None:
        spread = matmul(model.gradient_covariance(fit, class_factors), directions)
        spread = matmul(directions.T, spread)
        reported = model.reported(directions[:, ~null])
        errors = np.sqrt(np.einsum("ij,ij->i", matmul(reported, spread[~null][:, ~null]), reported))
    return np.where(dependent | unbounded, np.nan, errors), cross_entropy, troubles


def summarise(estimator: Any, problem: LabelledProblem, C: float, weighted: bool) -> Summary:
    loss, classes = problem.loss, estimator.classes_
    size = loss.n_scores * loss.n_terms
    require_memory(64 * size**2, f"A summary of {size:,} coefficients", "Use fewer features.")
    names = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(loss.n_features)])
    names = ["intercept"] * loss.fit_intercept + list(names)
    if loss.n_scores > 1:
        names = [f"{label}: {name}" for label in classes[1:] for name in names]

    model = _Contrasts(problem, problem.penalty(C, 0).l2)
    fit = model.of(problem.start_from(estimator.coef_, estimator.intercept_))
    class_factors = None if estimator.class_weight is None else problem.class_factors
    try:
        with serial_blas:
            errors, cross_entropy, troubles = _standard_errors(model, fit, names, class_factors)
    except NotFiniteError:
        refuse_non_finite(problem.X, type(estimator).__name__)
    for trouble in troubles:
        warnings.warn(trouble, stacklevel=3)

    notes = []
    if np.inf > C:
        notes.append(
            f"The L2 penalty (C={C:.4g}) shrinks the coefficients towards zero. The errors and "
            "intervals describe the approximate posterior under a normal prior of variance C, so "
            "p_value is not a classical test. For that, fit with C=np.inf."
        )
    if weighted:
        notes.append("Sample weights count as repeated rows, so their scale affects the errors.")
    if class_factors is not None:
        notes.append("Class weights are not counts, so the errors are the sandwich estimator's.")
    compared = f"class {classes[1]}" if loss.n_scores == 1 else "each class"
    title = (
        f"Log-odds of {compared} against class {classes[0]}; "
        f"{loss.n_rows:,} rows, log-likelihood {-cross_entropy:.8g}"
    )
    return Summary(names, model.reported(fit), errors, title, troubles + notes)
