"""The general solver: preconditioned quasi-Newton descent, proximal where there is an L1 term.

It sees the data only through `LogisticLoss`, and is built to need few passes.
"""

from collections.abc import Iterator
from functools import partial
from math import log

import numpy as np

from ..objective import Penalty, Point, Progress, Trace, evaluate
from .curvature import Diagonal
from .frequent import FrequentBlocks
from .line_search import search_line
from .planner import Planner
from .shared_axes import Rotated
from .steps import Curvature, Secants, proximal_step, smooth_step

# While each step shrinks the gap to this share or less, the Hessian is good enough.
FAST = 0.03
# A share of the objective that is not worth a pass.
NEGLIGIBLE = 1e-12
# An iteration ends once its steps have halved the gap, or after this many.
MAX_STEPS_PER_ITERATION = 30
# Steps over which a slow or uneven rate is judged.
RATE_STEPS = 8
# Rough passes end at the first of these gaps, or below the second if so many steps gain nothing.
ROUGH_NOISE, ROUGH_PATIENCE = (1e-11, 1e-4), 20


def descend(
    planner: Planner, penalty: Penalty, point: Point, aim: float, trace: Trace
) -> Iterator[Progress]:
    """Ever better points, for as long as they are wanted and a step can find one.

    It plans for a relative gap of `aim`, but never judges that it has arrived.
    """
    loss, l1, secants = planner.loss, penalty.l1, Secants(point.coef.size)
    curvature: Curvature | None = planner.resume(penalty, point)
    gaps, gap_to_beat, n_steps_past_aim = [np.inf], np.inf, 0
    while True:
        if loss.softmax and l1 is None:
            point = _centred(planner, penalty, point)
        fresh = curvature is None
        if curvature is None:
            if point.sums.second_moment is None and planner.uses_moments:
                point = evaluate(loss, penalty, point.coef, True, point.rough)
            curvature = planner.build(penalty, point)
            if not isinstance(curvature, Diagonal):
                secants.clear()
        if l1 is None:
            step, slope = smooth_step(point, curvature, secants, loss.softmax)
        else:
            step, slope = proximal_step(point, l1, curvature, secants)
            planner.count_lasso_model(int(np.count_nonzero(point.coef)))
        gap = abs(slope) / 2 / point.value if point.value else 0.0
        yield Progress(point, gap, planner.work)

        gaps.append(gap)
        shrinkage = rate = gap / gaps[-2] if gaps[-2] > 0 else 1
        # A diagonal's rate is not to be relied on, and nor is an L1 model's.
        steady = l1 is None and not isinstance(curvature, Diagonal) and 0 < rate < 0.5
        uneven = isinstance(curvature, Rotated | FrequentBlocks)
        if uneven and len(gaps) > RATE_STEPS + 1 and gaps[-1 - RATE_STEPS]:
            rate = (gap / gaps[-1 - RATE_STEPS]) ** (1 / RATE_STEPS)
            steady = 0 < rate < 1
        steps_left = log(aim / gap, rate) if steady and 0 < aim < gap else np.inf
        if gap <= aim:  # a proof may need about as many more as it has needed
            steps_left = n_steps_past_aim = n_steps_past_aim + 1
        refresh = planner.is_due(steps_left, shrinkage > FAST, curvature.damped)
        if refresh:
            planner.announce(1)
        probe = partial(planner.probe, penalty, refresh and planner.uses_moments, point.rough)
        steep = 0.9 if secants else 0.3
        found = None
        if slope < 0 and not (point.rough and _is_lost_in_noise(gaps)):
            found = search_line(probe, l1, point, step, slope, steep, planner.sturdy)
        if found is None and point.rough:
            point = planner.probe(penalty, refresh, False, point.coef)
            continue
        if found is None:
            if fresh and not secants:
                if not planner.can_improve():
                    return
                planner.insist_on_better()
            secants.clear()
            curvature = None
            continue
        secants.add(point, found)
        point = found
        trace.pending.append(point.value)
        if aim < gap <= gap_to_beat or len(trace.pending) >= MAX_STEPS_PER_ITERATION:
            trace.record(point.coef, point.value)
            gap_to_beat = gap / 2
        if refresh:
            curvature = None


def _is_lost_in_noise(gaps: list[float]) -> bool:
    earlier = min(gaps[:-ROUGH_PATIENCE], default=np.inf)
    return gaps[-1] < ROUGH_NOISE[0] or earlier <= min(ROUGH_NOISE[1], *gaps[-ROUGH_PATIENCE:])


def _centred(planner: Planner, penalty: Penalty, point: Point) -> Point:
    """Steps keep the sum over classes that a start or rounding has left, and L2 pays for it."""
    means = point.coef.sum(axis=0) / len(point.coef)
    if len(point.coef) * (penalty.l2 * means) @ means <= NEGLIGIBLE * point.value:
        return point
    return planner.probe(penalty, False, point.rough, point.coef - means)
