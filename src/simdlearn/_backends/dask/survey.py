"""The first pass over labelled blocks: their classes, their cost, and a sample of their rows."""

from collections.abc import Callable
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ..._core import runtime
from ...linear_model._loss.loss import LocalLoss, Rows, readable
from .row_blocks import stack_rows

# A sample with this many rows for each unknown saves about three passes. Fewer than the second
# figure save none, and then the least that shows each column's usual value is drawn instead.
ROWS_PER_UNKNOWN, USEFUL_ROWS_PER_UNKNOWN, LEAST_ROWS = 500, 40, 64
# The sample comes together on one worker, which must have room for a few copies of it.
MAX_SAMPLE_VALUES = 5_000_000
# One of this size costs less than scheduling a pass, and sees more of the rare columns.
CHEAP_SAMPLE_VALUES = 1_000_000
LABEL_VALUES = 10  # what a sampled row costs besides its features

# (y, sample_weight, n_rows) -> the classes in a block, and its rows as numbered among those
Labeller = Callable[[Any, Any, int], tuple[np.ndarray, Rows]]


class Costs(NamedTuple):
    """Guesses at nanoseconds, summed over blocks. Hessians' are indexed by `coupled`."""

    of_pass: float
    hessian_fixed: np.ndarray
    hessian_of_all_rows: np.ndarray


class Survey(NamedTuple):
    n_rows: int
    n_stored: int
    classes: np.ndarray
    class_counts: np.ndarray
    class_totals: np.ndarray  # of the sample weights
    smallest_weight: float
    costs: Costs
    samples: list[tuple[Any, np.ndarray, np.ndarray]]  # X, y, and weights that stand for all rows

    def merged(self, other: "Survey") -> "Survey":
        classes, places = np.unique(np.append(self.classes, other.classes), return_inverse=True)
        return Survey(
            self.n_rows + other.n_rows,
            self.n_stored + other.n_stored,
            classes,
            np.bincount(places, np.append(self.class_counts, other.class_counts)),
            np.bincount(places, np.append(self.class_totals, other.class_totals)),
            min(self.smallest_weight, other.smallest_weight),
            Costs(*map(add, self.costs, other.costs)),
            self.samples + other.samples,
        )

    def sample(self, class_factors: np.ndarray) -> tuple[Any, Rows]:
        blocks, y, weights = zip(*self.samples, strict=True)
        labels = np.searchsorted(self.classes, np.concatenate(y)).astype(np.int32)
        rows = Rows(labels, None, self.class_totals)
        X = readable(stack_rows(list(blocks)))
        return X, rows.reweighted(np.concatenate(weights) * class_factors[labels])


def readable_block(X: Any) -> Any:
    """A block that came over a network lies at any address, and a copy would take two passes' time.

    The dense pass reads with unaligned vector loads, except in the portable kernels.
    """
    plain = isinstance(X, np.ndarray) and X.dtype in ("f4", "f8") and X.flags.forc
    return X if plain and runtime.get_isa() != "baseline" else readable(X)


def survey(labeller: Labeller, n_blocks: int, X: Any, y: Any, sample_weight: Any) -> Survey:
    X, (n_rows, n_features) = readable_block(X), X.shape
    classes, rows = labeller(y, sample_weight, n_rows)
    loss = LocalLoss(X, rows, np.zeros(n_features), True)
    fixed, per_row = np.transpose([loss.hessian_cost(False), loss.hessian_cost(True)])
    costs = Costs(loss.pass_cost(), fixed, per_row * n_rows)

    n_unknowns = loss.n_scores * loss.n_terms
    row_size = (loss.n_stored + 1) / n_rows
    n_wanted = max(ROWS_PER_UNKNOWN * n_unknowns, CHEAP_SAMPLE_VALUES / (row_size + LABEL_VALUES))
    n_wanted = min(n_wanted, MAX_SAMPLE_VALUES / row_size)
    if n_wanted < USEFUL_ROWS_PER_UNKNOWN * n_unknowns:
        n_wanted = LEAST_ROWS
    # A row of weight zero may hold anything.
    counted = None if rows.weights is None else np.flatnonzero(rows.weights)
    n_counted = n_rows if counted is None else len(counted)
    picks = _scattered(n_counted, int(n_wanted / n_blocks) + 1)
    picks = picks if counted is None else counted[picks]
    weights = np.full(len(picks), n_counted / max(len(picks), 1))
    if rows.weights is not None:
        weights *= rows.weights[picks]
    sample = X[picks], classes[rows.labels[picks]], weights
    sizes = rows.reweighted(None).class_totals, rows.class_totals
    return Survey(n_rows, loss.n_stored, classes, *sizes, loss.smallest_weight, costs, [sample])


def _scattered(n: int, n_wanted: int) -> np.ndarray:
    """One number from each of `n_wanted` runs below n, out of step with any cycle in the data."""
    if n_wanted >= n:
        return np.arange(n)
    edges = np.arange(n_wanted + 1) * n // n_wanted
    return np.random.default_rng(n).integers(edges[:-1], edges[1:])
