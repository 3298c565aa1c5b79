"""An L1 term leaves most of many coefficients at zero, so solve for the likely others first."""

from functools import partial

import numpy as np

from .._matrix.logistic import Evaluation
from ._curvature import reciprocal
from ._descent import ROUNDING, descend
from ._objective import Penalty, Point, Solution, Status, Trace, evaluate, least_gradient
from ._planner import Planner

# Features admitted at once: at least this many, as many as are in use, and a twentieth of all that
# could be.
MIN_NEWCOMERS = 100
# While features are still being found, a round closes only this share of the gap that they show.
ROUND_SHARE = 1e-2
# A gradient of this share of the L1 strength may soon exceed it, and is cheap to admit now.
NEAR_THRESHOLD = 0.8


def descend_on_working_sets(
    planner: Planner, penalty: Penalty, point: Point, accuracy: float, trace: Trace
) -> Solution:
    """As `descend`, but most passes read only a few of the features."""
    assert penalty.l1 is not None
    loss, p = planner.loss, planner.loss.n_features
    working = np.zeros(p, bool)
    finished = False
    while p > 4 * MIN_NEWCOMERS:
        in_use = point.coef[:, :p].any(axis=0)
        curvature = point.sums.second_moment + penalty.l2
        gains = (least_gradient(point, penalty) ** 2 * reciprocal(curvature))[:, :p].sum(axis=0)
        missed = gains[~working].sum() / point.value
        if finished and missed <= 10 * accuracy + ROUNDING:
            return point.coef, Status.CONVERGED
        if trace.exhausted():
            return point.coef, Status.OUT_OF_ITERATIONS
        pull = np.abs(point.gradient[:, :p]).max(axis=0) / penalty.l1[0]
        candidates = np.flatnonzero((pull > NEAR_THRESHOLD) & ~in_use)
        room = max(MIN_NEWCOMERS, min(p, loss.n_rows) // 20, int(in_use.sum()))
        crowded = np.count_nonzero(gains[candidates]) > room
        if len(candidates) > room:
            merit = np.where(gains[candidates] > 0, gains[candidates], pull[candidates] - 1)
            candidates = candidates[np.argpartition(-merit, room)[:room]]
        working[:] = in_use
        working[candidates] = working[0] = True
        features = np.flatnonzero(working)
        if (inner := loss.of_features(features)) is None:
            break
        terms = np.append(features, p) if loss.fit_intercept else features
        expand = partial(_expand, terms=terms, n_terms=loss.n_terms)
        coef, gradient, *parts = (
            part.take(terms, axis=1) for part in (point.coef, point.gradient, *point.sums[1:])
        )
        start = Point(coef, point.value, gradient, Evaluation(point.sums.loss, *parts))
        wanted = (
            max(accuracy, ROUND_SHARE * min(missed, 1)) if crowded or missed > 1e-4 else accuracy
        )
        coef, status = descend(
            Planner(inner),
            penalty.of_terms(terms),
            start,
            wanted,
            trace.through(expand),
            rough=wanted > accuracy,
        )
        loss.n_passes += inner.n_passes * inner.n_stored / loss.n_stored
        if status is not Status.CONVERGED:
            return expand(coef), status
        point, finished = evaluate(loss, penalty, expand(coef), True), wanted == accuracy
    return descend(planner, penalty, point, accuracy, trace)


def _expand(coef: np.ndarray, terms: np.ndarray, n_terms: int) -> np.ndarray:
    full = np.zeros((len(coef), n_terms))
    full[:, terms] = coef
    return full
