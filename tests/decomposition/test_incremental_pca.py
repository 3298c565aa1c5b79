import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from simdlearn import PCA, IncrementalPCA
from simdlearn.decomposition import _stream

pytestmark = pytest.mark.usefixtures("quiet_blas")


def fed(model, batches):
    for batch in batches:
        model.partial_fit(batch)
    return model


@given(st.integers(0, 10**6))
def test_any_batching_gives_the_exact_answer(is_pca, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([12, 40, 300]), rng.choice([3, 20, 90])
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.4) + np.linspace(0, 2, n)[:, None]
    X = (X + rng.choice([0, 1e8])) * rng.choice([1, 1e-100, 1e100])
    storages = [np.array, sparse.csr_array, sparse.csc_matrix]
    batches = np.split(X, np.unique(rng.integers(3, n, rng.choice([1, 5, 200]))))
    model = IncrementalPCA(3)
    (model.fit if rng.random() < 0.3 else model.partial_fit)(batches[0])
    fed(model, (storages[rng.integers(3)](batch) for batch in batches[1:]))
    is_pca(model, X)
    assert model.n_samples_seen_ == n
    assert_allclose(model.mean_, X.mean(axis=0), rtol=1e-10)
    assert_allclose(model.var_, (X - X[0]).var(axis=0), rtol=1e-6)


@pytest.mark.parametrize("size", [1, 1e-150])
def test_single_rows_from_a_reused_buffer(rng, is_pca, size):
    X, buffer, model = rng.normal(size=(30, 8)) * size, np.empty((1, 8)), IncrementalPCA(1)
    for buffer[0] in X:
        model.partial_fit(buffer)
        assert np.isfinite(model.transform(X)).all()
    is_pca(model, X)


def test_a_pickled_model_carries_on_and_a_bad_batch_changes_nothing(rng):
    batches = np.split(rng.normal(size=(60, 30)), 12)
    model = pickle.loads(pickle.dumps(fed(IncrementalPCA(4), batches[:7])))
    for bad in (np.full((2, 30), np.nan), np.full((99, 30), np.inf), np.ones((5, 29))):
        with pytest.raises(ValueError):
            model.partial_fit(bad)
    expected = fed(IncrementalPCA(4), batches).components_
    assert_array_equal(fed(model, batches[7:]).components_, expected)


def test_dependent_columns_give_zeros(rng):
    X = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 6))
    model = fed(IncrementalPCA(whiten=True), np.split(X, 4))
    assert_array_equal(model.explained_variance_[3:], 0)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), [1, 1, 1, 0, 0, 0])


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_sketch_takes_over_when_the_covariance_cannot_fit(
    monkeypatch, with_spectrum, storage, first
):
    monkeypatch.setattr(_stream, "_scatter_fits", lambda d: False)
    monkeypatch.setattr(_stream, "WIDE_SCATTER_COLUMNS", 0)
    X = with_spectrum(200, 300, 0.6 ** np.arange(60)) + 5
    batches = [storage(batch) for batch in np.split(X, 5)]
    model = fed(getattr(IncrementalPCA(3), first)(batches[0]), batches[1:])
    exact = PCA(3).fit(X)
    assert len(pickle.dumps(model)) < X.nbytes / 4
    for name in ("explained_variance_", "explained_variance_ratio_", "noise_variance_", "mean_"):
        assert_allclose(getattr(model, name), getattr(exact, name), rtol=1e-5)
    assert_allclose(model.components_, exact.components_, atol=1e-6)
