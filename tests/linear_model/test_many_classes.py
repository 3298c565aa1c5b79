"""Dense data with many classes: float32 passes and shared axes lead to the float64 optimum."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simdlearn import LogisticRegression
from simdlearn.linear_model._loss import loss

from . import test_tables
from .oracle import l1_violation, objective, sparse_minimum


def embeddings(n_rows=1500, n_features=128, n_classes=24):
    """Correlated columns with a common offset."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_features)) + 0.3 * rng.normal(size=(n_classes, n_features))[y]
    mixing = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
    return (X + 1) / np.arange(1, n_features + 1) ** 0.5 @ mixing, y


@pytest.mark.parametrize(
    ("dtype", "order", "max_errors"), [("f4", "C", 10_000), ("f8", "F", 2**21), ("f2", "F", 2**21)]
)
def test_the_optimum_is_reached(monkeypatch, routes, dtype, order, max_errors):
    monkeypatch.setattr(loss, "MAX_ERRORS", max_errors)
    X, y = embeddings()
    X, weights = X.astype(dtype, order), np.arange(len(y)) % 5
    model = LogisticRegression(C=10).fit(X, y, weights)
    assert {"rough", "shared axes"} <= routes
    serial = LogisticRegression(C=10, n_jobs=1).fit(X, y, weights)
    assert_array_equal(serial.coef_, model.coef_)
    X = X.astype(float)
    gap = objective(model, X, y, weights) / sparse_minimum(model, X, y, weights) - 1
    assert gap <= model.optimality_gap_ <= 1e-6


def test_a_tight_tolerance_passes_the_precision_of_float32():
    X, y = embeddings()
    model = LogisticRegression(tol=1e-7).fit(X, y)
    assert model.optimality_gap_ <= 1e-11


def test_with_an_l1_term():
    X, y = embeddings()
    assert l1_violation(LogisticRegression(C=0.1, l1_ratio=0.5).fit(X, y), X, y) < 1e-2


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_values_beyond_the_range_of_float32(scale):
    X, y = embeddings()
    plain, scaled = (LogisticRegression(C=unit**-2).fit(X * unit, y) for unit in (1, scale))
    assert objective(scaled, X * scale, y) == pytest.approx(objective(plain, X, y), 1e-6)


@pytest.mark.parametrize("scale", [1e10, 1e21])
def test_one_outsize_column_costs_few_passes(monkeypatch, scale):
    passes, evaluate = [], loss.LocalLoss.evaluate
    monkeypatch.setattr(
        loss.LocalLoss, "evaluate", lambda *given: passes.append(0) or evaluate(*given)
    )
    X, y = embeddings()
    X[:, 0] = np.random.default_rng(0).random(len(X))
    LogisticRegression().fit(X, y)
    plain = len(passes)
    X[:, 0] *= scale
    assert LogisticRegression().fit(X, y).optimality_gap_ <= 1e-6
    assert len(passes) < 4 * plain


def test_memory_holds_no_score_for_each_row_and_class(monkeypatch):
    monkeypatch.setattr(loss, "MAX_ERRORS", 20_000)
    monkeypatch.setattr(loss, "ROUGH_FEATURES", 8)
    X, y = embeddings(20_000, 8, 100)
    tracemalloc.start()
    LogisticRegression(C=1e-3, n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 20_000 * 100


@pytest.mark.parametrize("seed", [145, 387, 1078, 7291])
def test_hard_tables_survive_rough_passes(monkeypatch, seed):
    for name in "ROUGH_CLASSES_PER_BYTE", "ROUGH_FEATURES", "ROUGH_WORK":
        monkeypatch.setattr(loss, name, 0)
    monkeypatch.setattr(loss, "MAX_ERRORS", 600)
    monkeypatch.setattr("simdlearn.linear_model._solvers.routes.SMALL_HESSIAN_WORK", 0)
    monkeypatch.setattr("simdlearn.linear_model._solvers.quasi_newton.planner.AXES_STEPS", 30)
    test_tables.test_the_bound_holds_and_is_small(seed)
