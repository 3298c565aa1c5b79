"""The least time that this machine could take over a job's bytes or its multiply-adds."""

import timeit
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import simdlearn


class Work(NamedTuple):
    """What no method can avoid: touching these once each, and this much arithmetic."""

    arrays: tuple
    multiply_adds: float = 0
    dtype: Any = np.float64

    def least_seconds(self) -> dict[str, float]:
        n_bytes = sum(map(_n_bytes, self.arrays))
        return {
            "memory": _reading_time(n_bytes),
            "arithmetic": self.multiply_adds / _peak_rate(np.dtype(self.dtype)),
        }


def _n_bytes(X: Any) -> int:
    if sparse.issparse(X):
        return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    return np.asarray(X).nbytes


def _reading_time(n_bytes: int) -> float:
    """The quicker of BLAS and our own dot product, from whatever cache holds so much."""
    halves = np.ones((2, n_bytes // 16 + 1))
    repeats = min(max(int(2e9 / n_bytes), 3), 2000)
    return min(
        min(timeit.repeat(lambda dot=dot: dot(*halves), number=1, repeat=repeats))
        for dot in (np.dot, simdlearn.dot)
    )


@cache
def _peak_rate(dtype: np.dtype) -> float:
    """Multiply-adds a second, in BLAS's product of large square matrices."""
    A, B = np.ones((2, 1920, 1920), dtype)
    return len(A) ** 3 / min(timeit.repeat(lambda: np.dot(A, B), number=1, repeat=6))
