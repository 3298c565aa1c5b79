"""An approximate search of wide rows, on the 8-bit codes of kernels/distance.h.

Rows are sorted into small cells by direction. A query visits its own cell and a few near ones. The
furthest candidate that it then holds is its limit, and it goes on to each cell whose score is below
that limit plus some slack. A score is the mean squared distance to the cell's rows, but with the
product of query and centre magnified by a pull, as in many dimensions a cell's nearest row follows
that product further than its mean does. A sample sets the slack, the pull and the number of
candidates, which at the end are measured again in float32.
"""

from typing import NamedTuple

import numpy as np

from .cells import chain
from .panels import Panels
from .recall import Truth, Weights
from .rowwise import cell_sums, encode, measure
from .space import BLOCK_ENTRIES, Neighbors, Norm, Report, even_parts
from .visits import MAX_CELL_ROWS, Lists, plan_of

# Smaller cells mean fewer rows to visit, but each row measures every centre three times.
CELL_ROWS, CELLS_PER_ROOT = 64, 4.5
# More near cells make the limits truer. They must hold a few rows for each neighbour.
MIN_NEAR_CELLS, NEAR_ROWS_PER_NEIGHBOR = 12, 6
PULLS = (1, 2, 3, 4.5)
# A larger sample leaves less to spare for its error.
SAMPLE_ROWS, SAMPLE_SHARE = (400, 1000), 1 / 20
# Standard errors to spare. One pays for choosing the pull and slack that suit the sample best.
SPARE_ERRORS = 3
# The shares of the weight that should, and that must, survive rounding.
KEPT_BY_CODES, LEAST_KEPT_BY_CODES = 0.999, 0.995
# Codes cannot rank rows within this share of their squared length. Such queries are compared with
# every row in float32, unless they are so common that codes do not pay.
UNRESOLVED, MAX_UNRESOLVED_SHARE = 0.005, 0.02
# Past this share of the rows for each query, measuring every pair once is quicker.
MAX_VISITED_SHARE = 0.45
# Queries that are planned at once. More share the packing of a cell, and fewer stay in cache.
CHUNK = 2**14


class Effort(NamedTuple):
    n_candidates: int
    centres: Panels
    slack: float
    visited_share: float


