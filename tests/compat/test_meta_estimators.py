"""The estimators inside scikit-learn's own tools."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context, decomposition, linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from simdlearn import PCA, TSNE, IncrementalPCA, LogisticRegression, LogisticRegressionCV
from simdlearn._core import runtime
from simdlearn._core.versions import RELEASE

X, y = load_wine(return_X_y=True)
X = scale(X)
WEIGHTS = np.random.default_rng(0).integers(1, 4, len(y)).astype(float)


def converged(**parameters):
    """scikit-learn's model, held to a tolerance at which it is the optimum."""
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10, **parameters)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=3),
        pytest.param(
            lambda model: CalibratedClassifierCV(model, cv=3, method="temperature"),
            marks=pytest.mark.skipif(RELEASE < (1, 8), reason="new in scikit-learn 1.8"),
        ),
        OneVsRestClassifier,
        lambda model: BaggingClassifier(model, 3, random_state=0),
        lambda model: RFE(model, n_features_to_select=5),
        lambda model: make_pipeline(SelectFromModel(model), clone(model)),
    ],
    ids=["calibrated", "temperature", "one-vs-rest", "bagging", "rfe", "select"],
)
def test_wrappers_give_scikit_learn_s_probabilities(wrap):
    ours, theirs = (wrap(model).fit(X, y) for model in (LogisticRegression(), converged()))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-3)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.slow
def test_a_grid_search_in_two_processes_agrees_with_scikit_learn():
    def search(pca, classifier, n_jobs):
        pipeline = make_pipeline(StandardScaler(), pca, classifier)
        grid = {"pca__n_components": [2, 5], "logisticregression__C": [0.01, 1]}
        return GridSearchCV(pipeline, grid, scoring="neg_log_loss", n_jobs=n_jobs).fit(X, y)

    ours, theirs = (
        search(PCA(), LogisticRegression(), 2),
        search(decomposition.PCA(), converged(), 1),
    )
    assert type(ours.best_estimator_[-1]) is LogisticRegression
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), rtol=1e-3)


@pytest.mark.parametrize("options", [{"C": 100}, {"penalty": "l1"}, {"class_weight": {0: 3}}])
def test_a_weight_gives_the_answer_of_repeated_rows_and_not_only_their_objective(options, rng):
    X, y, counts = rng.random((60, 120)), rng.integers(3, size=60), rng.integers(5, size=60)
    X[1] = X[0]  # with another label, which must stay apart
    y[:2], counts[:2] = (0, 1), 2
    weighted = LogisticRegression(**options).fit(X, y, counts)
    repeated = clone(weighted).fit(np.asfortranarray(X.repeat(counts, 0)), y.repeat(counts))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), rtol=1e-9)
    unmerged = clone(weighted).fit(sparse.csr_array(X), y, counts)
    assert_allclose(weighted.predict_proba(X), unmerged.predict_proba(X), atol=2e-3)


def test_a_search_s_workers_share_the_cores(monkeypatch):
    def threads(model, X, y):
        from simdlearn._core import runtime

        return runtime.thread_count()

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    search = GridSearchCV(LogisticRegression(), {"C": [1, 2]}, scoring=threads, n_jobs=2)
    assert 1 <= search.fit(X, y).best_score_ <= max(joblib.cpu_count() // 2, 1)


def test_threadpool_limits_reach_the_team():
    earlier = runtime.thread_count()
    with threadpool_limits(1):
        assert runtime.thread_count() == 1
    assert runtime.thread_count() == earlier


def test_a_clone_is_unfitted_and_fits_alike(estimator, assert_alike):
    copy = clone(estimator.fit(X, y))
    assert (type(copy), copy.get_params()) == (type(estimator), estimator.get_params())
    with pytest.raises(NotFittedError):
        check_is_fitted(copy)
    assert_alike(copy.fit(X, y), estimator, X, tolerance=0)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("model", [PCA(2), IncrementalPCA(2), TSNE()], ids=str)
@pytest.mark.parametrize("globally", [False, True])
def test_set_output(model, library, globally):
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x")
    expected, model = clone(model).fit_transform(frame), clone(model)
    if not globally:
        model.set_output(transform=library.__name__)
    with config_context(transform_output=library.__name__ if globally else "default"):
        results = [model.fit_transform(frame), model.transform(frame)]
    for result in results:
        assert isinstance(result, library.DataFrame)
        assert list(result.columns) == [f"{type(model).__name__.lower()}{i}" for i in range(2)]
        assert library is pl or result.index.equals(frame.index)
        assert_allclose(result.to_numpy(), expected, atol=1e-9)


@config_context(enable_metadata_routing=True)
def test_weights_are_routed_to_fit_and_score():
    def scores(model):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        params = {"sample_weight": WEIGHTS, "groups": np.arange(len(y)) % 6}
        return cross_validate(model, X[:, :2], y, cv=GroupKFold(3), params=params)["test_score"]

    def fit_without_a_request(model):
        try:
            return make_pipeline(PCA(2), model).fit(X, y, sample_weight=WEIGHTS)[1].coef_
        except UnsetMetadataPassedError:  # before scikit-learn 1.10
            return np.nan

    assert_allclose(scores(LogisticRegression()), scores(converged()))
    assert_allclose(*map(fit_without_a_request, [LogisticRegression(), converged()]), atol=1e-3)


@config_context(enable_metadata_routing=True)
def test_groups_are_routed_to_the_inner_splitter():
    groups = np.arange(len(y)) % 6
    routed = LogisticRegressionCV(Cs=3, cv=GroupKFold(3)).fit(X, y, groups=groups)
    listed = LogisticRegressionCV(Cs=3, cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    np.testing.assert_equal(routed.scores_, listed.scores_)
