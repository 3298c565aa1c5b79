"""Other libraries' neighbours of every row, itself included.

`is_enough(search)` says whether a function from row numbers to their neighbours keeps 99% of the
affinity on a sample. An index is searched with the least effort that does.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

EFFORTS = [round(2 ** (step / 2)) for step in range(4, 25)]


def _least_effort(search: Callable, n: int, is_enough: Callable, least: int = 0) -> np.ndarray:
    for effort in (effort for effort in EFFORTS if effort >= least):
        if is_enough(lambda rows, effort=effort: search(rows, effort)):
            break
    return search(np.arange(n), effort)


def pynndescent(X: Any, metric: str, k: int, is_enough: Callable, **options: Any) -> np.ndarray:
    from pynndescent import NNDescent

    index = NNDescent(X, metric=metric, n_neighbors=k, n_jobs=-1, random_state=0, **options)
    return index.neighbor_graph[0]


def faiss_flat(X: np.ndarray, metric: str, k: int, is_enough: Callable) -> np.ndarray:
    import faiss

    X = normalize(X) if metric == "cosine" else X
    return faiss.knn(X, X, k)[1]


def faiss_cells(X: np.ndarray, metric: str, k: int, is_enough: Callable) -> np.ndarray:
    import faiss

    X = normalize(X) if metric == "cosine" else X
    index = faiss.index_factory(X.shape[1], f"IVF{int(2 * len(X) ** 0.5)},Flat")
    index.train(X)
    index.add(X)

    def search(rows: np.ndarray, effort: int) -> np.ndarray:
        index.nprobe = effort
        return index.search(X[rows], k)[1]

    return _least_effort(search, len(X), is_enough)


def hnswlib(X: np.ndarray, metric: str, k: int, is_enough: Callable) -> np.ndarray:
    from hnswlib import Index

    index = Index("cosine" if metric == "cosine" else "l2", X.shape[1])
    index.init_index(len(X), M=16, ef_construction=100)
    index.add_items(X)

    def search(rows: np.ndarray, effort: int) -> np.ndarray:
        index.set_ef(effort)
        return index.knn_query(X[rows], k)[0].astype(int)

    return _least_effort(search, len(X), is_enough, least=k)
