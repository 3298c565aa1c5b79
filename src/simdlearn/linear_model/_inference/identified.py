"""The inverse Hessian at a fit, on what the data settles, and why it settles no more."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._solvers.separation import Free, redundant_directions, separating_directions
from .contrasts import Contrasts, inverse_root

# A Newton step of more standard errors than this means that the fit is not this data's optimum.
OFF_OPTIMUM = 0.3
# A Newton step divides the errors of separated rows by e, and hardly moves the others. So many
# steps tell them apart, however early the solver stopped.
STEPS_AHEAD = 8
# A row may be separated if its error is within this many times what a step gains, or this share of
# the loss.
GAIN_MULTIPLE, LOSS_SHARE = 30, 1e-9
MAX_NAMED = 12


class Identified(NamedTuple):
    cross_entropy: float
    # D with D D' the inverse Hessian, with a column for each direction that the data settles.
    root: np.ndarray
    # By row of the table: those that have no standard error.
    unsettled: np.ndarray
    is_optimum: bool
    troubles: list[str]


def identify(model: Contrasts, fit: np.ndarray, names: list[str]) -> Identified:
    cross_entropy, gradient = model.loss_and_gradient(fit)
    hessian, penalised = model.hessian(fit), model.is_penalised
    if not penalised and cross_entropy < np.log(2) * model.loss.smallest_weight:
        return _completely_separated(model, fit, names, cross_entropy)
    root, is_accurate = inverse_root(hessian)
    step = root.T @ gradient
    is_optimum = step @ step <= OFF_OPTIMUM**2 + 1e-6 * cross_entropy

    redundant = separating = None
    if not penalised and not is_accurate:
        redundant = redundant_directions(model.loss, model.coef(fit))
    if not penalised:  # a solver that finds a separation may stop short in the other directions
        ahead = model.coef(fit - STEPS_AHEAD * (root @ step) if is_optimum else fit)
        least = max(GAIN_MULTIPLE * step @ step, LOSS_SHARE * cross_entropy)
        separating = separating_directions(model.loss, ahead, least)
    dependent = _moved(model, redundant)
    unbounded = _moved(model, separating)

    kept = _kept_contrasts(model, separating or redundant)
    if not (is_accurate and kept.all()):
        part, is_accurate = inverse_root(hessian[kept][:, kept]) if kept.any() else (root[:0], True)
        part = part if is_accurate else model.inverse_root_by_rows(fit, kept)
        root = np.zeros((model.size, part.shape[1]))
        root[kept] = part

    troubles = []
    if not is_optimum:
        troubles.append(
            "The coefficients are not the optimum for this data, so these figures do not hold. "
            "Pass the data and weights of a fit that converged."
        )
    if separating:
        culprits = unbounded
        if redundant and dependent.any():  # of those, blame any whose rows are all separated
            drained = redundant.blur.any(axis=1) & ~separating.blur.any(axis=1)
            terms = np.roll(drained.reshape(-1, model.loss.n_terms), model.loss.fit_intercept, 1)
            chief = unbounded & (~dependent | np.tile(terms.any(axis=0), model.count))
            culprits = chief if chief.any() else unbounded
        troubles.append(
            f"Quasi-separation by {_listed(names, culprits)}: some rows are predicted perfectly, "
            "so these have no finite estimate or standard error. Drop them, or use a finite C."
        )
    if dependent.any():
        troubles.append(
            f"Linearly dependent columns: {_listed(names, dependent)}. Their separate effects "
            "cannot be told apart, so they have no standard error. Drop the redundant ones."
        )
    is_optimum = is_optimum and not separating
    return Identified(cross_entropy, root, dependent | unbounded, is_optimum, troubles)


def _completely_separated(
    model: Contrasts, fit: np.ndarray, names: list[str], cross_entropy: float
) -> Identified:
    at_zero = model.reported(inverse_root(model.hessian(0 * fit))[0])
    errors = np.linalg.norm(at_zero, axis=1)
    pull = np.abs(model.reported(fit)) / np.where(errors > 0, errors, np.inf)
    trouble = (
        f"Complete separation, chiefly by {_listed(names, pull >= pull.max() / 4)}: every row is "
        "classified correctly, so no finite estimate or standard error exists. Use a finite C."
    )
    nothing = np.empty((model.size, 0))
    return Identified(cross_entropy, nothing, np.ones(model.size, bool), False, [trouble])


def _moved(model: Contrasts, free: Free | None) -> np.ndarray:
    """The rows of the table that change along any of these directions."""
    if not (free and len(free.places)):
        return np.zeros(model.size, bool)
    blur = model.reported(model.of(free.blur, sign=1), sign=1)
    return (np.abs(model.reported(model.of(free.directions))) > blur).any(axis=1)


def _kept_contrasts(model: Contrasts, free: Free | None) -> np.ndarray:
    """All but one for each free direction. Holding those still changes nothing that is settled."""
    kept = np.ones(model.size, bool)
    # A softmax is free to move all its classes together, which no contrast sees.
    n_free = len(free.places) - model.loss.softmax * model.loss.n_terms if free else 0
    if free and n_free > 0:
        moves, blur = model.of(free.directions), model.of(free.blur, sign=1)
        units = blur.max(axis=1, keepdims=True)
        moves = moves * (np.abs(moves) > blur) / np.where(units > 0, units, 1e-9)
        kept[linalg.qr(moves.T, mode="r", pivoting=True)[1][:n_free]] = False
    return kept


def _listed(names: list[str], chosen: np.ndarray) -> str:
    found = [names[i] for i in np.flatnonzero(chosen)]
    more = f" and {len(found) - MAX_NAMED} more" if len(found) > MAX_NAMED else ""
    return ", ".join(found[:MAX_NAMED]) + more
