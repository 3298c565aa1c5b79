"""Every method of LogisticRegression, on every kind of input, from one row to a million."""

from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from harness import OURS, Race
from limits import Work
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import simdlearn

from .logistic import CHOLESKY, DEFAULTS, LIBLINEAR, NEWTON_CG, cv_race, fit_race, gaussian

KINDS = {
    "float64": np.asarray,
    "float32": lambda X: X.astype(np.float32),
    "F": np.asfortranarray,
    "uint8": lambda X: (X * 30 + 128).clip(0, 255).astype(np.uint8),
    "pandas": lambda X: import_module("pandas").DataFrame(X).add_prefix("x"),
    "polars": lambda X: import_module("polars").DataFrame(X, orient="row"),
    "list": np.ndarray.tolist,
    "CSR": lambda X: sparse.csr_array(X * (X > 1.5)),
    "CSC": lambda X: sparse.csc_array(X * (X > 1.5)),
}
METHODS = ["decision_function", "predict", "predict_proba", "predict_log_proba", "score"]
MAX_LIST_CELLS = 10**5


@cache
def rows_and_labels(n_rows: int, n_features: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    return gaussian(n_rows, n_features, n_classes)


def data(shape: tuple[int, int, int], kind: str) -> tuple[Any, np.ndarray]:
    X, y = rows_and_labels(*shape)
    return KINDS[kind](X), y


def method_race(method: str, shape: tuple[int, int, int], kind: str) -> Race:
    ours = simdlearn.LogisticRegression().fit(*data((2000, *shape[1:]), kind))
    theirs = linear_model.LogisticRegression()
    vars(theirs).update({name: value for name, value in vars(ours).items() if name.endswith("_")})
    arguments = data(shape, kind)[: 1 + (method == "score")]
    expected = getattr(theirs, method)(*arguments)
    X = arguments[0]

    @cache
    def intelex() -> Any:
        model = import_module("sklearnex.linear_model").LogisticRegression(max_iter=1)
        model.fit(*data((2000, *shape[1:]), kind))
        model.coef_, model.intercept_ = ours.coef_, ours.intercept_
        return getattr(model, method)

    def work(result: Any) -> Work:
        n_values = X.nnz if sparse.issparse(X) else shape[0] * shape[1]
        return Work((X, ours.coef_, result), n_values * len(ours.coef_), ours.coef_.dtype)

    contestants = {
        "scikit-learn": partial(getattr(theirs, method), *arguments),
        "intelex": lambda: intelex()(*arguments),
        OURS: partial(getattr(ours, method), *arguments),
    }
    if sparse.issparse(X):  # which it hands to scikit-learn
        del contestants["intelex"]
    return Race(
        contestants,
        lambda result: {"difference": float(np.abs(result - expected).max())},
        work=work,
    )


def summary_race(shape: tuple[int, int, int], kind: str, cov_type: str = "nonrobust") -> Race:
    X, y = data(shape, kind)
    groups = np.arange(len(y)) % 50 if cov_type == "cluster" else None
    more = {} if groups is None else {"cov_kwds": {"groups": groups}}

    def statsmodels() -> np.ndarray:
        api = import_module("statsmodels.api")
        model = (api.Logit if shape[2] == 2 else api.MNLogit)(y, api.add_constant(np.asarray(X)))
        return model.fit(disp=False, cov_type=cov_type, **more).bse

    def ours() -> np.ndarray:
        model = simdlearn.LogisticRegression(C=np.inf).fit(X, y)
        return model.summary(X, y, cov_type=cov_type, groups=groups).std_err

    return Race({"statsmodels": statsmodels, OURS: ours}, lambda e: {"mean error": np.mean(e)})


def search_race(shape: tuple[int, int, int]) -> Race:
    def search(library: Any) -> float:
        pipeline = make_pipeline(StandardScaler(), library.LogisticRegression())
        grid = {"logisticregression__C": [0.01, 1, 100]}
        return GridSearchCV(pipeline, grid, cv=3).fit(*rows_and_labels(*shape)).best_score_

    libraries = {"scikit-learn": linear_model, OURS: simdlearn}
    contestants = {name: partial(search, library) for name, library in libraries.items()}
    return Race(contestants, lambda accuracy: {"accuracy": accuracy})


def named(job: str, shape: tuple[int, int, int], detail: str = "") -> str:
    return f"logistic {job} {shape[0]:,}x{shape[1]:,}x{shape[2]} {detail}".strip()


def kinds_for(shape: tuple[int, int, int]) -> list[str]:
    return [kind for kind in KINDS if kind != "list" or shape[0] * shape[1] <= MAX_LIST_CELLS]


SWEEP = {}
for shape in [
    (1, 21, 2),
    (1, 301, 10),
    (777, 21, 3),
    (10**6, 2, 2),
    (50_000, 131, 2),
    (9001, 301, 100),
]:
    for kind in kinds_for(shape):
        for method in METHODS:
            SWEEP[named(method, shape, kind)] = partial(method_race, method, shape, kind)
for shape in [
    (77, 3, 2),
    (3001, 21, 3),
    (10**6, 2, 2),
    (50_000, 131, 2),
    (9001, 37, 100),
    (301, 5001, 4),
]:
    peers = DEFAULTS | NEWTON_CG(1e-6) | (CHOLESKY if shape[1] * shape[2] < 500 else {})
    for kind in kinds_for(shape):
        SWEEP[named("fit", shape, kind)] = partial(fit_race, partial(data, shape, kind), peers)
    load = partial(data, shape, "float64")
    for C in (1e-4, 1e4):
        SWEEP[named("fit", shape, f"C={C:g}")] = partial(fit_race, load, peers, C=C)
    if shape[2] == 2:
        SWEEP[named("fit", shape, "L1")] = partial(
            fit_race, load, LIBLINEAR(1e-3) | LIBLINEAR(1e-4), solver="liblinear", l1_ratio=1, C=0.1
        )
for shape in [(301, 7, 3), (50_000, 31, 2)]:
    load = partial(data, shape, "float64")
    SWEEP[named("CV", shape)] = partial(cv_race, load, ("lbfgs", "newton-cholesky"))
    SWEEP[named("GridSearchCV", shape)] = partial(search_race, shape)
    for kind in ("float64", "pandas"):
        SWEEP[named("summary", shape, kind)] = partial(summary_race, shape, kind)
        for cov_type in "HC0", "cluster":
            name = named("summary", shape, kind) + f", {cov_type}"
            SWEEP[name] = partial(summary_race, shape, kind, cov_type)
