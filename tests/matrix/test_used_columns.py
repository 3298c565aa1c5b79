"""Empty columns change no answer, and cost no more memory than their place in it."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from simdlearn import PCA, IncrementalPCA, LogisticRegression, LogisticRegressionCV
from simdlearn.manifold._embedding.start import principal_layout

WIDTH, N_USED = 2**19, 30


def spread(X, columns, width, format="csr"):
    X = sparse.csr_array(X)
    wide = sparse.csr_array((X.data, columns[X.indices], X.indptr), shape=(X.shape[0], width))
    return wide.asformat(format)


def with_peak(function, *arguments):
    """The result, and the most memory held, in rows of the full width."""
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1] / (8 * WIDTH)
    finally:
        tracemalloc.stop()


@pytest.fixture
def data(rng):
    X = rng.random((200, N_USED)) * (rng.random((200, N_USED)) < 0.2)
    y = (5 * X[:, :3] + rng.gumbel(size=(200, 3))).argmax(axis=1)
    return X, y, np.sort(rng.choice(WIDTH, N_USED, replace=False))


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize(
    ("model", "attribute", "n_rows"),
    [
        (LogisticRegression(), "coef_", 3),
        (LogisticRegression("l1", fit_intercept=False), "coef_", 3),
        (LogisticRegressionCV(Cs=2, cv=2, refit=False), "coef_", 24),
        (PCA(2), "components_", 3),
        (PCA(2), "mean_", 3),
        (PCA(0.1), "components_", 4),
        (IncrementalPCA(2), "var_", 7),
    ],
)
def test_a_fit_is_that_of_the_columns_in_use(model, attribute, n_rows, format, data):
    X, y, columns = data
    wide, narrow = spread(X, columns, WIDTH, format), clone(model).fit(X, y)
    model, peak = with_peak(clone(model).fit, wide, y)
    found = getattr(model, attribute)
    assert found.shape[-1] == WIDTH and peak < n_rows + 1.5
    assert_allclose(found[..., columns], getattr(narrow, attribute), atol=1e-8)
    assert np.count_nonzero(found) == np.count_nonzero(found[..., columns])
    method = "transform" if hasattr(model, "transform") else "predict_proba"
    assert_allclose(getattr(model, method)(wide), getattr(narrow, method)(X), atol=1e-8)


@pytest.mark.parametrize("n_used", [0, 3])
def test_more_components_than_columns_in_use(n_used, data):
    X = data[0][:, :n_used]
    model = PCA(5).fit(spread(X, np.array([0, 2, 4000]), 5000))
    variances = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2 / 199 if n_used else []
    assert_allclose(model.explained_variance_, np.r_[variances, np.zeros(5 - n_used)], atol=1e-14)
    assert_allclose(model.components_ @ model.components_.T, np.eye(5), atol=1e-12)


def test_a_warm_start_forgets_a_column_that_is_now_empty(data):
    X, y, _ = data
    model = LogisticRegression(warm_start=True).fit(spread(X, np.arange(N_USED), 5000), y)
    moved = spread(X, np.arange(N_USED) + 10, 5000)
    assert_array_equal(model.fit(moved, y).coef_[:, :10], 0)
    assert_allclose(model.coef_[:, 10:40], LogisticRegression().fit(X, y).coef_, atol=2e-3)


def test_the_start_of_a_map(data):
    X, _, columns = data
    layout, peak = with_peak(principal_layout, spread(X, columns, WIDTH), 2)
    assert peak < 1.5
    assert_allclose(layout, principal_layout(X, 2), atol=1e-9)
