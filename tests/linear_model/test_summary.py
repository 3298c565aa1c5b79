"""summary against statsmodels, and its diagnoses."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from simdlearn import LogisticRegression, LogisticRegressionCV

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
