"""The general solver: preconditioned quasi-Newton descent, proximal where there is an L1 term.

It sees the data only through `LogisticLoss`, and is built to need few passes.
"""

from math import log

import numpy as np

from ._curvature import Curvature, Diagonal, reciprocal
from ._objective import (
    BOUND_MARGIN,
    Penalty,
    Point,
    Solution,
    Status,
    Trace,
    evaluate,
    least_gradient,
)
from ._planner import Planner
from ._steps import Secants, proximal_step, smooth_step

# The relative error of a summed objective. No smaller gain can be seen.
ROUNDING = 2e-15
# While each step shrinks the gap to this share or less, the Hessian is good enough.
FAST = 0.03
# An iteration ends once its steps have halved the gap, or after this many.
MAX_STEPS_PER_ITERATION = 30
# Without a dense Hessian, progress must have been negligible over at least this many steps.
QUIET_STEPS = 8
L1_SLACK = 0.05
# How many times the allowed gap an old Hessian may see without its secants.
MAX_DISAGREEMENT = 100
MAX_TRIALS, MAX_LENGTH = 30, 16


def descend(
    planner: Planner,
    penalty: Penalty,
    point: Point,
    accuracy: float,
    trace: Trace,
    rough: bool = False,
) -> Solution:
    """Minimise from `point`, which has moments, until the relative gap is about `accuracy`.

    A `rough` answer is only a start for more work, so its estimate of the gap is not checked.
    """
    return _Descent(planner, penalty, point, accuracy).run(trace, rough)


