"""Attributes that were set by hand or loaded, and input that needs special care."""

import tracemalloc
from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits

from simdlearn import PCA, IncrementalPCA, LogisticRegression, LogisticRegressionCV, to_sklearn

W, CLASSES = np.cos(np.arange(12.0)).reshape(3, 4), np.arange(3)


def by_hand(model, **attributes):
    vars(model).update(attributes)
    return model


def peak_megabytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
@pytest.mark.filterwarnings("ignore:divide by zero encountered in log:RuntimeWarning")
@pytest.mark.parametrize(
    ("coef", "intercept", "n_classes"),
    [
        (W, np.ones(1), 3),
        (W, 0.5, 3),
        (W, [1, 2, 3], 3),
        (W, np.array([0, 0, -np.inf]), 3),
        (W[:1], np.array([np.inf]), 2),
        (W[:2], np.ones(2), 2),
        (np.eye(3, 4, dtype=int), np.zeros((1, 3)), 3),
        (sparse.csr_matrix(W), np.array([0, 1, -np.inf]), 3),
        (sparse.csc_array(W[:1]), np.ones(1), 2),
    ],
)
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_coefficients_set_by_hand(coef, intercept, n_classes, wrap, iris, assert_alike):
    model = by_hand(LogisticRegression(), coef_=coef, intercept_=intercept)
    model.classes_ = CLASSES[:n_classes]
    assert_alike(model, to_sklearn(model), wrap(iris[0]))


def test_a_warm_start_takes_what_there_is(iris):
    cold = LogisticRegression(fit_intercept=False, warm_start=True).fit(*iris)
    for coef in W, W.tolist(), sparse.csr_array(W), None:
        assert_allclose(by_hand(clone(cold), coef_=coef).fit(*iris).coef_, cold.coef_, atol=1e-3)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_pca_needs_only_the_attributes_that_scikit_learn_reads(whiten, dtype, iris):
    X, mean = iris[0].astype(dtype), iris[0].mean(axis=0, keepdims=True)
    model = by_hand(PCA(whiten=whiten), components_=W, mean_=mean)
    variances = {"explained_variance_": np.array([1.0, 9.0, 4.0])}
    theirs = by_hand(to_sklearn(model), **variances)  # which older releases always read
    by_hand(model, **variances if whiten else {})
    assert_allclose(model.transform(X), theirs.transform(X), atol=1e-6)
    assert_allclose(model.inverse_transform(X[:, :3]), theirs.inverse_transform(X[:, :3]), 1e-6)


def test_components_set_by_hand_need_not_be_orthonormal(iris, assert_alike):
    model = by_hand(PCA(3).fit(iris[0]), components_=W)
    assert_alike(model, theirs := to_sklearn(model))
    assert_allclose(model.get_precision(), theirs.get_precision())


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


FORMS = {
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "reversed strides": lambda array: np.flip(np.flip(array).copy()),
    "gaps": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "Fortran": np.asfortranarray,
    "unaligned": unaligned,
    "read-only": read_only,
}
FLOAT_FORMS = {
    "list": np.ndarray.tolist,
    "object": lambda array: array.astype(object),
    "long double": lambda array: array.astype(np.longdouble),
    "pandas": lambda array: {1: pd.Series, 2: pd.DataFrame}.get(array.ndim, np.array)(array),
}


def in_form(state, form, kinds):
    """Every array in a model's state, however deep, in another form."""
    if isinstance(state, dict):
        return {name: in_form(value, form, kinds) for name, value in state.items()}
    if isinstance(state, tuple):
        return tuple(in_form(value, form, kinds) for value in state)
    return form(state) if isinstance(state, np.ndarray) and state.dtype.kind in kinds else state


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_a_loaded_model_s_arrays_may_have_any_form(estimator, wrap, iris, tmp_path):
    X, y = wrap(iris[0][::3]), iris[1][::3]
    model = estimator.fit(X, y)
    new = wrap(np.tile(iris[0][1:9], (1 if hasattr(model, "angle") else 300, 1)))

    def answers(model):
        if hasattr(model, "partial_fit"):
            model = deepcopy(model).partial_fit(new[:8])
        names = ("predict", "predict_proba", "transform", "score_samples")
        found = [getattr(model, n)(rows) for n in names if hasattr(model, n) for rows in (new, X)]
        return np.concatenate([a.data if sparse.issparse(a) else a.ravel() for a in found])

    expected, state = answers(model), vars(model)
    public = {name: value for name, value in state.items() if name[0] != "_"}
    changes = {name: in_form(state, form, "fi") for name, form in FORMS.items()}
    changes |= {name: in_form(public, form, "f") for name, form in FLOAT_FORMS.items()}
    for name, change in changes.items():
        twin = by_hand(clone(model), **state | change)
        assert_allclose(answers(twin), expected, atol=1e-9, err_msg=name)
    joblib.dump(by_hand(model, store_rows=True), tmp_path / "model")
    assert_allclose(answers(joblib.load(tmp_path / "model", mmap_mode="r")), expected, atol=1e-9)


