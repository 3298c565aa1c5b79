"""What PCA asks of a matrix that is too large to have a vector as long as its rows."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import add
from typing import Any, NoReturn

import numpy as np

from ..._core.validation import stored_values
from ..._matrix import as_matrix
from ..._matrix.base import Matrix
from ..._matrix.scatter import Scatter


class BlockMatrix(Matrix):
    """Its X is a `RowBlocks`. Each operation but `guess_mean` is one pass."""

    transposable = False

    @cached_property
    def n_stored(self) -> int | None:
        return self.X.reduce(_count_stored, add) if self.X.is_sparse else None

    def guess_mean(self, weights: np.ndarray | None = None) -> np.ndarray:
        return self.X.first(self._each(_guess_mean))

    def power_sums(self, weights: np.ndarray | None = None) -> Any:
        assert weights is None
        return self.X.reduce(self._each(_power_sums), _merge_power_sums)

    def scatter(self, dtype: type = np.float64) -> Scatter:
        return self.X.reduce(self._each(_scatter, dtype), Scatter.merged)

    def normal_product(self, B: np.ndarray) -> np.ndarray:
        return self.X.reduce(self._each(_normal_product, B), add)

    def rotated_gram(self, B: np.ndarray, offset: np.ndarray | None = None) -> np.ndarray:
        return self.X.reduce(self._each(_rotated_gram, B, offset), add)

    def _each(self, operation: Callable, *arguments: Any) -> Callable:
        return partial(operation, (self.shift, self.scale), *arguments)

    def _by_row(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("This operation takes or gives a value for each row of a Dask collection.")

    product = gram = row_blocks = row_squares = _by_row


def _count_stored(block: Any) -> int:
    return stored_values(block).size


def _guess_mean(view: tuple, block: Any) -> np.ndarray:
    return as_matrix(block).guess_mean()


def _power_sums(view: tuple, block: Any) -> Any:
    return as_matrix(block).view(*view).power_sums()


def _merge_power_sums(one: Any, other: Any) -> Any:
    return one[0] + other[0], one[1] + other[1], np.maximum(one[2], other[2])


def _scatter(view: tuple, dtype: type, block: Any) -> Scatter:
    return as_matrix(block).scatter(dtype)


def _normal_product(view: tuple, B: np.ndarray, block: Any) -> np.ndarray:
    return as_matrix(block).view(*view).normal_product(B)


def _rotated_gram(view: tuple, B: np.ndarray, offset: Any, block: Any) -> np.ndarray:
    return as_matrix(block).view(*view).conditioned.rotated_gram(B, offset)
