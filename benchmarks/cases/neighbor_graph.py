"""KNeighborsTransformer against scikit-learn's, on all cores."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import real_data
from cases.tsne import blobs, fashion
from harness import OURS, Race
from sklearn.neighbors import KNeighborsTransformer

import simdlearn

SCORED_ROWS = 1000


def graph_race(load: Callable[[], Any], n_new: int = 0, how: str = "auto", **options: Any) -> Race:
    """`fit_transform` or, given `n_new`, `transform` of so many further rows."""
    X, options = load(), {"n_neighbors": 15, **options}
    theirs = KNeighborsTransformer(n_jobs=-1, **options)
    models = {
        "scikit-learn": theirs,
        OURS: simdlearn.KNeighborsTransformer(algorithm=how, **options),
    }
    train, asked = X[n_new:], X[:n_new] if n_new else X
    contestants = {
        name: partial(model.fit(train).transform if n_new else model.fit_transform, asked)
        for name, model in models.items()
    }
    furthest = theirs.fit(train).transform(asked[:SCORED_ROWS]).max(axis=1).toarray()

    def score(graph: Any) -> dict[str, float]:
        distances = graph.data.reshape(graph.shape[0], -1)[:SCORED_ROWS]
        return {"recall": float(np.mean(distances <= furthest * (1 + 1e-5) + 1e-7))}

    return Race(contestants, score)


FULL = {
    "neighbours Fashion 30,000 x 50": partial(graph_race, partial(fashion, 30_000)),
    "neighbours Fashion 30,000 x 50, approximate": partial(
        graph_race, partial(fashion, 30_000), how="approximate"
    ),
    "neighbours noise 30,000 x 50": partial(
        graph_race, lambda: np.random.default_rng(0).normal(size=(30_000, 50))
    ),
    "neighbours newsgroups20, cosine": partial(
        graph_race, lambda: real_data.newsgroups_tfidf()[0], metric="cosine"
    ),
}
SWEEP = {
    f"neighbours fit_transform {n:,} x {d}, {metric}": partial(
        graph_race, blobs(n, d), metric=metric
    )
    for n, d, metric in [
        (40, 7, "euclidean"),
        (100_000, 2, "euclidean"),
        (3001, 333, "euclidean"),
        (3001, 21, "cosine"),
        (3001, 21, "manhattan"),
        (3001, 21, "chebyshev"),
        (20_000, 3, "chebyshev"),
    ]
} | {
    f"neighbours transform {n_new:,} into 10,000": partial(
        graph_race, blobs(10_000 + n_new, 21), n_new
    )
    for n_new in (1, 300)
}
