"""Text and its like: sparse rows that are nearly orthogonal make the dual problem easy.

A few sweeps over the rows then do what takes the general solver dozens or hundreds of passes.

An *anchor* is a coefficient's value after the last sweep, near which an extra quadratic term holds
it during the next. *Coupling* is how much one row's step moves the others' scores, against its own.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...._core.runtime import thread_count
from ...._matrix import NotFiniteError, as_matrix
from ..._loss.loss import LocalLoss, Rows
from ..bound import Certificate, sum_rounding
from ..objective import Goal, Penalty, null_intercepts
from .epochs import PROBLEMS_PER_VECTOR, DualEpochs, visit_together
from .objective import balanced_guesses, losses_and_divergences, settle_stiff_rows
from .scaling import column_shares, with_shares

# With fewer features than this, a dense Hessian is cheap and does better.
MIN_FEATURES = 1000
# With more than twice as many rows as features, rows depend on each other. That slows the ascent
# once C times a row's square is this large.
MAX_TALL_COUPLING = 15
# For two classes, the general solver does better at any C with this many rows a feature.
VERY_TALL = 8
# So many rows of so few entries count as tall too, since an epoch waits for memory at every row.
MANY_ROWS, SHORT_ROW = 100_000, 48
MAX_EPOCHS = 200
# Give up when this many epochs have not halved the gap.
PATIENCE = 24
# Steps overshoot by this factor. Moving an anchor repeats a row's step, which beyond 4/3 diverges.
RELAXATION, ANCHORED_RELAXATION = 1.6, 1.25
# Stiff rows are settled this often: never if an epoch shrinks the gap to the brisk share, and at
# once if it shrinks no further than the slow one.
SETTLING_EPOCHS, BRISK, SLOW = 3, 0.2, 0.7
# A free intercept is a column of constants under an anchor alone (see `scaling`). This is its
# coupling: more slows the rows, and less slows it. It is kept between these for each row.
BIAS_COUPLING, BIAS_COUPLING_PER_ROW = 110, (0.006, 0.05)
# A proof is tried once the epochs' own measure of the gap is this share of what is allowed.
HOPEFUL = 0.6


class Variant(NamedTuple):
    """One problem on a loss's data."""

    rows: Rows
    penalty: Penalty


class Outcome(NamedTuple):
    coef: np.ndarray
    value: float
    gap: float  # the proved bound, or infinity if that missed the goal


def suits_dual_ascent(loss: LocalLoss, penalty: Penalty) -> bool:
    smooth = penalty.l1 is None and 0 < penalty.l2[0] < np.inf
    if not smooth or loss.dense or loss.n_features < MIN_FEATURES:
        return False
    tall = loss.n_rows > 2 * loss.n_features
    if not loss.softmax:
        if loss.n_rows > VERY_TALL * loss.n_features:
            return False
        tall |= loss.n_rows >= MANY_ROWS and loss.n_stored < SHORT_ROW * loss.n_rows
    coupling = _usual_square(loss) * loss.class_totals.sum() / loss.n_rows / penalty.l2[0]
    return not tall or coupling < MAX_TALL_COUPLING


def dual_ascents(loss: LocalLoss, variants: Sequence[Variant], goal: Goal) -> Iterator[Outcome]:
    """Solve variants that come easiest first, side by side, until they prove too hard.

    Two-class variants share vectors, and each vector or softmax has a thread.
    """
    size = PROBLEMS_PER_VECTOR if loss.n_scores == 1 else 1
    # The hard ones take longest, so they get the full vectors.
    waiting = [variants[max(end - size, 0) : end] for end in range(len(variants), 0, -size)]
    begun: list[_Ascent] = []
    while waiting or begun:
        running = [ascent for ascent in begun if not ascent.outcomes]
        while waiting and len(running) < thread_count():
            running.append(_Ascent(loss, waiting.pop(), goal))
            begun.append(running[-1])
        visit_together([a.epochs for a in running], [a.shuffled() for a in running])
        for ascent in running:
            ascent.review()
        # In order, so that the thread count cannot change which are given.
        while begun and (outcomes := begun[0].outcomes):
            del begun[0]
            yield from outcomes
            if not any(outcome.gap < np.inf for outcome in outcomes):
                return


