"""Text and its like: sparse rows that are nearly orthogonal make the dual problem easy.

A few sweeps over the rows then do what takes the general solver dozens or hundreds of passes.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._core.runtime import thread_count
from .._matrix import NotFiniteError
from .._matrix.logistic import LocalLoss, Rows
from ._dual_epochs import PROBLEMS_PER_VECTOR, DualEpochs, visit_together
from ._dual_objective import losses_and_gaps, row_curvatures, settle_stiff_rows
from ._dual_scaling import column_shares, with_shares
from ._objective import BOUND_MARGIN, Penalty, null_intercepts

# With fewer features than this, a dense Hessian is cheap and does better.
MIN_FEATURES = 1000
# With more than twice as many rows as features, rows depend on each other. That slows the ascent
# once C times a row's square is this large.
MAX_TALL_REACH = 15
MAX_EPOCHS = 200
# Give up when this many epochs have not halved the gap.
PATIENCE = 24
# Steps overshoot by this factor. Moving an anchor repeats a row's step, which beyond 4/3 diverges.
RELAXATION, ANCHORED_RELAXATION = 1.6, 1.25
# Stiff rows are settled this often: never if an epoch shrinks the gap to the brisk share, and at
# once if it shrinks no further than the slow one.
SETTLING_EPOCHS, BRISK, SLOW = 3, 0.2, 0.7
# A free intercept is a column of constants under an anchor alone (see `_dual_scaling`). This is its
# reach: more couples the rows, and less slows it. It is kept between these for each row.
BIAS_REACH, BIAS_REACH_PER_ROW = 110, (0.006, 0.05)
# A free intercept has no bound of its own, so its estimated gap counts this many times.
INTERCEPT_MARGIN = 10


class Variant(NamedTuple):
    """One problem on a loss's data."""

    rows: Rows
    penalty: Penalty


class Outcome(NamedTuple):
    coef: np.ndarray
    value: float
    proved: bool  # to be the optimum


def suits_dual_ascent(loss: LocalLoss, penalty: Penalty) -> bool:
    smooth = penalty.l1 is None and 0 < penalty.l2[0] < np.inf
    if not smooth or loss.dense or loss.n_features < MIN_FEATURES:
        return False
    reach = _usual_square(loss) * loss.class_totals.sum() / loss.n_rows / penalty.l2[0]
    return loss.n_rows <= 2 * loss.n_features or reach < MAX_TALL_REACH


def dual_ascents(
    loss: LocalLoss, variants: Sequence[Variant], accuracy: float
) -> Iterator[Outcome]:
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
            running.append(_Ascent(loss, waiting.pop(), accuracy))
            begun.append(running[-1])
        visit_together([a.epochs for a in running], [a.shuffled() for a in running])
        for ascent in running:
            ascent.review()
        # In order, so that the thread count cannot change which are given.
        while begun and (outcomes := begun[0].outcomes):
            del begun[0]
            yield from outcomes
            if not any(outcome.proved for outcome in outcomes):
                return


class _Ascent:
    """Variants that are visited as one. Its figures are C times the objective's."""

    def __init__(self, loss: LocalLoss, variants: Sequence[Variant], accuracy: float) -> None:
        self.loss, self.variants, self.accuracy = loss, variants, accuracy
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
            least, most = (1 + share * loss.n_rows for share in BIAS_REACH_PER_ROW)
            reach = min(max(BIAS_REACH, least), most)
            usual = _usual_square(self.loss) / loss.n_rows
            epochs.bias_squares[:] = reach * (usual + 4 / (self.Cs * totals.sum(axis=1)))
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
        close = gaps[-1] * shrinkage <= BOUND_MARGIN * self.accuracy * self.values
        hopeless = ~np.isfinite(gaps[-1]) | (len(gaps) == MAX_EPOCHS)
        if len(gaps) > PATIENCE:
            hopeless |= ~(np.min(gaps[-3:], axis=0) < gaps[-1 - PATIENCE] / 2)
        if (close | hopeless).all():
            proved = self._check() & close
            if (proved | hopeless).all():
                return self._finish(proved)
        tolerated = SLOW if len(gaps) % SETTLING_EPOCHS else BRISK
        if len(gaps) > 1 and np.any((shrinkage > tolerated) & ~(close | hopeless)):
            settle_stiff_rows(self.loss, epochs)
        now = epochs.coef[self.anchored]
        epochs.coef[self.anchored] += self.holds * (now - self.anchor)
        self.anchor = now

    def _by_variant(self, lanes: np.ndarray) -> np.ndarray:
        return lanes.reshape(len(self.variants), -1).sum(axis=1)

    def _check(self) -> np.ndarray:
        """Measure the objectives, and return which of them the duality gap proves to be least."""
        epochs = self.epochs
        try:
            losses, gaps = losses_and_gaps(self.loss, epochs)
        except NotFiniteError:
            return np.zeros(len(self.variants), bool)
        weights, intercept = epochs.coef[:-1], epochs.coef[-1]
        squares = self.shares @ weights**2
        # An anchor's pull is a gradient that the true problem lacks.
        pulls = (self.holds * (epochs.coef[self.anchored] - self.anchor)) ** 2
        if self.free_intercept:  # its gradient is the sum of the guesses
            gradients = (epochs.strengths * epochs.guesses).sum(axis=0)
            curvatures = row_curvatures(epochs).sum(axis=0)
            estimates = pulls[-1] / epochs.bias_squares + gradients**2 / curvatures
            gaps += INTERCEPT_MARGIN * self._by_variant(estimates)
        elif self.loss.fit_intercept:
            squares += intercept**2 / epochs.bias_squares
        shrunken = self.shares[self.shares < 1]
        gaps += self._by_variant((0.5 / shrunken) @ pulls[: len(shrunken)])
        self.values = losses + self._by_variant(squares) / 2
        return gaps <= BOUND_MARGIN * self.accuracy * self.values

    def _finish(self, proved: np.ndarray) -> None:
        loss = self.loss
        lanes = np.ascontiguousarray(self.epochs.coef[: loss.n_terms].T)
        lanes[:, : loss.n_features] *= np.sqrt(self.shares)
        coefs = lanes.reshape(-1, loss.n_scores, loss.n_terms)
        self.outcomes = list(map(Outcome, coefs, self.values / self.Cs, proved))
        del self.epochs


def _usual_square(loss: LocalLoss) -> float:
    """About the squared length of a row, whatever outliers there are."""
    squares = loss.X.data[:: loss.n_stored // 1000 + 1].astype(float) ** 2
    return loss.n_stored / loss.n_rows * 3 * float(np.median(squares)) if len(squares) else 1.0
