"""A softmax under an L1 term, by Newton steps on X's own columns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax

from simdlearn import LogisticRegression
from simdlearn.linear_model._loss.loss import LocalLoss, Rows
from simdlearn.linear_model._solvers.l1.lasso import Effort
from simdlearn.linear_model._solvers.objective import Penalty, evaluate
from simdlearn.linear_model._solvers.quasi_newton import by_columns
from simdlearn.linear_model._solvers.quasi_newton.column_model import ColumnModel, Precision

from .oracle import l1_violation, make_text


@given(st.integers(0, 999), st.booleans(), st.booleans(), st.sampled_from([0, 1e9]))
def test_a_step_is_newtons(seed, dense, fit_intercept, block_room):
    """Without an L1 term, the model's minimum solves the exact Hessian's equations."""
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 1, (60, 5)) * (rng.random((60, 5)) < [0.1, 0.2, 0.5, 1, 1])
    y, weights = rng.integers(3, size=60, dtype=np.int32), rng.random(60)
    stored = X if dense else sparse.csr_array(X)
    loss = LocalLoss(stored, Rows(y, weights, np.ones(3)), np.zeros(5), fit_intercept)
    Z = np.column_stack([X, np.ones(60)])[:, : loss.n_terms]
    l2 = np.append(np.ones(5), 0)[: loss.n_terms]
    penalty, coef = Penalty(0 * l2, l2), rng.normal(size=(3, loss.n_terms)) / 2
    point = evaluate(loss, penalty, coef, False)
    point = point._replace(gradient=1e-9 * point.gradient)  # so that damping has vanished
    precision = Precision(Effort(50, 1e-14, 30), 0, block_room)
    model = ColumnModel(loss, penalty, point, np.arange(coef.size), precision)
    step = model.proximal_step(0 * coef, point.gradient, penalty.l1)

    P, moves = softmax(Z @ coef.T, axis=1), Z @ step.T
    changes = weights[:, None] * P * (moves - (P * moves).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(changes.T @ Z + l2 * step, -point.gradient, atol=1e-12)


@pytest.mark.parametrize(
    ("limit", "route"),
    [("", "columns"), ("LARGE_MODEL", "preconditioned"), ("ALWAYS_ALLOWED_ENTRIES", "working set")],
)
@pytest.mark.parametrize("l1_ratio", [1, 0.999])
def test_the_optimum_is_reached(monkeypatch, routes, limit, route, l1_ratio):
    if limit:
        monkeypatch.setattr(by_columns, limit, 0)
        monkeypatch.setattr(by_columns, "ENTRIES_PER_VALUE", 0)
    X, y = make_text(200, 900, 4)
    weights = np.arange(200) % 3
    model = LogisticRegression(C=10, l1_ratio=l1_ratio, tol=1e-6).fit(X, y, weights)
    assert route in routes
    assert l1_violation(model, X, y, weights) < 1e-3
