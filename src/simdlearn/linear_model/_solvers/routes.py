"""The way to the optimum: a good start, and a smaller problem where there is one."""

import numpy as np

from ..._core.memory import require_memory
from ..._core.threads import serial_blas
from ..._matrix import NotFiniteError
from .._loss.loss import LocalLoss, LogisticLoss
from .certifier import Certifier
from .dual.ascent import Variant, dual_ascents, suits_dual_ascent
from .objective import (
    ROUNDING,
    Goal,
    Penalty,
    Point,
    Solution,
    Status,
    Trace,
    evaluate,
    null_intercepts,
)
from .pursuit import pursue
from .quasi_newton.planner import Planner, hessian_room
from .small_newton import MAX_UNKNOWNS, SmallNewton
from .wide import RowSpace, is_wide

# Multiply-adds in a Hessian up to which the general solver's Python would dominate.
SMALL_HESSIAN_WORK = 2e7
# Along a path, its copy of the data and most of its Hessians serve many fits.
PATH_ALLOWANCE = 5
# With fewer rows than this, a stack's large L1 model costs more than its shared passes save.
L1_STACKING_ROWS_PER_TERM = 100
# A Newton step on a small problem costs so little that it may as well raise the accuracy to this.
SMALL_ACCURACY_POWER = 1.25
# A sample with this many rows for each unknown lands within about 1% of the optimum.
SAMPLE_ROWS_PER_UNKNOWN = 150
# With fewer than this, it lands no closer than two passes do.
LEAST_ROWS_PER_UNKNOWN = 30
# Sampling less sparsely saves nothing, and more sparsely gives away accuracy that was nearly free.
SAMPLE_STEPS = 8, 32
# Solving a sample more closely would only fit its noise, and send rare columns far astray.
SAMPLE_GOAL, SAMPLE_ITERATIONS = Goal(1e-3, np.inf), 15
# In the span of the rows steps are cheap, so they aim this much closer each time a proof is wanted.
ROW_SPACE_AIMS = 1e-2, 1e-8
# Sums beyond this are too near the end of float32's range.
ROUGH_RANGE = 1e30
# The fewest arrays that a solver holds at once: the size of the coefficients, and of the scores.
DUAL_COPIES, GENERAL_COPIES = (6, 4), (18, 1)


class Solver:
    """Minimises one loss under any penalty. On a `path` of penalties, it keeps what it can,
    and leaves dual ascent to the caller, who can run many at once."""

    def __init__(self, loss: LogisticLoss, path: bool = False) -> None:
        self.loss, self.path = loss, path
        # The shortcuts need one problem in memory.
        self.local = loss if isinstance(loss, LocalLoss) and not loss.stacked else None
        self.small: SmallNewton | None = None
        self.wide: tuple[RowSpace, Solver] | None = None
        self.planner: Planner | None = None

    def minimise(
        self, penalty: Penalty, start: np.ndarray | None, goal: Goal, trace: Trace
    ) -> Solution:
        """A shortcut that cannot prove its answer leaves it as a start. Raises NotFiniteError."""
        loss = self.loss
        local = self.local if penalty.l1 is None else None
        if self.local and _is_small(self.local, penalty, self.path):
            self.small = self.small or SmallNewton(self.local, self.path)
            closer = max(min(goal.aim, 1) ** (1 if self.path else SMALL_ACCURACY_POWER), ROUNDING)
            start = null_model(loss) if start is None else start
            start, gap = self.small.minimise(penalty, start, closer, goal.allowed, trace)
            if gap < np.inf and goal.aim >= ROUNDING:
                return Solution(start, Status.CONVERGED, gap)
        with serial_blas, np.errstate(all="ignore"):
            proving = goal.allowed < np.inf and trace.max_iter
            if local and proving and not self.path and suits_dual_ascent(local, penalty):
                require_room(loss, *DUAL_COPIES)
                [outcome] = dual_ascents(local, [Variant(local.rows, penalty)], goal)
                if outcome.gap < np.inf:  # one iteration, since the objective is known only now
                    trace.record(outcome.coef, outcome.value)
                    return Solution(outcome.coef, Status.CONVERGED, outcome.gap)
            require_room(loss, *GENERAL_COPIES)
            if local and is_wide(local):
                start, gap = self._minimise_wide(local, penalty, start, goal, trace)
                if start is not None and gap < np.inf:
                    return Solution(start, Status.CONVERGED, gap)
            self.planner = self.planner or Planner(loss, remember=self.path)
            moments = self.planner.remembered is None or penalty.l1 is not None
            point = _starting_point(loss, penalty, start, moments)
            if penalty.frees_intercept(loss) and np.count_nonzero(loss.class_totals) == 1:
                return Solution(null_model(loss), Status.ONE_CLASS, np.inf)
            return pursue(self.planner, penalty, point, goal, trace)

    def gains_by_stacking(self, n_stacked: int, penalty: Penalty) -> bool:
        """Whether so many problems like this one, on a path, had better share their passes."""
        loss = self.local
        if loss is None or loss.softmax or n_stacked < 2 or penalty.vanishes():
            return False
        if penalty.l1 is not None and loss.n_rows < L1_STACKING_ROWS_PER_TERM * loss.n_terms:
            return False
        # Sparse rows without an L1 term can do with blocks for some of their columns.
        room = hessian_room(loss) / loss.n_terms**2 * (loss.dense or penalty.l1 is not None)
        return not (is_wide(loss) or _is_small(loss, penalty, False) or 1 <= room < n_stacked)

    def _minimise_wide(
        self,
        loss: LocalLoss,
        penalty: Penalty,
        start: np.ndarray | None,
        goal: Goal,
        trace: Trace,
    ) -> tuple[np.ndarray | None, float]:
        """The best coefficients in the span of the rows, and their bound if it meets the goal."""
        if self.wide is None:
            space = RowSpace(loss)
            self.wide = space, Solver(space.loss, self.path)
        space, solver = self.wide
        if (reduced := space.reduce_penalty(penalty)) is None:
            return start, np.inf
        inner = None if start is None else space.reduce(start)
        for closer in ROW_SPACE_AIMS:
            rough = Goal(closer * goal.aim, np.inf)
            inner, status, _ = solver.minimise(reduced, inner, rough, trace.through(space.expand))
            point = evaluate(loss, penalty, space.expand(inner), True)
            if (gap := Certifier(loss, penalty, goal.allowed).plain_gap(point)) <= goal.allowed:
                return point.coef, gap
            if status is not Status.CONVERGED:
                break
        return point.coef, np.inf


