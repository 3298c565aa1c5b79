"""How the descent's exaggeration, momentum and learning rate change as it runs."""

from typing import NamedTuple

import numpy as np


class Stage(NamedTuple):
    steps: int
    # At the stage's start and end; it moves between them geometrically.
    exaggeration: tuple[float, float]
    momentum: float
    # Times the gradient, after division by the exaggeration if the schedule is automatic.
    rate: float


class Schedule(NamedTuple):
    stages: list[Stage]
    automatic: bool


CLASSIC_EARLY_STEPS = 250

# The automatic schedule at these numbers of rows, and log-linear between. Large maps need longer
# to order their clusters and more drive to unfold; the same drive throws a small one into a poor
# minimum, and its steps are cheap.
# fmt: off
ROWS =          (200,  700,  1500,  10_000, 70_000, 1_000_000)
EARLY_STEPS =   (60,   60,   60,    100,    150,    200)
RELEASE_STEPS = (100,  100,  100,   80,     60,     60)
MAIN_STEPS =    (300,  300,  200,   130,    130,    200)
FINAL_STEPS =   (150,  130,  90,    50,     40,     40)
MAIN_MOMENTUM = (0.88, 0.93, 0.945, 0.95,   0.955,  0.96)
MAIN_RATE =     (1.0,  1.3,  1.5,   2.0,    2.0,    2.0)
# fmt: on


def classic_schedule(learning_rate: float, early: float, late: float, max_iter: int) -> Schedule:
    """van der Maaten's, as scikit-learn runs it."""
    stages = [
        Stage(CLASSIC_EARLY_STEPS, (early, early), 0.5, learning_rate),
        Stage(max_iter - CLASSIC_EARLY_STEPS, (late, late), 0.8, learning_rate),
    ]
    return Schedule(stages, automatic=False)


def automatic_schedule(n: int, dof: float, early: float, late: float, max_iter: int) -> Schedule:
    """Exaggerate, release slowly, unfold at high momentum, then settle."""
    columns = (EARLY_STEPS, RELEASE_STEPS, MAIN_STEPS, FINAL_STEPS, MAIN_MOMENTUM, MAIN_RATE)
    place, places = np.log(n), np.log(ROWS)
    *steps, momentum, drive = (float(np.interp(place, places, column)) for column in columns)
    shortening = min(max_iter / sum(steps), 1)
    counts = [int(count * shortening) for count in steps]
    # At this rate, attraction alone takes a point to the mean of close neighbours in one step.
    rate = n * dof / (2 * (dof + 1))
    stages = [
        Stage(counts[0], (early, early), 0.85, rate),
        Stage(counts[1], (early, late), 0.85, rate * drive),
        Stage(counts[2], (late, late), momentum, rate * drive),
        Stage(counts[3], (late, late), 0.8, rate * drive),
    ]
    return Schedule(stages, automatic=True)
