"""LogisticRegressionCV against separate fits of each fold."""

from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegressionCV as ScikitLearnCV
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from threadpoolctl import threadpool_limits

from simdlearn import LogisticRegression, LogisticRegressionCV
from simdlearn._core.versions import RELEASE

from .oracle import assert_optimal, l1_violation, make_data, make_text, objective, sparse_minimum


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "f1_macro"])
@pytest.mark.parametrize(
    "data",
    [make_data(200, 5, 3), make_data(40, 200), make_text(400, 900)],
    ids=["tall", "wide", "text"],
)
def test_every_fold_is_at_its_optimum(scoring, data):
    X, y = data
    weights = np.linspace(0.5, 2, len(y))
    search = LogisticRegressionCV(
        Cs=[0.1, 30], l1_ratios=[0, 0.5], cv=3, scoring=scoring, use_legacy_attributes=False
    ).fit(X, y, weights)
    for f, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        for r, c in np.ndindex(2, 2):
            fold = X[train], y[train], weights[train]
            model = LogisticRegression(C=search.Cs_[c], l1_ratio=r / 2, tol=1e-7).fit(*fold)
            best = objective(model, *fold)
            terms = search.coefs_paths_[f, r, c]
            model.coef_, model.intercept_ = terms[:, :-1], terms[:, -1]
            assert objective(model, *fold) == pytest.approx(best, rel=1e-6)
            score = get_scorer(scoring)(model, X[test], y[test], sample_weight=weights[test])
            assert search.scores_[f, r, c] == pytest.approx(score)
    chosen = search.scores_.sum(axis=0)[int(2 * search.l1_ratio_), int(search.C_ > 1)]
    assert chosen == search.scores_.sum(axis=0).max()
    refit = LogisticRegression(C=search.C_, l1_ratio=search.l1_ratio_).fit(X, y, weights)
    np.testing.assert_array_equal(search.coef_, refit.coef_)


@pytest.mark.skipif(RELEASE not in [(1, 8), (1, 9)], reason="compat/test_versions.py has the rest")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"l1_ratios": [0]}, {"refit": False}], ids=str)
@pytest.mark.parametrize("legacy", [True, False])
def test_attributes_are_laid_out_as_in_scikit_learn(n_classes, settings, legacy):
    X, y = make_data(120, 4, n_classes)
    settings = settings | {"Cs": [0.01, 1], "cv": 3, "tol": 1e-9, "solver": "newton-cholesky"}
    ours, theirs = (
        estimator(use_legacy_attributes=legacy, **settings).fit(X, y)
        for estimator in (LogisticRegressionCV, ScikitLearnCV)
    )
    for name in filter(lambda name: name.endswith("_"), vars(theirs)):
        found, wanted = getattr(ours, name), getattr(theirs, name)
        if isinstance(wanted, dict):
            assert list(found) == list(wanted)
            found, wanted = list(found.values()), list(wanted.values())
        assert np.shape(found) == np.shape(wanted), name
        if name != "n_iter_":
            np.testing.assert_allclose(np.array(found, float), np.array(wanted, float), atol=1e-5)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_missing_from_a_fold(scoring, n_classes):
    if (scoring, n_classes) == ("neg_brier_score", 3) and RELEASE < (1, 7):
        pytest.skip("this Brier score takes two classes")
    X, y = make_data(90, 3, n_classes)
    y = np.r_[0, 0, np.maximum(y[2:], 1)]
    search = LogisticRegressionCV(cv=KFold(3), scoring=scoring, use_legacy_attributes=False)
    with pytest.warns(ConvergenceWarning, match="one class") if n_classes == 2 else nullcontext():
        search.fit(X, y)
    assert np.isfinite(search.scores_).all()
    model = LogisticRegression(C=search.C_).fit(X, y)
    model.coef_, model.intercept_ = search.coef_, search.intercept_
    assert_optimal(model, X, y)


@pytest.mark.parametrize("names", [(1, 2), (0, 1), (-1, 1)], ids=str)
@pytest.mark.parametrize("scoring", ["f1", "recall", "roc_auc", "neg_brier_score", "first"])
def test_folds_are_scored_on_the_class_that_the_scorer_names(names, scoring):
    X, y = make_data(200, 3)
    y = np.take(names, y & (X[:, 0] > -0.5))
    scoring = make_scorer(f1_score, pos_label=names[0]) if scoring == "first" else scoring
    search = LogisticRegressionCV(Cs=[1.0], scoring=scoring, use_legacy_attributes=False).fit(X, y)
    if scoring == "neg_brier_score":  # which scikit-learn will not guess for all names
        y = y == names[1]
    expected = cross_val_score(LogisticRegression(), X, y, scoring=scoring)
    np.testing.assert_allclose(search.scores_.ravel(), expected, atol=1e-4)


