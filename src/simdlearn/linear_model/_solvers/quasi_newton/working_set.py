"""An L1 term leaves most of many coefficients at zero, so solve for the likely others first."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..l1.slopes import least_slopes
from ..objective import Penalty, Point, Progress, Trace, evaluate
from .curvature import reciprocal
from .descent import descend
from .planner import Planner

# Features admitted at once: at least this many, as many as are in use, and a twentieth of all that
# could be.
MIN_NEWCOMERS = 100
# While features are still being found, a round closes only this share of the gap that they show.
ROUND_SHARE = 1e-2
# A gradient of this share of the L1 strength may soon exceed it, and is cheap to admit now.
NEAR_THRESHOLD = 0.8
# Beyond the aim, each round shrinks the gap to this share.
POLISH = 0.03
# A round ends after this many steps in any case, so that a slow one can be seen to be slow.
MAX_ROUND_STEPS = 100


def descend_on_working_sets(
    planner: Planner, penalty: Penalty, point: Point, aim: float, trace: Trace
) -> Iterator[Progress]:
    """As `descend`, but most passes read only a few of the features."""
    loss, p = planner.loss, planner.loss.n_features
    working = np.zeros(p, bool)
    steps: Iterator[Progress] | None = None
    remaining, work = 1.0, 0.0  # the gap within the working set, and the work on earlier sets
    # The curvature at the start is near enough for ranking the features.
    flatness = reciprocal(point.sums.second_moment + penalty.l2)
    while p > 4 * MIN_NEWCOMERS:
        gains = (least_slopes(point, penalty) ** 2 * flatness)[:, :p].sum(axis=0)
        missed = gains[~working].sum() / point.value
        yield Progress(point, max(remaining, missed / 10), work)

        wanted = min(aim, POLISH * remaining)
        if missed > remaining or not working.any() or (steps is None and missed):
            features, crowded = _likely_features(point, penalty, gains, min(p, loss.n_rows) // 20)
            if (inner := loss.of_features(features)) is None:
                break
            if crowded or missed > 1e-4:
                wanted = max(aim, ROUND_SHARE * min(missed, 1))
            working[:], working[features] = False, True
            terms = loss.terms_of(features)
            expand = partial(_expand, terms=terms, n_terms=loss.n_terms)
            start = evaluate(inner, penalty.of_terms(terms), point.coef.take(terms, axis=1), True)
            inner_trace, counted = trace.through(expand), 0.0
            steps = descend(Planner(inner), penalty.of_terms(terms), start, aim, inner_trace)
        elif steps is None:
            return
        for n_steps, (inner_point, remaining, inner_work) in enumerate(steps):  # noqa: B007
            if remaining <= wanted or trace.exhausted() or n_steps == MAX_ROUND_STEPS:
                break
        else:
            steps = None
            if inner_point is start:
                return
        work, counted = work + inner_work - counted + 2 * planner.step_cost, inner_work
        point = evaluate(loss, penalty, expand(inner_point.coef), moments=remaining <= aim)
    for progress in descend(planner, penalty, point, aim, trace):
        yield progress._replace(work=work + progress.work)


def _likely_features(
    point: Point, penalty: Penalty, gains: np.ndarray, least_room: int
) -> tuple[np.ndarray, bool]:
    """Those in use and the most promising others, and whether any that would gain were left out."""
    assert penalty.l1 is not None
    p = len(gains)
    chosen = np.count_nonzero(point.coef[:, :p], axis=0) > 0
    pull = np.abs(point.gradient[:, :p]).max(axis=0) / penalty.l1[0]
    candidates = np.flatnonzero((pull > NEAR_THRESHOLD) & ~chosen)
    room = max(MIN_NEWCOMERS, least_room, int(chosen.sum()))
    crowded = bool(np.count_nonzero(gains[candidates]) > room)
    if len(candidates) > room:
        merit = np.where(gains[candidates] > 0, gains[candidates], pull[candidates] - 1)
        candidates = candidates[np.argpartition(-merit, room)[:room]]
    chosen[candidates] = chosen[0] = True
    return np.flatnonzero(chosen), crowded


def _expand(coef: np.ndarray, terms: np.ndarray, n_terms: int) -> np.ndarray:
    full = np.zeros((len(coef), n_terms))
    full[:, terms] = coef
    return full
