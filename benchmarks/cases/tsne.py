"""t-SNE. Every peer's time counts, even where its map is worse."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import real_data
from harness import OURS, Race
from map_quality import MapScorer
from peers import tsne as peers
from reference.tsne import tsne as numpy_tsne
from scipy import sparse
from scipy.spatial import KDTree
from sklearn import datasets, manifold
from sklearn.decomposition import PCA

import simdlearn.manifold

PEERS = {
    "scikit-learn": peers.scikit_learn,
    "openTSNE": peers.open_tsne,
    "intelex": peers.intelex,
    "qdtsne": peers.qdtsne,
    "manifolds-rs qd": partial(peers.manifolds, "qd"),
    "manifolds-rs fft_3k": partial(peers.manifolds, "fft_3k"),
    "tsne-h2pack": peers.h2pack,
}
# Those that take any metric and three dimensions.
GENERAL = ["scikit-learn", "openTSNE", "intelex"]


def iris() -> np.ndarray:
    return datasets.load_iris().data


def digits() -> np.ndarray:
    return datasets.load_digits().data


@cache
def fashion_axes() -> PCA:
    return PCA(50).fit(real_data.fashion()[0].astype(np.float32))


def fashion(n: int) -> np.ndarray:
    return fashion_axes().transform(real_data.fashion()[0][:n].astype(np.float32)).astype(float)


def raw_fashion(n: int) -> np.ndarray:
    return real_data.fashion()[0][:n].astype(np.float32)


def shifted_fashion() -> np.ndarray:
    """A million rows: each image moved by up to one row and two columns."""
    images = raw_fashion(70_000).reshape(-1, 28, 28)
    shifts = [(down, right) for down in range(-1, 2) for right in range(-2, 3)]
    moved = (np.roll(images, shift, (1, 2)).reshape(-1, 784) for shift in shifts)
    rows = np.concatenate([fashion_axes().transform(part) for part in moved])
    return rows[np.random.default_rng(0).permutation(len(rows))[:1_000_000]]


def fit_race(
    load: Callable[[], Any], names: Any = PEERS, numpy: bool = False, **options: Any
) -> Race:
    X = load()
    contestants = {"NumPy": partial(numpy_tsne, X)} if numpy else {}
    contestants |= {name: partial(PEERS[name], X, **options) for name in names}
    contestants[OURS] = lambda: simdlearn.TSNE(**options).fit_transform(X)
    scorer = MapScorer(X, options.get("metric", "euclidean"), options.get("perplexity", 30))
    # These two compile with Numba on first use, and are too slow for the harness to repeat.
    compiled = {"tsne-h2pack": 6000, "openTSNE": 1500} if X.shape[0] > 6000 else {}
    warm = {name: partial(PEERS[name], X[:rows], **options) for name, rows in compiled.items()}
    return Race(contestants, scorer, prepare=warm)


def jaccard_race() -> Race:
    race = fit_race(lambda: real_data.load("hiv_ecfp4")[0], [], metric="jaccard")
    bits = real_data.load("hiv_ecfp4")[0].toarray() > 0  # the peers need dense rows
    rivals = {name: partial(PEERS[name], bits, metric="jaccard") for name in GENERAL[:2]}
    race.contestants = rivals | race.contestants
    race.prepare = {"openTSNE": partial(peers.open_tsne, bits[:1500], metric="jaccard")}
    return race


def cosine_race() -> Race:
    X = sparse.csr_matrix(real_data.newsgroups_tfidf()[0])
    return fit_race(lambda: X, GENERAL, metric="cosine")


def transform_race(n_train: int, n_new: int) -> Race:
    """Each library places rows in its own map. Figures are over ten neighbours in that map."""
    X, y = fashion(n_train + n_new), real_data.fashion()[1]
    train, new = X[:n_train], X[n_train:]
    nearest = KDTree(train).query(new, 10, workers=-1)[1]
    theirs, ours = cache(partial(peers.open_tsne_model, train)), simdlearn.TSNE().fit(train)

    def score(result: tuple[np.ndarray, np.ndarray]) -> dict[str, float]:
        found = KDTree(result[0]).query(result[1], 10)[1]
        return {
            "recall": (found[:, :, None] == nearest[:, None, :]).sum() / nearest.size,
            "same class": (y[found] == y[n_train : len(X), None]).mean(),
        }

    contestants = {
        "openTSNE": lambda: (theirs(), theirs().transform(new)),
        OURS: lambda: (ours.embedding_, ours.transform(new)),
    }
    return Race(contestants, score, prepare={"openTSNE": theirs})


def trustworthiness_race(n: int) -> Race:
    X = fashion(n)
    contestants = {
        "scikit-learn": partial(manifold.trustworthiness, X, X[:, :2]),
        OURS: partial(simdlearn.manifold.trustworthiness, X, X[:, :2]),
    }
    if n > 20_000:  # scikit-learn needs three n x n matrices
        del contestants["scikit-learn"]
    return Race(contestants, lambda value: {"value": value})


def blobs(n: int, p: int, convert: Callable = np.asarray) -> Callable[[], Any]:
    return lambda: convert(datasets.make_blobs(n, p, centers=12, cluster_std=3, random_state=1)[0])


def fashion_10k() -> np.ndarray:
    return fashion(10_000)


QUICK = {
    "t-SNE Iris": partial(fit_race, iris, ["scikit-learn"], numpy=True),
    "t-SNE digits, 500 rows": partial(fit_race, lambda: digits()[:500], ["scikit-learn"], True),
    "t-SNE digits": partial(fit_race, digits, ["scikit-learn"]),
}
FULL = {
    "t-SNE Iris": partial(fit_race, iris, numpy=True),
    "t-SNE digits": partial(fit_race, digits),
    **{
        f"t-SNE Fashion {n:,}": partial(fit_race, partial(fashion, n))
        for n in (3000, 10_000, 70_000)
    },
    "t-SNE shifted Fashion 1,000,000": partial(fit_race, shifted_fashion, list(PEERS)[1:]),
    "t-SNE Fashion 10,000 x 784": partial(fit_race, partial(raw_fashion, 10_000)),
    "t-SNE Fashion 70,000 x 784": partial(fit_race, partial(raw_fashion, 70_000)),
    "t-SNE Fashion 10,000, 3-D": partial(fit_race, fashion_10k, GENERAL, n_components=3),
    "t-SNE Fashion 10,000, learning_rate=1000": partial(
        fit_race, fashion_10k, learning_rate=1000.0
    ),
    "t-SNE newsgroups20, cosine": cosine_race,
    "t-SNE hiv_ecfp4, Jaccard": jaccard_race,
    "t-SNE transform 2,000 into 10,000": partial(transform_race, 10_000, 2000),
}
SWEEP = {
    "t-SNE 40 x 7, perplexity 5": partial(fit_race, blobs(40, 7), GENERAL, perplexity=5),
    "t-SNE 701 x 333": partial(fit_race, blobs(701, 333), GENERAL),
    "t-SNE 701 x 13, exact": partial(fit_race, blobs(701, 13), GENERAL[:1], method="exact"),
    "t-SNE 3,001 x 2": partial(fit_race, blobs(3001, 2), GENERAL),
    "t-SNE 3,001 x 21, perplexity 5": partial(fit_race, blobs(3001, 21), GENERAL, perplexity=5),
    "t-SNE 3,001 x 21, perplexity 200": partial(fit_race, blobs(3001, 21), GENERAL, perplexity=200),
    "t-SNE 3,001 x 21, 1-D": partial(fit_race, blobs(3001, 21), GENERAL[:2], n_components=1),
    "t-SNE 3,001 x 21, Manhattan": partial(fit_race, blobs(3001, 21), GENERAL, metric="manhattan"),
    "t-SNE 3,001 x 21, Chebyshev": partial(fit_race, blobs(3001, 21), GENERAL, metric="chebyshev"),
    "t-SNE 3,001 x 21, Fortran": partial(fit_race, blobs(3001, 21, np.asfortranarray), GENERAL),
    "t-SNE pbmc3k, CSR": partial(fit_race, lambda: real_data.pbmc_log_counts()[0], GENERAL[:1]),
    "t-SNE transform 1 into 3,000": partial(transform_race, 3000, 1),
    "t-SNE transform 300 into 3,000": partial(transform_race, 3000, 300),
    **{f"trustworthiness {n:,}": partial(trustworthiness_race, n) for n in (300, 5000, 70_000)},
}
