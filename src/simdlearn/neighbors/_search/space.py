"""A set of rows under a metric, and the brute-force search that every such set offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from . import selection

# Distances held at once by a brute-force search. More would leave the last cache.
BLOCK_ENTRIES = 2**21
MIN_BLOCK_ROWS = 128
# Rows that set a space's centre and unit of length.
SAMPLE_ROWS = 255
# Float32 must hold sums of squares for close rows and far outliers alike. So in a space's own unit,
# the largest value is near 2^TOP_EXPONENT, unless a typical one would then be below
# 2^TYPICAL_EXPONENT, and none is past LARGEST_VALUE.
TOP_EXPONENT, TYPICAL_EXPONENT = 25, -20
LARGEST_VALUE = 2.0**50

# Told how many more of a space's own rows have found their neighbours.
Report = Callable[[int], None] | None


class Norm(IntEnum):
    """As in kernels/distance.h."""

    SQUARED = 0
    ABSOLUTE = 1
    JACCARD = 2
    CODED = 3


class Neighbors(NamedTuple):
    """Each row's neighbours, in no set order. An absent one has the label -1 and is infinitely far.

    With an `order`, rows and labels count places in it: rows that are near in space are then near
    in memory.
    """

    labels: np.ndarray
    distances: np.ndarray
    order: np.ndarray | None = None

    def closest(self, k: int, without: np.ndarray | None = None) -> "Neighbors":
        """A copy with at most k neighbours a row, and without one given label in each."""
        if without is not None:
            others = np.where(self.labels == without[:, None], np.inf, self.distances)
            return self._replace(distances=others).closest(k)
        shape = (len(self.labels), min(k, self.labels.shape[1]))
        places, distances = np.empty(shape, np.int32), np.empty(shape, np.float32)
        selection.select(self.distances, places, distances)
        labels = np.take_along_axis(self.labels, places, axis=1)
        labels[places < 0] = -1
        return Neighbors(labels, distances, self.order)

    def share_out_copies(self) -> None:
        """Where a row has more copies than neighbours, give each copy its own choice of them.

        A search gives all the same few, which would be hubs too weak to hold the rest together.
        """
        k = self.labels.shape[1]
        tied = np.flatnonzero(self.distances[:, 0] == 0)
        tied = tied[~self.distances[tied].any(axis=1)]
        if len(tied) <= k:
            return
        first = np.minimum(self.labels[tied].min(axis=1), tied)
        order, rng = np.argsort(first, kind="stable"), np.random.default_rng(0)
        for copies in np.split(tied[order], np.flatnonzero(np.diff(first[order])) + 1):
            if len(copies) > k:
                steps = 1 + rng.choice(len(copies) - 1, k, replace=False)
                places = np.arange(len(copies))[:, None] + steps
                self.labels[copies] = copies.take(places, mode="wrap")

    def in_row_order(self) -> "Neighbors":
        if self.order is None:
            return self
        places = np.argsort(self.order)
        return Neighbors(self.order[self.labels[places]], self.distances[places])


class Units(NamedTuple):
    """How a space's distances d stand to its metric: metric^power = d * 2^exponent."""

    power: int
    exponent: int

    @property
    def needs_squaring(self) -> bool:
        return self.power == 1

    def metric(self, distances: np.ndarray) -> np.ndarray:
        values = distances.astype(np.float64) ** (1 / self.power)
        with np.errstate(over="ignore"):
            return np.ldexp(values, self.exponent // self.power)

    def metric_of_squared(self, squared: float) -> float:
        """The metric, from a value d that has been squared if it `needs_squaring`."""
        with np.errstate(over="ignore"):
            return np.ldexp(np.sqrt(squared), self.exponent // self.power)


# From rows of neighbours' distances to their weights, which sum to 1 in each row. Equal callables
# must weigh alike, as a space remembers how hard it had to search for each.
Weigh = Callable[[np.ndarray, Units], np.ndarray]


def equal_weights(distances: np.ndarray, units: Units) -> np.ndarray:
    return np.full(distances.shape, 1 / distances.shape[1])


class Space(ABC):
    """Distances are float32, and rise with the metric's."""

    n: int
    # The estimator that error messages name.
    owner: str
    # The rows in the form that `distances` takes.
    rows: Any
    # Whether the rows are coordinates, on which PCA means something.
    has_coordinates = True
    report: Report = None

    @abstractmethod
    def prepare(self, X: Any) -> Any:
        """New rows, in the form that `distances` takes."""

    @abstractmethod
    def distances(self, queries: Any) -> np.ndarray:
        """A new matrix, with contiguous rows, from the prepared queries to all our rows."""

    @property
    @abstractmethod
    def units(self) -> Units: ...

    def blocks(self, queries: Any = None) -> Iterator[tuple[slice, np.ndarray]]:
        """`distances`, a few rows at a time. By default, from each of our rows to the others."""
        source = self.rows if queries is None else queries
        step = max(BLOCK_ENTRIES // self.n, MIN_BLOCK_ROWS)
        for start in range(0, source.shape[0], step):
            part = slice(start, start + step)
            block = self.distances(source[part])
            if queries is None:
                np.fill_diagonal(block[:, part], np.inf)
            yield part, block
            if self.report and queries is None:
                self.report(len(block))

    def nearest(self, k: int, X: Any = None, weigh: Weigh | None = None) -> Neighbors:
        """The k nearest of our rows to each row of X, or by default to each other.

        Given `weigh`, the search may miss neighbours that hold 1% of the weight.
        """
        return self.scan(k, None if X is None else self.prepare(X))

    def ranked(
        self, k: int, X: Any = None, weigh: Weigh | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`nearest` as the metric's float64 distances and row numbers, nearest first."""
        labels, distances, _ = self.nearest(k, X, weigh).in_row_order()
        distances = self._in_full(distances, labels, X)
        ranks = np.argsort(distances)
        labels, distances = (np.take_along_axis(a, ranks, axis=1) for a in (labels, distances))
        tied = (distances[:, 1:] == distances[:, :-1]).any(axis=1)
        ranks = np.lexsort((labels[tied], distances[tied]))
        labels[tied] = np.take_along_axis(labels[tied], ranks, axis=1)
        return self.units.metric(distances), labels

    def _in_full(self, distances: np.ndarray, labels: np.ndarray, X: Any) -> np.ndarray:
        """Neighbours' distances, with what digits the space can add to them."""
        return distances

    def scan(self, k: int, queries: Any = None) -> Neighbors:
        shape = (self.n if queries is None else queries.shape[0], k)
        found = Neighbors(np.empty(shape, np.int32), np.empty(shape, np.float32))
        for part, block in Space.blocks(self, queries):  # as they come: `nearest` refines them
            selection.select(block, found.labels[part], found.distances[part])
        return found


def upkeep(k: int) -> int:
    """The work of keeping a row's k nearest in a sorted list, in float32 values compared."""
    return 35 * k * (k + 100)


def even_parts(sizes: np.ndarray, most: int) -> np.ndarray:
    """The bounds that cut each of some consecutive runs evenly, into the fewest parts of `most`."""
    parts = -(-sizes // most)
    run = np.repeat(np.arange(len(sizes)), parts)
    part = np.arange(len(run)) - (np.cumsum(parts) - parts)[run]
    return np.append((np.cumsum(sizes) - sizes)[run] + sizes[run] * part // parts[run], sizes.sum())


def sample_of(X: Any) -> Any:
    return X[:: -(-X.shape[0] // SAMPLE_ROWS)]


def lower_median(values: np.ndarray) -> np.ndarray:
    """Along the first axis. Being one of the values, it can be subtracted from them exactly."""
    middle = (len(values) - 1) // 2
    return np.partition(values, middle, axis=0)[middle]


def unit_exponent(magnitudes: np.ndarray) -> int:
    """The power of two that takes the magnitudes into a space's own unit."""
    magnitudes = magnitudes[(magnitudes > 0) & (magnitudes < np.inf)]
    if not len(magnitudes):
        return 0
    top, typical = np.frexp([magnitudes.max(), lower_median(magnitudes)])[1].tolist()
    return max(TOP_EXPONENT - top, TYPICAL_EXPONENT - typical)


def rescale(values: np.ndarray, exponent: int) -> np.ndarray:
    """values * 2^exponent, limited to LARGEST_VALUE, in place."""
    with np.errstate(over="ignore", under="ignore"):
        while exponent:  # a subnormal unit needs more than one factor
            factor = min(exponent, 1000)
            values *= 2.0**factor
            exponent -= factor
    return values.clip(-LARGEST_VALUE, LARGEST_VALUE, out=values)
