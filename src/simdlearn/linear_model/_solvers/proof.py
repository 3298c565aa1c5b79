"""When to try a proof, and which: each is weighed against the steps that would spare it."""

from math import log10
from typing import Any, NamedTuple

import numpy as np

from ..._core.threads import serial_blas
from .._loss.loss import LogisticLoss
from .bound import fade_level
from .certifier import Certifier, Tilt
from .objective import Penalty, Point, Progress, evaluate
from .quasi_newton.planner import ENTRY_COST, FACTOR_COST, STEP_COST, SturdyPlanner, largest_model

# A sample for a tilt has at least this many rows a term, and this many times what seems enough.
ROWS_PER_TERM, SAMPLE_MARGIN = 10, 3
# More rows make a failure rarer, and may cost this share of a pass in any case.
PASS_SHARE = 0.2
# Choosing among so few would cost more than tilting them all.
FEW_COEFFICIENTS = 128


class Offer(NamedTuple):
    tilt: Tilt
    divergence: float  # that it can bear, relative to the objective
    cost: float


class Prover:
    point: Point  # of the last attempt: the solver's own, unless that was rough

    def __init__(self, loss: LogisticLoss, penalty: Penalty, allowed: float) -> None:
        self.loss, self.penalty, self.allowed = loss, penalty, allowed
        self.certifier = Certifier(loss, penalty, allowed)
        self.by_root = False  # of the Hessian, which is dearer than the Hessian and sturdier
        self.n_failures = 0  # of tilts that had all the rows, or could not be afforded at any price
        self._second_moment: Any = None  # the latest seen, for planning
        self._first_estimate = 0.0
        self._looseness = 1.0  # of the last plain bound, beyond what was expected
        self.n_tilts = 0
        self._more_rows = 1.0
        self._next_review = 0.0  # the work from which a tilt is considered again

    def observe(self, progress: Progress) -> None:
        self._first_estimate = self._first_estimate or progress.estimate
        if progress.point.sums.second_moment is not None:
            self._second_moment = progress.point.sums.second_moment

    def attempt(self, progress: Progress, at_any_price: bool) -> float:
        """A bound for `self.point`, which is infinite if more steps are the cheaper way to one."""
        self.point, estimate, work = progress
        point, gap = self.point, np.inf
        expected = max(
            self.certifier.untilted(own).charges().sum()
            for _, own in self.certifier.problems(point)
        )
        needs_pass = self.certifier.free_intercept and point.sums.second_moment is None
        if expected * self._looseness <= self.allowed and not (
            needs_pass and self._tilts_cheaply(point, estimate)
        ):
            gap = self.certifier.plain_gap(self._exact_point())
            self._looseness = min(2 * gap / expected, 1e3)
        if gap <= self.allowed or not (at_any_price or work >= self._next_review):
            return gap
        self._next_review, self.certifier.divergence = 1.05 * work, 0.0
        for _ in range(2):  # the second knows the first's divergence, and so what it must not omit
            tilt, bearable, cost = self._plan(point, estimate)
            if not at_any_price and self._steps_are_cheaper(progress, cost, expected):
                break
            if len(tilt.features) > largest_model(self.loss):
                self.n_failures += at_any_price or expected == np.inf
                break
            self.n_tilts += 1
            gap = min(gap, self.certifier.tilted_gap(self._exact_point(), tilt))
            if gap <= self.allowed:
                break
            self._next_review = work + cost / 4
            if not (tilt.omits_features and bearable < self.certifier.divergence < self.allowed):
                self.n_failures += tilt.share == 1
                singular = tilt.share == 1 and self.certifier.met_dependence
                self.by_root |= singular and not (self.loss.stacked or self.penalty.vanishes())
                self._more_rows *= 5
                break
        return gap

    def _exact_point(self) -> Point:
        if self.point.rough:
            self.point = self.certifier.exact_point(self.point)
        return self.point

    def _tilts_cheaply(self, point: Point, estimate: float) -> bool:
        few = self._has_few_coefficients() and self._more_rows == 1
        return few and self._plan(point, estimate).cost < self.loss.pass_cost()

    def _has_few_coefficients(self) -> bool:
        loss = self.loss
        return loss.n_features * (loss.n_scores if loss.softmax else 1) <= FEW_COEFFICIENTS

    def _steps_are_cheaper(self, progress: Progress, cost: float, plain: float) -> bool:
        """Whether they would sooner reach a plain bound, or a smaller tilt. The longer they fail
        to, the dearer they look."""
        point, estimate, work = progress
        step = self.loss.pass_cost() + STEP_COST
        tenfold = (work + step) / max(log10(self._first_estimate / max(estimate, 1e-30) + 1), 1)
        needed = log10(max(plain * self._looseness / self.allowed, 1))
        # Under a pure L1 term, the plain bound falls only as the root of the gap.
        if cost > max(tenfold * needed * (1 if self.penalty.l2[0] else 2), step):
            return True
        saving = cost - 2 * tenfold
        return saving > 0 and self._plan(point, estimate, 0.01).cost < saving

    def gap_of(self, coef: np.ndarray) -> float:
        """The bound for coefficients that no solver is about to improve."""
        with serial_blas, np.errstate(all="ignore"):
            progress = Progress(evaluate(self.loss, self.penalty, coef, True), self.allowed, 0)
            self.observe(progress)
            return self.attempt(progress, at_any_price=True)

    def _plan(self, point: Point, estimate: float, shrinkage: float = 1) -> Offer:
        """The features whose charges would spoil the bound, and enough rows to tilt them, once the
        gap has shrunk by this factor."""
        loss, p = self.loss, self.loss.n_features
        n_pairs = loss.n_scores * (loss.n_scores - 1) // 2 if loss.softmax else 1
        # A share of the rows needs a divergence of 2 estimate / share, and more if they fade.
        fading = max(1, 3 * loss.n_rows * n_pairs * fade_level(1, self.allowed))
        needed = 2 * estimate * shrinkage * fading * SAMPLE_MARGIN * self._more_rows
        # Features can be left out only by a small divergence, so a tilt that does takes all rows.
        divergence = max(min(needed, self.allowed), 2 * self.certifier.divergence)
        features = np.arange(p)
        if not self._has_few_coefficients():
            if self._second_moment is None:
                self._second_moment = loss.evaluate(point.coef, True).second_moment
            charges = np.zeros(p)
            for k, own in self.certifier.problems(point):
                certificate = self.certifier.untilted(own)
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
        fixed, per_row = loss.hessian_cost(loss.softmax)
        n_rows = max(ROWS_PER_TERM * n_terms, PASS_SHARE * loss.pass_cost() / per_row)
        share = max(needed / self.allowed, self._more_rows * n_rows / loss.n_rows)
        share = 1 if share > 0.5 or self.by_root or len(features) < p else share
        part, size = n_terms / (p + 1), n_terms * (loss.n_scores if loss.softmax else 1)
        cost = fixed * part**2 + share * loss.n_rows * per_row * part**1.5
        cost += size**2 * (FACTOR_COST * size + 2 * ENTRY_COST) + 2 * loss.pass_cost() * (part < 1)
        cost = SturdyPlanner.cost(loss, len(features)) if self.by_root else cost
        return Offer(Tilt(features, len(features) < p, share, self.by_root), divergence, cost)
