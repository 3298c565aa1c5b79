"""to_sklearn and from_sklearn."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale

import simdlearn
from simdlearn import (
    PCA,
    TSNE,
    IncrementalPCA,
    LogisticRegression,
    LogisticRegressionCV,
    from_sklearn,
    to_sklearn,
)
from simdlearn._core.versions import RELEASE

pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning"),  # of scikit-learn's own fits
    pytest.mark.filterwarnings("ignore:Inconsistent values.*deprecated"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:sklearn"),
]


def without_simdlearn(model):
    class Server(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("simdlearn"), name
            return super().find_class(module, name)

    return Server(io.BytesIO(pickle.dumps(model))).load()


def test_a_fitted_model_gives_the_same_answers_there_and_back(estimator, iris, assert_alike):
    theirs = without_simdlearn(to_sklearn(estimator.fit(*iris)))
    assert type(theirs) is estimator._original
    assert_alike(estimator, theirs, tolerance=1e-6)
    back = from_sklearn(theirs)
    assert type(back) is type(estimator)
    assert_alike(estimator, back)
    for name, value in vars(estimator).items():
        if isinstance(value, np.ndarray) and not name.startswith("_"):
            np.testing.assert_array_equal(getattr(theirs, name), value)
            assert not np.shares_memory(getattr(theirs, name), value)


def test_an_unfitted_model_keeps_its_parameters(estimator):
    theirs = to_sklearn(estimator)
    assert not [name for name in vars(theirs) if name.endswith("_")]
    assert to_sklearn(from_sklearn(theirs)).get_params() == theirs.get_params()
    default = estimator._original()
    assert to_sklearn(from_sklearn(default)).get_params() == default.get_params()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_s_own_fit_converts(estimator, iris, assert_alike):
    X, y = iris[0][::5], iris[1][::5]
    theirs = to_sklearn(estimator)
    theirs.set_params(**{"max_iter": 250, "method": "exact"} if hasattr(theirs, "angle") else {})
    assert_alike(from_sklearn(theirs.fit(X, y)), theirs, tolerance=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(alpha=4),
        LogisticRegression(C=0.2, solver="auto"),
        LogisticRegression(penalty=None),
        LogisticRegression(penalty="deprecated", alpha=0),
        LogisticRegression(penalty="l1", C="deprecated", alpha=3, solver="newton-cd"),
        LogisticRegression(penalty="deprecated", l1_ratio=0.5, solver="lbfgs", dual="deprecated"),
        LogisticRegression(penalty="elasticnet", l1_ratio=0.3, multi_class="auto"),
        LogisticRegressionCV(alphas=[5.0], cv=2, scoring="warn"),
        LogisticRegressionCV(Cs=[0.1], cv=2, penalty="l1", l1_ratios="warn"),
        LogisticRegressionCV(Cs=[0.1], cv=2, penalty="deprecated", l1_ratios=[0.5]),
    ],
    ids=str,
)
def test_every_spelling_of_a_penalty_is_refitted_to_the_same_optimum(model, iris):
    X, y = scale(iris[0][50:, :2]), iris[1][50:]
    model = clone(model).set_params(tol=1e-9, max_iter=10_000, random_state=0)
    assert_allclose(to_sklearn(model).fit(X, y).coef_, model.fit(X, y).coef_, atol=1e-4)


def test_what_cannot_be_said_is_reported(iris):
    with pytest.warns(UserWarning, match="dof, perplexity"):
        theirs = to_sklearn(TSNE(perplexity=[5, 10], dof=0.5, n_iter=300, method="fft"))
    assert 300 in (theirs.max_iter, getattr(theirs, "n_iter", None))
    with pytest.raises(TypeError, match="Mine is a subclass"):
        to_sklearn([type("Mine", (PCA,), {})()])


@pytest.mark.parametrize(("multi_class", "n_rows"), [("ovr", 150), ("multinomial", 100)])
def test_another_link_is_kept_or_refused(multi_class, n_rows, iris, assert_alike):
    model = LogisticRegression(multi_class=multi_class).fit(iris[0][:n_rows], iris[1][:n_rows])
    if RELEASE < (1, 8):
        assert_alike(model, to_sklearn(model))
    else:
        with pytest.raises(ValueError, match="no multi_class"):
            to_sklearn(model)


def test_models_are_found_wherever_they_are_held(iris, assert_alike):
    X, y = iris
    calibrated = CalibratedClassifierCV(LogisticRegression(), cv=2)
    pipeline = make_pipeline(PCA(2).set_output(transform="pandas"), calibrated)
    grid = {"pca": [pipeline[0], IncrementalPCA(3)]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    theirs = without_simdlearn(to_sklearn(search))
    assert_alike(theirs, search)
    assert list(theirs.estimator[0].fit_transform(X)) == ["pca0", "pca1"]
    back = from_sklearn(theirs)
    assert type(back.best_estimator_[1].calibrated_classifiers_[0].estimator) is LogisticRegression
    assert back.param_grid["pca"][0] is back.estimator[0]
    assert type(search.estimator[0]) is PCA


def test_lambdas_and_metadata_requests_come_along(iris):
    step = FunctionTransformer(lambda X: X)
    with config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight="w")
        theirs = to_sklearn(make_pipeline(step, model))
        assert theirs[0].func is step.func
        weights = np.arange(150) % 3
        coef = without_simdlearn(theirs[1]).set_params(solver="newton-cg", tol=1e-8)
        assert_allclose(
            make_pipeline(coef).fit(*iris, w=weights)[0].coef_,
            model.fit(*iris, weights).coef_,
            atol=1e-3,
        )


def test_the_patch_changes_nothing(estimator):
    simdlearn.patch_sklearn()
    try:
        assert type(to_sklearn(estimator)) is estimator._original
        assert type(from_sklearn(estimator._original())) is type(estimator)
    finally:
        simdlearn.unpatch_sklearn()


@pytest.mark.parametrize("k", [2, 4])
def test_incremental_pca_goes_on_in_both_directions(k, iris):
    X = iris[0]
    theirs = IncrementalPCA._original(k).partial_fit(X[:100])
    ours = from_sklearn(theirs).partial_fit(X[100:])
    there = to_sklearn(IncrementalPCA(k).partial_fit(X[:100])).partial_fit(X[100:])
    theirs.partial_fit(X[100:])
    for model in ours, there:
        assert model.n_samples_seen_ == 150
        for name in "components_", "explained_variance_ratio_", "singular_values_", "mean_", "var_":
            assert_allclose(getattr(model, name), getattr(theirs, name), atol=1e-9, err_msg=name)
