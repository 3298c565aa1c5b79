"""Average marginal effects: the slope of each class's probability in each feature, over the rows.

With p the probabilities, their derivative in the scores is M = diag(p) - p p', and the effects are
the mean of M times the coefficients. Their own derivative gives their errors, by the delta method.
"""

from functools import partial
from operator import add

import numpy as np

from ..._matrix.base import BLOCK_ITEMS
from .._loss.scored_rows import ScoredRows
from .contrasts import Contrasts


def marginal_effects(model: Contrasts, fit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The effects, by class and feature, and along a third axis their gradients."""
    loss, n_classes = model.loss, model.count + 1
    slopes = np.vstack([np.zeros(loss.n_terms), fit.reshape(model.count, -1)])[:, : loss.n_features]
    sums = loss.reduce(model.coef(fit), partial(_sums, n_classes), add) / loss.class_totals.sum()
    mean_M, changes = sums[-1, :, :, 0], sums[:-1]
    derivatives = np.einsum("lj,tklm->kjmt", slopes, changes, optimize=True)
    derivatives += np.einsum("km,jt->kjmt", mean_M, np.eye(loss.n_features, loss.n_terms))
    return mean_M @ slopes, derivatives[:, :, 1:].reshape(n_classes, loss.n_features, -1)


def _sums(n_classes: int, rows: ScoredRows) -> np.ndarray:
    """For each term, its weighted sum times dM[k, l] / dscore[m]; and last, that of M[k, l]."""
    sums, identity = np.zeros((rows.n_terms + 1, *[n_classes] * 3)), np.eye(n_classes)
    errors = rows.errors if n_classes > 2 else np.vstack([-rows.errors, rows.errors])
    chosen = np.arange(len(rows.labels)) if rows.weights is None else np.flatnonzero(rows.weights)
    step = BLOCK_ITEMS // (n_classes**3 + rows.n_terms) + 1
    for part in (chosen[start : start + step] for start in range(0, len(chosen), step)):
        p = errors[:, part].T + identity[rows.labels[part]]
        others = identity - p[:, None]
        M = p[:, :, None] * others
        M *= 1 if rows.weights is None else rows.weights[part, None, None]
        changes = M[:, :, None] * others[:, :, :, None] - p[:, :, None, None] * M[:, None]
        sums[:-1] += (rows.terms(part).T @ changes.reshape(len(part), -1)).reshape(sums[:-1].shape)
        sums[-1] += M.sum(axis=0)[:, :, None]
    return sums
