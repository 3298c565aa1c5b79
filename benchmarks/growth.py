"""How time and memory grow from a usual size to ten times that, and what the import costs."""

import subprocess
import sys
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cases.logistic import gaussian
from cases.pca import factors
from harness import best_time, format_seconds
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize

from simdlearn import PCA, TSNE, IncrementalPCA, LogisticRegression, LogisticRegressionCV

TIME_THE_IMPORT = """
import time, sklearn.decomposition, sklearn.linear_model, sklearn.manifold
start = time.perf_counter()
import simdlearn
print(time.perf_counter() - start)
"""


def documents(n: int, n_classes: int = 2) -> tuple[Any, np.ndarray]:
    """Unit rows of a hundred words, a few of them common and most rare."""
    rng = np.random.default_rng(0)
    words = (50_000 * rng.random(100 * n) ** 3).astype(np.int32)
    X = sparse.csr_array((np.ones(len(words)), words, np.arange(n + 1, dtype=np.int32) * 100))
    X.sum_duplicates()
    X = normalize(X)
    scores = X @ rng.normal(scale=3, size=(X.shape[1], n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def blobs(n: int) -> np.ndarray:
    return make_blobs(n, 30, centers=20, cluster_std=4, random_state=0)[0]


def placing(n: int) -> Callable[[], Any]:
    X = blobs(10_000 + n)
    return partial(TSNE().fit(X[:10_000]).transform, X[10_000:])


def using(method: str, n: int) -> Callable[[], Any]:
    X, y = gaussian(n, 50, 3)
    model = LogisticRegression().fit(X, y)
    return partial(getattr(model, method), *(X, y)[: 1 + (method == "summary")])


# The usual size, and a function from a size to the call.
CASES: dict[str, tuple[int, Callable[[int], Callable[[], Any]]]] = {
    "logistic, n x 100": (300_000, lambda n: partial(LogisticRegression().fit, *gaussian(n, 100))),
    "logistic, 2,000 x n": (3000, lambda n: partial(LogisticRegression().fit, *gaussian(2000, n))),
    "logistic, 20,000 x 50, n classes": (
        10,
        lambda n: partial(LogisticRegression().fit, *gaussian(20_000, 50, n)),
    ),
    "logistic, n documents": (20_000, lambda n: partial(LogisticRegression().fit, *documents(n))),
    "logistic L1, n documents": (
        20_000,
        lambda n: partial(LogisticRegression(l1_ratio=1).fit, *documents(n)),
    ),
    "logistic CV, n x 100": (
        100_000,
        lambda n: partial(LogisticRegressionCV().fit, *gaussian(n, 100)),
    ),
    "logistic predict_proba, n x 50": (300_000, partial(using, "predict_proba")),
    "logistic summary, n x 50": (100_000, partial(using, "summary")),
    "PCA, n x 100": (300_000, lambda n: partial(PCA(10).fit_transform, factors(n, 100))),
    "PCA, 2,000 x n": (4000, lambda n: partial(PCA(10).fit_transform, factors(2000, n))),
    "PCA, n documents": (20_000, lambda n: partial(PCA(20).fit_transform, documents(n)[0])),
    "IncrementalPCA, n x 100": (
        300_000,
        lambda n: partial(IncrementalPCA(10).fit, factors(n, 100)),
    ),
    "t-SNE, n x 30": (30_000, lambda n: partial(TSNE().fit, blobs(n))),
    "t-SNE transform, n into 10,000": (3000, placing),
}


def measure(call: Callable[[], Any]) -> tuple[float, float]:
    """Seconds, and the most megabytes held at once. All work memory is NumPy's, and so traced."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return best_time(call, 0.5)[0], peak / 1e6


def main() -> None:
    runs = (subprocess.check_output([sys.executable, "-c", TIME_THE_IMPORT]) for _ in range(3))
    print(f"The import adds {format_seconds(min(map(float, runs)))} to scikit-learn's.\n")
    print("| Case | n | Time | At 10 n | Extra memory | At 10 n |\n|---|--:|--:|--:|--:|--:|")
    for name, (n, make) in CASES.items():
        (seconds, memory), (later_seconds, later_memory) = measure(make(n)), measure(make(10 * n))
        times = f"{format_seconds(seconds)} | {later_seconds / seconds:.1f}x"
        sizes = f"{memory:.1f} MB | {later_memory / memory:.1f}x"
        print(f"| {name} | {n:,} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
