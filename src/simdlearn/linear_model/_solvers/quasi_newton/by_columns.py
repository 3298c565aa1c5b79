"""Newton's method under an L1 term, where few of very many coefficients are in use.

Each step frees the nonzero coefficients and the most promising others, by class and feature.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._loss.loss import LocalLoss, LogisticLoss
from ..l1.lasso import Effort
from ..l1.slopes import least_slopes
from ..objective import Penalty, Point, Progress, Trace, evaluate, penalised
from .column_model import ColumnModel, Precision
from .curvature import reciprocal
from .descent import descend
from .line_search import search_line
from .planner import Planner, hessian_room
from .steps import Curvature, Secants, proximal_step
from .working_set import descend_on_working_sets

# With more rows a term, a sampled Hessian is good. With less curvature than this many times the L2
# term's, so is a diagonal.
MAX_ROWS_PER_TERM, STIFFNESS = 50, 30
# Any model may have this many entries, and this many for each of X's.
ALWAYS_ALLOWED_ENTRIES, ENTRIES_PER_VALUE = 2**24, 4
# Coefficients freed at once: as many as are in use, and at least this many.
MIN_NEWCOMERS = 300
# A gradient of this share of the L1 strength may exceed it once the others have moved.
NEAR_THRESHOLD = 0.9
# Each penalty on the way to the given one has this share of the strength of the one before.
PATH_RATIO = 0.3
# Above this gap a model is too untrue to be worth solving well.
FAR, ROUGH_EFFORT, FINE_EFFORT = 1e-2, Effort(20, 0.1, 5), Effort(20, 0.01, 30)
# The first and the least `kept_share`. It falls to this share of itself after each step that leaves
# this share of the gap.
KEPT_SHARES, SLOW = (0.1, 1e-6), 0.25
# A model of this many entries outgrows the caches. It keeps no more rows until the gap is this
# small, and from then on repays a preconditioner.
LARGE_MODEL, NEAR = 2e6, 1e-4
# Steps in which the gap must fall fourfold. A valley or a huge value can defeat these models.
PATIENCE = 6


def suits_columns(loss: LogisticLoss, penalty: Penalty, start: Point) -> bool:
    """Whether it is a softmax in memory that neither its rows nor an L2 term make easy."""
    if not (isinstance(loss, LocalLoss) and loss.softmax and loss.keeps_errors):
        return False
    wanted = least_slopes(start, penalty)[:, : loss.n_features] > 0
    curvatures = start.sums.second_moment[:, : loss.n_features][wanted]
    stiff = curvatures.sum() > STIFFNESS * penalty.l2[0] * len(curvatures)
    return bool(stiff) and loss.n_rows < MAX_ROWS_PER_TERM * loss.n_terms


class ColumnPlanner(Planner):
    """A new model at every step."""

    uses_moments = False
    loss: LocalLoss

    def __init__(self, loss: LocalLoss, penalty: Penalty, start: Point) -> None:
        super().__init__(loss)
        # The curvature at the start is near enough for ranking the newcomers.
        self.flatness = np.sqrt(reciprocal(start.sums.second_moment + penalty.l2)).ravel()
        self.precision, self.gaps = Precision(ROUGH_EFFORT, KEPT_SHARES[0], 0), [np.inf]
        self.model: ColumnModel | None = None

    def is_due(self, steps_left: float, slow: bool, damped: bool) -> bool:
        return True

    def can_improve(self) -> bool:
        return False

    def has_room(self, point: Point) -> bool:
        """By the last model's size, and by what whole columns would take at this point."""
        loss, last = self.loss, self.model.columns.size if self.model else 0
        whole = np.count_nonzero(point.coef) * (loss.n_stored / loss.n_features)
        return max(last, whole) <= max(ALWAYS_ALLOWED_ENTRIES, ENTRIES_PER_VALUE * loss.n_stored)

    def is_stuck(self) -> bool:
        return len(self.gaps) > PATIENCE and self.gaps[-1] > self.gaps[-1 - PATIENCE] / 4

    def observe(self, gap: float) -> None:
        """Choose the next model's precision by the gap that the last one showed."""
        assert self.model is not None
        effort, kept_share, block_room = self.precision
        self._count(self.model.n_products * self.model.columns.size)
        large = self.model.columns.size > LARGE_MODEL
        if large and gap < NEAR and not block_room:
            kept_share, block_room = kept_share * SLOW**2, hessian_room(self.loss)
        elif SLOW * self.gaps[-1] < gap < (NEAR if large else FAR):
            kept_share = max(SLOW * kept_share, KEPT_SHARES[1])
        self.precision = Precision(FINE_EFFORT if gap < FAR else effort, kept_share, block_room)
        self.gaps.append(gap)

    def build(self, penalty: Penalty, point: Point) -> Curvature:
        assert penalty.l1 is not None
        self.model = None  # before the next takes its memory
        loss, free = self.loss, point.coef != 0
        free[:, loss.n_features :] = True
        near = np.flatnonzero((np.abs(point.gradient) > NEAR_THRESHOLD * penalty.l1) & ~free)
        room = max(MIN_NEWCOMERS, int(np.count_nonzero(free)))
        if len(near) > room:
            excess = np.abs(point.gradient.ravel()[near]) - penalty.l1[near % loss.n_terms]
            near = near[np.argpartition(-excess * self.flatness[near], room)[:room]]
        free.ravel()[near] = True
        self.model = ColumnModel(loss, penalty, point, np.flatnonzero(free), self.precision)
        return self.model


def descend_by_columns(
    planner: Planner, penalty: Penalty, point: Point, aim: float, trace: Trace
) -> Iterator[Progress]:
    """As `descend`, and by working sets from where the models grow large or the steps slow."""
    general, loss, work = planner, planner.loss, 0.0
    assert isinstance(loss, LocalLoss)
    planner = ColumnPlanner(loss, penalty, point)
    if not point.coef[:, : loss.n_features].any():
        point = _along_stronger_penalties(planner, penalty, point)
    if planner.has_room(point):
        for progress in descend(planner, penalty, point, aim, trace):
            planner.observe(progress.estimate)
            yield progress
            point, _, work = progress
            if not planner.has_room(point) or planner.is_stuck():
                break
        else:
            return
    del planner
    point = evaluate(loss, penalty, point.coef, True)
    for progress in descend_on_working_sets(general, penalty, point, aim, trace):
        yield progress._replace(work=work + progress.work)


def _along_stronger_penalties(planner: ColumnPlanner, penalty: Penalty, point: Point) -> Point:
    """One step under each of a falling series, which keeps the early models small."""
    assert penalty.l1 is not None
    factor = (np.abs(point.gradient).max(axis=0) * reciprocal(penalty.l1)).max()
    while PATH_RATIO**-0.5 < (factor := PATH_RATIO * factor) < np.inf and planner.has_room(point):
        stronger, l1 = penalty.scaled(factor), penalty.l1 * factor
        point = penalised(stronger, point.coef, point.sums, point.rough)
        step, slope = proximal_step(point, l1, planner.build(stronger, point), Secants(1))
        if slope < 0:
            probe = partial(planner.probe, stronger, False, point.rough)
            point = search_line(probe, l1, point, step, slope, 1, False) or point
    return penalised(penalty, point.coef, point.sums, point.rough)
