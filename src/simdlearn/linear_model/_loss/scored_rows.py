"""The cross-entropy's curvature on rows in memory, as a Hessian or as its square root.

A row adds s p_k p_l (z.w_k - z.w_l)^2 / 2 for each pair of classes k, l; a sigmoid has one pair.
Under a positive `fade`, a curvature x counts as x min(1, x / fade) and nothing makes up for rows
that a sample leaves out. The result is then a minorant: it nowhere exceeds the true Hessian.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from ..._matrix import as_matrix
from ..._matrix.base import BLOCK_ITEMS
from ..._matrix.sparse.columns import pick_columns
from .sampling import curvature_sample


class ScoredRows(NamedTuple):
    """Rows, and their errors at some coefficients. A sparse X has its shift subtracted already."""

    X: Any
    shift: np.ndarray
    fit_intercept: bool
    labels: np.ndarray
    weights: np.ndarray | None
    errors: np.ndarray  # probability minus indicator, with a line for each score

    @property
    def n_terms(self) -> int:
        return self.X.shape[1] + self.fit_intercept

    def of_score(self, k: int) -> "ScoredRows":
        """One score as a sigmoid of its own, as each of a stacked loss is."""
        weights = self.weights
        if weights is not None and weights.ndim == 2:
            weights = weights[k]
        return self._replace(weights=weights, errors=self.errors[k : k + 1])

    def of_features(self, features: np.ndarray) -> "ScoredRows":
        if len(features) == self.X.shape[1]:
            return self
        return self._replace(X=take_columns(self.X, features), shift=self.shift[features])

    def terms(self, picks: np.ndarray) -> Any:
        """These rows of Z: shifted, and with a 1 for the intercept. Sparse if X is."""
        X, ones = self.X[picks], np.ones((len(picks), int(self.fit_intercept)))
        if isinstance(X, np.ndarray):
            return np.hstack([X - self.shift, ones])
        return sparse.csr_array(sparse.hstack([X, sparse.csr_array(ones)], "csr"))

    def gram(
        self,
        picks: np.ndarray | None,
        weights: np.ndarray,
        out: np.ndarray,
        dtype: type = np.float64,
    ) -> np.ndarray:
        """Z' diag(weights) Z for the picked rows."""
        p = self.X.shape[1]
        out[:] = 0
        if p and len(weights):
            data = as_matrix(self.X).view(self.shift if isinstance(self.X, np.ndarray) else None)
            out[:p, :p], sums = data.gram(weights, picks, dtype)
            out[p:, :p], out[:p, p:] = sums, sums[:, None]
        out[p:, p:] = weights.sum()
        return out

    def curvatures(
        self, k: int, other: int, n_rows: int, fade: float = 0.0
    ) -> tuple[Any, np.ndarray]:
        return curvature_sample(self.errors, self.labels, self.weights, k, other, n_rows, fade)

    def hessian(self, n_rows: int, fade: float = 0.0) -> np.ndarray:
        """From about `n_rows` rows for each pair, which keeps it positive semidefinite."""
        return self.sum_over_pairs(partial(self.curvatures, n_rows=n_rows, fade=fade))

    def hessian_blocks(self, n_rows: int) -> np.ndarray:
        """Each score's own, without the ties between them."""
        blocks = np.empty((len(self.errors), self.n_terms, self.n_terms))
        for k, block in enumerate(blocks):
            own = self.of_score(k)
            own.gram(*own.curvatures(0, -1, n_rows), block)
        return blocks

    def pooled_hessian(self, dtype: type) -> np.ndarray:
        """The sum of those blocks, multiplied in `dtype`."""
        sizes = np.abs(self.errors)
        curvatures = np.einsum("ki,ki->i", sizes, 1 - sizes).clip(0)
        weights = curvatures if self.weights is None else curvatures * self.weights
        return self.gram(None, weights, np.empty((self.n_terms, self.n_terms)), dtype)

    def sum_over_pairs(self, of_pair: Callable[[int, int], tuple[Any, np.ndarray]]) -> np.ndarray:
        """The Hessian that has these rows and curvatures for each pair. A sigmoid's is (0, -1)."""
        K, size = len(self.errors), self.n_terms
        pair = np.empty((size, size))
        if K == 1:
            return self.gram(*of_pair(0, -1), pair)
        H = np.zeros((K, size, K, size))
        for k, other in combinations(range(K), 2):
            self.gram(*of_pair(k, other), pair)
            H[k, :, k] += pair
            H[other, :, other] += pair
            H[k, :, other] = H[other, :, k] = -pair
        return H.reshape(K * size, K * size)

    def intercept_hessian(self) -> np.ndarray:
        """A softmax's, in its intercepts alone."""
        K = len(self.errors)
        shares = self.errors + (np.arange(K)[:, None] == self.labels)
        ties, _ = as_matrix(shares.T).gram(self.weights)
        np.fill_diagonal(ties, 0)
        return np.diag(ties.sum(axis=1)) - ties

    def root(self, fade: float = 0.0) -> np.ndarray:
        """R with R'R = the Hessian.

        It comes from the rows and not their products, so it resolves twice as many digits.
        """
        K, size = len(self.errors), self.n_terms

        def weighted_blocks(k: int, other: int) -> Iterator[np.ndarray]:
            _, curvatures = self.curvatures(k, other, len(self.labels), fade)
            rows = np.flatnonzero(curvatures)
            for part in np.array_split(rows, len(rows) // max(BLOCK_ITEMS // size, size) + 1):
                Z = self.terms(part)
                Z = Z if isinstance(Z, np.ndarray) else Z.toarray()
                yield Z * np.sqrt(curvatures[part, None])

        def pair_roots() -> Iterator[np.ndarray]:
            for k, other in combinations(range(K), 2):
                contrast = np.eye(K)[k] - np.eye(K)[other]
                yield np.kron(contrast, joint_root(weighted_blocks(k, other)))

        return joint_root(weighted_blocks(0, -1) if K == 1 else pair_roots())


def joint_root(parts: Iterable[np.ndarray]) -> np.ndarray:
    """R with R'R = the sum of each part's A'A, and no more rows than columns."""

    def reduced(stack: np.ndarray) -> np.ndarray:
        if len(stack) <= stack.shape[1]:
            return stack
        return qr(stack, mode="raw", check_finite=False)[1]

    held: list[np.ndarray] = []
    for part in parts:
        held.append(part)
        if sum(map(len, held)) > 3 * part.shape[1]:
            held = [reduced(np.vstack(held))]
    return reduced(np.vstack(held))


def take_columns(X: Any, features: np.ndarray) -> Any:
    """These increasing columns of an array or CSR matrix, in the same layout."""
    if isinstance(X, np.ndarray):
        return X[:, features] if X.flags.f_contiguous else X.take(features, axis=1)
    places = np.full(X.shape[1], -1, X.indices.dtype)
    places[features] = np.arange(len(features))
    taken = type(X)((X.shape[0], len(features)))
    taken.data, taken.indices, taken.indptr = pick_columns(X.data, X.indices, X.indptr, places)
    return taken
