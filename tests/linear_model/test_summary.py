"""summary against statsmodels, and its diagnoses."""

from contextlib import nullcontext
from operator import attrgetter

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from simdlearn import LogisticRegression, LogisticRegressionCV
from simdlearn.linear_model._inference import sandwich
from simdlearn.linear_model._loss import loss

from .oracle import make_data


def frame_and_labels(n_rows=500, n_classes=2):
    X, y = make_data(n_rows, 3, n_classes)
    return pd.DataFrame(X * [1, 100, 0.1] + [0, 500, 2], columns=["age", "income", "<b>"]), y


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_agrees_with_statsmodels(n_classes, fit_intercept):
    X, y = frame_and_labels(n_classes=n_classes)
    table = LogisticRegression(C=np.inf, fit_intercept=fit_intercept).fit(X, y).summary(X, y)
    design = sm.add_constant(X.to_numpy()) if fit_intercept else X.to_numpy()
    fit = (sm.Logit if n_classes == 2 else sm.MNLogit)(y, design).fit(disp=False)
    expected = {"coef": fit.params, "std_err": fit.bse, "z": fit.tvalues, "p_value": fit.pvalues}
    for name, values in (expected | {"odds_ratio": np.exp(fit.params)}).items():
        np.testing.assert_allclose(getattr(table, name), values.T.ravel(), rtol=2e-3, err_msg=name)
    np.testing.assert_allclose(table.conf_int, fit.conf_int().reshape(-1, 2), atol=1e-3)
    first = "intercept" if fit_intercept else "age"
    assert table.names[0] == (first if n_classes == 2 else f"1: {first}")
    assert not table.notes


def test_l2_gives_the_posterior():
    X, y = make_data(100, 2, 3)
    model = LogisticRegression(C=0.1, fit_intercept=False).fit(X, y)
    P = softmax(X @ model.coef_.T, axis=1)
    H = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x)) for p, x in zip(P, X, strict=True))
    contrasts = np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(2))
    covariance = contrasts @ np.linalg.inv(H + 10 * np.eye(6)) @ contrasts.T
    table = model.summary(X, y)
    np.testing.assert_allclose(table.std_err, covariance.diagonal() ** 0.5)
    assert "posterior" in str(table)
    assert "posterior" in str(LogisticRegressionCV(Cs=2).fit(X, y).summary(X, y))


def test_weights_are_repeated_rows():
    X, y = make_data(200, 3)
    weights = np.arange(200) % 3
    model = LogisticRegression(C=np.inf).fit(X, y, weights)
    repeated = model.summary(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(model.summary(X, y, weights).std_err, repeated.std_err)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_give_the_sandwich(n_classes):
    X, y = make_data(300, 2, n_classes)
    counts, factors = np.arange(300) % 3, np.array([1, 8, 0.5])
    model = LogisticRegression(C=np.inf, class_weight=dict(enumerate(factors[:n_classes])))
    table = model.fit(X, y, counts).summary(X, y, counts)
    X, y = X.repeat(counts, axis=0), y.repeat(counts)
    bread = filling = 0
    for z, label, p in zip(sm.add_constant(X), y, model.predict_proba(X)[:, 1:], strict=True):
        score = factors[label] * np.kron(p - np.eye(n_classes)[label, 1:], z)
        bread += factors[label] * np.kron(np.diag(p) - np.outer(p, p), np.outer(z, z))
        filling += np.outer(score, score)
    covariance = np.linalg.solve(bread, np.linalg.solve(bread, filling).T)
    np.testing.assert_allclose(table.std_err, covariance.diagonal() ** 0.5)
    assert "sandwich" in str(table)


def test_balanced_weights_do_not_make_noise_significant():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(100):
        X = rng.normal(size=(4000, 6))
        y = X[:, 0] - 3.5 + rng.logistic(size=len(X)) > 0
        model = LogisticRegression(C=np.inf, class_weight="balanced").fit(X, y)
        p_values.extend(model.summary(X, y).p_value[2:])
    assert 0.02 < np.mean(np.less(p_values, 0.05)) < 0.1


def clustered(seed, n_classes=2, n_groups=60, size=10):
    """Rows of a group share half of their features' variance, and most share their noise."""
    rng, groups = np.random.default_rng(seed), np.arange(n_groups * size) % n_groups
    X = rng.normal(size=(n_groups, 2))[groups] + rng.normal(size=(len(groups), 2))
    shared, own = (rng.gumbel(size=(n, n_classes)) for n in (n_groups, len(X)))
    noise = np.where(rng.random((len(X), 1)) < 0.7, shared[groups], own)
    return X, (np.outer(X[:, 0], np.arange(n_classes) / 2) + noise).argmax(axis=1), groups


def unpenalised(X, y, weights=None, **options):
    return (
        LogisticRegression(C=np.inf, tol=1e-8).fit(X, y, weights).summary(X, y, weights, **options)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "cluster"])
