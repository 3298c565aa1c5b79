"""Following a solver until its point is proved, and taking a sturdier one if it cannot be."""

from collections.abc import Iterator

import numpy as np

from .objective import (
    BOUND_MARGIN,
    ROUNDING,
    Goal,
    Penalty,
    Point,
    Progress,
    Solution,
    Status,
    Trace,
    evaluate,
)
from .proof import Prover
from .quasi_newton.by_columns import descend_by_columns, suits_columns
from .quasi_newton.descent import descend
from .quasi_newton.planner import Planner, SturdyPlanner, largest_model
from .quasi_newton.working_set import descend_on_working_sets

# Proofs with all the rows that may fail before a solver is given up.
MAX_FAILURES = 3
# Below this estimate of the gap, more steps will not make a proof any cheaper.
HOPELESS = 1e-20
# The sturdy solver is about this many of its own steps from the end. The other is given as much
# work, and at least this many steps, unless it uses up this share of the iterations first
# or its Hessian proves singular.
STURDY_STEPS, LEAST_STEPS, ITERATION_SHARE = 10, 100, 0.75


def pursue(planner: Planner, penalty: Penalty, point: Point, goal: Goal, trace: Trace) -> Solution:
    loss = planner.loss
    pursuit = _Pursuit(Prover(loss, penalty, goal.allowed), goal, trace)
    solver = descend if penalty.l1 is None else descend_on_working_sets
    if penalty.l1 is not None and suits_columns(loss, penalty, point):
        solver = descend_by_columns
    status = pursuit.follow(solver(planner, penalty, point, goal.aim, trace), planner)
    if status is Status.STALLED and goal.allowed < np.inf and not loss.stacked:
        pursuit.prover.by_root, pursuit.prover.n_failures = True, 0
        planner = SturdyPlanner(loss)
        point = pursuit.point
        point = evaluate(loss, penalty, point.coef, True) if point.rough else point
        status = pursuit.follow(descend(planner, penalty, point, goal.aim, trace), planner)
    point = pursuit.point
    if trace.pending:
        trace.record(point.coef, point.value)
    return Solution(point.coef, status, np.inf if status is Status.SEPARATED else pursuit.gap)


class _Pursuit:
    point: Point

    def __init__(self, prover: Prover, goal: Goal, trace: Trace) -> None:
        self.prover, self.goal, self.trace, self.loss = prover, goal, trace, prover.loss
        self.unpenalised = prover.penalty.vanishes()
        self.gap = np.inf

    def follow(self, steps: Iterator[Progress], planner: Planner) -> Status:
        prover, goal, least_estimate = self.prover, self.goal, np.inf
        patience = STURDY_STEPS * SturdyPlanner.full_cost(self.loss)
        for n_steps, progress in enumerate(steps):
            point, estimate, work = progress
            if planner.sturdy and (
                planner.can_improve() or self._is_moving(progress, least_estimate)
            ):
                prover.n_failures = 0
            self.point, self.gap = point, np.inf
            prover.observe(progress)
            # A misplaced row alone would cost its weight times log 2.
            margin = min(max(goal.aim, ROUNDING) ** 0.5, 0.5)
            if self.unpenalised and point.value < margin * self.loss.smallest_weight:
                return Status.SEPARATED
            close = estimate <= goal.aim or least_estimate <= estimate <= ROUNDING
            if close and goal.allowed == np.inf:
                return Status.CONVERGED
            last = self.trace.exhausted() and estimate <= goal.allowed < np.inf
            status = self._judge(progress, last or estimate <= HOPELESS) if close or last else None
            if status and (close or self.gap <= BOUND_MARGIN * goal.aim):
                return status
            if self.trace.exhausted():
                return Status.OUT_OF_ITERATIONS
            least_estimate = min(estimate, least_estimate)
            late = len(self.trace.values) > ITERATION_SHARE * self.trace.max_iter
            slow = n_steps > LEAST_STEPS and (work > patience or late or prover.by_root)
            if prover.n_failures >= MAX_FAILURES or (slow and not planner.sturdy):
                break
        else:
            if goal.allowed < np.inf and (status := self._judge(progress, True)):
                return status
        if self.gap <= goal.acceptable:
            return Status.CONVERGED
        too_large = self.unpenalised and self.loss.n_features > largest_model(self.loss)
        return Status.TOO_LARGE if too_large else Status.STALLED

    def _judge(self, progress: Progress, at_any_price: bool) -> Status | None:
        prover, n_tilts = self.prover, self.prover.n_tilts
        self.gap = prover.attempt(progress, at_any_price)
        self.point = prover.point
        # A regular Hessian's proof shows that an optimum exists. Any other may be of an infimum.
        doubtful = self.gap > self.goal.acceptable or prover.certifier.met_dependence
        suspect = self.unpenalised and prover.n_tilts > n_tilts and doubtful
        if suspect and prover.certifier.finds_separation(progress.point, progress.estimate):
            return Status.SEPARATED
        return Status.CONVERGED if self.gap <= self.goal.allowed else None

    def _is_moving(self, progress: Progress, least_estimate: float) -> bool:
        """A row with a huge value hides its column's true gradient until its curvature drains."""
        before, now = self.point.sums.second_moment, progress.point.sums.second_moment
        draining = before is not None and now is not None and (now < 0.8 * before).any()
        return draining or progress.estimate < least_estimate / 2
