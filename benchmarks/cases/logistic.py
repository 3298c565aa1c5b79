"""Logistic regression: each peer's default, and its settings that reach the optimum soonest.

The gap is the objective's relative distance from that of a fit at a very small `tol`. A peer that
went lower still would show a negative gap.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import real_data
from harness import OURS, Race
from reference.logistic import numpy_gradient_descent, python_gradient_descent
from scipy import sparse
from scipy.special import logsumexp
from sklearn import datasets, linear_model
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale

import simdlearn

Data = tuple[Any, np.ndarray]
MAX_GAP = 1e-6
UNLIMITED = 10_000


def gaussian(n_rows: int, n_features: int, n_classes: int = 2) -> Data:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    scores = X @ rng.normal(scale=1.5 / n_features**0.5, size=(n_features, n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def standardised(name: str) -> Data:
    X, y = real_data.load(name)
    return scale(X), y


def fashion(n_rows: int, only: int | None = None) -> Data:
    X, y = (part[:n_rows] for part in real_data.fashion())
    return X / 255, y if only is None else y == only


def two_newsgroup_halves() -> Data:
    X, y = real_data.newsgroups_tfidf()
    return X, y < 10


def newsgroup_counts() -> Data:
    X, y = real_data.load("newsgroups20")
    return X, y < 10


def objective(X: Any, y: np.ndarray, settings: dict, coef: Any, intercept: Any) -> float:
    W, b = np.atleast_2d(coef).astype(float), np.ravel(intercept).astype(float)
    scores = (X if sparse.issparse(X) else np.asarray(X, float)) @ W.T + b
    if len(W) == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    own = scores[np.arange(len(y)), np.unique(y, return_inverse=True)[1]]
    W = np.append(W, b) if settings.get("solver") == "liblinear" else W
    r = settings.get("l1_ratio", 0)
    penalty = (1 - r) * (W**2).sum() / 2 + r * np.abs(W).sum()
    return (logsumexp(scores, axis=1) - own).sum() + penalty / settings.get("C", 1)


def like_scikit_learn(module: str, X: Any, y: np.ndarray, **settings: Any) -> Any:
    return import_module(module).LogisticRegression(**settings).fit(X, y)


def skglm(X: Any, y: np.ndarray, l1_ratio: float, tol: float) -> Any:
    return import_module("skglm").SparseLogisticRegression(1 / len(y), l1_ratio, tol).fit(X, y)


def glum(X: Any, y: np.ndarray, l1_ratio: float, tol: float) -> Any:
    model = import_module("glum").GeneralizedLinearRegressor
    return model(family="binomial", alpha=1 / len(y), l1_ratio=l1_ratio, gradient_tol=tol).fit(X, y)


def peer(
    library: str, solver: str = "lbfgs", tol: float = 1e-4, **more: Any
) -> dict[str, Callable]:
    name = " ".join([library, solver, *more, f"{tol:.0e}"])
    module = {"scikit-learn": "sklearn.linear_model", "intelex": "sklearnex.linear_model"}[library]
    options = {"solver": solver, "tol": tol, "max_iter": UNLIMITED, **more}
    return {name: lambda X, y, **settings: like_scikit_learn(module, X, y, **settings | options)}


def fit_race(load: Callable[[], Data], peers: dict[str, Callable], **settings: Any) -> Race:
    X, y = load()

    @cache
    def least() -> float:
        model = simdlearn.LogisticRegression(tol=1e-6, **settings).fit(X, y)
        return objective(X, y, settings, model.coef_, model.intercept_)

    def score(model: Any) -> dict[str, float]:
        return {"gap": objective(X, y, settings, model.coef_, model.intercept_) / least() - 1}

    contestants = {name: partial(fit, X, y, **settings) for name, fit in peers.items()}
    contestants[OURS] = partial(like_scikit_learn, "simdlearn", X, y, **settings)
    return Race(contestants, score, lambda peer, ours: peer["gap"] <= max(MAX_GAP, ours["gap"]))


def descent_race(n_rows: int, n_steps: int) -> Race:
    X, y = gaussian(n_rows, 20)
    y = y.astype(float)
    w, _ = numpy_gradient_descent(X, y, 0.5, n_steps)

    def ours() -> tuple[np.ndarray, float]:
        with warnings.catch_warnings(action="ignore"):  # it is stopped early on purpose
            model = simdlearn.LogisticRegression(
                solver="gd", learning_rate=0.5, max_iter=n_steps, tol=0
            ).fit(X, y)
        return model.coef_[0], model.intercept_[0]

    contestants = {"NumPy": partial(numpy_gradient_descent, X, y, 0.5, n_steps), OURS: ours}
    if n_rows <= 1000:
        loop = partial(python_gradient_descent, X.tolist(), y.tolist(), 0.5, n_steps)
        contestants = {"Python loop": loop, **contestants}
    return Race(contestants, lambda result: {"difference": np.abs(result[0] - w).max()})


def cv_race(load: Callable[[], Data], solvers: tuple[str, ...], l1_ratio: float = 0) -> Race:
    X, y = load()
    settings = {"l1_ratios": (l1_ratio,), "scoring": "neg_log_loss", "use_legacy_attributes": False}

    def fit(library: Any, **options: Any) -> Any:
        return library.LogisticRegressionCV(**settings, **options).fit(X, y)

    contestants = {f"scikit-learn {s}": partial(fit, linear_model, solver=s) for s in solvers}
    if "newton-cg" in solvers:  # the one that is asked to converge
        contestants["scikit-learn newton-cg"] = partial(
            fit, linear_model, solver="newton-cg", tol=1e-9
        )
    contestants[OURS] = partial(fit, simdlearn)
    train = next(StratifiedKFold().split(X, y))[0]
    fold = X[train], y[train]
    ours = cache(contestants[OURS])

    def path_values(model: Any) -> np.ndarray:
        paths = zip(model.Cs_, model.coefs_paths_[0, 0], strict=True)
        options = {"l1_ratio": l1_ratio}
        return np.array(
            [objective(*fold, options | {"C": C}, T[:, :-1], T[:, -1]) for C, T in paths]
        )

    def score(model: Any) -> dict[str, float]:
        """The excess is the most by which the first fold's objectives lie above ours."""
        excess = (path_values(model) / path_values(ours()) - 1).max()
        return {"loss": -model.scores_.mean(0).max(), "excess": excess}

    return Race(contestants, score)


