"""PCA and IncrementalPCA against NumPy, scikit-learn's solvers and scikit-learn-intelex."""

import importlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import real_data
from harness import OURS, Race
from limits import Work
from reference.pca import pca
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn import datasets, decomposition

import simdlearn

Data = Callable[[], Any]


def exact_variances(X: Any, k: int) -> np.ndarray:
    """The k leading variances, by float64 LAPACK or ARPACK on centred data."""
    n, d = X.shape
    if sparse.issparse(X) and min(n, d) > 1000:
        X = X.astype(np.float64)
        mean = np.asarray(X.mean(axis=0)).ravel()

        def covariance(v: np.ndarray) -> np.ndarray:
            return X.T @ (X @ v - mean @ v) / (n - 1)

        operator = LinearOperator((d, d), covariance, dtype=np.float64)
        return eigsh(operator, k, tol=1e-9, return_eigenvectors=False)[::-1]
    Z = X.toarray().astype(np.float64) if sparse.issparse(X) else np.array(X, np.float64)
    Z -= Z.mean(axis=0)
    return linalg.eigvalsh(Z.T @ Z if n >= d else Z @ Z.T)[::-1][:k] / (n - 1)


def estimator(name: str, k: Any) -> Any:
    if name == OURS:
        return simdlearn.PCA(k)
    if name == "intelex":
        return importlib.import_module("sklearnex.decomposition").PCA(k)
    return decomposition.PCA(k, svd_solver=name.partition(" ")[2] or "auto", random_state=0)


def fit_race(data: Data, k: Any, peers: str = "", method: str = "fit") -> Race:
    """`peers` names further contestants: NumPy, intelex, or a solver of scikit-learn's."""
    X = data()
    exact = cache(partial(exact_variances, X))
    single = getattr(X, "dtype", None) == np.float32

    def variances(name: str) -> np.ndarray:
        if name == "NumPy":
            return pca(X, k)[1]
        model = estimator(name, k)
        getattr(model, method)(X)
        return model.explained_variance_

    def score(found: np.ndarray) -> dict[str, float]:
        truth = exact(len(found))
        return {"error": float(np.max(abs(found - truth) / np.maximum(truth, 1e-8 * truth[0])))}

    others = [p if p in ("NumPy", "intelex") else f"scikit-learn {p}" for p in peers.split()]
    return Race(
        {name: partial(variances, name) for name in ["scikit-learn", *others, OURS]},
        score,
        lambda peer, ours: peer["error"] <= (1e-4 if single else 1e-6),
    )


def method_race(
    data: Data, k: Any, method: str, n_rows: int | None = None, peers: str = ""
) -> Race:
    """A method of fitted models. They get the same components, and so have one right answer."""
    X = data()
    ours = simdlearn.PCA(k).fit(X)
    rows = X if n_rows is None else X[:n_rows]
    if method == "inverse_transform":
        rows = ours.transform(rows)
    theirs = decomposition.PCA(k)
    vars(theirs).update(vars(ours))
    arguments = () if method.startswith("get_") else (rows,)
    contestants = {"scikit-learn": partial(getattr(theirs, method), *arguments)}
    if peers:
        fitted = cache(lambda: estimator(peers, k).fit(X))
        contestants[peers] = lambda: getattr(fitted(), method)(*arguments)
    contestants[OURS] = partial(getattr(ours, method), *arguments)

    def multiply_adds(given: Any = None) -> float:
        """For each component."""
        d = ours.n_features_in_
        return (
            d * d / 2 if given is None else given.nnz if sparse.issparse(given) else len(given) * d
        )

    expected = np.abs(contestants["scikit-learn"]())
    return Race(
        contestants,
        lambda result: {"difference": float(abs(abs(result) - expected).max() / expected.max())},
        work=lambda result: Work(
            (*arguments, ours.components_, result),
            multiply_adds(*arguments) * ours.n_components_,
            ours.components_.dtype,
        ),
    )


def incremental_race(data: Data, k: int, batch: int | None, transform: bool = False) -> Race:
    """`fit` if `batch` is None, and otherwise a loop of `partial_fit`, and perhaps `transform`."""
    X = data()
    truth = exact_variances(X, k)

    def variances(kind: type) -> np.ndarray:
        if batch is None:
            return kind(k).fit(X).explained_variance_
        model = kind(k)
        for start in range(0, X.shape[0], batch):
            model.partial_fit(X[start : start + batch])
            if transform:
                model.transform(X[start : start + batch])
        return model.explained_variance_

    kinds = {"scikit-learn": decomposition.IncrementalPCA, OURS: simdlearn.IncrementalPCA}
    return Race(
        {name: partial(variances, kind) for name, kind in kinds.items()},
        lambda found: {"error": float(np.max(abs(found / truth - 1)))},
    )


def factors(n: int, d: int, kind: str = "float64") -> Any:
    """Twenty factors of falling strength under noise, held as `kind`."""
    rng = np.random.default_rng(0)
    if kind in ("CSR", "CSC"):
        X = sparse.random_array((n, d), density=min(30 / d, 0.1), rng=rng, format=kind.lower())
        return type(X)(X * rng.lognormal(size=d))
    loadings = rng.normal(size=(20, d)) / np.arange(1, 21)[:, None]
    X = rng.normal(size=(n, 20)) @ loadings + rng.uniform(-0.5, 0.5, (n, d)) + 1
    if kind in ("pandas", "polars"):
        return importlib.import_module(kind).DataFrame({f"x{j}": X[:, j] for j in range(d)})
    if kind == "uint8":
        return np.clip(20 * X + 100, 0, 255).astype(np.uint8)
    return X.tolist() if kind == "list" else np.asfortranarray(X) if kind == "F" else X.astype(kind)


