"""Dense rows sorted into k-means cells, so that a search can skip most of them."""

import numpy as np

from .cell_search import search
from .panels import Panels
from .recall import Truth, Weights
from .rowwise import cell_sums
from .space import Neighbors, Norm, Report, even_parts, upkeep
from .visits import Lists

# More cells mean fewer rows to visit, and more centres to measure. Both costs grow as sqrt(n).
CELLS_PER_ROOT = 2.0
MIN_CELL_ROWS = 96
# Rough centres are enough, since they affect the search's time and not its result.
TRAINING_ROWS_PER_CELL = 24
TRAINING_ROUNDS = 4
# An approximate search widens through these reaches until it does well enough on a sample.
REACHES = (0.1, 0.13, 0.16, 0.2, 0.24, 0.29, 0.33, 0.37, 0.41, 0.46, 0.52, 0.6, 0.75)
RECALL_SAMPLE, COST_SAMPLE = 400, 50


class Cells:
    def __init__(self, rows: np.ndarray, norm: Norm) -> None:
        self.rows, self.norm = rows, norm
        centres = _train_centres(rows, norm)
        self.centres = centres[chain(centres, norm)]
        self._centre_panels = Panels(self.centres, norm)
        self.centre_distances = np.ascontiguousarray(self._centre_panels.distances(self.centres))
        np.fill_diagonal(self.centre_distances, 0)
        ranking = self.centre_distances - np.eye(len(self.centres), dtype=np.float32)
        self.visits = np.argsort(ranking, axis=1).astype(np.int32)
        self.homes = self._centre_panels.nearest(rows)[:, 0]
        self.order = np.argsort(self.homes, kind="stable").astype(np.int32)
        self.places = np.empty_like(self.order)
        self.places[self.order] = np.arange(len(rows))
        sizes = np.bincount(self.homes, minlength=len(self.centres))
        self.panels = Panels(rows, norm, self.order, np.append(0, np.cumsum(sizes)))

    def search(self, k: int, reach: float, queries: np.ndarray | None, report: Report) -> Neighbors:
        """Neighbours of the queries, or of our own rows in the cells' order."""
        if queries is None and self._all_pairs_are_quicker(k, reach):
            lists = Lists(None, self.rows[self.order], self.norm, k).visit_all(report)
            return Neighbors(
                distances=lists.limits(slice(k)),
                labels=lists.pop_labels()[:, :k].copy(),
                order=self.order,
            )
        if queries is None:
            return Neighbors(
                *search(self, self.rows, self.homes, self.places, k, reach, report)[:3]
            )
        homes = self._centre_panels.nearest(queries)[:, 0]
        return self._search(k, reach, queries, homes, np.full_like(homes, -1))

    def _all_pairs_are_quicker(self, k: int, reach: float) -> bool:
        """Measuring each pair once, for both its rows, beats a search that skips too little."""
        break_even = 0.5 + upkeep(k) / self.rows.size
        if break_even >= 1:
            return False
        n, few = len(self.rows), self.order[:: len(self.rows) // COST_SAMPLE]
        count = search(self, self.rows[few], self.homes[few], self.places[few], k, reach)[3]
        return count > break_even * n * len(few)

    def sufficient_reach(self, k: int, weigh: Weights) -> float:
        sample = np.random.default_rng(0).choice(len(self.rows), RECALL_SAMPLE, replace=False)
        labels, distances, _ = self._search_members(k, 1.0, sample)
        truth = Truth(labels, weigh(distances))
        for reach in REACHES:
            if truth.is_held(truth.is_among(self._search_members(k, reach, sample).labels)):
                return reach
        return 1.0

    def _search_members(self, k: int, reach: float, members: np.ndarray) -> Neighbors:
        return self._search(k, reach, self.rows[members], self.homes[members], self.places[members])

    def _search(
        self, k: int, reach: float, queries: np.ndarray, homes: np.ndarray, own_rows: np.ndarray
    ) -> Neighbors:
        labels, distances, query_order, _ = search(self, queries, homes, own_rows, k, reach)
        back = np.argsort(query_order)
        return Neighbors(self.order[labels[back]], distances[back])


def _train_centres(rows: np.ndarray, norm: Norm) -> np.ndarray:
    n = len(rows)
    n_cells = int(min(CELLS_PER_ROOT * n**0.5, n / MIN_CELL_ROWS))
    chosen = np.random.default_rng(0).choice(n, n_cells * TRAINING_ROWS_PER_CELL, replace=False)
    sample = rows[chosen]
    centres = sample[:n_cells]
    for _ in range(TRAINING_ROUNDS):
        homes = Panels(centres, norm).nearest(sample)[:, 0]
        sizes, order = np.bincount(homes), np.argsort(homes, kind="stable").astype(np.int32)
        shares = (1 / sizes[homes[order]]).astype(np.float32)
        centres = cell_sums(sample, order, even_parts(sizes, len(sample)), shares)
    return centres


def chain(centres: np.ndarray, norm: Norm) -> list[int]:
    """Put each centre after its nearest predecessor, so that near cells are near in memory."""
    distances = Panels(centres, norm).distances(centres)
    used = np.zeros(len(centres), dtype=np.float32)
    path = [0]
    for _ in range(len(centres) - 1):
        used[path[-1]] = np.inf
        path.append(int((distances[path[-1]] + used).argmin()))
    return path
