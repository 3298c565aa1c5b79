"""Leaving out empty columns, so that memory follows the data and not the width of a hash."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from .columns import mark_columns

# Fewer columns than this cost too little to be worth the search.
LEAST_WIDTH = 2048


class Columns(NamedTuple):
    """Which of a matrix's columns are kept. In an array, they are the last axis."""

    width: int
    kept: np.ndarray | None = None  # increasing; None for all

    def narrowed(self, array: np.ndarray) -> np.ndarray:
        return array if self.kept is None else array[..., self.kept]

    def widened(self, array: np.ndarray) -> np.ndarray:
        """With zeros in the other columns, in the order that a sparse product reads in place."""
        if self.kept is None:
            return array
        wide = np.zeros((*array.shape[:-1], self.width), array.dtype, "F")
        wide[..., self.kept] = array
        return wide


def without_empty_columns(X: Any, at_least: int = 1) -> tuple[Any, Columns]:
    """A checked matrix, narrowed if it is sparse and that halves it. It shares X's values."""
    n, d = X.shape
    if d < LEAST_WIDTH or not issparse(X):
        return X, Columns(d)
    for end in X.nnz // 8, X.nnz:  # the first rows often use half of the columns already
        used = mark_columns(X.indices[:end], d) if X.format == "csr" else np.diff(X.indptr) > 0
        n_used = int(np.count_nonzero(used))
        if 2 * max(n_used, at_least) > d:
            return X, Columns(d)
    used[np.flatnonzero(~used[:at_least])[: max(at_least - n_used, 0)]] = True
    kept = np.flatnonzero(used)
    narrow = type(X)((n, len(kept)))
    narrow.data, narrow.indices, narrow.indptr = X.data[: X.nnz], X.indices[: X.nnz], X.indptr
    if X.format == "csr":
        places = np.empty(d, X.indices.dtype)
        places[kept] = np.arange(len(kept))
        narrow.indices = places[narrow.indices]
    else:
        narrow.indptr = X.indptr[np.append(kept, d)]
    return narrow, Columns(d, kept)
