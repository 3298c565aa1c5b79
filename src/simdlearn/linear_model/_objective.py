"""What every solver minimises, and the record of its progress.

Coefficients have one row a score and one column a term: the features, then the intercept.
"""

from collections.abc import Callable
from enum import Enum
from math import log
from typing import NamedTuple

import numpy as np

from .._matrix.logistic import Evaluation, LogisticLoss

# A proved bound on the gap may be this many times the accuracy that is asked of an estimate.
BOUND_MARGIN = 30
# Where rows are saturated, curvature vanishes, and a model with an L1 term has no useful minimum.
# So no term's curvature counts as less than this times its squared gradient over the objective.
L1_DAMPING = 0.5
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

    def scaled(self, factor: float) -> "Penalty":
        return Penalty(None if self.l1 is None else self.l1 * factor, self.l2 * factor)

    def of_terms(self, terms: np.ndarray) -> "Penalty":
        return Penalty(None if self.l1 is None else self.l1[terms], self.l2[terms])


class Point(NamedTuple):
    coef: np.ndarray
    value: float
    gradient: np.ndarray  # of everything but the L1 term
    sums: Evaluation


def evaluate(loss: LogisticLoss, penalty: Penalty, coef: np.ndarray, moments: bool) -> Point:
    sums = loss.evaluate(coef, moments)
    return Point(coef, sums.loss + penalty.value(coef), sums.gradient + penalty.l2 * coef, sums)


def null_intercepts(class_totals: np.ndarray) -> list[float]:
    """The best intercepts for a model that ignores the features."""
    totals = class_totals.tolist()
    least = ABSENT_SHARE * min(filter(None, totals))
    logs = [log(total or least) for total in totals]
    mean = sum(logs) / len(logs)
    return [logs[1] - logs[0]] if len(logs) == 2 else [value - mean for value in logs]


def soft_threshold(values: np.ndarray, amount: np.ndarray) -> np.ndarray:
    return values - np.clip(values, -amount, amount)


def least_gradient(point: Point, penalty: Penalty) -> np.ndarray:
    """The subgradient nearest to zero, which vanishes exactly at the optimum."""
    if penalty.l1 is None:
        return point.gradient
    at_zero = soft_threshold(point.gradient, penalty.l1)
    return np.where(point.coef, point.gradient + penalty.l1 * np.sign(point.coef), at_zero)


class Status(Enum):
    CONVERGED = 0
    OUT_OF_ITERATIONS = 1
    STALLED = 2
    SEPARATED = 3


Solution = tuple[np.ndarray, Status]


class Trace:
    """The objective after each iteration, the limit on their number, and who is told of them."""

    def __init__(
        self, max_iter: int, observer: Callable[[np.ndarray, float], None] | None = None
    ) -> None:
        self.max_iter = max_iter
        self.observer = observer
        self.values: list[float] = []

    def exhausted(self) -> bool:
        return len(self.values) >= self.max_iter

    def record(self, coef: np.ndarray, value: float) -> None:
        self.values.append(value)
        if self.observer is not None:
            self.observer(coef, value)

    def through(self, expand: Callable[[np.ndarray], np.ndarray]) -> "Trace":
        """The same record, for a reduced problem whose coefficients `expand` maps to ours."""
        observer = self.observer
        inner = Trace(self.max_iter, observer and (lambda w, value: observer(expand(w), value)))
        inner.values = self.values
        return inner
