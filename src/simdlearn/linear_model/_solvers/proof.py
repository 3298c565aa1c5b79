"""Finding probabilities for the rows that make the bound of `_bound` small.

The model's own will do where the penalty can answer for the whole gradient. Otherwise they are
tilted, as a Newton step would tilt them, in the terms whose gradient the penalty cannot answer for.
"""

from collections.abc import Iterator
from functools import partial
from math import log10
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ..._core.threads import serial_blas
from .._loss.loss import Evaluation, LocalLoss, LogisticLoss
from .._loss.scored_rows import ScoredRows
from .bound import Certificate, fade_level, sum_rounding
from .l1.active_set import minimise_dense_model
from .objective import Penalty, Point, Progress, evaluate
from .quasi_newton.curvature import Blocks
from .quasi_newton.planner import ENTRY_COST, FACTOR_COST, STEP_COST, SturdyPlanner, largest_model
from .quasi_newton.root_model import RootModel, hessian_root, pivots

# A sample for a tilt has at least this many rows a term, and this many times what seems enough.
ROWS_PER_TERM, SAMPLE_MARGIN = 10, 3
# More rows make a failure rarer, and may cost this share of a pass in any case.
PASS_SHARE = 0.2
# Choosing among so few would cost more than tilting them all.
FEW_COEFFICIENTS = 128
# A curvature below this share of the objective is too small to hold a coefficient in place.
SATURATED = 1e-11
# In counting directions, a unit column this near to the span of the others adds none.
NULL_PIVOT = 1e-11
# An intercept that gives its class no probability at all.
EXCLUDED = -1e300


class Tilt(NamedTuple):
    """A plan for a proof."""

    features: np.ndarray
    share: float  # of the rows
    divergence: float  # that it can bear, relative to the objective
    cost: float


