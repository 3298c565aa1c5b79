"""Approximations of the objective's Hessian, and the choice of how much to spend on one."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from .._matrix.logistic import LogisticLoss
from ._objective import L1_DAMPING, Penalty, Point, least_gradient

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
# Nanoseconds to minimise an L1 model, for each squared nonzero coefficient.
LASSO_COST = 40.0
# To confirm an L1 optimum, a coupled Hessian may cost this many budgets, or this many nanoseconds.
COUPLING_FACTOR, CHEAP_COST = 4, 3e7
# Of the steps left at the present rate, what a new approximation might save.
SAVED_SHARE = 0.5
# A sampled diagonal entry that is off by more than this factor is not just noise.
GROSS_ERROR = 1.5
# A pivot of the unit-diagonal Hessian below this is rounding error.
SMALLEST_PIVOT = 1e-13


class Diagonal:
    """Each feature's curvature about its own weighted mean, which uncouples the intercept."""

    exact = damped = False

    def __init__(self, loss: LogisticLoss, penalty: Penalty, point: Point) -> None:
        first, second = point.sums.first_moment, point.sums.second_moment
        self.diagonal = second + penalty.l2
        self.means = None
        variances = self.diagonal
        if loss.fit_intercept:
            self.means = first / np.maximum(self.diagonal[:, -1:], np.finfo(float).tiny)
            self.means[:, -1] = 0
            variances = np.maximum(variances - self.means * first, SMALLEST_PIVOT * variances)
        self.inverse = reciprocal(variances)
        self.blocks = variances.reshape(-1, 1, 1)
        if self.means is not None:  # the intercept's curvature is all in `factors`
            variances[:, -1] *= SMALLEST_PIVOT

    def factors(self) -> np.ndarray:
        """The rows F, one a score, for which this approximation is `blocks` + F'F."""
        n_scores, n_terms = self.diagonal.shape
        if self.means is None:
            return np.empty((0, n_scores * n_terms))
        rows = np.zeros((n_scores, n_scores, n_terms))
        own = np.einsum("kkj->kj", rows)
        own[:] = self.means
        own[:, -1] = 1
        own *= np.sqrt(self.diagonal[:, -1:])
        return rows.reshape(n_scores, -1)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        if self.means is None:
            return vector * self.inverse
        result = self.means * -vector[:, -1:]
        result += vector
        result *= self.inverse
        result[:, -1] -= np.vecdot(self.means, result)
        return result


class Plan(NamedTuple):
    n_rows: int  # sampled for the Hessian; none for the diagonal alone
    coupled: bool  # whether it holds all the ties between scores, if there are any
    cost: float


class Blocks:
    """A dense Hessian for each score, or one for all, from a sample of rows."""

    damped = False  # if so, it overstates the curvature of the flattest directions

    def __init__(
        self, blocks: np.ndarray, true_diagonal: np.ndarray, penalty: Penalty, exact: bool
    ) -> None:
        self.blocks, self.diagonal, self.exact = blocks, true_diagonal + penalty.l2, exact
        diagonals = np.einsum("kii->ki", blocks)
        known = self.diagonal.reshape(diagonals.shape)
        diagonals += np.resize(penalty.l2, diagonals.shape)
        # The true diagonal shows where the sample missed rare values or overweighted them. Only
        # gross errors are mended, since any change blurs the directions of least curvature.
        scale = np.maximum(diagonals * reciprocal(known) / GROSS_ERROR, 1) ** -0.5
        np.maximum(diagonals, known / GROSS_ERROR, out=diagonals)
        if penalty.l1 is None:
            self.scale = np.sqrt(reciprocal(known))
            scale *= self.scale
        blocks *= scale[:, :, None]
        blocks *= scale[:, None, :]
        if penalty.l1 is not None:
            return
        diagonals[self.scale == 0] = 1
        if len(blocks) < len(true_diagonal):
            self._stiffen_common_shift(blocks[0])
        self.triangles, dampings = zip(*map(factorise, blocks), strict=True)
        self.damped = any(dampings)

    def _stiffen_common_shift(self, block: np.ndarray) -> None:
        """The loss ignores a shift common to all classes, and no step takes one."""
        n_scores, n_terms = self.diagonal.shape
        roots = np.sqrt(self.diagonal.min(axis=0) / n_scores) * self.scale.reshape(n_scores, -1)
        same_term = np.einsum("kjlj->klj", block.reshape(n_scores, n_terms, n_scores, n_terms))
        same_term += roots[:, None] * roots

    def solve(self, vector: np.ndarray) -> np.ndarray:
        result = vector.reshape(self.scale.shape) * self.scale
        for factor, part in zip(self.triangles, result, strict=True):
            part[:] = blas.dtrsv(factor, blas.dtrsv(factor, part, lower=1), lower=1, trans=1)
        result *= self.scale
        return result.reshape(vector.shape)


Curvature = Diagonal | Blocks


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and zero for a term that has no curvature."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 1e-300)


