"""How far to go along a step."""

from collections.abc import Callable

import numpy as np

from ..objective import ROUNDING, Point

# Shares of the objective: a change that rounding in the scores may hide from its value, and one
# that it may hide from its slope too.
BLURRED, INVISIBLE = 1e-11, 1e-24
ROUGHLY_BLURRED = 1e-7
MAX_TRIALS, MAX_BLIND_TRIALS, MAX_LENGTH = 60, 4, 16


def search_line(
    evaluate: Callable[[np.ndarray], Point],
    l1: np.ndarray | None,
    start: Point,
    step: np.ndarray,
    slope: float,
    steep: float,
    thorough: bool,
) -> Point | None:
    """A better point, nearly always the first one tried, or None.

    It goes further while `steep` of the slope remains, because in the loss's exponential tail
    Newton's steps fall short for ever. A `thorough` search also closes in on a point that it
    overshot, as where a row with a huge value makes a wall.
    """
    blur = (ROUGHLY_BLURRED if start.rough else BLURRED) * start.value
    if thorough and start.sums.second_moment is not None:  # large scores that cancel round badly
        sizes = np.abs(start.coef) * np.sqrt(start.sums.second_moment)
        blur = max(blur, ROUNDING * sizes.sum())
    best, low, high, length = None, 0.0, np.inf, 1.0
    for n_trials in range(1, MAX_TRIALS + 1):
        coef = start.coef + (step if length == 1 else length * step)
        trial = evaluate(coef)
        trial_slope = float(np.vdot(trial.gradient, step))
        if l1 is not None:
            trial_slope += np.vdot(l1 * np.sign(np.where(coef, coef, -step)), step)
        rise, promised = trial.value - (best or start).value, (length - low) * slope
        if -slope < INVISIBLE * start.value and rise <= blur:
            return trial
        if -promised > blur:
            better = rise <= 1e-4 * promised or (trial_slope <= 0 and rise < 100 * blur)
        else:
            better = rise <= blur and trial_slope < -slope / 2
        if better:
            best, low = trial, length
            limit = MAX_LENGTH if l1 is None else 1  # going past the step would undo its zeros
            if trial_slope >= steep * slope or length >= limit or (length < 1 and not thorough):
                break
        elif not thorough and (best or (abs(rise) <= blur and n_trials >= MAX_BLIND_TRIALS)):
            break
        else:
            high = length
        if best:
            length = 2 * low if high == np.inf else low**0.5 * high**0.5
        else:  # the minimum of a parabola, within a limit that falls ever faster
            parabola = promised / (2 * (promised - rise)) if rise > promised else 0
            length *= min(max(parabola, 0.1 ** (n_trials if thorough else 1)), 0.5)
    return None if best is None or np.array_equal(best.coef, start.coef) else best
