"""Text and its like: sparse rows that are nearly orthogonal make the dual problem easy.

A few sweeps over the rows then do what takes the general solver dozens of passes.
"""

import numpy as np

from .._matrix.logistic import LocalLoss
from ._dual_epochs import DualEpochs
from ._objective import Penalty, Trace

# With fewer features than this, a dense Hessian is cheap and does better.
MIN_FEATURES = 1000
MAX_EPOCHS = 200
# Give up when this many epochs have not halved the gap.
PATIENCE = 3
# The ascent starts afresh. Once C times a row's square is this large, a warm start is worth more.
MAX_REACH_AGAINST_START = 15
# A free intercept is a feature of this share of a row's squared length, re-centred every epoch.
# More couples the rows; less slows the intercept.
BIAS_SHARE = 0.05
# The duality gap is a bound and not an estimate, so it needs less margin.
BOUND_MARGIN = 10


def suits_dual_ascent(loss: LocalLoss, penalty: Penalty, start: np.ndarray | None) -> bool:
    if loss.dense or loss.n_features < MIN_FEATURES or not 0 < penalty.l2[0] < np.inf:
        return False
    reach = _usual_square(loss) * loss.class_totals.sum() / loss.n_rows / penalty.l2[0]
    return start is None or reach < MAX_REACH_AGAINST_START


def _usual_square(loss: LocalLoss) -> float:
    """About the squared length of a row, whatever outliers there are."""
    squares = loss.X.data[:: loss.n_stored // 1000 + 1].astype(float) ** 2
    return loss.n_stored / loss.n_rows * 3 * float(np.median(squares)) if len(squares) else 1.0


def dual_ascent(
    loss: LocalLoss, penalty: Penalty, null: np.ndarray, accuracy: float, trace: Trace
) -> tuple[np.ndarray, bool]:
    """The coefficients reached from the null model, and whether they are proved optimal.

    All of it counts as one iteration, since the objective is known only at the end.
    """
    C, weights = 1 / penalty.l2[0], loss.rows.weights
    strengths = np.full(loss.n_rows, C) if weights is None else C * weights
    free_intercept = loss.fit_intercept and not penalty.l2[-1]
    bias_square = 0.0
    if free_intercept:
        bias_square = BIAS_SHARE * _usual_square(loss)
    elif loss.fit_intercept:
        bias_square = penalty.l2[0] / penalty.l2[-1]
    epochs = DualEpochs(loss.row_pass, strengths, bias_square)
    intercept = epochs.coef[-1]
    if free_intercept:
        intercept[:] = null[:, -1]
    centre, rng, order = intercept.copy(), np.random.default_rng(0), np.flatnonzero(strengths)
    gaps: list[float] = []
    value = loss.class_totals.sum() / 2  # a guess, until the first check
    while True:
        rng.shuffle(order)
        gaps.append(epochs.visit(order) / C)
        loss.n_passes += 1
        slow = len(gaps) > 2 * PATIENCE and not gaps[-1] < gaps[-1 - PATIENCE] / 2
        last = slow or len(gaps) == MAX_EPOCHS or not np.isfinite(gaps[-1])
        allowed = BOUND_MARGIN * accuracy * value
        expected = gaps[-1] ** 2 / gaps[-2] if len(gaps) > 1 and gaps[-2] else gaps[-1]
        drift = intercept - centre
        if last or expected <= allowed:
            coef = np.ascontiguousarray(epochs.coef[: loss.n_terms].T)
            sums = loss.evaluate(coef, False)
            if not np.isfinite(sums.gradient.sum()):
                return null, False
            value = sums.loss + penalty.value(coef)
            gap = _duality_gap(loss, epochs.guesses.T, strengths) / C
            if free_intercept:  # the guesses must sum to zero, and `drift` measures their sum
                gap += 10 * drift @ drift / (C * bias_square)
            if gap <= BOUND_MARGIN * accuracy * value:
                trace.record(coef, value)
                return coef, True
            if last:
                return coef, False
        if free_intercept:
            centre = intercept.copy()
            intercept += drift


def _duality_gap(loss: LocalLoss, guesses: np.ndarray, strengths: np.ndarray) -> float:
    """A chi-squared bound on the divergence of the guessed probabilities from the model's."""
    errors = loss.row_pass.errors
    spreads = np.abs(errors) * (1 - np.abs(errors)) + 1e-300
    return float(((guesses - errors) ** 2 / spreads).sum(axis=0) @ strengths)
