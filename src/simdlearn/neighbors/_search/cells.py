"""Dense rows sorted into k-means cells, so that a search can skip most of them."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .cell_search import search
from .panels import Panels
from .space import Neighbors, Norm

# More cells mean fewer rows to visit, and more centres to measure. Both costs grow as sqrt(n).
CELLS_PER_ROOT = 2.0
MIN_CELL_ROWS = 96
# Rough centres are enough, since they affect the search's time and not its result.
TRAINING_ROWS_PER_CELL = 24
TRAINING_ROUNDS = 4


class Cells:
    def __init__(self, rows: np.ndarray, norm: Norm) -> None:
        self.rows = rows
        self.centres = _chain(_train_centres(rows, norm), norm)
        self._centre_panels = Panels(self.centres, norm)
        self.centre_distances = np.ascontiguousarray(self._centre_panels.distances(self.centres))
        np.fill_diagonal(self.centre_distances, 0)
        ranking = self.centre_distances - np.eye(len(self.centres), dtype=np.float32)
        self.visits = np.argsort(ranking, axis=1).astype(np.int32)
        self.homes = self._centre_panels.nearest(rows)
        self.order = np.argsort(self.homes, kind="stable").astype(np.int32)
        self.places = np.empty_like(self.order)
        self.places[self.order] = np.arange(len(rows))
        sizes = np.bincount(self.homes, minlength=len(self.centres))
        self.panels = Panels(rows, norm, self.order, np.append(0, np.cumsum(sizes)))

    def search(
        self, k: int, reach: float, queries: np.ndarray | None, report: Callable[[int], None] | None
    ) -> Neighbors:
        """Neighbours of the queries, or of our own rows in the cells' order."""
        if queries is None:
            return Neighbors(*search(self, self.rows, self.homes, self.places, k, reach, report))
        homes = self._centre_panels.nearest(queries)
        return self._search(k, reach, queries, homes, np.full_like(homes, -1))

    def search_members(self, k: int, reach: float, members: np.ndarray) -> Neighbors:
        """Neighbours of some of our own rows."""
        return self._search(k, reach, self.rows[members], self.homes[members], self.places[members])

    def _search(
        self, k: int, reach: float, queries: np.ndarray, homes: np.ndarray, own_rows: np.ndarray
    ) -> Neighbors:
        labels, distances, query_order = search(self, queries, homes, own_rows, k, reach)
        back = np.argsort(query_order)
        return Neighbors(self.order[labels[back]], distances[back])


def _train_centres(rows: np.ndarray, norm: Norm) -> np.ndarray:
    n = len(rows)
    n_cells = int(min(CELLS_PER_ROOT * n**0.5, n / MIN_CELL_ROWS))
    chosen = np.random.default_rng(0).choice(n, n_cells * TRAINING_ROWS_PER_CELL, replace=False)
    sample = rows[chosen]
    centres = sample[:n_cells]
    for _ in range(TRAINING_ROUNDS):
        homes = Panels(centres, norm).nearest(sample)
        sizes = np.bincount(homes)
        shares = (1 / sizes[homes]).astype(np.float32)
        centres = (sparse.csc_array((shares, homes, np.arange(len(homes) + 1))) @ sample)[sizes > 0]
    return centres


def _chain(centres: np.ndarray, norm: Norm) -> np.ndarray:
    """Put each centre after its nearest predecessor, so that near cells are near in memory."""
    distances = Panels(centres, norm).distances(centres)
    used = np.zeros(len(centres), dtype=np.float32)
    path = [0]
    for _ in range(len(centres) - 1):
        used[path[-1]] = np.inf
        path.append(int((distances[path[-1]] + used).argmin()))
    return centres[path]