def near_cell_count(k: int) -> int:
    return max(MIN_NEAR_CELLS, NEAR_ROWS_PER_NEIGHBOR * k // CELL_ROWS)


class CodedCells:
    """Rows are numbered in the cells' order, which is by direction and then by length."""

    def __init__(self, rows: np.ndarray, n_near: int) -> None:
        n, codes, self.rows = len(rows), encode(rows), rows
        shuffled = np.random.default_rng(0).permutation(n)
        samples = shuffled[: 2 * int(np.clip(SAMPLE_SHARE * n, *SAMPLE_ROWS))].reshape(2, -1)
        # One sample stands for new rows, so it has next to no say in the centres.
        weights = np.ones(n, np.float32)
        weights[samples[0]] = 1e-3
        seeds = shuffled[-int(min(n / CELL_ROWS, CELLS_PER_ROOT * n**0.5)) :]
        self._directions = _train_directions(rows, codes, seeds, weights)
        keys = _keys(self._directions, codes, n_near)
        del codes
        self.order = np.argsort(keys[:, 0], kind="stable").astype(np.int32)
        self._strangers, self._members = np.argsort(self.order)[samples]
        self.codes, keys, weights = encode(rows, self.order), keys[self.order], weights[self.order]

        most = min(2 * n // len(seeds), MAX_CELL_ROWS)
        self.starts = even_parts(np.bincount(keys[:, 0] >> 32), most)
        firsts, self._sizes = self.starts[:-1], np.diff(self.starts)
        self._last_keys = keys[self.starts[1:] - 1, 0]
        self._near = self._cells_of(keys)
        self._near[:, 0] = self._homes = np.repeat(np.arange(len(firsts), dtype="i"), self._sizes)
        weights /= np.add.reduceat(weights, firsts)[self._homes]
        self._means = encode(cell_sums(rows, self.order, self.starts, weights))
        self._means[:, -1] = np.add.reduceat(weights * self.codes[:, -1], firsts)
        self._efforts: dict[tuple, Effort | None] = {}

    def _cells_of(self, keys: np.ndarray) -> np.ndarray:
        """In each direction, the cell of rows as long as the query, or else the longest."""
        directions = self._last_keys >> 32
        lasts = directions.searchsorted(np.arange(keys.max() // 2**32 + 1), "right") - 1
        return np.minimum(self._last_keys.searchsorted(keys), lasts.clip(0)[keys >> 32]).astype("i")

    def search_own(self, k: int, weigh: Weights, report: Report) -> Neighbors | None:
        """Each row's neighbours, or None if codes are too coarse for these rows."""
        truth, n_candidates = self._truth(self._members, k, weigh)
        if not n_candidates:
            return None
        lists = self._visit_near(None, self._near, n_candidates)
        effort = self._effort(truth, self._members, lists)
        if effort.visited_share > MAX_VISITED_SHARE:
            lists.visit_all(report)
        else:
            self._visit_far(lists, self.codes, self._near, effort, report)
        return self._finish(lists, None, k)

    def search(self, queries: np.ndarray, k: int, weigh: Weights, name: tuple) -> Neighbors | None:
        """The same for new rows. The effort is remembered under `name`."""
        if name not in self._efforts:
            truth, n_candidates = self._truth(sample := self._strangers, k, weigh)
            if n_candidates:
                lists = self._visit_near(self.codes[sample], self._near[sample], n_candidates)
            self._efforts[name] = self._effort(truth, sample, lists) if n_candidates else None
        if not (effort := self._efforts[name]):
            return None
        codes = encode(queries)
        near = self._cells_of(_keys(self._directions, codes, self._near.shape[1]))
        lists = self._visit_near(codes, near, effort.n_candidates)
        self._visit_far(lists, codes, near, effort, None)
        labels, distances, _ = self._finish(lists, queries, k)
        return Neighbors(self.order[labels], distances)

    def _visit_near(self, queries: np.ndarray | None, near: np.ndarray, length: int) -> Lists:
        lists = Lists(queries, self.codes, Norm.CODED, length)
        for cells in near[:, :1], near[:, 1:3], near[:, 3:]:  # the nearest first, to set the bar
            for first in range(0, len(near), CHUNK):
                plan = plan_of(cells[first : first + CHUNK], len(self._means))
                lists.visit(self.starts, plan, first)
        return lists

    def _visit_far(
        self, lists: Lists, codes: np.ndarray, near: np.ndarray, effort: Effort, report: Report
    ) -> None:
        cuts = _cuts(lists.limits(), codes, effort.slack)
        for first in range(0, len(codes), CHUNK):
            part = slice(first, first + CHUNK)
            plan = effort.centres.below(codes[part], cuts[part])
            lists.visit(self.starts, plan & ~plan_of(near[part], len(self._means)), first)
            if report:
                report(len(cuts[part]))

    def _measured(self, queries: np.ndarray, labels: np.ndarray) -> Neighbors:
        return Neighbors(labels, measure(queries, self.rows, self.order[labels], Norm.SQUARED))

    def _finish(self, lists: Lists, queries: np.ndarray | None, k: int) -> Neighbors:
        def asked(places: np.ndarray | slice) -> np.ndarray:
            return self.rows[self.order[places]] if queries is None else queries[places]

        unresolved = lists.limits() < UNRESOLVED * np.asarray(lists.queries)[:, -1]
        shape = (len(unresolved), k)
        found = Neighbors(np.empty(shape, np.int32), np.empty(shape, np.float32), self.order)
        step = max(BLOCK_ENTRIES // self.rows.shape[1], 1)
        for first in reversed(range(0, len(unresolved), step)):
            part = slice(first, first + step)
            best = self._measured(asked(part), lists.pop_labels(first)).closest(k)
            found.labels[part], found.distances[part] = best[:2]
        again = np.flatnonzero(unresolved & found.distances.any(axis=1))
        if len(again):
            lists = Lists(asked(again), self.rows, Norm.SQUARED, k + 1).visit_all()
            best = self._measured(asked(again), np.argsort(self.order)[lists.pop_labels()])
            best = best.closest(k, again if queries is None else None)
            found.labels[again], found.distances[again] = best[:2]
        return found

    def _truth(self, sample: np.ndarray, k: int, weigh: Weights) -> tuple[Truth, int]:
        """The sample's neighbours, and the candidates that it takes to hold them, or else 0.

        They are the nearest of many candidates. If codes ranked poorly, they would lie all over
        that list, and not near its head.
        """
        lists = Lists(self.codes[sample], self.codes, Norm.CODED, 2 * k + 32).visit_all()
        unresolved = lists.limits(k) < UNRESOLVED * self.codes[sample, -1]
        labels = lists.pop_labels()
        distances = self._measured(self.rows[self.order[sample]], labels).distances
        distances[labels == sample[:, None]] = np.inf
        places = np.argsort(distances, kind="stable")[:, :k]
        labels, distances = (np.take_along_axis(a, places, axis=1) for a in (labels, distances))
        truth = Truth(labels, weigh(distances))
        places[unresolved] = 0
        last = np.clip(truth.least(places, KEPT_BY_CODES), k, 1.5 * k + 16)
        n_candidates = Lists.length_for(int(last) + 1)
        labels[unresolved] = sample[unresolved, None]  # which needs no search
        is_coarse = np.mean(unresolved & distances.any(axis=1)) > MAX_UNRESOLVED_SHARE
        if is_coarse or not truth.is_held(places < n_candidates, LEAST_KEPT_BY_CODES):
            return truth, 0
        return truth._replace(lost=places >= n_candidates), n_candidates

    def _effort(self, truth: Truth, sample: np.ndarray, lists: Lists) -> Effort:
        """The pull and slack that find the sample's neighbours in the fewest visits."""
        codes, all_limits, cells = self.codes[sample], lists.limits(), self._homes[truth.labels]
        limits = all_limits[sample] if lists.mutual else all_limits
        is_near = (cells[:, :, None] == self._near[sample, None]).any(axis=2)
        homes = self._homes[sample]
        if lists.mutual:
            is_near |= (self._near[truth.labels] == homes[:, None, None]).any(axis=2)
        efforts = []
        for pull in PULLS:
            means = self._means.copy()
            means[:, -2] *= pull
            centres = Panels(means, Norm.CODED)
            scores = centres.distances(codes)
            needs = np.take_along_axis(scores, cells, axis=1) - limits[:, None]
            if lists.mutual:  # a neighbour may also come to us
                back = measure(means[homes], self.codes, truth.labels, Norm.CODED)
                needs = np.minimum(needs, back - all_limits[truth.labels])
            slack = truth.least(np.where(is_near, -np.inf, needs), errors=SPARE_ERRORS)
            visited = (scores < _cuts(limits, codes, slack)[:, None]).mean(axis=0) @ self._sizes
            efforts.append(Effort(lists.length, centres, slack, visited / len(self.codes)))
        return min(efforts, key=lambda effort: effort.visited_share)


def _cuts(limits: np.ndarray, codes: np.ndarray, slack: float) -> np.ndarray:
    """The scores below which the queries visit cells. One that lacks candidates visits all."""
    cuts = np.add(limits, np.float32(slack), out=limits.copy(), where=limits < np.inf)
    return np.where(limits < UNRESOLVED * codes[:, -1], 0, cuts + np.float32(2**-20) * limits)


def _train_directions(
    rows: np.ndarray, codes: np.ndarray, seeds: np.ndarray, weights: np.ndarray
) -> Panels:
    """One round of k-means among vectors of one length. Short ones would take every row."""
    typical = np.sqrt(np.median(codes[:, -1]))

    def directions(centres: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(centres.astype(float), axis=1, keepdims=True)
        return encode((centres * (typical / np.where(lengths, lengths, 1))).astype(np.float32))

    homes = Panels(directions(rows[seeds]), Norm.CODED).nearest(codes)[:, 0]
    order = np.argsort(homes, kind="stable").astype(np.int32)
    starts = even_parts(np.bincount(homes), len(rows))
    centres = directions(cell_sums(rows, order, starts, weights[order]))
    return Panels(centres[chain(centres, Norm.CODED)], Norm.CODED)


def _keys(directions: Panels, codes: np.ndarray, count: int) -> np.ndarray:
    """Each row's nearest directions, above the bits of its squared length."""
    return directions.nearest(codes, count).astype(np.int64) << 32 | codes[:, -1:].view(np.int32)
