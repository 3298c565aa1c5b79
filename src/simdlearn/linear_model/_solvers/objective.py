"""What every solver minimises, and the record of its progress.

Coefficients have one row a score and one column a term: the features, then the intercept.
"""

from collections.abc import Callable
from copy import copy
from enum import Enum
from math import log
from typing import NamedTuple

import numpy as np

from .._loss.loss import Evaluation, LogisticLoss
from .bound import PROMISED_GAP

# A proved bound may be this many times the gap that steps aim at, and need not be below the floor.
BOUND_MARGIN, LEAST_BOUND = 100, 1e-11
# The relative error of a summed objective. No smaller gain can be seen in its value.
ROUNDING = 2e-15
# The share of the total weight that an absent class starts from.
ABSENT_SHARE = 1e-12


class Penalty(NamedTuple):
    """The sum over terms of `l1 |w| + l2 w^2 / 2`, which is added to the weighted cross-entropy."""

    l1: np.ndarray | None
    l2: np.ndarray

    def value(self, coef: np.ndarray) -> float:
        total = np.vdot(self.l2 * coef, coef) / 2
        return float(total if self.l1 is None else total + (np.abs(coef) @ self.l1).sum())

    def vanishes(self) -> bool:
        return self.l1 is None and not self.l2[0]

    def frees_intercept(self, loss: LogisticLoss) -> bool:
        return loss.fit_intercept and not self.l2[-1] and (self.l1 is None or not self.l1[-1])

    def scaled(self, factor: float) -> "Penalty":
        return Penalty(None if self.l1 is None else self.l1 * factor, self.l2 * factor)

    def of_terms(self, terms: np.ndarray) -> "Penalty":
        return Penalty(None if self.l1 is None else self.l1[terms], self.l2[terms])


class Point(NamedTuple):
    coef: np.ndarray
    value: float
    gradient: np.ndarray  # of everything but the L1 term
    sums: Evaluation
    rough: bool = False  # if so it has float32's errors, and may guide a step but not a proof


def evaluate(
    loss: LogisticLoss, penalty: Penalty, coef: np.ndarray, moments: bool, rough: bool = False
) -> Point:
    sums = loss.evaluate_roughly(coef, moments) if rough else loss.evaluate(coef, moments)
    return penalised(penalty, coef, sums, rough)


def penalised(penalty: Penalty, coef: np.ndarray, sums: Evaluation, rough: bool) -> Point:
    value, gradient = sums.loss + penalty.value(coef), sums.gradient + penalty.l2 * coef
    return Point(coef, value, gradient, sums, rough)


def null_intercepts(class_totals: np.ndarray) -> list[float]:
    """The best intercepts for a model that ignores the features."""
    totals = class_totals.tolist()
    least = ABSENT_SHARE * min(filter(None, totals))
    logs = [log(total or least) for total in totals]
    mean = sum(logs) / len(logs)
    return [logs[1] - logs[0]] if len(logs) == 2 else [value - mean for value in logs]


def least_penalised(coef: np.ndarray, penalty: Penalty) -> np.ndarray:
    """The same softmax, with each term moved in all classes alike to where its penalty is least.

    In a column of huge values, the gradient's rounding would hide so weak a pull from any solver.
    """
    assert penalty.l1 is not None
    coef, used = coef.copy(), np.flatnonzero(coef.any(axis=0) & (penalty.l1 > 0))
    w, l1, l2 = coef[:, used], penalty.l1[used], penalty.l2[used]
    # The least of each smooth piece. The true one is the median of these and the kinks between.
    balance = np.arange(-len(w), len(w) + 1, 2)[:, None] / len(w)
    pieces = w.mean(axis=0) + balance * l1 / l2 if l2.all() else np.sign(balance) * 1e300 + 0 * l1
    coef[:, used] -= np.median(np.vstack([w, pieces]), axis=0)
    return coef


class Goal(NamedTuple):
    """Relative gaps."""

    aim: float  # for a solver's estimate
    allowed: float  # for the proof; infinite if the answer is only a start for more work

    @classmethod
    def of(cls, tol: float) -> "Goal":
        return cls(tol**2, min(max(BOUND_MARGIN * tol**2, LEAST_BOUND), 1.0))

    @property
    def acceptable(self) -> float:
        """If no step can be found."""
        return max(self.allowed, PROMISED_GAP)


class Status(Enum):
    CONVERGED = 0
    OUT_OF_ITERATIONS = 1
    STALLED = 2
    SEPARATED = 3
    TOO_LARGE = 4
    ONE_CLASS = 5


class Progress(NamedTuple):
    point: Point
    estimate: float  # of the relative gap, which may be far too low
    work: float  # so far, in the nanoseconds of the loss's costs


class Solution(NamedTuple):
    coef: np.ndarray
    status: Status
    gap: float  # a proved bound on (objective - minimum) / minimum


class Trace:
    """The objective after each iteration, the limit on their number, and who is told of them."""

    def __init__(
        self, max_iter: int, observer: Callable[[np.ndarray, float], None] | None = None
    ) -> None:
        self.max_iter = max_iter
        self.observer = observer
        self.values: list[float] = []
        self.pending: list[float] = []  # after each step of an unfinished iteration

    def exhausted(self) -> bool:
        return len(self.values) >= self.max_iter

    def record(self, coef: np.ndarray, value: float) -> None:
        self.values.append(value)
        self.pending.clear()
        if self.observer is not None:
            self.observer(coef, value)

    def through(self, expand: Callable[[np.ndarray], np.ndarray]) -> "Trace":
        """The same record, for a reduced problem whose coefficients `expand` maps to ours."""
        observer, inner = self.observer, copy(self)
        inner.observer = observer and (lambda w, value: observer(expand(w), value))
        return inner