@pytest.mark.parametrize("edit", ["copied", "overwritten", "in place", "count"])
def test_incremental_pca_goes_on_from_its_attributes(edit, iris):
    X = iris[0]
    model = IncrementalPCA(4).partial_fit(X[:100])
    attributes = {k: v for k, v in vars(to_sklearn(model)).items() if k.endswith("_")}
    if edit == "copied":
        model = by_hand(IncrementalPCA(4), **attributes)
    elif edit == "overwritten":
        model = by_hand(IncrementalPCA(4).partial_fit(X[::2]), **attributes)
    elif edit == "in place":
        model.singular_values_ *= 0.5
    else:
        model.n_samples_seen_ = 300
    theirs = to_sklearn(model).partial_fit(X[100:])
    model.partial_fit(X[100:])
    for name in "components_", "explained_variance_", "mean_", "var_", "n_samples_seen_":
        assert_allclose(getattr(model, name), getattr(theirs, name), atol=1e-9, err_msg=name)


def test_incremental_pca_refuses_too_few_attributes(iris):
    with pytest.raises(ValueError, match="also needs.*singular_values_"):
        by_hand(IncrementalPCA(), components_=W, mean_=W[0]).partial_fit(iris[0])


def test_a_sparsified_model_stays_sparse(rng):
    coef = np.zeros((20, 2**17))
    coef[:, ::1000] = rng.normal(size=(20, 132))
    model = by_hand(LogisticRegression(), coef_=coef, intercept_=np.zeros(20), classes_=range(20))
    row = sparse.csr_array(coef[:1])
    expected = model.predict_proba(row)
    assert peak_megabytes(model.sparsify().predict, row) < 2
    assert_allclose(model.predict_proba(row), expected, atol=1e-12)


def test_a_sparse_frame_stays_sparse(rng):
    X = sparse.csc_matrix((rng.random(3000), rng.integers(0, [[20_000], [100]], (2, 3000))))
    frame = pd.DataFrame.sparse.from_spmatrix(X, columns=[f"x{j}" for j in range(100)])
    y = np.arange(X.shape[0]) % 2
    for model, name in (LogisticRegression(), "decision_function"), (PCA(2), "transform"):
        assert peak_megabytes(model.fit, frame, y) < 8
        expected = getattr(clone(model).fit(X, y), name)(X)
        assert_allclose(getattr(model, name)(frame), expected, atol=1e-6)
        with pytest.raises(ValueError, match="same order"):
            getattr(model, name)(frame.iloc[:, ::-1])


def test_a_sparse_frame_may_leave_out_another_value(rng):
    X = rng.integers(1, 3, (6000, 4)).astype(float)
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 1.0))
    assert_allclose(PCA(2).fit(frame).mean_, X.mean(axis=0))


@pytest.mark.parametrize("weights", [None, np.arange(150)])
def test_score_is_a_plain_float(weights, iris):
    X, y = iris
    for labels in y, y.astype(float), y.astype(str), y.astype(str).astype(object):
        for model in LogisticRegression(), LogisticRegressionCV(Cs=1, cv=2, scoring="neg_log_loss"):
            assert type(model.fit(X, labels).score(X, labels, weights)) is float
    assert type(PCA(2).fit(X.astype(np.float32)).score(X)) is float


@pytest.mark.parametrize("wrap", [np.float32, np.float64, sparse.csr_array])
def test_everything_works_when_numpy_raises_on_any_error(estimator, wrap, answers):
    X, y = load_digits(return_X_y=True)
    X, y = wrap(X[y < 3][:90]), y[y < 3][:90]
    expected = answers(clone(estimator).fit(X, y), X)
    with np.errstate(all="raise"):
        found = answers(estimator.fit(X, y), X)
        if hasattr(estimator, "partial_fit"):
            deepcopy(estimator.partial_fit(X)).get_precision()
        assert set(np.geterr().values()) == {"raise"}
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("package", ["torch", "array_api_strict"])
def test_tensors_are_taken_under_array_api_dispatch(estimator, package, iris, answers, monkeypatch):
    xp = pytest.importorskip(package)
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    X, y = iris
    weights = {"sample_weight": 1.0 + y} if is_classifier(estimator) else {}
    if weights:
        estimator.set_params(class_weight={0: 2.0})
    expected = clone(estimator).fit(X, y, **weights)
    given = {name: xp.asarray(value) for name, value in weights.items()}
    with config_context(array_api_dispatch=True):
        found = answers(estimator.fit(xp.asarray(X), xp.asarray(y), **given), xp.asarray(X))
        if hasattr(estimator, "score"):
            score = estimator.score(xp.asarray(X), xp.asarray(y), **given)
            assert score == pytest.approx(expected.score(X, y, **weights))
    np.testing.assert_equal(found, answers(expected))


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, None],
        [0.0, 1.0, np.nan],
        ["a", "b", None],
        ["a", "b", np.nan],
        [True, False, pd.NA],
        np.array(["2020", "2021", "NaT"], "M8[D]"),
        pd.Series([0, 1, None], dtype="Int64"),
        pd.Series([True, False, None], dtype="boolean"),
        pd.Series(["a", "b", None], dtype="string"),
        pd.Series(["a", "b", None], dtype="category"),
        pd.Series([pd.Timestamp(0), "b", pd.NaT], dtype=object),
        pd.DataFrame({"y": ["a", "b", None]}),
        pl.Series(["a", "b", None]),
        pl.Series([True, False, None]),
    ],
    ids=lambda y: " ".join(repr(y).split()),
)
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_a_missing_label_is_called_that(y):
    X = np.eye(3)
    for model in LogisticRegression(), LogisticRegressionCV(Cs=1, cv=[([0, 1], [2])]):
        with pytest.raises(ValueError, match="missing label"):
            model.fit(X, y)
        with pytest.raises(ValueError, match="missing label"):
            model.fit(X, [0, 1, 1]).score(X, y)
