"""What PCA asks of a matrix that is too large to have a vector as long as its rows."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import add, methodcaller
from typing import Any, NoReturn

import numpy as np

from ..._core.validation import stored_values
from ..._matrix import Matrix, as_matrix


class BlockMatrix(Matrix):
    """Its X is a `RowBlocks`. Each operation but `guess_mean` is one pass."""

    transposable = False

    @cached_property
    def n_stored(self) -> int | None:
        return self.reduce(_count_stored, add) if self.X.is_sparse else None

    def reduce(self, of_block: Callable[[Matrix], Any], merge: Callable) -> Any:
        return self.X.reduce(partial(_of_view, of_block, self.shift, self.scale), merge)

    def guess_mean(self, weights: np.ndarray | None = None) -> np.ndarray:
        return self.X.first(partial(_of_view, methodcaller("guess_mean"), None, None))

    def power_sums(self, weights: np.ndarray | None = None) -> Any:
        assert weights is None
        return self.reduce(methodcaller("power_sums"), _merge_power_sums)

    def normal_product(self, B: np.ndarray) -> np.ndarray:
        return self.reduce(partial(_normal_product, B), add)

    def _by_row(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("This operation takes or gives a value for each row of a Dask collection.")

    product = gram = row_blocks = row_squares = _by_row


def _of_view(of_block: Callable, shift: Any, scale: Any, block: Any) -> Any:
    return of_block(as_matrix(block).view(shift, scale))


def _count_stored(block: Matrix) -> int:
    return stored_values(block.X).size


def _merge_power_sums(one: Any, other: Any) -> Any:
    return one[0] + other[0], one[1] + other[1], np.maximum(one[2], other[2])


def _normal_product(B: np.ndarray, block: Matrix) -> np.ndarray:
    return block.normal_product(B)
