"""LogisticRegressionCV against separate fits of each fold."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegressionCV as ScikitLearnCV
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from simdlearn import LogisticRegression, LogisticRegressionCV

from .oracle import assert_optimal, make_data, make_text, objective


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
    X, y = make_data(90, 3, n_classes)
    y = np.r_[0, 0, np.maximum(y[2:], 1)]
    search = LogisticRegressionCV(cv=KFold(3), scoring=scoring, use_legacy_attributes=False).fit(
        X, y
    )
    assert np.isfinite(search.scores_).all()
    model = LogisticRegression(C=search.C_).fit(X, y)
    model.coef_, model.intercept_ = search.coef_, search.intercept_
    assert_optimal(model, X, y)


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
