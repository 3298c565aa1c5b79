"""One-hot categories, whose frequent columns depend on each other, and hashes of them."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from simdlearn import LogisticRegression, LogisticRegressionCV
from simdlearn._core.threads import limit_threads
from simdlearn.linear_model._loss.loss import LocalLoss, Rows
from simdlearn.linear_model._solvers.quasi_newton import planner

from .oracle import objective, sparse_minimum


def make_categories(n_rows, n_columns, n_classes=2, seed=0, n_fields=12):
    rng = np.random.default_rng(seed)
    levels = np.geomspace(3, 2 * n_columns, n_fields).astype(int)
    fields = [rng.integers(n_columns, size=n)[rng.zipf(1.3, n_rows) % n] for n in levels]
    places = np.tile(np.arange(n_rows), n_fields), np.concatenate(fields)
    X = sparse.csr_array((np.ones(n_rows * n_fields), places), (n_rows, n_columns))
    scores = X @ rng.normal(scale=0.4, size=(n_columns, n_classes))
    return X, (scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.fixture
def blocks(monkeypatch):
    """The number of scores in each set of blocks that was built."""
    built, original = [], planner.FrequentBlocks

    def watched(loss, *arguments):
        built.append(loss.n_scores)
        return original(loss, *arguments)

    monkeypatch.setattr(planner, "FrequentBlocks", watched)
    return built


@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [(2, {}), (2, {"fit_intercept": False}), (2, {"C": 30}), (3, {})],
)
def test_blocks_reach_the_optimum(blocks, n_classes, settings):
    X, y = make_categories(8000, 3000, n_classes)
    weights = np.random.default_rng(0).integers(3, size=len(y)).astype(float)
    model = LogisticRegression(**settings).fit(X, y, weights)
    assert blocks
    gap = objective(model, X, y, weights) / sparse_minimum(model, X, y, weights) - 1
    assert gap <= model.optimality_gap_ <= 1e-6


def test_blocks_halve_the_passes(monkeypatch):
    X, y = make_categories(30_000, 6000)
    calls, evaluate = [], LocalLoss.evaluate
    monkeypatch.setattr(LocalLoss, "evaluate", lambda *a: calls.append(0) or evaluate(*a))
    LogisticRegression().fit(X, y)
    with_blocks = len(calls)
    monkeypatch.setattr(planner, "affordable_size", lambda *_: 0)
    LogisticRegression().fit(X, y)
    assert 2 * with_blocks < len(calls) - with_blocks


def test_folds_share_passes_and_keep_their_own_optima(blocks):
    X, y = make_categories(15_000, 1800)
    train, others = np.arange(10_000), np.arange(10_000, 15_000)
    folds = [(train, others), (train + 5000, others - 10_000), (train + 2500, others)]
    settings = {"l1_ratios": (0,), "scoring": "accuracy", "use_legacy_attributes": False}
    search = LogisticRegressionCV(Cs=[0.1, 3], cv=folds, **settings).fit(X, y)
    assert 3 in blocks
    model, terms = LogisticRegression(C=3), search.coefs_paths_[0, 0, 1]
    model.coef_, model.intercept_, model.classes_ = terms[:, :-1], terms[:, -1], search.classes_
    least = sparse_minimum(model, X[train], y[train])
    assert objective(model, X[train], y[train]) == pytest.approx(least, rel=1e-6)


def test_the_thread_count_changes_no_bit():
    X, y = make_categories(20_000, 4000)
    with limit_threads(1):
        alone = LogisticRegression().fit(X, y)
    np.testing.assert_array_equal(LogisticRegression(n_jobs=3).fit(X, y).coef_, alone.coef_)


@pytest.mark.parametrize("n_columns", [500, 250_000])
def test_sums_over_a_table_that_is_fetched_ahead(isa, n_columns):
    X, y = make_categories(300, n_columns, n_fields=25)
    X.data *= np.random.default_rng(0).normal(size=X.nnz)
    Z = sparse.hstack([X, np.ones((300, 1))], "csr")
    coef = np.random.default_rng(1).normal(size=(1, n_columns + 1))
    loss = LocalLoss(X, Rows(y.astype(np.int32), None, np.bincount(y)), np.zeros(n_columns), True)
    p = expit(Z @ coef[0])
    expected = (p - y) @ Z, (p * (1 - p)) @ Z, (p * (1 - p)) @ Z.power(2)
    for moments in (False, True, False):  # the last repeats the sums of the one before
        for found, wanted in zip(loss.evaluate(coef, moments)[1:], expected, strict=True):
            if moments or found is not None:
                np.testing.assert_allclose(found[0], wanted, atol=1e-10)
