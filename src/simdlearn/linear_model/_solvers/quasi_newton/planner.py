"""How much to spend on an approximation of the Hessian, and when."""

from typing import NamedTuple

import numpy as np

from ..._loss.loss import LocalLoss, LogisticLoss
from ..bound import sum_rounding
from ..l1.slopes import least_slopes
from ..objective import Penalty, Point, evaluate
from .curvature import Blocks, Diagonal, reciprocal
from .frequent import FrequentBlocks, affordable_size, blocks_cost
from .root_model import Rooted, RootModel, hessian_root
from .shared_axes import Axes, Rotated, shared_axes
from .steps import Curvature

# A Hessian sampled from fewer rows a term than this is worse than its diagonal.
MIN_ROWS_PER_TERM = 3
# With this many, a step shrinks the gap several hundred times, so more must first prove needed.
AMPLE_ROWS_PER_TERM = 400
# Coupling the classes pays only once each class's block is sampled this well.
COUPLED_ROWS_PER_TERM = 30
# Any data set may have a Hessian of this many entries (64 MB); a large one, an eighth of its own.
ALWAYS_ALLOWED_ENTRIES = 2**23
# Nanoseconds: for each cubed term of a Cholesky factorisation, each entry around it, and the
# Python in one step. Only their ratios to the loss's own estimates matter.
FACTOR_COST, ENTRY_COST, STEP_COST = 0.006, 4.0, 40e3
# Shared axes take at least this many rows a term, and may cost this many times the steps so far.
AXES_ROWS_PER_TERM, AXES_STEPS = 12, 3
# Nanoseconds for each cubed term of their eigenvectors.
AXES_COST = 0.1
# Nanoseconds to minimise an L1 model, for each squared nonzero coefficient.
LASSO_COST = 40.0
# A proof or a root that nothing else can replace may have this many entries (256 MB).
LAST_RESORT_ENTRIES = 2**25
# Nanoseconds for each entry of a tall matrix and each of its columns, in a QR factorisation.
ROOT_COST = 0.2
# A root starts with this many coefficients, and with an L1 term admits this many features at once.
FIRST_ROOT_SIZE, NEWCOMERS = 300, 30
# Without a penalty, a diagonal keeps this share of its first size relative to the objective.
SATURATED_SHARE = 0.1
# Of the steps left at the present rate, what a new approximation might save.
SAVED_SHARE = 0.5
# Of the work so far, what blocks for the frequent columns of sparse data may cost.
FREQUENT_SHARE = 0.25
# On a path, the blocks of the next fit may count on this share of that work.
CARRIED_SHARE = 0.75


class Plan(NamedTuple):
    n_rows: int  # sampled for the Hessian; none for the diagonal alone
    coupled: bool  # one block for all of a softmax's classes, and not one for each
    cost: float

    @property
    def quality(self) -> tuple[bool, int]:
        return self.coupled, self.n_rows


def _damped(penalty: Penalty, point: Point) -> Penalty:
    floor = least_slopes(point, penalty, as_floors=True)
    return penalty._replace(l2=np.maximum(penalty.l2, floor - point.sums.second_moment))


def hessian_room(loss: LogisticLoss) -> float:
    """The most entries that a dense approximation may have."""
    return max(ALWAYS_ALLOWED_ENTRIES, loss.n_stored / 8)


def largest_model(loss: LogisticLoss) -> int:
    """The most features that a Hessian of all the scores may have, as a last resort."""
    size = int(max(hessian_room(loss), LAST_RESORT_ENTRIES) ** 0.5)
    return size // (loss.n_scores if loss.softmax else 1) - 1


