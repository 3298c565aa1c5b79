"""How the descent's exaggeration, momentum and learning rate change as it runs."""

from typing import NamedTuple

import numpy as np


class Move(NamedTuple):
    """What one step applies."""

    exaggeration: float
    rate: float
    momentum: float
    # The furthest that a coordinate may go.
    limit: float


class Stage(NamedTuple):
    steps: int
    first: Move
    # The exaggeration and the rate change geometrically, and end at these multiples of the first.
    exaggeration_change: float = 1.0
    rate_change: float = 1.0
    # Whether it starts from rest, and with every gain at 1.
    restarts: bool = False

    def move(self, step: int) -> Move:
        exaggeration, rate, *rest = self.first
        exaggeration *= self.exaggeration_change ** (step / self.steps)
        return Move(exaggeration, rate * self.rate_change ** (step / self.steps), *rest)


CLASSIC_EARLY_STEPS = 250
# Limits on a move: only enough to keep squared distances finite, and little enough that no point
# overshoots its cluster.
CLASSIC_LIMIT, AUTOMATIC_LIMIT = 1e6, 2.0

# The automatic schedule at these numbers of rows, and log-linear between. Large maps need longer
# to order their clusters and a higher rate to unfold; the same rate throws a small one into a poor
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


def classic_schedule(learning_rate: float, early: float, late: float, max_iter: int) -> list[Stage]:
    """van der Maaten's, as scikit-learn runs it."""
    late_steps = max_iter - CLASSIC_EARLY_STEPS
    return [
        Stage(CLASSIC_EARLY_STEPS, Move(early, learning_rate, 0.5, CLASSIC_LIMIT)),
        Stage(late_steps, Move(late, learning_rate, 0.8, CLASSIC_LIMIT), restarts=True),
    ]


def automatic_schedule(n: int, dof: float, early: float, late: float, max_iter: int) -> list[Stage]:
    """Exaggerate, release slowly, unfold at high momentum, then settle."""
    columns = (EARLY_STEPS, RELEASE_STEPS, MAIN_STEPS, FINAL_STEPS, MAIN_MOMENTUM, MAIN_RATE)
    place, places = np.log(n), np.log(ROWS)
    *steps, momentum, boost = (float(np.interp(place, places, column)) for column in columns)
    shortening = min(max_iter / sum(steps), 1)
    exaggerating, releasing, unfolding, settling = (int(count * shortening) for count in steps)
    # At this rate, attraction alone takes a point to the mean of close neighbours in one step.
    rate = n * dof / (2 * (dof + 1))
    release = Move(early, boost * rate / early, 0.85, AUTOMATIC_LIMIT)
    main = Move(late, boost * rate / late, momentum, AUTOMATIC_LIMIT)
    return [
        Stage(exaggerating, release._replace(rate=rate / early)),
        Stage(releasing, release, exaggeration_change=late / early, rate_change=early / late),
        Stage(unfolding, main),
        Stage(settling, main._replace(momentum=0.8)),
    ]
