"""Logistic regression on large sparse data, against scikit-learn's default and the specialists.

Snap ML and multi-core LIBLINEAR get all the cores. Snap ML penalises the intercept, so it can reach
this optimum only without one. LIBLINEAR's time includes its copy of X.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import joblib
import numpy as np
import real_data
from harness import OURS, Race
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from threadpoolctl import threadpool_limits

import simdlearn

from .logistic import MAX_GAP, Data, newsgroup_counts, two_newsgroup_halves


def clicks(n_rows: int, bits: int, n_fields: int = 30, positives: float = 0.03) -> Data:
    """Hashed one-hot fields, from a few levels to millions, with Zipf frequencies."""
    rng, width = np.random.default_rng(0), 2**bits
    columns = np.empty((n_rows, n_fields), np.int32)
    for j, n_levels in enumerate(np.geomspace(4, 2e6, n_fields).astype(int)):
        shares = np.cumsum(np.arange(1, n_levels + 1) ** -1.1)
        hashes = rng.integers(width, size=n_levels)
        columns[:, j] = hashes[np.searchsorted(shares / shares[-1], rng.random(n_rows))]
    starts = np.arange(0, columns.size + 1, n_fields, dtype=np.int32)
    X = sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (n_rows, width))
    X.sum_duplicates()
    effects = 0.45 * rng.standard_normal(width) * (rng.random(width) < 0.3)
    scores = X @ effects + rng.logistic(size=n_rows)
    return X, scores > np.quantile(scores, 1 - positives)


def fifty_labels() -> Data:
    """Each label is one, two or three of the newsgroups."""
    (X, y), rng = real_data.newsgroups_tfidf(), np.random.default_rng(0)
    return X, np.column_stack([np.isin(y, rng.choice(20, 1 + k % 3, False)) for k in range(50)])


def class_weights(y: np.ndarray, settings: dict) -> np.ndarray:
    return len(y) / 2 / np.bincount(y) if settings.get("class_weight") else np.ones(2)


def objective(X: Any, y: np.ndarray, settings: dict, model: Any) -> float:
    w, y, ratio = np.ravel(model.coef_).astype(float), y.astype(int), settings.get("l1_ratio", 0)
    losses = np.logaddexp(0, (1 - 2 * y) * (X @ w + np.ravel(model.intercept_)[0]))
    penalty = (1 - ratio) * (w @ w) / 2 + ratio * np.abs(w).sum()
    return class_weights(y, settings)[y] @ losses + penalty / settings.get("C", 1)


def on_one_thread(call: Callable, *arguments: Any) -> Any:
    """scikit-learn's sparse products are serial, and BLAS's threads only slow its optimiser."""
    with threadpool_limits(1):
        return call(*arguments)


def scikit_learn(X: Any, y: np.ndarray, settings: dict, **options: Any) -> Any:
    return on_one_thread(linear_model.LogisticRegression(**settings, **options).fit, X, y)


def snap_ml(X: Any, y: np.ndarray, settings: dict, tol: float) -> Any:
    l1, intercept = bool(settings.get("l1_ratio")), settings.get("fit_intercept", True)
    model = import_module("snapml").LogisticRegression(
        max_iter=200,
        tol=tol,
        n_jobs=joblib.cpu_count(),
        penalty="l1" if l1 else "l2",
        dual=not l1,
        fit_intercept=intercept,
        class_weight=settings.get("class_weight"),
    )
    model.fit((sparse.csc_matrix if l1 else sparse.csr_matrix)(X), y.astype(int))
    return model if intercept else SimpleNamespace(coef_=model.coef_, intercept_=0.0)


def liblinear(X: Any, y: np.ndarray, settings: dict, tol: float) -> Any:
    negative, positive = class_weights(y, settings)
    options = f"-q -s {6 if settings.get('l1_ratio') else 0} -e {tol} -m {joblib.cpu_count()}"
    options += f" -w0 {negative} -w1 {positive}" + " -B 1 -R" * settings.get("fit_intercept", True)
    model = import_module("liblinear.liblinearutil").train(y * 1.0, sparse.csr_matrix(X), options)
    w = np.ctypeslib.as_array(model.w, (model.nr_feature + (model.bias > 0),))
    w = w * (1 if model.get_labels()[0] else -1)
    coef = np.pad(w[: model.nr_feature], (0, X.shape[1] - model.nr_feature))
    return SimpleNamespace(coef_=coef, intercept_=w[model.nr_feature :].sum())


def specialists(snap_tol: float, liblinear_tol: float) -> dict[str, Callable]:
    return {
        f"Snap ML {snap_tol:.0e}": partial(snap_ml, tol=snap_tol),
        f"multi-core LIBLINEAR {liblinear_tol:.0e}": partial(liblinear, tol=liblinear_tol),
    }


def reaches_optimum(peer: dict, ours: dict) -> bool:
    return peer["gap"] <= max(MAX_GAP, ours["gap"])


def fit_race(load: Callable[[], Data], peers: dict[str, Callable], **settings: Any) -> Race:
    """The gap is measured from our own fit, which has proved its distance from the optimum."""
    X, y = load()
    fitted = []

    def ours() -> Any:
        fitted[:] = [simdlearn.LogisticRegression(**settings).fit(X, y)]
        return fitted[0]

    @cache
    def least() -> float:
        model = fitted[0] if fitted else ours()
        return objective(X, y, settings, model)

    contestants = {name: partial(fit, X, y, settings) for name, fit in peers.items()}
    return Race(
        {OURS: ours, **contestants},
        lambda model: {"gap": objective(X, y, settings, model) / least() - 1},
        reaches_optimum,
    )


def wrapped_race(load: Callable[[], Data], wrap: Callable, part: Callable) -> Race:
    """Many fits inside another estimator. `part` gives one of them, with its y and settings."""
    X, y = load()

    def fit(library: Any, **options: Any) -> Any:
        return wrap(library.LogisticRegression(**options)).fit(X, y)

    def value(fitted: Any) -> float:
        return objective(X, *part(fitted, y))

    least = cache(lambda: value(fit(simdlearn)))
    converged = partial(fit, linear_model, solver="newton-cg", tol=1e-6)
    contestants = {
        OURS: partial(fit, simdlearn),
        "scikit-learn default": partial(on_one_thread, fit, linear_model),
        "scikit-learn newton-cg 1e-06": partial(on_one_thread, converged),
    }
    return Race(contestants, lambda fitted: {"gap": value(fitted) / least() - 1}, reaches_optimum)


DEFAULT = {"scikit-learn default": scikit_learn}
NEWTON_CG = {"scikit-learn newton-cg 1e-06": partial(scikit_learn, solver="newton-cg", tol=1e-6)}
hiv = partial(real_data.load, "hiv_ecfp4")

CASES = {
    "clicks 1,000,000 x 2^18, balanced": partial(
        fit_race,
        partial(clicks, 1_000_000, 18),
        DEFAULT | specialists(1e-3, 1e-4),
        class_weight="balanced",
    ),
    "clicks 800,000 x 2^18, no intercept": partial(
        fit_race,
        partial(clicks, 800_000, 18),
        DEFAULT | specialists(3e-4, 1e-4),
        fit_intercept=False,
    ),
    "clicks 200,000 x 2^20": partial(
        fit_race, partial(clicks, 200_000, 20), DEFAULT | specialists(1e-3, 1e-4)
    ),
    "clicks 200,000 x 2^16, L1, no intercept": partial(
        fit_race,
        partial(clicks, 200_000, 16),
        specialists(1e-3, 1e-3),
        l1_ratio=1,
        fit_intercept=False,
    ),
    "text, no intercept": partial(
        fit_race, two_newsgroup_halves, DEFAULT | specialists(1e-3, 1e-3), fit_intercept=False
    ),
    "text, word counts": partial(fit_race, newsgroup_counts, DEFAULT | specialists(1e-3, 1e-5)),
    "hiv_ecfp4": partial(fit_race, hiv, DEFAULT | NEWTON_CG | specialists(1e-3, 1e-4)),
    "hiv_ecfp4, grid": partial(
        wrapped_race,
        hiv,
        partial(GridSearchCV, param_grid={"C": [0.01, 0.1, 1, 10]}, cv=3, scoring="neg_log_loss"),
        lambda search, y: (y, search.best_params_, search.best_estimator_),
    ),
    "text, 50 labels": partial(
        wrapped_race,
        fifty_labels,
        OneVsRestClassifier,
        lambda model, Y: (Y[:, 0], {}, model.estimators_[0]),
    ),
}
FULL = {f"sparse logistic {name}": race for name, race in CASES.items()}