class Planner:
    """Spends about as much on curvature as on steps.

    Nobody knows beforehand how hard a problem is. Each new approximation therefore costs a share
    of the work so far: an easy problem ends on a cheap one, a hard one soon earns the exact
    Hessian, and neither pays more than a small multiple of the best plan in hindsight.
    """

    # Of the work so far, what a new approximation may cost.
    SHARE = 0.5
    sturdy, uses_moments = False, True

    def __init__(self, loss: LogisticLoss, remember: bool = False) -> None:
        self.loss, self.remember = loss, remember
        self.remembered: tuple[np.ndarray, np.ndarray] | None = None
        self.step_cost = loss.pass_cost() + STEP_COST + 10.0 * loss.n_scores * loss.n_terms
        self.first_curvature: np.ndarray | None = None  # the diagonal, over the objective
        self.axes: Axes | None = None
        self.has_blocks = False  # of frequent columns, in any fit so far
        self.work = 0.0  # on this fit
        self.spent = 0.0  # likewise, but raised to afford more
        self.spent_at_build = 0.0
        self.plan = Plan(0, False, self.step_cost)

    def _dense_plan(self, coupled: bool, min_rows: int, budget: float) -> Plan | None:
        loss = self.loss
        n_blocks = 1 if coupled else loss.n_scores
        size = loss.n_terms * loss.n_scores // n_blocks
        if n_blocks * size**2 > hessian_room(loss):
            return None
        fixed, per_row = loss.hessian_cost(coupled)
        fixed += n_blocks * size**2 * (FACTOR_COST * size + ENTRY_COST)
        enough = max(AMPLE_ROWS_PER_TERM * loss.n_terms, 4 * self.plan.n_rows)
        n_rows = int(min(loss.n_rows, enough, (budget - fixed) / per_row))
        if n_rows < min(min_rows, loss.n_rows):
            return None
        if n_rows > loss.n_rows / 2:  # a sample this large would save little
            n_rows = loss.n_rows
        return Plan(n_rows, coupled, fixed + n_rows * per_row)

    def _best_plan(self, budget: float) -> Plan:
        softmax, n_terms = self.loss.softmax, self.loss.n_terms
        plan = None
        if softmax:
            plan = self._dense_plan(True, COUPLED_ROWS_PER_TERM * n_terms, budget)
        plan = plan or self._dense_plan(False, MIN_ROWS_PER_TERM * n_terms, budget)
        return plan or Plan(0, False, self.step_cost)

    def _is_exact(self, plan: Plan) -> bool:
        return plan.n_rows == self.loss.n_rows and plan.coupled == self.loss.softmax

    def _budget(self, n_steps: int = 0) -> float:
        spent = self.spent + n_steps * self.step_cost
        return max(self.SHARE * spent, self.step_cost + 3 * STEP_COST)

    def announce(self, n_steps: int) -> None:
        """Tell the loss what `build` will ask of it after this many more steps."""
        self.loss.expect_hessian(*self._best_plan(self._budget(n_steps))[:2])

    def _count(self, cost: float) -> None:
        self.spent += cost
        self.work += cost

    def probe(self, penalty: Penalty, moments: bool, rough: bool, coef: np.ndarray) -> Point:
        self._count(self.step_cost)
        return evaluate(self.loss, penalty, coef, moments, rough)

    def count_lasso_model(self, n_nonzero: int) -> None:
        if self.plan.n_rows:
            self._count(LASSO_COST * n_nonzero**2)

    def is_due(self, steps_left: float, slow: bool, damped: bool) -> bool:
        """Whether steps are `slow`, those since the last approximation have with the next paid for
        another, and those still to come could repay it."""
        if not slow:
            return False
        steps = self.spent - self.spent_at_build + self.step_cost
        plan = self._best_plan(self._budget())
        blocks = FREQUENT_SHARE * self.spent if self.has_blocks and not plan.n_rows else 0
        if plan.cost + blocks > SAVED_SHARE * steps_left * self.step_cost:
            return False
        # Once the exact Hessian is earned, there is nothing to save up for. But a damped one needs
        # its secants, which a new one would discard.
        eager = self._is_exact(plan) and not damped
        return steps >= self.SHARE * max(plan.cost, 0 if eager else self.spent_at_build)

    def can_improve(self) -> bool:
        """Whether any budget would buy a better approximation."""
        return self._best_plan(np.inf).quality > self.plan.quality

    def insist_on_better(self) -> None:
        """Raise the budget until it does."""
        self.spent = max(self.spent, 4 * self.plan.cost / self.SHARE)
        while self._best_plan(self._budget()).quality <= self.plan.quality:
            self.spent *= 1.5

    def build(self, penalty: Penalty, point: Point) -> Curvature:
        self.plan = self._best_plan(self._budget())
        self._count(self.plan.cost)
        self.spent_at_build = self.spent
        n_rows, coupled, _ = self.plan
        rotates = self.loss.softmax and penalty.l1 is None and not penalty.vanishes()
        penalty = penalty if penalty.l1 is None else _damped(penalty, point)
        if penalty.vanishes() and not n_rows:
            # A column whose rows are all saturated would otherwise get a wild step.
            if self.first_curvature is None:
                self.first_curvature = point.sums.second_moment / point.value
            penalty = penalty._replace(l2=SATURATED_SHARE * point.value * self.first_curvature)
        if not n_rows:
            if frequent := self._frequent_blocks(penalty, point):
                return frequent
            axes = self._axes_for(penalty, point) if rotates else None
            if axes:
                return Rotated(self.loss, penalty, point, axes)
            return Diagonal(self.loss, penalty, point)
        self.remembered = None
        blocks = self.loss.hessian(point.coef, n_rows, coupled)
        if self.remember:
            self.remembered = blocks.copy(), point.sums.second_moment
        return Blocks(blocks, point.sums.second_moment, penalty, self._is_exact(self.plan))

    def _frequent_blocks(self, penalty: Penalty, point: Point) -> FrequentBlocks | None:
        loss, budget = self.loss, max(FREQUENT_SHARE * self.spent, self.step_cost)
        if penalty.l1 is not None or not isinstance(loss, LocalLoss) or loss.dense:
            return None
        if not (size := affordable_size(loss, budget, hessian_room(loss))):
            return None
        self._count(blocks_cost(loss, size))
        self.spent_at_build, self.has_blocks = self.spent, True
        return FrequentBlocks(loss, penalty, point, size)

    def _axes_for(self, penalty: Penalty, point: Point) -> Axes | None:
        """Shared axes, found once steps have paid for a part of them."""
        loss, size = self.loss, self.loss.n_terms
        if self.axes is None and size**2 <= hessian_room(loss):
            fixed, per_row = (cost / loss.n_scores for cost in loss.hessian_cost(False))
            n_rows = max(AXES_ROWS_PER_TERM * size, int(AXES_STEPS * self.step_cost / per_row))
            cost = fixed + min(n_rows, loss.n_rows) * per_row / 2 + AXES_COST * size**3
            if cost <= AXES_STEPS * (self.spent + self.step_cost):
                self._count(cost)
                self.axes = shared_axes(loss, penalty, point, n_rows)
        return self.axes

    def resume(self, penalty: Penalty, point: Point) -> Blocks | None:
        """Begin a fit, with the last one's Hessian if it was kept, and the budget for another."""
        self.work = 0.0
        if self.remembered is None:
            self.spent *= CARRIED_SHARE if self.remember and self.has_blocks else 0
            return None
        self.spent = self.spent_at_build = self.plan.cost / self.SHARE
        blocks, diagonal = self.remembered
        penalty = penalty if penalty.l1 is None else _damped(penalty, point)
        return Blocks(blocks.copy(), diagonal, penalty, exact=False)


