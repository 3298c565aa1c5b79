"""Batch gradient descent exactly as the textbooks give it, on the fused pass."""

import numpy as np

from .._matrix import NotFiniteError
from .._matrix.logistic import LogisticLoss
from ._objective import Penalty, Solution, Status, Trace, soft_threshold


def gradient_descent(
    loss: LogisticLoss,
    penalty: Penalty,
    start: np.ndarray | None,
    learning_rate: float,
    tol: float,
    trace: Trace,
) -> Solution:
    """Take fixed steps until the gradient has shrunk to `tol` times its size at zero.

    Each term's gradient is measured against its spread, so the test ignores the features' scale.
    """
    rate = learning_rate / loss.class_totals.sum()
    coef = np.zeros((loss.n_scores, loss.n_terms))
    l2, per_spread = np.tile(penalty.l2, (len(coef), 1)), np.tile(1 / loss.spread, (len(coef), 1))
    with np.errstate(all="ignore"):
        gradient = loss.evaluate(coef, False).gradient
        if not np.isfinite(gradient).all():
            raise NotFiniteError
        small_move = tol * rate * np.linalg.norm(gradient * per_spread)
        if start is not None:
            coef = start
            gradient = loss.evaluate(coef, False).gradient + l2 * coef
        for iteration in range(trace.max_iter):
            before, coef = coef, coef - rate * gradient
            if penalty.l1 is not None:
                coef = soft_threshold(coef, rate * penalty.l1)
            value, gradient, _, _ = loss.evaluate(coef, False)
            pull = l2 * coef
            gradient += pull
            value += np.vdot(pull, coef) / 2 if penalty.l1 is None else penalty.value(coef)
            if not value < np.inf:
                raise ValueError(
                    f"Gradient descent diverged at learning_rate={learning_rate}. Lower it, "
                    "or use the default solver, which needs none."
                )
            trace.record(coef, value)
            # The test costs as much as a step on small data, so it runs now and then.
            if iteration % 10 == 9 and np.linalg.norm((coef - before) * per_spread) < small_move:
                return coef, Status.CONVERGED
    return coef, Status.OUT_OF_ITERATIONS