class _Ascent:
    """Variants that are visited as one. Its figures are C times the objective's."""

    def __init__(self, loss: LocalLoss, variants: Sequence[Variant], goal: Goal) -> None:
        self.original, self.loss, self.variants, self.goal = loss, loss, variants, goal
        self.Cs = np.array([1 / penalty.l2[0] for _, penalty in variants])
        ones = np.ones(loss.n_rows)
        weights = np.array([ones if rows.weights is None else rows.weights for rows, _ in variants])
        # Each coefficient is the root of its share times the one that the epochs hold.
        self.shares = np.ones(loss.n_features)
        with suppress(NotFiniteError):
            if (shares := column_shares(loss, self.Cs.min() * weights.max(axis=0))) is not None:
                self.shares, self.loss = shares, with_shares(loss, shares)
        relaxation = RELAXATION if self.loss is loss else ANCHORED_RELAXATION
        self.epochs = epochs = DualEpochs(self.loss.row_pass, len(variants), relaxation)
        epochs.strengths[:] = weights.T * self.Cs
        l2 = variants[0].penalty.l2
        self.free_intercept = loss.fit_intercept and not l2[-1]
        totals = np.array([rows.class_totals for rows, _ in variants])
        if self.free_intercept:
            least, most = (1 + share * loss.n_rows for share in BIAS_COUPLING_PER_ROW)
            coupling = min(max(BIAS_COUPLING, least), most)
            usual = _usual_square(self.loss) / loss.n_rows
            epochs.bias_squares[:] = coupling * (usual + 4 / (self.Cs * totals.sum(axis=1)))
            epochs.coef[-1] = np.concatenate([null_intercepts(part) for part in totals])
        elif loss.fit_intercept:
            epochs.bias_squares[:] = l2[0] / l2[-1]
        # The terms that an anchor holds, and the share of their hold that is the anchor's.
        holds = np.append(1 - self.shares, self.free_intercept)
        self.anchored = np.flatnonzero(holds)
        self.holds, self.anchor = holds[self.anchored, None], epochs.coef[self.anchored]
        self.order = np.flatnonzero(epochs.strengths.any(axis=1))
        self.rng = np.random.default_rng(0)
        self.values = self.Cs * totals.sum(axis=1) / 2  # a guess, until the first check
        self.gaps: list[np.ndarray] = []
        self.outcomes: list[Outcome] = []

    def shuffled(self) -> np.ndarray:
        self.rng.shuffle(self.order)
        return self.order

    def review(self) -> None:
        """After an epoch: finish, or prepare the next."""
        gaps, epochs = self.gaps, self.epochs
        gaps.append(self._by_variant(epochs.gaps))
        shrinkage = np.fmin(gaps[-1] / gaps[-2], 1) if len(gaps) > 1 else 1
        close = gaps[-1] * shrinkage <= HOPEFUL * self.goal.allowed * self.values
        hopeless = ~np.isfinite(gaps[-1]) | (len(gaps) == MAX_EPOCHS)
        if len(gaps) > PATIENCE:
            hopeless |= ~(np.min(gaps[-3:], axis=0) < gaps[-1 - PATIENCE] / 2)
        if (close | hopeless).all():
            outcomes = self._prove()
            if (np.array([outcome.gap < np.inf for outcome in outcomes]) | hopeless).all():
                self.outcomes = outcomes
                del self.epochs
                return
        tolerated = SLOW if len(gaps) % SETTLING_EPOCHS else BRISK
        if len(gaps) > 1 and np.any((shrinkage > tolerated) & ~(close | hopeless)):
            settle_stiff_rows(self.loss, epochs)
        now = epochs.coef[self.anchored]
        epochs.coef[self.anchored] += self.holds * (now - self.anchor)
        self.anchor = now

    def _by_variant(self, lanes: np.ndarray) -> np.ndarray:
        return lanes.reshape(len(self.variants), -1).sum(axis=1)

    def _prove(self) -> list[Outcome]:
        """Bound each gap by the guesses. Their gradient is summed afresh from the data as given, so
        neither an anchor nor the epochs' rounding can mislead."""
        loss, epochs = self.original, self.epochs
        p, shape = loss.n_features, (-1, loss.n_scores, loss.n_terms)
        coefs = np.array(epochs.coef[: loss.n_terms].T, order="C")
        coefs[:, :p] *= np.sqrt(self.shares)
        guesses = balanced_guesses(loss, epochs) if self.free_intercept else epochs.guesses
        valid = np.isfinite(guesses).all(axis=0)
        pulls, gradients = epochs.strengths * np.where(valid, guesses, 0), np.empty(coefs.shape)
        try:
            losses, divergences = losses_and_divergences(self.loss, epochs, guesses)
            gradients[:, :p] = as_matrix(loss.X).T.product(pulls).T
        except NotFiniteError:
            return [Outcome(coef, np.nan, np.inf) for coef in coefs.reshape(shape)]
        gradients[:, p:] = pulls.sum(axis=0)[:, None]
        outcomes = []
        for i, (coef, gradient) in enumerate(
            zip(coefs.reshape(shape), gradients.reshape(shape), strict=True)
        ):
            penalty = self.variants[i].penalty.scaled(self.Cs[i])
            self.values[i] = value = losses[i] + penalty.value(coef)
            gradient += penalty.l2 * coef
            certificate = Certificate(coef, gradient, value, penalty, divergences[i])
            certificate.doubt[:, p:] = -sum_rounding(loss.n_rows) * value
            gap = certificate.gap()
            outcomes.append(
                Outcome(coef, value / self.Cs[i], gap if gap <= self.goal.allowed else np.inf)
            )
        return outcomes


def _usual_square(loss: LocalLoss) -> float:
    """About the squared length of a row, whatever outliers there are."""
    squares = loss.X.data[:: loss.n_stored // 1000 + 1].astype(float) ** 2
    return loss.n_stored / loss.n_rows * 3 * float(np.median(squares)) if len(squares) else 1.0
