"""The cross-entropy of labelled rows: all that the logistic solvers know of the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from ..._core.memory import require_memory
from ..._core.validation import stored_values
from ..._matrix.sparse.matrix import dense_rows, with_values
from .row_pass import RowPass
from .sampling import probe_rows, usual_values
from .scored_rows import ScoredRows, take_columns

# A sparse matrix this full is faster dense, and little larger.
DENSE_ENOUGH = 0.3
# So is any with this few cells, and a narrow one with sixteen times as many.
ALWAYS_DENSE_CELLS, NARROW = 2**15, 32
# Centring is worth a copy of a sparse matrix's values when an offset is this many spreads.
FAR_OFFSET = 30
# A dense pass is bound by its arithmetic from this many classes for each byte of a value, this many
# features and this many multiply-adds.
ROUGH_CLASSES_PER_BYTE, ROUGH_FEATURES, ROUGH_WORK = 1.25, 128, 4e6
# Such a loss holds at most this many of the rows' errors at once.
MAX_ERRORS = 2**21


class Evaluation(NamedTuple):
    """Sums over rows, with s the weight, x the shifted row with a 1 for the intercept, r the
    probability minus the label's indicator, and h = p (1 - p). Arrays are (n_scores, n_terms)."""

    loss: float  # s * cross-entropy
    gradient: np.ndarray  # s r x
    first_moment: Any = None  # s h x, if moments were asked for
    second_moment: Any = None  # s h x^2


class LogisticLoss(ABC):
    """The weighted cross-entropy of the scores `(X - shift) @ w + b`.

    Every operation is a sum over blocks of rows with a small result, and nothing as long as the
    data crosses this interface. Two classes have one score, and more have one each. A stacked
    loss is the sum of several two-class losses that differ in their weights, with a score each.
    """

    n_rows: int
    n_features: int
    n_scores: int
    n_terms: int  # the features, and the intercept if there is one
    n_stored: int  # values that a pass reads
    fit_intercept: bool
    shift: np.ndarray  # a usual value of each feature if centred, or else zeros
    class_totals: np.ndarray  # of the weights
    smallest_weight: float  # of the positive ones
    has_rough_pass = False

    @property
    def softmax(self) -> bool:
        return len(self.class_totals) > 2

    @property
    def stacked(self) -> bool:
        return self.n_scores > 1 and not self.softmax

    def terms_of(self, features: np.ndarray) -> np.ndarray:
        return np.append(features, self.n_features) if self.fit_intercept else features

    @abstractmethod
    def evaluate(self, coef: np.ndarray, moments: bool) -> Evaluation:
        """One pass. The gradient is not finite if X is not."""

    def evaluate_roughly(self, coef: np.ndarray, moments: bool) -> Evaluation:
        """If it `has_rough_pass`, a quicker one with float32's precision and range."""
        return self.evaluate(coef, moments)

    def value(self, coef: np.ndarray) -> float:
        return self.evaluate(coef, False).loss

    @abstractmethod
    def hessian(self, coef: np.ndarray, n_rows: int, coupled: bool) -> np.ndarray:
        """An estimate from about `n_rows` rows, in a new array of square blocks: one for each
        score, or if `coupled` one for all of a softmax's `coef.ravel()`."""

    @abstractmethod
    def reduce(self, coef: np.ndarray, of_block: Callable[[ScoredRows], Any], combine: Any) -> Any:
        """Any other small result, from those of the blocks by `combine(one, other)`."""

    @abstractmethod
    def pass_cost(self) -> float:
        """A guess at the nanoseconds of `evaluate`, which must not depend on the thread count."""

    @abstractmethod
    def hessian_cost(self, coupled: bool) -> tuple[float, float]:
        """Likewise for `hessian`: a fixed part, and a part for each sampled row."""

    def expect_hessian(self, n_rows: int, coupled: bool) -> None:  # noqa: B027
        """Notice that the next `evaluate` with moments will be followed by this `hessian`."""

    def of_features(self, features: np.ndarray) -> "LogisticLoss | None":
        """The loss with only these features, if that is cheaper to evaluate."""
        return None

    def of_every(self, step: int) -> "LogisticLoss | None":
        """The loss on about one row in `step`, with the same shift, if that is cheap to make."""
        return None