class Prover:
    """Bounds the relative gap of one problem, or the largest of a stack's, at the least cost."""

    def __init__(self, loss: LogisticLoss, penalty: Penalty, allowed: float) -> None:
        self.loss, self.penalty, self.allowed = loss, penalty, allowed
        self.free_intercept = penalty.frees_intercept(loss)
        self.sturdy = False  # whether to tilt by a root of the Hessian
        self.n_failures = 0  # of tilts that had all the rows, or could not be afforded at any price
        self.met_dependence = False  # whether a tilt's Hessian was singular
        self._second_moment: Any = None  # the latest seen, for planning
        self._first_estimate = 0.0
        self._looseness = 1.0  # of the last plain bound, beyond what was expected
        self._more_rows = 1.0
        self._divergence = 0.0  # of the last tilt, relative to the objective
        self._next_review = 0.0  # the work from which a tilt is considered again

    def observe(self, progress: Progress) -> None:
        self._first_estimate = self._first_estimate or progress.estimate
        if progress.point.sums.second_moment is not None:
            self._second_moment = progress.point.sums.second_moment

    def attempt(self, progress: Progress, at_any_price: bool) -> float:
        """A bound, which is infinite if more steps are the cheaper way to one."""
        point, estimate, work = progress
        gap = np.inf
        expected = max(self._untilted(own).charges().sum() for _, own in self._problems(point))
        needs_pass = self.free_intercept and point.sums.second_moment is None
        if expected * self._looseness <= self.allowed and not (
            needs_pass and self._tilts_cheaply(point, estimate)
        ):
            gap = self.plain_gap(point)
            self._looseness = min(2 * gap / expected, 1e3)
        if gap <= self.allowed or not (at_any_price or work >= self._next_review):
            return gap
        self._next_review, self._divergence = 1.05 * work, 0.0
        for _ in range(2):  # the second knows the first's divergence, and so what it must not omit
            tilt = self._plan(point, estimate)
            if not at_any_price and self._steps_are_cheaper(progress, tilt, expected):
                break
            if len(tilt.features) > largest_model(self.loss):
                self.n_failures += expected == np.inf
                break
            coef, certify = self._without_absent_classes(point.coef), partial(self._tilted, tilt)
            gap = min(gap, self._proved(point, coef, certify, self._leaves_out(tilt)))
            if gap <= self.allowed:
                break
            self._next_review = work + tilt.cost / 4
            if not (self._leaves_out(tilt) and tilt.divergence < self._divergence < self.allowed):
                self.n_failures += tilt.share == 1
                self.sturdy |= tilt.share == 1 and self.met_dependence and not self.loss.stacked
                self._more_rows *= 5
                break
        return gap

    def _tilts_cheaply(self, point: Point, estimate: float) -> bool:
        few = self._has_few_coefficients() and self._more_rows == 1
        return few and self._plan(point, estimate).cost < self.loss.pass_cost()

    def _has_few_coefficients(self) -> bool:
        loss = self.loss
        return loss.n_features * (loss.n_scores if loss.softmax else 1) <= FEW_COEFFICIENTS

    def _steps_are_cheaper(self, progress: Progress, tilt: Tilt, plain: float) -> bool:
        """Whether they would sooner reach a plain bound, or a smaller tilt. The longer they fail
        to, the dearer they look."""
        point, estimate, work = progress
        step = self.loss.pass_cost() + STEP_COST
        tenfold = (work + step) / max(log10(self._first_estimate / max(estimate, 1e-30) + 1), 1)
        needed = log10(max(plain * self._looseness / self.allowed, 1))
        # Under a pure L1 term, the plain bound falls only as the root of the gap.
        if tilt.cost > max(tenfold * needed * (1 if self.penalty.l2[0] else 2), step):
            return True
        saving = tilt.cost - 2 * tenfold
        return saving > 0 and self._plan(point, estimate, 0.01).cost < saving

    def gap_of(self, coef: np.ndarray) -> float:
        """The bound for coefficients that no solver is about to improve."""
        with serial_blas, np.errstate(all="ignore"):
            progress = Progress(evaluate(self.loss, self.penalty, coef, True), self.allowed, 0)
            self.observe(progress)
            return self.attempt(progress, at_any_price=True)

    def plain_gap(self, point: Point) -> float:
        """The bound that needs no Hessian of the features."""
        coef = self._without_absent_classes(point.coef)
        if self.free_intercept and self.loss.softmax and point.sums.second_moment is None:
            # The pass for the moments may as well leave less for the intercepts' tilt to do.
            step, _ = self._intercept_step(point.coef, point.gradient[:, -1])
            coef = coef.copy()
            coef[:, -1] += step if np.ptp(step) <= 1 else 0
        return self._proved(point, coef, self._with_balanced_intercepts, self.free_intercept)

    def finds_separation(self, point: Point) -> bool:
        """Whether some direction changes the scores of saturated rows and of no others. Without a
        penalty, nothing stops the coefficients along it."""
        loss, least = self.loss, SATURATED * point.value
        if not loss.reduce(point.coef, partial(_count_saturated, least), add):
            return False
        # The rows of a class that has no weight are no reason to move its scores.
        nowhere = self._without_absent_classes(np.zeros(point.coef.shape))
        every, coef = np.arange(loss.n_features), self._without_absent_classes(point.coef)
        held, possible = (pivots(hessian_root(loss, w, every, 0, least)) for w in (coef, nowhere))
        return bool((held > NULL_PIVOT).sum() < (possible > NULL_PIVOT).sum())

    def _without_absent_classes(self, coef: np.ndarray) -> np.ndarray:
        """A class without weight has its best intercept at minus infinity."""
        totals = self.loss.class_totals
        if totals.all() or not (self.free_intercept and self.loss.softmax):
            return coef
        coef = coef.copy()
        coef[totals == 0, -1] = EXCLUDED
        return coef

    def _proved(self, point: Point, coef: np.ndarray, certify: Any, moments: bool) -> float:
        """The bound for `point`, by the one that `certify` finds at `coef`, which is no worse."""
        limit = point
        if coef is not point.coef or (moments and point.sums.second_moment is None):
            limit = evaluate(self.loss, self.penalty, coef, moments)
        gap = max(certify(coef, k, own) for k, own in self._problems(limit))
        return gap + (1 + gap) * abs(point.value / limit.value - 1) if gap < np.inf else np.inf

    def _problems(self, point: Point) -> Iterator[tuple[int | None, Point]]:
        """The point, or each score of a stack with a lower bound on its own objective."""
        loss = self.loss
        if not (isinstance(loss, LocalLoss) and loss.stacked):
            yield None, point
            return
        rows: Any = loss.scored(point.coef)
        arrays: Any = point.coef, point.gradient, *point.sums[1:]
        # No row's error exceeds its cross-entropy.
        for k, least in enumerate(np.vecdot(rows.weights, np.abs(rows.errors))):
            coef, gradient, *sums = (part[k : k + 1] for part in arrays if part is not None)
            value = least + self.penalty.value(coef)
            yield k, Point(coef, value, gradient, Evaluation(least, *sums))

    def _untilted(self, point: Point, divergence: float = 0) -> Certificate:
        """As if a free intercept were balanced already."""
        certificate = Certificate(point.coef, point.gradient, point.value, self.penalty, divergence)
        if self.free_intercept:
            certificate.gradient[:, -1] = 0
        return certificate

    def _with_balanced_intercepts(self, coef: np.ndarray, _: Any, point: Point) -> float:
        if not self.free_intercept:
            return self._untilted(point).gap()
        slopes, (_, _, first, second) = point.gradient[:, -1], point.sums
        if not self.loss.softmax:  # each probability moves by step p (1 - p)
            step = -slopes[0] / second[0, -1]
            certificate = self._untilted(point, -step * slopes[0])
            certificate.gradient[0, :-1] += step * first[0, :-1]
            return certificate.gap() if abs(step) <= 1 else np.inf
        step, hessian = self._intercept_step(coef, slopes)
        divergence, width = abs(step @ hessian @ step), np.ptp(step)
        certificate = self._untilted(point, divergence)
        certificate.doubt[:] = np.sqrt(second * np.minimum(divergence, width**2 * second[:, -1:]))
        certificate.gradient[:, -1] = slopes + hessian @ step
        certificate.doubt[:, -1] = -sum_rounding(self.loss.n_rows) * point.value
        return certificate.gap() if width <= 1 else np.inf

    def _intercept_step(self, coef: np.ndarray, slopes: np.ndarray) -> tuple[Any, np.ndarray]:
        hessian = self.loss.reduce(coef, ScoredRows.intercept_hessian, add)
        blocks = _factorised(hessian, (-1, 1), Penalty(None, np.zeros(1)))
        return -blocks.solve(slopes[None, :, None]).ravel(), hessian

    def _leaves_out(self, tilt: Tilt) -> bool:
        return len(tilt.features) < self.loss.n_features

    def _plan(self, point: Point, estimate: float, shrinkage: float = 1) -> Tilt:
        """The features whose charges would spoil the bound, and enough rows to tilt them, once the
        gap has shrunk by this factor."""
        loss, p = self.loss, self.loss.n_features
        n_pairs = loss.n_scores * (loss.n_scores - 1) // 2 if loss.softmax else 1
        # A share of the rows needs a divergence of 2 estimate / share, and more if they fade.
        fading = max(1, 3 * loss.n_rows * n_pairs * fade_level(1, self.allowed))
        needed = 2 * estimate * shrinkage * fading * SAMPLE_MARGIN * self._more_rows
        share = 1 if self.sturdy else min(needed / self.allowed, 1)
        divergence = max(min(needed / share, self.allowed) if share else 0, 2 * self._divergence)
        features = np.arange(p)
        if not self._has_few_coefficients():
            if self._second_moment is None:
                self._second_moment = loss.evaluate(point.coef, True).second_moment
            charges = np.zeros(p)
            for k, own in self._problems(point):
                certificate = self._untilted(own)
                second = self._second_moment[slice(None) if k is None else k]
                certificate.doubt[:] = np.sqrt(divergence * own.value * second)
                charges = np.maximum(charges, certificate.charges()[:p])
            rising = np.append(np.sort(charges), np.inf)
            features = np.flatnonzero(
                charges >= rising[np.argmax(rising.cumsum() > self.allowed / 2)]
            )
        if p / 2 < len(features) and p <= largest_model(loss):  # which saves a copy and a pass
            features = np.arange(p)
        n_terms = len(features) + 1
        fixed, per_row = loss.hessian_cost(True)
        n_rows = max(ROWS_PER_TERM * n_terms, PASS_SHARE * loss.pass_cost() / per_row)
        share = max(share, self._more_rows * n_rows / loss.n_rows)
        share = 1 if share > 0.5 else share
        part, size = n_terms / (p + 1), n_terms * (loss.n_scores if loss.softmax else 1)
        cost = fixed * part**2 + share * loss.n_rows * per_row * part**1.5
        cost += size**2 * (FACTOR_COST * size + 2 * ENTRY_COST) + 2 * loss.pass_cost() * (part < 1)
        cost = SturdyPlanner.cost(loss, len(features)) if self.sturdy else cost
        return Tilt(features, share, divergence, cost)

    def _tilted(self, tilt: Tilt, coef: np.ndarray, score: int | None, point: Point) -> float:
        loss, terms = self.loss, self.loss.terms_of(tilt.features)
        if not len(terms):
            return self._untilted(point).gap()
        penalty, fade = self.penalty.of_terms(terms), fade_level(point.value, self.allowed)
        own = point.coef[:, terms], point.gradient[:, terms]
        if self.sturdy:
            root = hessian_root(loss, coef, tilt.features, fade)
            inner = _tilt_by_root(root, *own, point.value, penalty, loss.n_rows)
            self.met_dependence, feasible = True, inner.divergence <= fade / 2
        else:
            B = loss.reduce(coef, partial(_minorant, tilt[:2], fade, score), add)
            inner, feasible = self._tilt_by_hessian(B, *own, point.value, penalty)
        self._divergence = inner.divergence / point.value
        whole = self._untilted(point, inner.divergence)
        if self._leaves_out(tilt):  # by the Cauchy-Schwarz inequality
            whole.doubt[:] = np.sqrt(abs(inner.divergence) * point.sums.second_moment)
        whole.gradient[:, terms], whole.doubt[:, terms] = inner.gradient, inner.doubt
        return whole.gap() if feasible else np.inf

    def _tilt_by_hessian(
        self, B: np.ndarray, coef: np.ndarray, gradient: np.ndarray, value: float, penalty: Penalty
    ) -> tuple[Certificate, bool]:
        def tilted(regular: bool) -> tuple[Certificate, bool]:
            certificate = Certificate(coef, gradient, value, penalty)
            fade = fade_level(value, self.allowed)
            return certificate, certificate.tilt(B, step, self.loss.n_rows, fade, regular)

        if penalty.l1 is not None:
            l1, l2 = (np.tile(part, len(coef)) for part in (penalty.l1, penalty.l2))
            step = minimise_dense_model(B + np.diag(l2), gradient.ravel(), coef.ravel(), l1)
            certificate, feasible = tilted(regular=False)  # which usually spares a factorisation
            if certificate.gap() < self.allowed / 2:
                return certificate, feasible
        blocks = _factorised(B, coef.shape, penalty)
        self.met_dependence = blocks.damped or not B.diagonal().all()
        if penalty.l1 is None:
            step = -blocks.solve(gradient[None]).ravel()
        return tilted(not blocks.damped)


