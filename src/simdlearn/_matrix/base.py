"""What every kind of storage offers to the solvers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple, Self

import numpy as np

# Entries in a block of rows that is converted or multiplied as a whole.
BLOCK_ITEMS = 2**20
# Squares of values between these sizes can be summed without overflow or loss.
SAFE_SIZES = 1e-120, 1e120
# A first guess at a mean may be this many deviations off before the variance loses digits.
MAX_GUESS_ERROR = 30.0


class NotFiniteError(ValueError):
    """A pass met NaN or infinity, or overflowed. Estimators answer with `refuse_non_finite`."""


class Moments(NamedTuple):
    """Weighted statistics of each column."""

    mean: np.ndarray
    deviation: np.ndarray  # the root of the mean squared distance from the mean


class Matrix(ABC):
    """A view Z = (X - shift) * scale of checked data, or its transpose. X is never written.

    `power_sums`, `normal_product` and `reduce` combine small results
    from blocks of rows, so they suit any storage. Results are the same at every thread count.
    """

    # Whether solvers may use `T`, and so hold arrays with an entry for each row of X.
    transposable = True

    @property
    def n_stored(self) -> int | None:
        """The stored entries, if X is sparse."""
        return None

    def __init__(
        self,
        X: Any,
        shift: np.ndarray | None = None,
        scale: np.ndarray | None = None,
        transposed: bool = False,
    ) -> None:
        self.X, self.shift, self.scale, self.transposed = X, shift, scale, transposed
        self.shape: tuple[int, int] = X.shape[::-1] if transposed else X.shape

    def view(self, shift: np.ndarray | None = None, scale: np.ndarray | None = None) -> Self:
        """(X - shift) * scale, with a value of each for every column of X."""
        return type(self)(self.X, shift, scale)

    @property
    def T(self) -> Self:
        return type(self)(self.X, self.shift, self.scale, not self.transposed)

    @abstractmethod
    def product(
        self, B: np.ndarray, offset: np.ndarray | None = None, dtype: type = np.float64
    ) -> np.ndarray:
        """Z @ B + offset for a 2-D B, as `dtype`. Raises NotFiniteError."""

    @abstractmethod
    def gram(
        self,
        weights: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        dtype: type = np.float64,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Z.T @ diag(weights) @ Z and weights @ Z, over the chosen rows, in float64.

        There is one non-negative weight for each chosen row. With float32 as `dtype`, products
        within a block of rows may have only that precision and range, so centre and scale first.
        Raises NotFiniteError.
        """

    @abstractmethod
    def power_sums(self, weights: np.ndarray | None = None) -> Any:
        """weights @ Z, weights @ Z**2, and each column's largest magnitude. Not for a transpose."""

    @abstractmethod
    def row_blocks(self, n_rows: int) -> Iterator["Matrix"]:
        """Z's rows in order, about `n_rows` at a time."""

    @abstractmethod
    def guess_mean(self, weights: np.ndarray | None = None) -> np.ndarray:
        """A value near each of X's column means, without a pass over X."""

    @abstractmethod
    def row_squares(self) -> np.ndarray:
        """Each row's sum of squares. Not for a transpose."""

    def sample(self) -> "Matrix":
        """A few of X's rows, from all over it; or this very matrix, if a pass is as cheap."""
        return self

    @property
    def conditioned(self) -> "Matrix":
        """The same Z, in the form that loses fewest digits in a product."""
        return self

    def implicit_squares(self) -> Any:
        """What centring subtracts from the diagonal of `gram()`, which adds to its error."""
        return 0.0

    def reduce(self, of_block: Callable[["Matrix"], Any], merge: Callable) -> Any:
        """A small result, from those of blocks of rows in memory by `merge(one, other)`."""
        return of_block(self)

    def normal_product(self, B: np.ndarray) -> np.ndarray:
        """Z.T @ (Z @ B)."""
        blocks = self.row_blocks(max(BLOCK_ITEMS // B.shape[1], B.shape[1]))
        return reduce(iadd, (block.T.product(block.product(B)) for block in blocks))

    def moments(self, weights: np.ndarray | None = None) -> Moments:
        """The moments of X's columns, at any offset and size. Raises NotFiniteError.

        One pass, unless the first guess at a column's mean or size was poor.
        """
        total = self.X.shape[0] if weights is None else weights.sum()
        mean, scale = self.guess_mean(weights), None
        with np.errstate(all="ignore"):
            for _ in range(4):
                sums, squares, sizes = self.view(mean, scale).power_sums(weights)
                if np.isnan(sums).any() or np.isinf(sizes).any():
                    raise NotFiniteError
                if scale is None and not _are_safe(sizes):
                    scale = power_of_two_scale(sizes)
                    continue
                error = sums / total
                deviation = np.sqrt(np.maximum(squares / total - error**2, 0))
                settled = (np.abs(error) <= MAX_GUESS_ERROR * deviation).all()
                if scale is not None:
                    error, deviation = error / scale, deviation / scale
                mean = mean + error
                if settled:
                    break
        if not np.isfinite(deviation).all():
            raise NotFiniteError
        return Moments(mean, deviation)


def _are_safe(sizes: np.ndarray) -> bool:
    return sizes.max() < SAFE_SIZES[1] and sizes.min(initial=1, where=sizes > 0) > SAFE_SIZES[0]


def power_of_two_scale(size: Any) -> Any:
    """A factor that brings `size` near one without rounding anything."""
    return np.ldexp(1.0, -np.maximum(np.frexp(size)[1], -1000))