def is_readable(X: Any) -> bool:
    """Whether X is CSR, or an array with a contiguous axis, of native floats."""
    if X.dtype.char not in "fd" or not X.dtype.isnative:
        return False
    if isinstance(X, np.ndarray):
        return X.flags.aligned and X.itemsize in X.strides
    return X.format == "csr" and X.data.flags.aligned


def readable(X: Any) -> Any:
    """What `check_matrix` gave, converted if the fused pass cannot read it in place."""
    if not isinstance(X, np.ndarray):
        X = X.tocsr()
    if is_readable(X):
        return X
    values = stored_values(X)
    exact = values.itemsize <= (4 if values.dtype.kind == "f" else 2)
    dtype = np.dtype(np.float32 if exact else np.float64)
    advice = "Pass a contiguous float32 array or memory map, which is read in place."
    require_memory(values.size * dtype.itemsize, "A floating-point copy of X", advice)
    with np.errstate(over="ignore"):
        values = np.array(values, dtype)
    return values if isinstance(X, np.ndarray) else with_values(X, values)


class Rows(NamedTuple):
    """What is known of each row besides its features."""

    labels: np.ndarray  # int32, below n_classes
    weights: np.ndarray | None  # float64; for a stacked loss, a line for each score
    class_totals: np.ndarray

    def reweighted(self, weights: np.ndarray | None) -> "Rows":
        summed = weights if weights is None or weights.ndim == 1 else weights.sum(axis=0)
        totals = np.bincount(self.labels, summed, len(self.class_totals))
        return Rows(self.labels, weights, totals.astype(np.float64))

    def smallest_weight(self) -> float:
        """Of the positive ones."""
        weights = self.weights
        return 1.0 if weights is None else float(weights.min(initial=np.inf, where=weights > 0))

    def subset(self, index: slice | np.ndarray) -> "Rows":
        weights = None if self.weights is None else np.ascontiguousarray(self.weights[..., index])
        labels = np.ascontiguousarray(self.labels[index])
        return Rows(labels, None, self.class_totals).reweighted(weights)