def test_metadata_reaches_the_splitter():
    X, y = make_data(90, 3)
    groups = np.arange(90) % 3
    search = LogisticRegressionCV(cv=GroupKFold(3), use_legacy_attributes=False)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search.fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        scores = search.fit(X, y, groups=groups).scores_
    search.set_params(cv=list(GroupKFold(3).split(X, y, groups)))
    np.testing.assert_array_equal(search.fit(X, y).scores_, scores)


@pytest.mark.parametrize("settings", [{"Cs": [1, -1]}, {"Cs": []}, {"l1_ratios": [2]}, {"cv": []}])
def test_bad_grids(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        LogisticRegressionCV(**settings).fit(*make_data(50, 2))


@pytest.fixture
def nothing_is_small(monkeypatch):
    monkeypatch.setattr("simdlearn.linear_model._solvers.routes.SMALL_HESSIAN_WORK", 0)


def fold_model(search, *place):
    model = LogisticRegression(C=search.Cs_[place[2]], l1_ratio=search.l1_ratios_[place[1]] or 0)
    terms = search.coefs_paths_[place]
    model.classes_, model.coef_, model.intercept_ = search.classes_, terms[:, :-1], terms[:, -1]
    return model


@pytest.mark.parametrize("n_classes", [2, 3])
def test_text_folds_are_solved_side_by_side(isa, n_classes):
    X, y = make_text(300, 1500, n_classes)
    weights = np.linspace(0.5, 2, len(y))
    search = LogisticRegressionCV(Cs=[100, 1e-3, 1], cv=3, use_legacy_attributes=False)
    search.fit(X, y, weights)
    assert (search.n_iter_ == 1).all()
    for f, (train, _) in enumerate(StratifiedKFold(3).split(X, y)):
        for c in range(3):
            model, fold = fold_model(search, f, 0, c), (X[train], y[train], weights[train])
            assert objective(model, *fold) == pytest.approx(sparse_minimum(model, *fold), rel=1e-6)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_stacked_folds_are_each_at_their_optimum(isa, nothing_is_small, routes, storage):
    X, y = make_data(1000, 8)
    X[X < 0.7] = 0
    search = LogisticRegressionCV(
        Cs=[0.05, 20], l1_ratios=[0, 1], cv=9, use_legacy_attributes=False
    )
    search.fit(storage(X), y)
    assert "stack" in routes
    assert (search.n_iter_[:5] == search.n_iter_[0]).all()
    for f, (train, _) in list(enumerate(StratifiedKFold(9).split(X, y)))[::4]:
        assert_optimal(fold_model(search, f, 0, 1), X[train], y[train])
        assert l1_violation(fold_model(search, f, 1, 0), X[train], y[train]) < 1e-2


@pytest.mark.parametrize("data", [make_text(400, 1500), make_data(500, 40)], ids=["text", "dense"])
@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3)], ids=["even", "uneven"])
def test_shared_passes_keep_their_promises(nothing_is_small, data, cv):
    X, y = data
    fits = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, "simdlearn"):  # a fixture is holding BLAS
            fits.append(LogisticRegressionCV(Cs=5, cv=cv, use_legacy_attributes=False).fit(X, y))
    np.testing.assert_array_equal(*(fit.coefs_paths_ for fit in fits))
    train = next(cv.split(X))[0]
    model, fold = fold_model(fits[0], 0, 0, 2), (X[train], y[train])
    assert objective(model, *fold) == pytest.approx(sparse_minimum(model, *fold), rel=1e-6)
    X = X.copy()
    (X.data if sparse.issparse(X) else X.ravel())[7] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        fits[0].fit(X, y)


def test_a_separable_fold_is_not_lost_in_a_stack(nothing_is_small):
    X, y = make_data(4000, 10, signal=0)
    X[:, 0] += 12 * y
    y[:5] = 1 - y[:5]  # only the first fold trains without these
    search = LogisticRegressionCV(Cs=[1, 1e3, 1e6], cv=KFold(5), use_legacy_attributes=False)
    assert_optimal(fold_model(search.fit(X, y), 0, 0, 2), X[800:], y[800:])


def test_a_test_fold_without_weight_is_refused():
    with pytest.raises(ValueError, match="no test row of positive weight"):
        LogisticRegressionCV(cv=KFold(5)).fit(*make_data(20, 3), np.arange(20) >= 4)
