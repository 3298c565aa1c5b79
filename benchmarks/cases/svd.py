"""TruncatedSVD against scikit-learn's, whose randomised default counts only where it is exact."""

from functools import partial
from typing import Any

import numpy as np
import real_data
from cases.pca import Data, factors, fashion
from harness import OURS, Race
from scipy.sparse.linalg import svds
from sklearn.decomposition import TruncatedSVD

import simdlearn


def models(k: int) -> dict[str, Any]:
    return {
        "scikit-learn": TruncatedSVD(k, random_state=0),
        "scikit-learn arpack": TruncatedSVD(k, algorithm="arpack", random_state=0),
        OURS: simdlearn.TruncatedSVD(k),
    }


def fit_race(data: Data, k: int) -> Race:
    X = data()
    truth = svds(X.astype(np.float64), k, tol=1e-6, return_singular_vectors=False)[::-1]

    def singular_values(model: Any) -> np.ndarray:
        model.fit_transform(X)
        return model.singular_values_

    return Race(
        {name: partial(singular_values, model) for name, model in models(k).items()},
        lambda found: {"error": float(np.max(abs((found / truth) ** 2 - 1)))},
        lambda peer, ours: peer["error"] <= (1e-4 if X.dtype == np.float32 else 1e-6),
    )


def method_race(data: Data, k: int, method: str, n_rows: int | None) -> Race:
    X = data()
    ours = simdlearn.TruncatedSVD(k).fit(X)
    rows = X[:n_rows] if method == "transform" else ours.transform(X[:n_rows])
    fitted = {"scikit-learn": simdlearn.to_sklearn(ours), OURS: ours}
    return Race({name: partial(getattr(model, method), rows) for name, model in fitted.items()})


REAL = {
    "newsgroups20, k=50": (lambda: real_data.newsgroups_tfidf()[0], 50),
    "newsgroups20, k=100": (lambda: real_data.newsgroups_tfidf()[0], 100),
    "pbmc3k sparse, k=50": (lambda: real_data.pbmc_log_counts()[0], 50),
    "hiv_ecfp4, k=50": (lambda: real_data.load("hiv_ecfp4")[0], 50),
    "Fashion 20,000 float32, k=50": (partial(fashion, "float32", 20_000), 50),
}
FULL = {f"TruncatedSVD {name}": partial(fit_race, *case) for name, case in REAL.items()}

SWEEP = {}
for n, d, k, kind in [
    (50, 7, 3, "float64"),
    (50_000, 131, 17, "float32"),
    (301, 9001, 12, "F"),
    (100_000, 211, 9, "CSC"),
    (9001, 20_011, 30, "CSR"),
]:
    data, name = partial(factors, n, d, kind), f"{n:,} x {d:,} {kind}, k={k}"
    SWEEP[f"TruncatedSVD fit_transform {name}"] = partial(fit_race, data, k)
    for method in ("transform", "inverse_transform"):
        SWEEP[f"TruncatedSVD {method} one row of {name}"] = partial(method_race, data, k, method, 1)
    SWEEP[f"TruncatedSVD transform {name}"] = partial(method_race, data, k, "transform", None)