class LocalLoss(LogisticLoss):
    """Rows in memory. A sparse X has had its shift subtracted already."""

    _last_was_rough = False

    def __init__(self, X: Any, rows: Rows, shift: np.ndarray, fit_intercept: bool) -> None:
        self.X, self.rows, self.shift = X, rows, shift
        self.fit_intercept, self.class_totals = fit_intercept, rows.class_totals
        self.dense = isinstance(X, np.ndarray)
        self.n_rows, self.n_features = X.shape
        self.n_scores = n_classes if (n_classes := len(rows.class_totals)) > 2 else 1
        if rows.weights is not None and rows.weights.ndim == 2:
            self.n_scores = len(rows.weights)
        self.has_rough_pass = (
            self.dense
            and self.softmax
            and n_classes >= ROUGH_CLASSES_PER_BYTE * X.itemsize
            and self.n_features >= ROUGH_FEATURES
            and X.size * n_classes >= ROUGH_WORK
        )
        self._block_rows = MAX_ERRORS // n_classes + 1 if self.has_rough_pass else self.n_rows
        self.keeps_errors = self.n_rows <= self._block_rows
        self.row_pass = RowPass(
            X, *rows[:2], shift, self.n_scores, fit_intercept, self.keeps_errors
        )
        self.n_terms, self.n_stored = self.row_pass.n_terms, self.row_pass.n_stored

    @classmethod
    def of(cls, X: Any, rows: Rows, fit_intercept: bool, centre: bool) -> "LocalLoss":
        """The loss on what `check_matrix` gave. Only a free intercept can absorb centring."""
        if not isinstance(X, np.ndarray):
            cells = X.shape[0] * X.shape[1]
            small = cells <= ALWAYS_DENSE_CELLS * (16 if X.shape[1] <= NARROW else 1)
            if small or X.nnz >= DENSE_ENOUGH * cells:
                X = X.toarray()
        X = readable(X)
        shift = usual_shift(X, probe_rows(X.shape[0], rows.weights), centre)
        if not isinstance(X, np.ndarray) and shift.any():
            X = with_values(X, X.data - shift[X.indices])
        return cls(X, rows, shift, fit_intercept)

    @cached_property
    def smallest_weight(self) -> float:  # type: ignore[override]
        return self.rows.smallest_weight()

    def evaluate(self, coef: np.ndarray, moments: bool, rough: bool = False) -> Evaluation:
        self._last_was_rough = rough  # a Hessian need be no better than the gradient
        loss, sums = self.row_pass(coef, 3 if moments else 1, rough)
        return Evaluation(loss, *sums) if moments else Evaluation(loss, sums[0])

    def evaluate_roughly(self, coef: np.ndarray, moments: bool) -> Evaluation:
        return self.evaluate(coef, moments, self.has_rough_pass)

    def value(self, coef: np.ndarray) -> float:
        return self.row_pass(coef, 0, False)[0]

    def scored(self, coef: np.ndarray, rough: bool = False) -> Iterator[ScoredRows]:
        """The rows, in one block unless their errors would take too much memory."""
        if not self.keeps_errors:
            for start in range(0, self.n_rows, self._block_rows):
                yield from self._of_rows(slice(start, start + self._block_rows)).scored(coef, rough)
            return
        self.row_pass(coef, 0, rough)  # usually a free repeat
        labels, weights, _ = self.rows
        errors = self.row_pass.errors
        yield ScoredRows(self.X, self.shift, self.fit_intercept, labels, weights, errors)

    def reduce(self, coef: np.ndarray, of_block: Callable[[ScoredRows], Any], combine: Any) -> Any:
        return reduce(combine, map(of_block, self.scored(coef)))

    def hessian(self, coef: np.ndarray, n_rows: int, coupled: bool) -> np.ndarray:
        def of_block(rows: ScoredRows) -> np.ndarray:
            share = -(-n_rows * len(rows.labels) // self.n_rows)
            return rows.hessian(share)[None] if coupled else rows.hessian_blocks(share)

        return reduce(iadd, map(of_block, self.scored(coef, self._last_was_rough)))

    def pass_cost(self) -> float:
        K = self.n_scores
        if self.dense:
            return self.n_stored * (0.12 + 0.02 * K) + self.n_rows * K * 0.7
        return self.n_stored * (0.6 + 0.12 * K) + (self.n_rows + 4 * self.n_terms) * K

    def hessian_cost(self, coupled: bool) -> tuple[float, float]:
        K, size = self.n_scores, self.n_terms
        n_grams = K * (K - 1) // 2 if coupled and self.softmax else K
        fixed, per_row = 15e3 + 1.2 * self.n_rows + size**2, 3 + size * (0.3 + 0.005 * size)
        if not self.dense:
            scattered = 1 + (3 * self.n_stored + 0.3 * self._squared_lengths) / self.n_rows
            fixed, per_row = 200e3 + fixed + 10 * size**2, min(scattered, 3 * per_row)
        return n_grams * fixed, n_grams * per_row

    @cached_property
    def _squared_lengths(self) -> float:
        return float(np.square(np.diff(self.X.indptr), dtype=np.float64).sum())

    def of_features(self, features: np.ndarray) -> "LocalLoss | None":
        if len(features) > self.n_features / (4 if self.dense else 2):
            return None
        X = take_columns(self.X, features)
        return LocalLoss(X, self.rows, self.shift[features], self.fit_intercept)

    def of_every(self, step: int) -> "LocalLoss":
        return self._of_rows(slice(step // 2, None, step))

    def _of_rows(self, part: slice) -> "LocalLoss":
        X = readable(self.X[part])
        return LocalLoss(X, self.rows.subset(part), self.shift, self.fit_intercept)


def usual_shift(X: Any, probes: np.ndarray, centre: bool) -> np.ndarray:
    """If sparse, only for columns that are far from zero in every row, such as timestamps."""
    if centre and isinstance(X, np.ndarray):
        return usual_values(X, probes)
    shift = np.zeros(X.shape[1])
    if centre:
        candidates = X.indices[X.indptr[probes[0]] : X.indptr[probes[0] + 1]]
        probed = dense_rows(X, probes).take(candidates, axis=1)
        usual = usual_values(probed, np.arange(len(probes)))
        far = np.abs(usual) > FAR_OFFSET * np.abs(probed - usual).mean(axis=0)
        for n in X.shape[0] // 64, X.shape[0]:  # the first rows clear most columns that have gaps
            if far.any():
                far &= np.bincount(X.indices[: X.indptr[n]], minlength=len(shift))[candidates] >= n
        shift[candidates[far]] = usual[far]
    return shift