DEFAULT = {"scikit-learn default": partial(like_scikit_learn, "sklearn.linear_model")}
DEFAULTS = DEFAULT | {"intelex default": partial(like_scikit_learn, "sklearnex.linear_model")}
LBFGS, WITH_NEWTON = ("lbfgs",), ("lbfgs", "newton-cg")
CHOLESKY = peer("scikit-learn", "newton-cholesky")
NEWTON_CG = partial(peer, "scikit-learn", "newton-cg")
LIBLINEAR = partial(peer, "scikit-learn", "liblinear")


def specialists(l1_ratio: float, *libraries: Callable) -> dict[str, Callable]:
    def fit(library: Callable, tol: float, X: Any, y: np.ndarray, **settings: Any) -> Any:
        return library(X.tocsc() if sparse.issparse(X) else X, y, l1_ratio, tol)

    return {
        f"{library.__name__} {tol:.0e}": partial(fit, library, tol)
        for library in libraries
        for tol in (1e-4, 1e-6, 1e-7)
    }


iris = partial(datasets.load_iris, return_X_y=True)
breast_cancer = partial(datasets.load_breast_cancer, return_X_y=True)
credit_default = partial(real_data.load, "credit_default")

QUICK = {
    "gradient descent 1,000 x 20, 200 steps": partial(descent_race, 1000, 200),
    "gradient descent 300,000 x 20, 20 steps": partial(descent_race, 300_000, 20),
    "logistic iris": partial(fit_race, iris, DEFAULT | CHOLESKY),
    "logistic breast cancer": partial(fit_race, breast_cancer, DEFAULT | CHOLESKY),
    "logistic Gaussian 100,000 x 50": partial(
        fit_race, partial(gaussian, 100_000, 50), DEFAULT | CHOLESKY
    ),
}

