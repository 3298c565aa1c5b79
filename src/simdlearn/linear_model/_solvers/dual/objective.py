"""The dual objective: the gap that it proves, and its maximum over a few rows at once.

A row holds probabilities, which are its guessed errors plus its label's indicator. The duality gap
is their divergence from the model's. Arrays here have the shape (classes, rows, problems).
"""

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from ...._matrix import as_matrix
from ..._loss.loss import LocalLoss
from .epochs import DualEpochs

# Of the rows that are settled together, those chosen for their gap.
RESTLESS_SHARE = 0.5
MAX_NEWTON_STEPS, MAX_HALVINGS = 6, 8
# Once no stiff row's probability moves by this share, another step would add little.
SMALL_MOVE = 0.3
# No step takes a probability below this share of what it was.
LEAST_SHARE = 0.05
LEAST_PROBABILITY = 1e-300
# What a probability near one may hide of a row's divergence.
ROUNDING = 4e-16


def balanced_guesses(loss: LocalLoss, epochs: DualEpochs) -> np.ndarray:
    """The guesses, tilted to leave no gradient on a free intercept. NaN if that is too far."""
    guesses, strengths = epochs.guesses, epochs.strengths
    if loss.n_scores == 1:
        steps = -np.einsum("ij,ij->j", strengths, guesses) / row_curvatures(epochs).sum(axis=0)
        sizes = np.abs(guesses)
        return guesses + np.where(np.abs(steps) <= 1, steps, np.nan) * sizes * (1 - sizes)
    own = _indicators(loss, slice(None))[:, :, 0].T
    held = (guesses + own) * (strengths[:, 0] @ own > 0)  # a class without weight may have none
    others = held * (1 - own)
    guesses = others - own * others.sum(axis=1, keepdims=True)
    held = guesses + own
    ties = held.T @ (strengths * held)
    np.fill_diagonal(ties, 0)
    slopes = strengths[:, 0] @ guesses
    if not np.isfinite(slopes).all():
        return guesses
    steps = np.linalg.lstsq(np.diag(ties.sum(axis=1)) - ties, -slopes, rcond=None)[0]
    return guesses + held * (steps - (held @ steps)[:, None]) * (
        1 if np.ptp(steps) <= 1 else np.nan
    )


