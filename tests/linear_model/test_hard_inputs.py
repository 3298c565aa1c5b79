"""Inputs on which solvers stop early, overflow or lose a class.

Small data takes the compiled Newton method, and large data the sampling solver.
"""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from simdlearn import LogisticRegression

from .oracle import assert_optimal, make_data, make_text, minimum, objective


def with_column(X, column):
    return np.column_stack([X, column])


def with_cell(X, value):
    X = X.copy()
    X[7, 1] = value
    return X


def rare_dummy(X):
    return with_column(X, np.isin(np.arange(len(X)), [11, 50]))


AWKWARD = {
    "timestamp": lambda X: with_column(X[:, 1:], 1.7e9 + 1e6 * X[:, 0]),
    "offset": lambda X: X + 1e8,
    "float32 offset": lambda X: (X + 1e4).astype(np.float32),
    "scales": lambda X: X * np.logspace(-6, 9, X.shape[1]),
    "huge": lambda X: X * 1e100,
    "tiny": lambda X: X * 1e-8,
    "high cell": lambda X: with_cell(X, 1e9),
    "low cell": lambda X: with_cell(X, -1e9),
    "zero column": lambda X: with_column(X, np.zeros(len(X))),
    "constant column": lambda X: with_column(X, np.full(len(X), 2024.0)),
    "duplicate column": lambda X: with_column(X, X[:, 0]),
    "dependent column": lambda X: with_column(X, X[:, :3] @ [1, -2, 0.3]),
    "nearly dependent": lambda X: with_column(X[:, 1:], X[:, 1] + 1e-5 * X[:, 0]),
    "identical rows": lambda X: np.tile(X[0], (len(X), 1)),
    "rare dummy": rare_dummy,
}
SHAPES = [(300, 5, 2), (300, 5, 3), (9000, 40, 2), (2100, 30, 3)]


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("C", [1, np.inf])
def test_awkward_columns(kind, shape, C):
    X, y = make_data(*shape)
    X = AWKWARD[kind](X)
    # Two rows cannot hold three classes, so their dummy drives the third away.
    separates = kind == "rare dummy" and np.inf == C and len({y[11], y[50]}) < shape[2]
    with pytest.warns(ConvergenceWarning, match="no optimum") if separates else nullcontext():
        model = LogisticRegression(C=C).fit(X, y)
    assert_optimal(model, X, y)


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("shape", SHAPES[1:3], ids=str)
def test_awkward_columns_under_l1(kind, shape):
    X, y = make_data(*shape)
    X = AWKWARD[kind](X)
    model = LogisticRegression(l1_ratio=1, C=1e14).fit(X, y)  # too weak to move the optimum
    assert objective(model, X, y) == pytest.approx(minimum(X, y, np.inf), rel=1e-6)


@pytest.mark.parametrize("value", [1e20, -1e20, 1e30])
def test_a_fill_value_does_not_hide_its_column(value):
    X, y = make_data(300, 5)
    clean = LogisticRegression().fit(np.delete(X, 7, axis=0), np.delete(y, 7))
    y[7] = value * clean.coef_[0, 1] > 0
    model = LogisticRegression().fit(with_cell(X, value), y)
    np.testing.assert_allclose(model.coef_, clean.coef_, atol=1e-3)


@pytest.mark.parametrize("kind", ["timestamp", "offset", "scales", "huge", "high cell"])
def test_awkward_wide_data(kind):
    X, y = make_data(30, 100)
    X = AWKWARD[kind](X)
    model = LogisticRegression().fit(X, y)
    if kind == "huge":
        assert objective(model, X, y) < 1e-190
    else:
        assert objective(model, X, y) < minimum(X, y) * (1 + 1e-6)