FULL_FITS: dict[str, tuple] = {
    "golub": (partial(real_data.load, "golub"), DEFAULTS | NEWTON_CG(1e-4) | NEWTON_CG(1e-5)),
    "credit_default": (credit_default, DEFAULTS | CHOLESKY),
    "flights": (partial(real_data.load, "flights"), DEFAULTS | CHOLESKY),
    "flights, standardised": (partial(standardised, "flights"), DEFAULTS | CHOLESKY),
    "Gaussian 500,000 x 100": (partial(gaussian, 500_000, 100), DEFAULTS),
    "Fashion, shirts": (partial(fashion, 70_000, 6), DEFAULTS | CHOLESKY),
    "Fashion 20,000, 10 classes": (partial(fashion, 20_000), DEFAULTS | NEWTON_CG(1e-5)),
    "newsgroups, 20 classes": (real_data.newsgroups_tfidf, DEFAULT | NEWTON_CG(1e-5)),
    "newsgroups, binary": (
        two_newsgroup_halves,
        DEFAULT | NEWTON_CG(1e-5) | NEWTON_CG(1e-6) | peer("scikit-learn", tol=1e-6),
    ),
}
FULL = {f"logistic {name}": partial(fit_race, *case) for name, case in FULL_FITS.items()} | {
    "logistic newsgroups, binary, liblinear": partial(
        fit_race,
        two_newsgroup_halves,
        LIBLINEAR(1e-4) | LIBLINEAR(1e-1, dual=True) | LIBLINEAR(1e-2, dual=True),
        solver="liblinear",
    ),
    "logistic newsgroups, L1, liblinear": partial(
        fit_race,
        two_newsgroup_halves,
        LIBLINEAR(1e-3) | LIBLINEAR(3e-4) | LIBLINEAR(1e-4),
        solver="liblinear",
        l1_ratio=1,
    ),
    "logistic newsgroups, L1": partial(
        fit_race, two_newsgroup_halves, specialists(1, skglm), l1_ratio=1
    ),
    "logistic flights, standardised, L1": partial(
        fit_race, partial(standardised, "flights"), specialists(1, skglm, glum), l1_ratio=1
    ),
    "logistic CV iris": partial(cv_race, iris, ("lbfgs", "newton-cholesky")),
    "logistic CV breast cancer": partial(cv_race, breast_cancer, ("lbfgs", "newton-cholesky")),
    "logistic CV credit_default": partial(cv_race, credit_default, ("lbfgs", "newton-cholesky")),
    "logistic CV credit_default, standardised, L1": partial(
        cv_race, partial(standardised, "credit_default"), ("liblinear",), 1
    ),
    "logistic CV Gaussian 200,000 x 100": partial(cv_race, partial(gaussian, 200_000, 100), LBFGS),
    "logistic CV Fashion 10,000, shirts": partial(cv_race, partial(fashion, 10_000, 6), LBFGS),
    "logistic CV digits": partial(
        cv_race, partial(datasets.load_digits, return_X_y=True), WITH_NEWTON
    ),
    "logistic CV newsgroups, binary": partial(cv_race, two_newsgroup_halves, WITH_NEWTON),
    "logistic CV newsgroups, 20 classes": partial(cv_race, real_data.newsgroups_tfidf, LBFGS),
    "logistic CV newsgroups, word counts": partial(cv_race, newsgroup_counts, LBFGS),
    "logistic CV hiv_ecfp4": partial(cv_race, partial(real_data.load, "hiv_ecfp4"), WITH_NEWTON),
}