def _minorant(plan: tuple, fade: float, score: int | None, rows: ScoredRows) -> np.ndarray:
    features, share = plan
    rows = rows if score is None else rows.of_score(score)
    return rows.of_features(features).hessian(int(share * len(rows.labels)) + 1, fade)


def _count_saturated(least: float, rows: ScoredRows) -> Any:
    """Of rows with weight, those with a curvature that may be below `least`."""
    weights = 1 if rows.weights is None else rows.weights
    return np.count_nonzero(
        (weights * np.abs(rows.errors).min(axis=0) ** 2 <= least) & (weights > 0)
    )


def _factorised(B: np.ndarray, shape: tuple[int, ...], penalty: Penalty) -> Blocks:
    """B plus the L2 term, for coefficients of this shape."""
    smooth = penalty._replace(l1=None)
    return Blocks(B[None].copy(), B.diagonal().reshape(shape), smooth, exact=True)


def _tilt_by_root(
    R: np.ndarray,
    coef: np.ndarray,
    gradient: np.ndarray,
    value: float,
    penalty: Penalty,
    n_rows: int,
) -> Certificate:
    """A tilt is also given by any y: the gradient gains R'y, and the divergence is at most y.y."""
    rounding, lengths = sum_rounding(n_rows), np.linalg.norm(R, axis=0)
    noise, l2 = rounding * value**0.5, np.tile(penalty.l2, len(coef))
    l1 = 0 * l2 if penalty.l1 is None else np.tile(penalty.l1, len(coef))
    model = RootModel(R, l2, noise / 2)
    if penalty.l1 is None:
        _, y = model.minimise(gradient.ravel())
    else:
        _, y = model.minimise_with_l1(gradient.ravel(), coef.ravel(), l1)
    # What rounding in the gradient could hide along each valley, given its depth or the L1 term.
    # Columns that differ by no more than rounding count as equal, and so make no valley.
    errors, depths = noise * lengths, pivots(R)
    risks = np.fmin(errors**2 / ((depths * lengths) ** 2 + l2), 2 * value * errors / l1)
    divergence = y @ y + risks[depths > rounding].sum()
    tilted = gradient + (y @ R).reshape(coef.shape)
    certificate = Certificate(coef, tilted, value, penalty, divergence)
    certificate.doubt[:] = -errors.reshape(coef.shape)
    return certificate