def factorise(block: np.ndarray) -> tuple[np.ndarray, float]:
    """The Cholesky factor, in place, and the least damping of the diagonal that it took."""
    diagonal, damping = block.diagonal().copy(), 0.0
    while True:
        factor, failed = lapack.dpotrf(block.T, lower=1, overwrite_a=1, clean=0)
        if not failed and factor.diagonal().min() ** 2 > SMALLEST_PIVOT:
            return factor, damping
        damping = 30 * (damping or SMALLEST_PIVOT)
        if damping > 1e6:
            raise ValueError("Input X contains a value too large to compute with.")
        block[:] = np.tril(block, -1) + np.tril(block, -1).T  # LAPACK left this triangle alone
        np.fill_diagonal(block, diagonal + damping)


def _damped(penalty: Penalty, point: Point) -> Penalty:
    if penalty.l1 is None:
        return penalty
    floor = L1_DAMPING * least_gradient(point, penalty) ** 2 / point.value
    return penalty._replace(l2=np.maximum(penalty.l2, floor - point.sums.second_moment))


def hessian_room(loss: LogisticLoss) -> float:
    """The most entries that a dense approximation may have."""
    return max(ALWAYS_ALLOWED_ENTRIES, loss.n_stored / 8)


class Planner:
    """Spends about as much on curvature as on steps.

    Nobody knows beforehand how hard a problem is. Each new approximation therefore costs a share
    of the work so far: an easy problem ends on a cheap one, a hard one soon earns the exact
    Hessian, and neither pays more than a small multiple of the best plan in hindsight.
    """

    # Of the work so far, what a new approximation may cost.
    SHARE = 0.5

    def __init__(self, loss: LogisticLoss, remember: bool = False) -> None:
        self.loss, self.remember = loss, remember
        self.remembered: tuple[np.ndarray, np.ndarray] | None = None
        self.step_cost = loss.pass_cost() + STEP_COST + 10.0 * loss.n_scores * loss.n_terms
        self.has_l1 = False
        self.spent = 0.0
        self.spent_at_build = 0.0
        self.plan = Plan(0, False, self.step_cost)

    def _dense_plan(self, coupled: bool, min_rows: int, budget: float) -> Plan | None:
        loss = self.loss
        n_blocks = 1 if coupled and loss.softmax else loss.n_scores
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
        plan = plan or self._dense_plan(not softmax, MIN_ROWS_PER_TERM * n_terms, budget)
        return plan or Plan(0, False, self.step_cost)

    def _budget(self, n_steps: int = 0) -> float:
        spent = self.spent + n_steps * self.step_cost
        return max(self.SHARE * spent, self.step_cost + 3 * STEP_COST)

    def announce(self, n_steps: int) -> None:
        """Tell the loss what `build` will ask of it after this many more steps."""
        self.loss.expect_hessian(*self._best_plan(self._budget(n_steps))[:2])

    def count_step(self) -> None:
        self.spent += self.step_cost

    def count_lasso_model(self, n_nonzero: int) -> None:
        self.spent += LASSO_COST * n_nonzero**2

    def is_due(self, steps_left: float) -> bool:
        """Whether the steps since the last approximation, with the next, have paid for another,
        and those still to come could repay it."""
        steps = self.spent - self.spent_at_build + self.step_cost
        plan = self._best_plan(self._budget())
        if plan.cost > SAVED_SHARE * steps_left * self.step_cost:
            return False
        # Secants mend an L1 model poorly, so once the exact Hessian is earned it is kept fresh.
        eager = self.has_l1 and plan.coupled and plan.n_rows == self.loss.n_rows
        return steps >= self.SHARE * max(plan.cost, 0 if eager else self.spent_at_build)

    def insist_on_better(self) -> bool:
        """Raise the budget until it buys a better approximation, if there is one."""

        def rank(plan: Plan) -> tuple[bool, int]:
            return plan.coupled, plan.n_rows

        if rank(self._best_plan(np.inf)) <= rank(self.plan):
            return False
        self.spent = max(self.spent, 4 * self.plan.cost / self.SHARE)
        while rank(self._best_plan(self._budget())) <= rank(self.plan):
            self.spent *= 1.5
        return True

    def insist_on_coupled(self) -> bool:
        """Raise the budget until it couples the classes, if that is cheap or nearly earned."""
        if not self._best_plan(max(COUPLING_FACTOR * self._budget(), CHEAP_COST)).coupled:
            return False
        while not self._best_plan(self._budget()).coupled:
            self.spent *= 1.5
        return True

    def build(self, penalty: Penalty, point: Point) -> Curvature:
        self.plan = self._best_plan(self._budget())
        self.spent += self.plan.cost
        self.spent_at_build = self.spent
        n_rows, coupled, _ = self.plan
        penalty = _damped(penalty, point)
        if not n_rows:
            return Diagonal(self.loss, penalty, point)
        self.remembered = None
        blocks = self.loss.hessian(point.coef, n_rows, coupled)
        if self.remember:
            self.remembered = blocks.copy(), point.sums.second_moment
        exact = coupled and n_rows == self.loss.n_rows
        return Blocks(blocks, point.sums.second_moment, penalty, exact)

    def resume(self, penalty: Penalty, point: Point) -> Blocks | None:
        """Begin a fit, with the last one's Hessian if it was kept, and the budget for another."""
        self.has_l1 = penalty.l1 is not None
        if self.remembered is None:
            self.spent = 0.0
            return None
        self.spent = self.spent_at_build = self.plan.cost / self.SHARE
        blocks, diagonal = self.remembered
        return Blocks(blocks.copy(), diagonal, _damped(penalty, point), exact=False)
