"""t-SNE's search for 91 neighbours, against libraries that keep as much of the affinity."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import real_data
from harness import OURS, Race
from peers import search as peers
from sklearn.neighbors import NearestNeighbors

from simdlearn.manifold._affinity import calibrate
from simdlearn.manifold._embedding.problem import Affinities
from simdlearn.neighbors._search import make_space

PERPLEXITY, K, SCORED_ROWS = 30.0, 91, 1000
PEERS = {
    "pynndescent": peers.pynndescent,
    "pynndescent, 30 candidates": partial(peers.pynndescent, max_candidates=30),
    "faiss flat": peers.faiss_flat,
    "faiss IVF": peers.faiss_cells,
    "hnswlib": peers.hnswlib,
}


def search_race(load: Callable[[], Any], metric: str) -> Race:
    X = load()
    sample = np.random.default_rng(1).choice(X.shape[0], SCORED_ROWS, replace=False)
    exact = NearestNeighbors(n_neighbors=K + 1, metric=metric).fit(X)
    distances, labels = (part[:, 1:] for part in exact.kneighbors(X[sample]))
    weights = distances.astype(np.float32)
    calibrate(weights, [PERPLEXITY], True)

    def kept(search: Callable, count: int = SCORED_ROWS) -> float:
        found = (labels[:count, :, None] == search(sample[:count])[:, None]).any(axis=2)
        return float((weights[:count] * found).sum(axis=1).mean())

    def ours() -> np.ndarray:
        return make_space(X, metric).nearest(K, None, Affinities((PERPLEXITY,))).in_row_order()[0]

    def is_enough(search: Callable) -> bool:
        return kept(search, SCORED_ROWS // 2) >= 0.99

    contestants = {name: partial(peer, X, metric, K + 1, is_enough) for name, peer in PEERS.items()}
    compile_first = partial(peers.pynndescent, X[:2000], metric, K + 1, is_enough)
    return Race(
        contestants | {OURS: ours},
        lambda found: {"affinity": kept(found.__getitem__)},
        lambda peer, ours: peer["affinity"] >= 0.985,  # to allow for the sample's error
        prepare={name: compile_first for name in PEERS if name.startswith("pynndescent")},
    )


FULL = {
    f"search {model} tokens {n:,} x 768, {metric}": partial(
        search_race, partial(real_data.token_embeddings, model, n), metric
    )
    for model, n in [("XLM-R", 25_000), ("GPT-2", 50_257), ("XLM-R", 100_000), ("XLM-R", 250_002)]
    for metric in ("cosine", "euclidean")
}