class SturdyPlanner(Planner):
    """Newton's method by roots of the Hessian, which no scale or valley misleads.

    Where a whole root is too dear, it holds the features that the penalty restrains least, and
    twice as many each time that steps have paid for another.
    """

    sturdy = True

    def __init__(self, loss: LogisticLoss) -> None:
        super().__init__(loss)
        self.room = max(FIRST_ROOT_SIZE // loss.n_scores, 1)
        self.whole = True  # whether the last root held every feature that could move

    @staticmethod
    def cost(loss: LogisticLoss, n_features: int) -> float:
        n_terms, K = n_features + 1, loss.n_scores
        n_pairs = max(K * (K - 1) // 2, 1)
        of_rows = n_pairs * (loss.n_rows * n_terms * (n_terms + 30) + 1e6)
        return ROOT_COST * (of_rows + (n_pairs / K + 10) * (K * n_terms) ** 3)

    @classmethod
    def full_cost(cls, loss: LogisticLoss) -> float:
        return cls.cost(loss, min(loss.n_features, largest_model(loss)))

    def announce(self, n_steps: int) -> None:
        pass

    def is_due(self, steps_left: float, slow: bool, damped: bool) -> bool:
        return self.whole or self.spent - self.spent_at_build >= self.plan.cost

    def can_improve(self) -> bool:
        return not self.whole and self.room < largest_model(self.loss)

    def insist_on_better(self) -> None:
        """Each root is larger than the last in any case."""

    def build(self, penalty: Penalty, point: Point) -> Curvature:
        loss, p, second = self.loss, self.loss.n_features, point.sums.second_moment
        if penalty.l1 is None:
            self.room = min(self.room * (1 if self.whole else 2), largest_model(loss))
            merits, count = second[:, :p].max(axis=0), self.room
        else:
            gains = least_slopes(point, penalty) ** 2 * reciprocal(second + penalty.l2)
            merits = np.where(point.coef.any(axis=0), np.inf, gains.max(axis=0))[:p]
            count = min(np.isinf(merits).sum() + NEWCOMERS, largest_model(loss))
        features = np.sort(np.argsort(-merits)[:count])
        self.whole = penalty.l1 is not None or len(features) == p
        self.plan = Plan(loss.n_rows, loss.softmax, self.cost(loss, len(features)))
        self._count(self.plan.cost)
        self.spent_at_build = self.spent
        terms, l2 = loss.terms_of(features), _damped(penalty, point).l2
        noise = sum_rounding(loss.n_rows) * point.value**0.5 / 2
        root = hessian_root(loss, point.coef, features)
        model = RootModel(root, l2[:, terms].ravel(), noise, for_steps=True)
        return Rooted(model, terms, second + l2)
