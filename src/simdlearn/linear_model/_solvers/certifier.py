"""Finding probabilities for the rows that make the bound of `bound` small.

The model's own will do where the penalty can answer for the whole gradient. Otherwise they are
tilted, as a Newton step would tilt them, in the terms whose gradient the penalty cannot answer for.
"""

from collections.abc import Iterator
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from .._loss.loss import Evaluation, LocalLoss, LogisticLoss
from .._loss.scored_rows import ScoredRows
from .bound import Certificate, fade_level, sum_rounding
from .l1.active_set import minimise_dense_model
from .objective import ROUNDING, Penalty, Point, evaluate
from .quasi_newton.curvature import Blocks
from .quasi_newton.root_model import RootModel, hessian_root, pivots
from .separation import redundant_directions, separating_directions

# A row may be running off to infinity if its error is within this many times the gap.
SATURATED = 30
# An intercept that gives its class no probability at all.
EXCLUDED = -1e300


class Tilt(NamedTuple):
    features: np.ndarray
    omits_features: bool
    share: float  # of the rows
    by_root: bool


class Certifier:
    """Bounds on the relative gap of one problem, or on the largest of a stack's."""

    def __init__(self, loss: LogisticLoss, penalty: Penalty, allowed: float) -> None:
        self.loss, self.penalty, self.allowed = loss, penalty, allowed
        self.free_intercept = penalty.frees_intercept(loss)
        # Of the last tilt: whether its Hessian may be singular, and its relative divergence.
        self.met_dependence, self.divergence = False, 0.0
        self._redundant: np.ndarray | None = None

    def exact_point(self, point: Point) -> Point:
        """What stands for a rough point in proofs: in float64, and with better intercepts."""
        return evaluate(self.loss, self.penalty, self._balanced(point, point.coef), True)

    def plain_gap(self, point: Point) -> float:
        """The bound that needs no Hessian of the features."""
        coef = self._without_absent_classes(point.coef)
        if point.sums.second_moment is None:
            coef = self._balanced(point, coef)
        return self._proved(point, coef, self._with_balanced_intercepts, self.free_intercept)

    def _balanced(self, point: Point, coef: np.ndarray) -> np.ndarray:
        """A pass for the moments may as well leave less for a softmax's intercepts' tilt to do."""
        if not (self.free_intercept and self.loss.softmax):
            return coef
        step, _ = self._intercept_step(point.coef, point.gradient[:, -1])
        coef = coef.copy()
        coef[:, -1] += step if np.ptp(step) <= 1 else 0
        return coef

    def tilted_gap(self, point: Point, tilt: Tilt) -> float:
        coef = self._without_absent_classes(point.coef)
        return self._proved(point, coef, partial(self._tilted, tilt), tilt.omits_features)

    def finds_separation(self, point: Point, estimate: float) -> bool:
        coef = self._without_absent_classes(point.coef)
        least = SATURATED * max(estimate, 1e-13) * point.value
        return separating_directions(self.loss, coef, least) is not None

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
        assert not point.rough
        limit = point
        if coef is not point.coef or (moments and point.sums.second_moment is None):
            limit = evaluate(self.loss, self.penalty, coef, moments)
        gap = max(certify(coef, k, own) for k, own in self.problems(limit))
        return gap + (1 + gap) * abs(point.value / limit.value - 1) if gap < np.inf else np.inf

    def problems(self, point: Point) -> Iterator[tuple[int | None, Point]]:
        """The point, or each score of a stack with a lower bound on its own objective."""
        loss = self.loss
        if not (isinstance(loss, LocalLoss) and loss.stacked):
            yield None, point
            return
        rows: Any = next(loss.scored(point.coef))
        arrays: Any = point.coef, point.gradient, *point.sums[1:]
        # No row's error exceeds its cross-entropy.
        for k, least in enumerate(np.einsum("...j,...j", rows.weights, np.abs(rows.errors))):
            coef, gradient, *sums = (part[k : k + 1] for part in arrays if part is not None)
            value = least + self.penalty.value(coef)
            yield k, Point(coef, value, gradient, Evaluation(least, *sums))

    def untilted(self, point: Point, divergence: float = 0) -> Certificate:
        """As if a free intercept were balanced already."""
        certificate = Certificate(point.coef, point.gradient, point.value, self.penalty, divergence)
        if self.free_intercept:
            certificate.gradient[:, -1] = 0
        return certificate

    def _with_balanced_intercepts(self, coef: np.ndarray, _: Any, point: Point) -> float:
        if not self.free_intercept:
            return self.untilted(point).gap()
        slopes, (_, _, first, second) = point.gradient[:, -1], point.sums
        if not self.loss.softmax:  # each probability moves by step p (1 - p)
            step = -slopes[0] / second[0, -1]
            certificate = self.untilted(point, -step * slopes[0])
            certificate.gradient[0, :-1] += step * first[0, :-1]
            return certificate.gap() if abs(step) <= 1 else np.inf
        step, hessian = self._intercept_step(coef, slopes)
        divergence, width = abs(step @ hessian @ step), np.ptp(step)
        certificate = self.untilted(point, divergence)
        certificate.doubt[:] = np.sqrt(second * np.minimum(divergence, width**2 * second[:, -1:]))
        certificate.gradient[:, -1] = slopes + hessian @ step
        certificate.doubt[:, -1] = -sum_rounding(self.loss.n_rows) * point.value
        return certificate.gap() if width <= 1 else np.inf

    def _intercept_step(self, coef: np.ndarray, slopes: np.ndarray) -> tuple[Any, np.ndarray]:
        hessian = self.loss.reduce(coef, ScoredRows.intercept_hessian, add)
        blocks = _factorised(hessian, (-1, 1), Penalty(None, np.zeros(1)))
        return -blocks.solve(slopes[None, :, None]).ravel(), hessian

    def _tilted(self, tilt: Tilt, coef: np.ndarray, score: int | None, point: Point) -> float:
        loss, terms = self.loss, self.loss.terms_of(tilt.features)
        if not len(terms):
            return self.untilted(point).gap()
        penalty, fade = self.penalty.of_terms(terms), fade_level(point.value, self.allowed)
        own = point.coef[:, terms], point.gradient[:, terms]
        if self.free_intercept:  # a class whose rows are all saturated has none to tilt
            own[1][np.abs(own[1][:, -1]) <= ROUNDING * point.value, -1] = 0
        if tilt.by_root:
            root = hessian_root(loss, coef, tilt.features, fade)
            inner = _tilt_by_root(root, *own, point.value, penalty, loss.n_rows)
            self.met_dependence, feasible = True, inner.divergence <= fade / 2
        else:
            B = loss.reduce(coef, partial(_minorant, tilt, fade, score), add)
            inner, feasible = self._tilt_by_hessian(B, *own, point.value, penalty)
            if self.met_dependence and self.penalty.vanishes() and not tilt.omits_features:
                # Holding a redundant coefficient where it is leaves the minimum as it was.
                if self._redundant is None:
                    places = redundant_directions(loss, coef).places
                    underflows = (B.diagonal() == 0) & (own[1].ravel() != 0)
                    self._redundant = places[~underflows[places]]
                B, gradient = B.copy(), own[1].copy()
                B[self._redundant] = B[:, self._redundant] = gradient.flat[self._redundant] = 0
                inner, feasible = self._tilt_by_hessian(B, own[0], gradient, point.value, penalty)
        self.divergence = inner.divergence / point.value
        whole = self.untilted(point, inner.divergence)
        if tilt.omits_features:  # by the Cauchy-Schwarz inequality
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
        flat = B.diagonal() == 0
        flat[[] if self._redundant is None else self._redundant] = False
        self.met_dependence = blocks.damped or bool(flat.any())
        if penalty.l1 is None:
            step = -blocks.solve(gradient[None]).ravel()
        return tilted(not blocks.damped)


def _minorant(tilt: Tilt, fade: float, score: int | None, rows: ScoredRows) -> np.ndarray:
    rows = rows if score is None else rows.of_score(score)
    return rows.of_features(tilt.features).hessian(int(tilt.share * len(rows.labels)) + 1, fade)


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
    model = RootModel(R, l2, noise / 2, for_steps=False)
    if penalty.l1 is None:
        _, y = model.minimise(gradient.ravel())
    else:
        _, y = model.minimise_with_l1(gradient.ravel(), coef.ravel(), l1)
    # What rounding in the gradient could hide along each valley, given its depth or the L1 term.
    # Columns that differ by no more than rounding count as equal, and so make no valley.
    tilted = gradient + (y @ R).reshape(coef.shape)
    errors = noise * lengths
    movable = (coef != 0).ravel() | (np.abs(tilted).ravel() + errors >= l1)
    depths = pivots(R * movable)
    risks = np.fmin(errors**2 / ((depths * lengths) ** 2 + l2), 2 * value * errors / l1)
    divergence = y @ y + risks[depths > rounding].sum()
    certificate = Certificate(coef, tilted, value, penalty, divergence)
    certificate.doubt[:] = -errors.reshape(coef.shape)
    return certificate
