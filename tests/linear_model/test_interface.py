"""Whatever form the data takes, the result is that of a clean array, or a clear error."""

import multiprocessing
import pickle
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from simdlearn import LogisticRegression, LogisticRegressionCV

from .oracle import make_data, make_text

METHODS = ["decision_function", "predict", "predict_proba", "predict_log_proba"]


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def untidy_csr(X):
    """Unsorted and duplicated 64-bit indices, with explicit zeros."""
    n, p = X.shape
    values = np.hstack([X[:, ::-1] - 1, np.ones((n, p))]).ravel()
    indices = np.tile(np.r_[np.arange(p)[::-1], np.arange(p)], n)
    return sparse.csr_array((values, indices, np.arange(n + 1) * 2 * p), X.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda X: X.astype(">f8"),
    **{t: lambda X, t=t: X.astype(t) for t in ("f2", "f4", "u1", "i8", "bool", "O", "longdouble")},
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": pl.DataFrame,
    **{f: getattr(sparse, f) for f in ("csr_array", "csc_matrix", "coo_array")},
    "integer csr": lambda X: sparse.csr_array(X.astype("i2")),
    "untidy csr": untidy_csr,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(90, 5, 3), (2100, 33, 2)], ids=str)
def test_any_form_of_input(form, shape):
    X, y = make_data(*shape)
    X = (X > 0.8).astype(float)
    clean, given = LogisticRegression(tol=1e-7).fit(X, y), FORMS[form](X)
    before = pickle.dumps(given)
    model = LogisticRegression(tol=1e-7).fit(given, y)
    assert model.coef_.dtype == (np.float32 if form == "f4" else np.float64)
    for method in METHODS:
        result = getattr(model, method)(given)
        np.testing.assert_allclose(result, getattr(clean, method)(X), atol=1e-5)
        assert method == "predict" or result.dtype == model.coef_.dtype
    assert pickle.dumps(given) == before or given.equals(FORMS[form](X))  # pandas keeps caches


def test_memory_map(tmp_path):
    X, y = make_data(200, 4)
    np.save(tmp_path / "X.npy", X)
    model = LogisticRegression().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    np.testing.assert_array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)


def test_reordered_columns_are_refused():
    X, y = make_data(50, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match="same order"):
        LogisticRegression().fit(frame, y).predict(frame[list("bac")])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1}, {"solver": "gd"}], ids=str)
