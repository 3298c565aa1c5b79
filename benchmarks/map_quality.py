"""The one scorer of t-SNE maps. It shares no code with simdlearn."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors

# Past this many rows, KL and recall are estimated from the same sample of rows for every map.
MAX_EXACT_ROWS = 100_000
SAMPLE_ROWS = 2000
BLOCK_ENTRIES = 2**22


def conditional_probabilities(squared: np.ndarray, perplexity: float) -> np.ndarray:
    gaps = squared - squared.min(axis=1, keepdims=True)
    gaps /= np.maximum(gaps.mean(axis=1, keepdims=True), 1e-300)
    log_beta, step = np.zeros((len(gaps), 1)), 8.0
    for _ in range(24):
        scaled = gaps * np.exp(log_beta)
        weights = np.exp(-scaled)
        total = weights.sum(axis=1, keepdims=True)
        entropy = np.log(total) + (weights * scaled).sum(axis=1, keepdims=True) / total
        log_beta += np.where(entropy > np.log(perplexity), step, -step)
        step /= 2
    return weights / total


def exact_neighbors(X: Any, rows: np.ndarray, k: int, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows' k nearest others, in order, and their distances."""
    if metric == "euclidean" and len(rows) == X.shape[0] > 20_000:  # the same, sooner
        return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors()[::-1]
    labels, distances = np.empty((len(rows), k), dtype=np.int32), np.empty((len(rows), k))
    step = max(BLOCK_ENTRIES // X.shape[0], 128)
    if metric == "jaccard":
        X = sparse.csr_array(X != 0, dtype=np.float32)
        sizes = X.sum(axis=1)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        if metric == "jaccard":
            shared = (X @ X[part].toarray().T).T
            block = 1 - shared / np.maximum(sizes[part, None] + sizes - shared, 1)
        else:
            block = pairwise_distances(X[part], X, metric=metric)
        block[np.arange(len(part)), part] = np.inf
        nearest = np.argpartition(block, k - 1)[:, :k]
        values = np.take_along_axis(block, nearest, axis=1)
        order = np.argsort(values, axis=1, kind="stable")
        labels[start : start + step] = np.take_along_axis(nearest, order, axis=1)
        distances[start : start + step] = np.take_along_axis(values, order, axis=1)
    return labels, distances


class MapScorer:
    """KL against the exact-neighbour P with an exact normaliser, and 10-neighbour recall.

    On a sample, P is the sampled rows' p(j|i), not symmetrised: such figures compare maps with
    each other, but not with other sizes.
    """

    def __init__(self, X: Any, metric: str = "euclidean", perplexity: float = 30) -> None:
        n = X.shape[0]
        sampled = n > MAX_EXACT_ROWS
        self.rows = (
            np.random.default_rng(0).permutation(n)[:SAMPLE_ROWS] if sampled else np.arange(n)
        )
        k = min(n - 1, int(3 * perplexity + 1))
        labels, distances = exact_neighbors(X, self.rows, k, metric)
        self.nearest = labels[:, :10]
        p = conditional_probabilities(distances**2, perplexity)
        P = sparse.coo_array((p.ravel(), (np.repeat(self.rows, k), labels.ravel())), shape=(n, n))
        self.P = P if sampled else (P + P.T).tocoo()
        self.P.eliminate_zeros()
        self.P.data /= self.P.data.sum()

    def __call__(self, Y: np.ndarray) -> dict[str, float]:
        Y = np.asarray(Y, dtype=np.float64)
        dof = max(Y.shape[1] - 1, 1)

        def weights(squared: np.ndarray) -> np.ndarray:
            squared += dof
            ratio = np.divide(dof, squared, out=squared)
            return ratio if dof == 1 else ratio ** ((dof + 1) / 2)

        blocks = np.array_split(self.rows, 1 + len(self.rows) * len(Y) // 2**18)
        total = sum(weights(cdist(Y[rows], Y, "sqeuclidean")).sum() for rows in blocks)
        Z = (total / len(self.rows) - 1) * len(Y)
        p, (i, j) = self.P.data, self.P.coords
        kl = p @ np.log(p * Z / weights(np.square(Y[i] - Y[j]).sum(axis=1)))
        found = KDTree(Y).query(Y[self.rows], 11)[1]
        recall = (found[:, :, None] == self.nearest[:, None, :]).sum() / self.nearest.size
        return {"KL": float(kl), "recall": float(recall)}