def test_covariances_and_marginal_effects_agree_with_statsmodels(n_classes, cov_type):
    X, y, groups = clustered(0, n_classes)
    X, given = X + [3, 0], {"groups": groups} if cov_type == "cluster" else {}
    table = unpenalised(X, y, cov_type=cov_type, level=0.9, marginal_effects=True, **given)
    model = (sm.Logit if n_classes == 2 else sm.MNLogit)(y, sm.add_constant(X))
    fit = model.fit(disp=False, cov_type=cov_type, **({"cov_kwds": given} if given else {}))
    # statsmodels' HC1 is its HC0, for these models.
    factor = len(X) / (len(X) - len(table.coef)) if cov_type == "HC1" else 1
    np.testing.assert_allclose(table.cov, factor * fit.cov_params(), rtol=1e-5)
    if factor == 1:
        np.testing.assert_allclose(table.conf_int, fit.conf_int(0.1).reshape(-1, 2), atol=1e-6)
    effects, theirs = table.marginal_effects, fit.get_margeff()
    np.testing.assert_allclose(effects.coef, theirs.margeff.T.ravel(), atol=1e-7)
    np.testing.assert_allclose(effects.std_err, factor**0.5 * theirs.margeff_se.T.ravel(), 1e-4)
    ours = table.log_likelihood, table.aic, table.bic, table.pseudo_r2
    np.testing.assert_allclose(ours, [fit.llf, fit.aic, fit.bic, fit.prsquared], rtol=1e-6)
    test = [fit.llr, fit.df_model, fit.llr_pvalue] if cov_type == "nonrobust" else np.nan
    np.testing.assert_allclose([table.lr_statistic, table.lr_df, table.lr_p_value], test, 1e-4)
    assert "[0.05" in str(table) and "odds" not in str(effects)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_reference_is_a_relabelling(n_classes):
    X, y, _ = clustered(0, n_classes)
    table, expected = unpenalised(X, y, reference=1), unpenalised(X, np.where(y == 1, -1, y))
    assert table.names == expected.names and "against class 1" in table.title
    np.testing.assert_allclose(table.coef, expected.coef, atol=1e-6)
    np.testing.assert_allclose(table.cov, expected.cov, rtol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_counts_are_repeated_rows_in_every_figure(monkeypatch, container, is_clustered):
    monkeypatch.setattr(loss, "ALWAYS_DENSE_CELLS", 0)
    monkeypatch.setattr(sandwich, "PART_ITEMS", 0)
    X, y, groups = clustered(0, 3)
    X, counts = X * (X > 1), np.arange(len(X)) % 7 % 3 * (groups > 0)
    tables = [
        unpenalised(
            *data, cov_type="HC1", groups=g if is_clustered else None, marginal_effects=True
        )
        for *data, g in [
            (container(X), y, counts, groups.astype(str)),
            [part.repeat(counts, axis=0) for part in (X, y, groups)],
        ]
    ]
    for figure in "cov", "bic", "pseudo_r2", "marginal_effects.cov":
        np.testing.assert_allclose(*map(attrgetter(figure), tables), rtol=1e-5, err_msg=figure)


@pytest.mark.parametrize("design", ["clusters", "sampling weights"])
def test_intervals_cover_the_truth_where_the_plain_ones_do_not(design):
    misses = []
    for seed in range(200):
        weights, options = None, {}
        if design == "clusters":
            X, y, options["groups"] = clustered(seed, n_groups=100)
        else:
            X, y, _ = clustered(seed, n_groups=1000, size=1)
            chance = np.where((X[:, 1] > 0) == y, 0.2, 1)
            kept = np.random.default_rng([seed, 1]).random(len(X)) < chance
            X, y, weights, options["weight_type"] = X[kept], y[kept], 1 / chance[kept], "sampling"
        model = LogisticRegression(C=np.inf).fit(X, y, weights)
        tables = model.summary(X, y, weights, **options), model.summary(X, y, weights)
        misses.append([np.abs(t.coef - [0, 0.5, 0]) > 1.96 * t.std_err for t in tables])
    robust, plain = np.mean(misses, axis=(0, 2))
    assert 0.03 < robust < 0.08 and plain > 0.15  # the standard error is 0.009


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {"cov_type": "HC3"}, "must be one of"),
        ({}, {"cov_type": "cluster"}, "needs groups"),
        ({}, {"cov_type": "nonrobust", "groups": np.arange(100)}, "independent rows"),
        ({"class_weight": "balanced"}, {"cov_type": "nonrobust"}, "weights are counts"),
        ({"class_weight": "balanced"}, {"marginal_effects": True}, "no population"),
        ({}, {"groups": np.zeros(100)}, "two groups"),
        ({}, {"groups": np.arange(99)}, "each of 100 rows"),
        ({}, {"groups": "clinic"}, "each of 100 rows"),
        ({}, {"groups": ["a", "b", np.nan, "c"] * 25}, "groups contains NaN"),
        ({}, {"level": 95}, "between 0 and 1"),
        ({}, {"reference": "a"}, r"one of \[0, 1\]"),
        ({}, {"weight_type": "sampling"}, "not given"),
    ],
)
def test_senseless_requests(settings, options, message):
    X, y = make_data(100, 3)
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**settings).fit(X, y).summary(X, y, **options)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_two_nearly_equal_balances_are_not_dependent(n_classes, cov_type):
    X, y, _ = clustered(0, n_classes)
    change, opening = np.round(X[:, 0] * 8), np.round(X[:, 1] * 1e9) + 1e10
    table = unpenalised(np.c_[opening + change, opening], y, cov_type=cov_type)
    expected = unpenalised(np.c_[change, opening], y, cov_type=cov_type)
    for place in 0, 1:
        np.testing.assert_allclose(table.std_err[place::3], expected.std_err[place::3], rtol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_rows", [300, 20_000])
@pytest.mark.parametrize("first", [0, 1], ids=["all levels", "reference level"])
def test_a_separating_level_is_found_in_any_coding(n_rows, n_classes, first):
    X, y = make_data(n_rows, 2, n_classes)
    level = 1 + np.arange(n_rows) % 3
    level[np.flatnonzero(y == 1)[:4]] = 0
    coded = np.c_[X, np.eye(4)[level, first:]]
    with pytest.warns(UserWarning) as caught:
        table = LogisticRegression(C=np.inf).fit(coded, y).summary(coded, y)
    assert any("Quasi-separation" in str(warning.message) for warning in caught)
    assert ("x3" in table.notes[0]) == (first == 1) and "x2" in table.notes[0]
    assert any("dependent" in note for note in table.notes) == (first == 0)
    rest = unpenalised(np.c_[X, np.eye(4)[level, 2:]][level > 0], y[level > 0])
    errors, expected = (t.std_err.reshape(n_classes - 1, -1) for t in (table, rest))
    np.testing.assert_allclose(errors[:, 1:3], expected[:, 1:3], rtol=1e-3)
    assert np.isnan(errors[0, 3:]).all() and np.isnan(table.aic)


def test_separation_is_named_although_the_rest_is_off_its_optimum():
    X, y = make_data(200, 2)
    X = np.c_[X, y * (np.arange(200) < 9)]
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(C=np.inf).fit(X, y)
    model.intercept_ += 0.5
    with pytest.warns(UserWarning, match="optimum"), pytest.warns(UserWarning, match="by x2:"):
        assert np.isnan(model.summary(X, y).std_err[3])


def test_dependent_columns_add_no_degree_of_freedom():
    X, y = make_data(200, 2, 3)
    with pytest.warns(UserWarning, match="dependent"):
        table = unpenalised(np.c_[X, X[:, 1], 0 * y], y, cov_type="HC1", marginal_effects=True)
    expected = unpenalised(X, y, cov_type="HC1", marginal_effects=True)
    assert table.aic == pytest.approx(expected.aic)
    errors = table.marginal_effects.std_err.reshape(3, 4)
    np.testing.assert_allclose(errors[:, 0], expected.marginal_effects.std_err[::2], rtol=1e-5)
    assert np.isnan(errors[:, 1:]).all()


def test_printing():
    X, y = frame_and_labels()
    table = LogisticRegression().fit(X, y).summary(X, y)
    lines = str(table).split("\n\n")[1].splitlines()
    assert len(lines) == 5
    assert len(set(map(len, lines))) == 1
    assert "<th>&lt;b&gt;</th>" in table._repr_html_()
    assert table.to_frame().loc["income", "conf_high"] == table.conf_int[2, 1]


def test_l1_is_refused():
    X, y = make_data(100, 3)
    with pytest.raises(ValueError, match="L1 penalty"):
        LogisticRegression(l1_ratio=0.5).fit(X, y).summary(X, y)


def test_other_data_is_noticed():
    X, y = make_data(400, 3)
    with pytest.warns(UserWarning, match="not the optimum"):
        LogisticRegression().fit(X, y).summary(X[::-1], y)


@pytest.mark.parametrize("n_rows", [500, 100_000])
@pytest.mark.parametrize("trouble", ["dependent", "constant", "separating"])
def test_troublesome_columns_are_named(n_rows, trouble):
    X, y = frame_and_labels(n_rows)
    marked = np.isin(np.arange(n_rows), np.flatnonzero(y)[:2])
    X["extra"], message = {
        "dependent": (2 * X.age - X.income, "dependent columns: age, income, extra"),
        "constant": (7.0, "dependent columns: intercept, extra"),
        "separating": (1.0 * marked, "Quasi-separation by extra"),
    }[trouble]
    with pytest.warns(ConvergenceWarning) if trouble == "separating" else nullcontext():
        model = LogisticRegression(C=np.inf).fit(X, y)
    with pytest.warns(UserWarning, match=message + "[.:]"):
        errors = model.summary(X, y).to_frame().std_err
    rest = X.drop(columns="extra")[~marked], y[~marked]
    expected = LogisticRegression(C=np.inf).fit(*rest).summary(*rest).to_frame().std_err
    assert np.isnan(errors["extra"])
    assert errors["<b>"] == pytest.approx(expected["<b>"], rel=0.02)


def test_complete_separation_is_named():
    X, _ = frame_and_labels()
    y = X.income > 500
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(C=np.inf).fit(X, y)
    with pytest.warns(UserWarning, match="Complete separation, chiefly by (intercept, )?income:"):
        assert np.isnan(model.summary(X, y).p_value).all()