class _Descent:
    def __init__(self, planner: Planner, penalty: Penalty, point: Point, accuracy: float) -> None:
        self.loss, self.penalty, self.point = planner.loss, penalty, point
        # The gradient can still improve once the objective shows nothing, but not be checked.
        self.wanted, self.accuracy = accuracy, max(accuracy, ROUNDING)
        self.planner = planner
        self.secants = Secants(point.coef.size)
        self.values = [point.value]
        self.fresh = False  # whether the curvature was taken at this very point
        if (remembered := planner.resume(penalty, point)) is None:
            self.rebuild()
        else:
            self.curvature: Curvature = remembered

    def rebuild(self) -> None:
        if self.point.sums.second_moment is None:
            self.point = evaluate(self.loss, self.penalty, self.point.coef, True)
        vars(self).pop("curvature", None)  # frees it before the next is made
        self.curvature = self.planner.build(self.penalty, self.point)
        if not isinstance(self.curvature, Diagonal):
            self.secants.clear()
        self.fresh = True

    def run(self, trace: Trace, rough: bool) -> Solution:
        last_gap = gap_to_beat = np.inf
        unrecorded = 0
        while (status := self.settled_outright()) is None:
            step, slope = self.next_step()
            gap = -slope / 2 / self.point.value
            close = gap <= self.wanted or last_gap <= gap <= self.accuracy
            if close and (trusted := rough or self.estimate_is_trusted()) is not None:
                if trusted:
                    status = Status.CONVERGED
                    break
                self.rebuild()
                continue
            if trace.exhausted():
                status = Status.OUT_OF_ITERATIONS
                break
            shrinkage = gap / last_gap if last_gap > 0 else 1
            damped = self.curvature.damped
            refresh = shrinkage > FAST and not (close and damped)
            refresh = refresh and self.planner.is_due(self.steps_left(gap, shrinkage), damped)
            last = gap * min(shrinkage or FAST, 1) <= 2 * self.accuracy
            moments = refresh or (last and not isinstance(self.curvature, Diagonal))
            if refresh:
                self.planner.announce(1)
            found = self.search_line(step, slope, moments) if slope < 0 else None
            if found is None:
                if self.fresh and not self.secants and not self.planner.insist_on_better():
                    blurred = gap <= max(self.accuracy, 1e-12) and self.gap_in_usual_units() < 1e-6
                    status = Status.CONVERGED if blurred else Status.STALLED
                    break
                self.secants.clear()
                self.rebuild()
                continue
            self.secants.add(self.point, found)
            self.point, last_gap = found, gap
            self.values.append(found.value)
            unrecorded += 1
            if gap <= gap_to_beat or unrecorded == MAX_STEPS_PER_ITERATION:
                trace.record(found.coef, found.value)
                unrecorded, gap_to_beat = 0, gap / 2
            self.fresh = False
            if refresh:
                self.rebuild()
        if unrecorded:
            trace.record(self.point.coef, self.point.value)
        return self.point.coef, status

    def steps_left(self, gap: float, shrinkage: float) -> float:
        """At the present rate. A diagonal's is not to be relied on, and nor is an L1 model's."""
        steady = self.penalty.l1 is None and not isinstance(self.curvature, Diagonal)
        return log(self.accuracy / gap, shrinkage) if steady and shrinkage < 0.5 else np.inf

    def next_step(self) -> tuple[np.ndarray, float]:
        point, curvature, l1 = self.point, self.curvature, self.penalty.l1
        if l1 is None:
            return smooth_step(point, curvature, self.secants, self.loss.softmax)
        if not isinstance(curvature, Diagonal):
            self.planner.count_lasso_model(int(np.count_nonzero(point.coef)))
        return proximal_step(point, l1, curvature, self.secants)

    def settled_outright(self) -> Status | None:
        """What can be proved without a Hessian."""
        loss, point, l2 = self.loss, self.point, self.penalty.l2
        if self.penalty.vanishes():  # a misplaced row alone would cost its weight times log 2
            separated = point.value < self.accuracy**0.5 * loss.smallest_weight
            return Status.SEPARATED if separated else None
        if not (l2[0] and isinstance(self.curvature, Diagonal)):
            return None
        # The L2 term makes the objective strongly convex, so the gradient bounds the gap.
        gradient = least_gradient(point, self.penalty)
        allowed = BOUND_MARGIN * self.accuracy * point.value
        if np.vdot(gradient, gradient) / (2 * l2[0]) > allowed:
            return None
        if loss.fit_intercept:
            gap = gradient[:, -1] ** 2 @ reciprocal(self.curvature.diagonal[:, -1])
            if gap > self.accuracy * point.value:
                return None
        return Status.CONVERGED

    def estimate_is_trusted(self) -> bool | None:
        """Whether a small estimate of the gap is real; False to rebuild, None to step on."""
        point, curvature = self.point, self.curvature
        allowed = self.accuracy * point.value
        squares = least_gradient(point, self.penalty) ** 2
        if self.gap_in_usual_units() > 100 * self.accuracy:
            return None
        diagonal, l1 = isinstance(curvature, Diagonal), self.penalty.l1
        # A diagonal cannot see a narrow valley. An L1 term that dwarfs the gradient rules one out.
        narrow = diagonal and (
            l1 is None or squares[:, :-1].max(initial=0) > (L1_SLACK * l1[0]) ** 2
        )
        if narrow and self.planner.insist_on_better():
            return False
        if diagonal or curvature.damped:
            window = max(QUIET_STEPS, len(self.values) // 4)
            if diagonal and self.penalty.l2[0]:  # the more the bound leaves open, the longer
                doubt = squares.sum() / (2 * self.penalty.l2[0] * BOUND_MARGIN * allowed)
                window += int(QUIET_STEPS * log(min(max(doubt, 1), 1e12), 10))
            quiet = len(self.values) > window and self.values[-window] - point.value <= 10 * allowed
            return True if quiet else None
        if l1 is not None:
            # An L1 term drives coefficients far along flat valleys, which secants misjudge and
            # separate blocks for the classes cannot see.
            return self.fresh and (
                self.planner.plan.coupled or not self.planner.insist_on_coupled()
            )
        if self.fresh:
            return True
        # Where the Hessian is far too small in one direction, secants scale up all the others too.
        _, plain_slope = smooth_step(point, curvature, None, self.loss.softmax)
        if -plain_slope > MAX_DISAGREEMENT * allowed:
            return False
        if point.sums.second_moment is None:
            return None
        # Curvature may have drained away since the Hessian was made.
        now = np.vdot(squares, reciprocal(point.sums.second_moment + self.penalty.l2))
        return bool(now <= max(allowed, 4 * np.vdot(squares, reciprocal(curvature.diagonal))))

    def gap_in_usual_units(self) -> float:
        """The largest gain along one term, if the column held only its usual values.

        One huge value can supply nearly all of a column's curvature, and none a step later.
        """
        point = self.point
        usual = point.value * self.loss.spread**2 + self.penalty.l2
        return (least_gradient(point, self.penalty) ** 2 / usual).max() / point.value

    def search_line(self, step: np.ndarray, slope: float, moments: bool) -> Point | None:
        """A better point along `step`, nearly always the first one tried."""
        start, length = self.point, 1.0
        noise = ROUNDING * start.value
        for _ in range(MAX_TRIALS):
            trial, trial_slope = self.probe(step, length, moments)
            rise = trial.value - start.value
            if rise <= 1e-4 * length * slope and -length * slope > noise:
                break
            if -length * slope <= 100 * noise:  # the values cannot tell, but the slopes can
                if rise > 100 * noise or not trial_slope < -slope / 2 or trial_slope == slope:
                    return None
                break
            parabola = -slope * length / (2 * (rise - slope * length))
            length *= min(parabola, 0.5) if parabola > 0.1 else 0.1
        else:
            return None
        # In the loss's exponential tail, Newton's steps fall short by the same amount for ever.
        steep = (0.9 if self.secants else 0.3) * slope
        while 1 <= length < MAX_LENGTH and trial_slope < steep and self.penalty.l1 is None:
            length *= 2
            further, trial_slope = self.probe(step, length, moments)
            if not further.value <= trial.value + noise:
                break
            trial, steep = (
                further,
                min(steep, trial_slope) if further.value > trial.value else steep,
            )
        return trial

    def probe(self, step: np.ndarray, length: float, moments: bool) -> tuple[Point, float]:
        self.planner.count_step()
        coef = self.point.coef + (step if length == 1 else length * step)
        point = evaluate(self.loss, self.penalty, coef, moments)
        slope = np.vdot(point.gradient, step)
        if self.penalty.l1 is not None:
            slope += np.vdot(self.penalty.l1 * np.sign(np.where(coef, coef, -step)), step)
        return point, float(slope)
