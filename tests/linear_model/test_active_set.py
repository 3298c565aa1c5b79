import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simdlearn import LogisticRegression
from simdlearn.linear_model._solvers.l1.active_set import minimise_dense_model

from .oracle import l1_violation, objective


@given(n=st.integers(1, 60), digits=st.integers(0, 5), strength=st.sampled_from([1e-3, 0.1, 3]))
def test_model_minimum_meets_the_optimality_conditions(n, digits, strength):
    rng = np.random.default_rng(n)
    A = rng.normal(size=(n + 2, n)) * np.logspace(0, -digits, n + 2)[:, None]
    A *= rng.lognormal(0, 2, n)
    B, gradient = A.T @ A, A.T @ rng.normal(size=n + 2)
    start = rng.normal(size=n) * (rng.random(n) < 0.5)
    l1 = strength * np.sqrt(B.diagonal()) * (np.arange(n) > 0)
    step = minimise_dense_model(B, gradient, start, l1)
    w, slope = start + step, gradient + B @ step
    excess = np.where(w != 0, np.abs(slope + l1 * np.sign(w)), np.abs(slope) - l1)
    assert (excess < 1e-6 * np.sqrt(B.diagonal())).all()


@pytest.mark.parametrize("seed", range(6))
def test_multinomial_l1_on_correlated_unscaled_columns(seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(450, 15)) @ rng.normal(size=(15, 60)) + 0.01 * rng.normal(size=(450, 60))
    y = (Z @ rng.normal(size=(60, 5)) / 40 + rng.gumbel(size=(450, 5))).argmax(axis=1)
    X = Z * 10 ** rng.uniform(-2, 3, 60)
    model, tight = (LogisticRegression(l1_ratio=1, tol=tol).fit(X, y) for tol in (1e-4, 1e-7))
    assert l1_violation(tight, X, y) < 1e-2
    assert objective(model, X, y) < (1 + 1e-6) * objective(tight, X, y)