def require_room(loss: LogisticLoss, of_coefficients: int, of_scores: int) -> None:
    n_rows = loss.n_rows if isinstance(loss, LocalLoss) and not loss.has_rough_pass else 0
    require_memory(
        8 * loss.n_scores * (of_coefficients * loss.n_terms + of_scores * n_rows),
        f"Logistic regression of {len(loss.class_totals):,} classes on {loss.n_rows:,} rows of "
        f"{loss.n_features:,} features",
        "Use fewer features or classes, or fit a class at a time with OneVsRestClassifier.",
    )


def _is_small(loss: LocalLoss, penalty: Penalty, path: bool) -> bool:
    size = loss.n_scores * loss.n_terms
    work = loss.n_rows * (size + 8) ** 2
    if penalty.l1 is not None:  # every step then takes a new Hessian
        work *= 2
    elif path:
        work //= PATH_ALLOWANCE
    return loss.dense and size <= MAX_UNKNOWNS and work <= SMALL_HESSIAN_WORK and not is_wide(loss)


def null_model(loss: LogisticLoss) -> np.ndarray:
    """The best coefficients that ignore the features."""
    coef = np.zeros((loss.n_scores, loss.n_terms))
    if loss.fit_intercept:
        coef[:, -1] = null_intercepts(loss.class_totals)
    return coef


def _starting_point(
    loss: LogisticLoss, penalty: Penalty, start: np.ndarray | None, moments: bool
) -> Point:
    """The given start or a sample's optimum, unless it is worse than ignoring the features."""
    null = null_model(loss)
    guess = _sample_optimum(loss, penalty) if start is None else start
    if guess is not None:
        point = _first_pass(loss, penalty, guess, moments)
        totals = loss.class_totals[loss.class_totals > 0]
        shares = totals / totals.sum() if loss.fit_intercept else 1 / len(loss.class_totals)
        if point and point.value <= (1 + 1e-9) * (
            penalty.value(null) - (totals * np.log(shares)).sum()
        ):
            return point
    if point := _first_pass(loss, penalty, null, True):
        return point
    raise NotFiniteError


def _first_pass(
    loss: LogisticLoss, penalty: Penalty, coef: np.ndarray, moments: bool
) -> Point | None:
    """Rough, unless that may overflow. None if an exact one does."""
    for rough in (True, False) if loss.has_rough_pass else (False,):
        point = evaluate(loss, penalty, coef, moments, rough)
        size = abs(point.gradient.sum()) + (point.sums.second_moment.sum() if moments else 0)
        if size < (ROUGH_RANGE if rough else np.inf):
            return point
        loss.has_rough_pass = False  # for the rest of a path too
    return None


def _sample_optimum(loss: LogisticLoss, penalty: Penalty) -> np.ndarray | None:
    """The first steps are the longest, and a few of the rows point the same way as all do."""
    total = loss.class_totals.sum()
    # An imbalanced problem has only as much information as its smaller classes.
    informative_rows = loss.n_rows * min(4 * (1 - loss.class_totals.max() / total), 1)
    rows_per_unknown = informative_rows / (loss.n_scores * loss.n_terms)
    step = min(
        max(int(rows_per_unknown / SAMPLE_ROWS_PER_UNKNOWN), SAMPLE_STEPS[0]), SAMPLE_STEPS[1]
    )
    sample = loss.of_every(step) if rows_per_unknown >= step * LEAST_ROWS_PER_UNKNOWN else None
    if sample is None or not sample.class_totals.all():
        return None
    share = sample.class_totals.sum() / total
    trace = Trace(SAMPLE_ITERATIONS)
    coef, status, _ = Solver(sample).minimise(penalty.scaled(share), None, SAMPLE_GOAL, trace)
    return coef if status is Status.CONVERGED else None