def losses_and_divergences(
    loss: LocalLoss, epochs: DualEpochs, guesses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """C times each problem's cross-entropy, and the divergence of `guesses` from its model.

    Raises NotFiniteError.
    """
    coef, n_lanes = epochs.padded_coef, epochs.coef.shape[1]
    scores = as_matrix(loss.X).product(coef[:-1], coef[-1])[:, :n_lanes]
    log_p = log_softmax(_by_class(loss, scores, 0.5), axis=0)
    own = _indicators(loss, slice(None))
    held = np.maximum(_by_class(loss, guesses) + own, LEAST_PROBABILITY)
    divergences = np.log(held) - log_p
    return (
        -np.einsum("kip,ki,ip->p", log_p, own[:, :, 0], epochs.strengths),
        np.einsum("kip,kip,ip->p", held, divergences, epochs.strengths)
        + ROUNDING * epochs.strengths.sum(axis=0),
    )


def row_curvatures(epochs: DualEpochs) -> np.ndarray:
    """Along each row's score in each lane, by its guess and times its strength."""
    sizes = np.abs(epochs.guesses)
    return epochs.strengths * sizes * (1 - sizes)


def settle_stiff_rows(loss: LocalLoss, epochs: DualEpochs) -> None:
    """Take Newton steps in the guesses of the most curved rows, such as copies in two classes."""
    stiffness = row_curvatures(epochs).max(axis=1)
    # So many that a factorisation costs less than an epoch.
    room = min(int(loss.n_stored ** (1 / 3)) + 1, loss.n_rows)
    # Rows that are on their way to being stiff show it by their gap.
    n_restless = max(int(RESTLESS_SHARE * room), 1)
    stiffness[np.argpartition(epochs.row_gaps, -n_restless)[-n_restless:]] = np.inf
    rows = np.argpartition(stiffness, -room)[-room:]
    X = loss.X[rows]
    columns, places = np.unique(X.indices, return_inverse=True)
    X = sparse.csr_array((X.data, places, X.indptr), (len(rows), len(columns)), np.float64)
    strengths, own = epochs.strengths[rows], _indicators(loss, rows)
    bias_squares = epochs.bias_squares[: strengths.shape[1]]
    gram = (X @ X.T).toarray() + bias_squares[:, None, None]
    scores = _by_class(loss, X @ epochs.coef[columns] + epochs.coef[-1], 0.5)
    held = _by_class(loss, epochs.guesses[rows]) + own
    try:
        change = _newton(gram / 2 if loss.n_scores == 1 else gram, strengths, scores, held) - held
    except np.linalg.LinAlgError:  # rows so long that they are parallel to within rounding
        return
    # Of two classes, the other's small probability has the more digits.
    change = change[1] * own[0] - change[0] * own[1] if loss.n_scores == 1 else change[:, :, 0].T
    epochs.guesses[rows] += change
    epochs.coef[columns] -= X.T @ (strengths * change)
    epochs.coef[-1] -= epochs.bias_squares * (strengths * change).sum(axis=0)


def _by_class(loss: LocalLoss, lanes: np.ndarray, share: float = 1.0) -> np.ndarray:
    """A sigmoid is a softmax of two opposite scores, each of them half of its own."""
    if loss.n_scores == 1:
        return np.multiply.outer([-share, share], lanes)
    return np.ascontiguousarray(lanes.T)[:, :, None]


def _indicators(loss: LocalLoss, rows: slice | np.ndarray) -> np.ndarray:
    return np.equal.outer(np.arange(len(loss.class_totals)), loss.rows.labels[rows, None]) * 1.0


def _newton(
    gram: np.ndarray, strengths: np.ndarray, scores: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Better probabilities for these rows."""

    def assess(held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores that these probabilities give, and minus the dual objective."""
        pull = strengths * (held - start)
        moved = scores - (gram @ pull.T).T
        entropy = strengths * held * np.log(held)
        return moved, (entropy - pull * (scores + moved) / 2).sum(axis=(0, 1))

    held = np.maximum(start, LEAST_PROBABILITY)
    moved, value = assess(held)
    for _ in range(MAX_NEWTON_STEPS):
        shares = _newton_step(gram, strengths, held, moved - np.log(held))
        stiff = strengths * held * (1 - held) * np.einsum("pii->ip", gram) > 1
        last = np.abs(shares).max(initial=0, where=stiff) < SMALL_MOVE
        for _ in range(MAX_HALVINGS):
            trial = held * np.maximum(1 + shares, LEAST_SHARE)
            trial /= trial.sum(axis=0)
            trial_scores, trial_value = assess(trial)
            better = trial_value <= value + 1e-13 * np.abs(value)
            if better.all():
                break
            shares[:, :, ~better] /= 2
        held, moved = np.where(better, trial, held), np.where(better, trial_scores, moved)
        value = np.where(better, trial_value, value)
        if last:
            break
    return held


def _newton_step(
    gram: np.ndarray, strengths: np.ndarray, held: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """The change in each probability, as a share of it."""
    identity = np.eye(len(strengths))
    if len(held) == 2:
        system = identity + gram * (2 * strengths * held[0] * held[1]).T[:, None]
        step = np.linalg.solve(system, (residuals[1] - residuals[0]).T[:, :, None])
        return np.stack([-held[1], held[0]]) * step[:, :, 0].T
    # The classes meet only in a multiplier for each row, which keeps its total at one.
    inverses = np.linalg.inv(identity + gram * (strengths * held).swapaxes(1, 2))
    weighted = held * inverses
    multipliers = np.linalg.solve(weighted.sum(axis=0), (weighted @ residuals).sum(axis=0))
    return inverses @ (residuals - multipliers)