@pytest.mark.parametrize("column", ["timestamp", "offset", "outlier"])
def test_awkward_sparse_column(column):
    X, y = make_text(1500, 200)
    noise = y + np.random.default_rng(0).normal(size=len(y))
    values = {"timestamp": 1.7e9 + 1e6 * noise, "offset": 1e8 + noise, "outlier": noise}[column]
    values[y.argmax()] *= 1e9 if column == "outlier" else 1
    X = sparse.hstack([X, values[:, None]], "csr")
    assert_optimal(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("kind", ["timestamp", "scales", "offset"])
def test_awkward_columns_without_an_intercept(kind):
    X, y = make_data(300, 5)
    X = AWKWARD[kind](X)
    model = LogisticRegression(fit_intercept=False).fit(X, y)
    # L2 does not mind a rotation, and this one leaves the offset in a single column.
    rotated = X @ np.linalg.svd(X, full_matrices=False)[2].T if kind == "offset" else X
    assert objective(model, X, y) == pytest.approx(minimum(rotated, y, 1, None, False), rel=1e-6)


@pytest.mark.parametrize("C", [1, 1e4])
def test_three_positives(C):
    X, _ = make_data(20_000, 30)
    y = np.isin(np.arange(len(X)), [5, 9000, 15_001]).astype(int)
    assert_optimal(LogisticRegression(C=C).fit(X, y), X, y)


def test_rare_classes_with_outliers():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(3), [45_000, 300, 10])
    X = rng.standard_t(1.5, (len(y), 6)) + rng.normal(scale=4, size=(3, 6))[y]
    assert_optimal(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_extreme_weights(shape):
    X, y = make_data(*shape)
    weights = 10 ** np.random.default_rng(1).uniform(-12, 12, len(y))
    assert_optimal(LogisticRegression().fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("shape", [*SHAPES, (40, 200, 2)], ids=str)
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_weights_are_repetition_or_removal(shape, l1_ratio):
    X, y = make_data(*shape)
    weights = np.random.default_rng(1).integers(0, 3, len(y))
    X[weights == 0] = 1e300
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-8)
    repeated = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).coef_
    np.testing.assert_allclose(model.fit(X, y, weights).coef_, repeated, atol=1e-5)


def test_class_weights():
    X, y = make_data(300, 4, 3)
    weights = np.linspace(1, 2, len(y))
    by_class = weights.sum() / 3 / np.bincount(y, weights)
    for class_weight, factors in [("balanced", by_class), ({1: 5}, np.array([1, 5, 1]))]:
        model = LogisticRegression(class_weight=class_weight).fit(X, y, weights)
        assert_optimal(model, X, y, weights * factors[y])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_without_weight_is_never_predicted(n_classes):
    X, y = make_data(300, 4, n_classes)
    with pytest.warns(ConvergenceWarning, match="one class") if n_classes == 2 else nullcontext():
        model = LogisticRegression().fit(X, y, y != 0)
    assert model.predict_proba(X)[:, 0].max() < 1e-6


@pytest.mark.parametrize("score", [70, 10_000])
@pytest.mark.parametrize("coef", [[[1.0]], [[0.0], [1.0], [-1.0]]])
def test_log_probabilities_of_large_scores(score, coef):
    model = LogisticRegression().fit(*make_data(20, 1, max(len(coef), 2)))
    model.coef_, model.intercept_ = np.array(coef), np.zeros(len(coef))
    logs = model.predict_log_proba([[score]])[0]
    np.testing.assert_allclose(logs[:2], [-score, -np.exp(-score)], rtol=1e-13)


@pytest.mark.parametrize("shape", [*SHAPES, (20, 100, 2)], ids=str)
def test_separable_classes_without_a_penalty(shape):
    X, _ = make_data(*shape)
    y = X[:, : shape[2]].argmax(axis=1)
    with pytest.warns(ConvergenceWarning, match="no optimum exists"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["no", "yes"]),
        np.array(["no", "yes"], object),
        np.array([False, True]),
        np.array([2**53 + 1, 2**53 + 2]),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array([-1, 1], np.int8),
        np.array([-1.0, 7000.0], np.float32),
        np.array([3, 5], ">i4"),
    ],
    ids=str,
)
@pytest.mark.parametrize("container", [np.asarray, pd.Series, pd.Categorical])
def test_labels_keep_their_kind(classes, container):
    X, y = make_data(3000, 3)
    if container is not np.asarray and not classes.dtype.isnative:
        classes = classes.astype(int)
    predicted = LogisticRegression().fit(X, container(classes[y])).predict(X)
    assert predicted.tolist() == classes[LogisticRegression().fit(X, y).predict(X)].tolist()
    assert predicted.dtype.kind in classes.dtype.kind + "O" * (classes.dtype.kind == "U")


@pytest.mark.parametrize("outlier", [0, 1])
def test_an_outlier_beside_a_long_run_of_zero_weights(outlier):
    X, y = make_data(600, 20)
    weights, X[0, :3], y[0] = np.arange(600) < 200, 1e8, outlier
    assert_optimal(LogisticRegression().fit(X, y, weights), X[:200], y[:200])


@pytest.mark.parametrize("shape", [(200, 3), (3000, 100)])
def test_a_warm_start_whose_loss_is_zero(rng, shape):
    X = rng.normal(size=shape)
    X[:, 0] += np.sign(X[:, 0])
    model = LogisticRegression(C=np.inf, warm_start=True, fit_intercept=False)
    for scale in 1, 1000:
        with pytest.warns(ConvergenceWarning, match="separable"):
            model.fit(scale * X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1
