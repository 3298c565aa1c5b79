"""Setting an approximate search's effort, by a sample of rows whose neighbours are known."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

WANTED_WEIGHT = 0.99

# From rows of neighbours' distances to their weights.
Weights = Callable[[np.ndarray], np.ndarray]


class Truth(NamedTuple):
    labels: np.ndarray
    weights: np.ndarray
    # Neighbours that no effort will find.
    lost: np.ndarray | np.bool_ = np.False_

    def is_held(self, found: np.ndarray, wanted: float = WANTED_WEIGHT, errors: int = 2) -> bool:
        """Whether the marked neighbours weigh enough, with some standard errors to spare."""
        held = (self.weights * (found & ~self.lost)).sum(axis=1)
        return held.mean() - errors * held.std() / len(held) ** 0.5 >= wanted

    def is_among(self, labels: np.ndarray) -> np.ndarray:
        offsets = np.arange(len(labels))[:, None] << 32
        return np.isin(self.labels + offsets, labels + offsets, kind="sort")

    def least(self, needs: np.ndarray, wanted: float = WANTED_WEIGHT, errors: int = 2) -> float:
        """The least effort that is enough, given the effort that each neighbour needs."""
        efforts = np.unique(needs)
        place = bisect_left(
            efforts[:-1], True, key=lambda e: self.is_held(needs <= e, wanted, errors)
        )
        return efforts[place].item()