def iris() -> np.ndarray:
    return datasets.load_iris().data


def fashion(dtype: str = "float64", n_rows: int | None = None) -> np.ndarray:
    return real_data.fashion()[0][:n_rows].astype(dtype)


def gaussian() -> np.ndarray:
    return np.random.default_rng(0).normal(size=(500_000, 100))


def pbmc_dense() -> np.ndarray:
    X = real_data.pbmc_log_counts()[0].toarray()
    return np.ascontiguousarray(X[:, np.argsort(-X.var(axis=0))[:4000]])


QUICK = {
    "PCA Iris, k=2": partial(fit_race, iris, 2, "NumPy", "fit_transform"),
    "PCA 100,000 x 100, k=10": partial(
        fit_race, partial(factors, 100_000, 100), 10, "NumPy", "fit_transform"
    ),
    "PCA sparse 5,000 x 8,000, k=20": partial(fit_race, partial(factors, 5000, 8000, "CSR"), 20),
    "PCA transform, one row": partial(method_race, iris, 2, "transform", 1),
}

REAL = {
    "Iris, k=2": (iris, 2, "full intelex"),
    "golub, all": (lambda: real_data.load("golub")[0], None, "intelex"),
    "flights, k=5": (lambda: real_data.load("flights")[0], 5, "intelex"),
    "500,000 x 100, k=10": (gaussian, 10, "intelex"),
    "Fashion float64, k=50": (fashion, 50, "intelex"),
    "Fashion float32, k=50": (partial(fashion, "float32"), 50, "intelex"),
    "Fashion uint8, k=50": (partial(fashion, "uint8"), 50, "intelex"),
    "Fashion, k=2": (fashion, 2, "arpack intelex"),
    "Fashion 5,000, k=50": (partial(fashion, n_rows=5000), 50, "covariance_eigh intelex"),
    "Fashion 5,000, 95%": (partial(fashion, n_rows=5000), 0.95, "covariance_eigh intelex"),
    "pbmc3k dense, k=50": (pbmc_dense, 50, "arpack"),
    "pbmc3k sparse, k=50": (lambda: real_data.pbmc_log_counts()[0], 50, ""),
    "newsgroups20, k=50": (lambda: real_data.newsgroups_tfidf()[0], 50, ""),
    "Fashion roots, k=50": (lambda: np.sqrt(fashion()), 50, "intelex"),  # on no lattice
}
FULL = {}
for name, (data, k, peers) in REAL.items():
    for method in ("fit", "fit_transform"):
        FULL[f"PCA {method} {name}"] = partial(fit_race, data, k, peers, method)
    intelex = "intelex" if "intelex" in peers else ""
    FULL[f"PCA transform {name}"] = partial(method_race, data, k, "transform", None, intelex)

KINDS = ["float64", "float32", "F", "uint8", "pandas", "polars"]
SWEEP = {}
for n, d, k, kinds, peers in [
    (50, 7, 3, ["float64", "pandas", "polars", "list"], ""),
    (1000, 33, None, ["float64", "float32", "pandas", "list"], ""),
    (1_000_000, 2, 1, ["float64", "float32", "pandas"], ""),
    (50_000, 131, 17, KINDS, ""),
    (3000, 501, None, ["float64", "float32"], "covariance_eigh"),
    (301, 9001, 12, KINDS[:4], "arpack"),
    (100_000, 211, 9, ["CSR", "CSC"], "covariance_eigh"),
    (9001, 20_011, 30, ["CSR", "CSC"], ""),
]:
    for kind in kinds:
        intelex = "" if kind in ("CSR", "CSC") else "intelex"
        rivals = f"{peers} {intelex}"
        data, name = partial(factors, n, d, kind), f"{n:,} x {d:,} {kind}, k={k or 'all'}"
        if kind != "list":
            SWEEP[f"PCA fit {name}"] = partial(fit_race, data, k, rivals)
            SWEEP[f"PCA fit_transform {name}"] = partial(fit_race, data, k, rivals, "fit_transform")
        SWEEP[f"PCA transform {name}"] = partial(method_race, data, k, "transform", None, intelex)
        SWEEP[f"PCA transform one row of {name}"] = partial(
            method_race, data, k, "transform", 1, intelex
        )
        if kind in ("float64", "float32") and d < 1000:
            for method in ("inverse_transform", "score_samples", "get_covariance", "get_precision"):
                SWEEP[f"PCA {method} {name}"] = partial(method_race, data, k, method)
SWEEP["PCA fit 2,000 x 60, mle"] = partial(fit_race, partial(factors, 2000, 60), "mle")
for n, d, k, batch in [(1000, 9, 3, 10), (20_000, 131, 17, 500), (2000, 1501, 10, 100)]:
    data, name = partial(factors, n, d), f"{n:,} x {d:,}, k={k}"
    SWEEP[f"IncrementalPCA fit {name}"] = partial(incremental_race, data, k, None)
    SWEEP[f"IncrementalPCA batches of {batch}, {name}"] = partial(incremental_race, data, k, batch)
for k, batch in [(20, 256), (20, 512), (50, 1024)]:
    FULL[f"IncrementalPCA and transform, batches of {batch:,} x 2,048, k={k}"] = partial(
        incremental_race, partial(factors, 8192, 2048), k, batch, transform=True
    )