@pytest.mark.parametrize("shape", [(50, 3), (40_000, 3), (20, 500), None], ids=str)
def test_non_finite_values_leave_the_model_whole(value, settings, shape):
    X, y = make_data(*shape) if shape else make_text(500, 3000)
    model = LogisticRegression().fit(X, y).set_params(**settings)
    before = pickle.dumps(model)
    (X.ravel() if shape else X.data)[-1] = value
    weights = np.r_[np.ones(len(y) - 1), 0]
    for call in (model.fit, lambda X, y: model.fit(X, y, weights), model.score):
        with pytest.raises(ValueError, match="NaN|infinity"):
            call(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones(6)}, "2D"),
        ({"X": np.ones((6, 2, 2))}, "dim 3"),
        ({"X": np.ones((6, 0))}, "0 feature"),
        ({"X": np.full((6, 2), "a")}, "string|numeric"),
        ({"X": np.ones((6, 2), complex)}, "Complex"),
        ({"X": np.arange(12).reshape(6, 2) * 1e200}, "too large"),
        ({"y": [1] * 6}, "one class"),
        ({"y": [0, 1]}, "inconsistent"),
        ({"y": np.linspace(0, 1, 6)}, "Unknown label type"),
        ({"y": [0, 1, 0, 1, 0, np.nan]}, "NaN"),
        ({"y": np.array(["a", "b", "a", "b", "a", None])}, "missing|None"),
        ({"sample_weight": [1, 1]}, "shape"),
        ({"sample_weight": [1, 1, 1, 1, 1, -1]}, "Negative"),
        ({"sample_weight": np.full(6, np.nan)}, "NaN"),
        ({"sample_weight": 0}, "non-zero"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LogisticRegression().fit(**{"X": np.eye(6, 2), "y": [0, 1] * 3} | change)


def test_corrupt_sparse_matrix():
    X, y = make_text(100, 3000)
    model = LogisticRegression().fit(X, y)
    X.indices[-1] = 10**6
    for call in (model.fit, model.score):
        with pytest.raises(ValueError, match="corrupt"):
            call(X, y)


@pytest.mark.parametrize(
    "attribute",
    [{"coef_": np.ones((3, 2))}, {"coef_": np.ones((4, 5))}, {"intercept_": np.ones(2)}],
)
def test_wrongly_shaped_attributes(attribute):
    X, y = make_data(50, 5, 3)
    model = LogisticRegression(warm_start=True)
    with pytest.raises(NotFittedError):
        model.predict(X)
    vars(model.fit(X, y)).update(attribute)
    for call in (model.fit, model.score, model.summary):
        with pytest.raises(ValueError, match="shape"):
            call(X, y)


def test_sparsify():
    X, y = make_text(300, 3000, 3)
    model = LogisticRegression(l1_ratio=1).fit(X, y)
    expected = model.predict_proba(X)
    assert sparse.issparse(model.sparsify().coef_)
    np.testing.assert_allclose(model.predict_proba(X), expected)
    np.testing.assert_allclose(model.predict_proba(X.toarray()), expected)


@pytest.mark.parametrize(
    ("penalty", "same"),
    [("l1", {"l1_ratio": 1}), ("l2", {}), (None, {"C": np.inf})],
)
def test_penalty_is_another_spelling(penalty, same):
    X, y = make_data(100, 4)
    expected = LogisticRegression(**same).fit(X, y).coef_
    np.testing.assert_array_equal(LogisticRegression(penalty).fit(X, y).coef_, expected)


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (2, 0.7), (3, 0)])
def test_gradient_descent_is_the_textbook_formula(n_classes, l1_ratio):
    X, y = make_data(300, 7, n_classes)
    model = LogisticRegression(
        solver="gd", learning_rate=0.3, C=0.2, l1_ratio=l1_ratio, max_iter=25
    )
    with pytest.warns(ConvergenceWarning):
        model.fit(X + 1, y)
    Y = np.eye(n_classes)[y][:, -len(model.coef_) :]
    W, b, costs = np.zeros(model.coef_.shape), 0, []

    def probabilities():
        odds = np.exp((X + 1) @ W.T + b)
        return odds / (odds.sum(axis=1, keepdims=True) + (n_classes == 2))

    for _ in range(25):
        error = probabilities() - Y
        W -= 0.3 * (error.T @ (X + 1) + (1 - l1_ratio) * W / 0.2) / 300
        W = np.sign(W) * np.maximum(np.abs(W) - 0.3 * l1_ratio / 0.2 / 300, 0)
        b -= 0.3 * error.mean(axis=0)
        own = (
            1 - (Y - probabilities()).max(axis=1) if n_classes > 2 else 1 - abs(Y - probabilities())
        )
        penalty = ((1 - l1_ratio) * (W**2).sum() / 2 + l1_ratio * np.abs(W).sum()) / 0.2
        costs.append(penalty / 300 - np.log(own).mean())
    np.testing.assert_allclose(model.coef_, W, atol=1e-13)
    np.testing.assert_allclose(model.intercept_, b, atol=1e-13)
    np.testing.assert_allclose(model.loss_curve_, costs, rtol=1e-12)


def test_gradient_descent_converges_or_says_why_not():
    X, y = make_data(300, 4)
    model = LogisticRegression(solver="gd", learning_rate=2, max_iter=1000).fit(X, y)
    np.testing.assert_allclose(model.coef_, LogisticRegression().fit(X, y).coef_, atol=2e-3)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(C=1e-6).fit(X, y)


class Recorder:
    def __init__(self):
        self.events = []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(fitted_estimator)


@pytest.mark.parametrize("shape", [(100, 4), (30, 900), (9000, 50)], ids=str)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_callbacks_and_verbose_see_each_iteration(shape, l1_ratio, capsys):
    X, y = make_data(*shape)
    protocol = pytest.importorskip("sklearn.callback").FitCallback
    recorder = type("Callback", (Recorder, protocol), {})()
    model = LogisticRegression(l1_ratio=l1_ratio, verbose=1).set_callbacks(recorder).fit(X, y)
    first, *iterations, _, _, last = recorder.events
    assert (first, last) == ("setup", "teardown")
    assert len(iterations) == model.n_iter_[0] == capsys.readouterr().out.count("iteration")
    np.testing.assert_allclose(iterations[-1].predict_proba(X), model.predict_proba(X))


def fitted_coef(_=None):
    return LogisticRegression().fit(*make_data(20_000, 30)).coef_


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_children():
    expected = fitted_coef()
    with ThreadPoolExecutor(3) as pool:
        assert all((coef == expected).all() for coef in pool.map(fitted_coef, range(6)))
    if sys.platform == "linux":
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(int((fitted_coef() != expected).any()))
        )
        child.start()
        child.join(30)
        assert child.exitcode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_interrupt_leaves_the_earlier_model():
    X, y = make_data(20_000, 30)
    model = LogisticRegression().fit(X, y)
    coef, start = model.coef_, time.perf_counter()
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            model.set_params(solver="gd", tol=0, max_iter=10**6).fit(X, y)
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert model.coef_ is coef
    assert time.perf_counter() - start < 1


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([LogisticRegression(), LogisticRegressionCV(Cs=3, cv=3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
