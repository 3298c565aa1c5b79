import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from simdlearn import PCA, IncrementalPCA
from simdlearn._core import memory
from simdlearn._core.threads import limit_threads
from simdlearn.decomposition import _incremental_pca
from simdlearn.decomposition._solvers import stream as _stream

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
    expected = fed(copy.deepcopy(model), batches[7:]).components_
    for bad in (np.full((2, 30), np.nan), np.full((9999, 30), np.inf), np.ones((5, 29))):
        with pytest.raises(ValueError):
            model.partial_fit(bad)
    assert_array_equal(fed(model, batches[7:]).components_, expected)
    assert_allclose(expected, fed(IncrementalPCA(4), batches).components_, atol=1e-11)


def test_dependent_columns_give_zeros(rng):
    X = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 6))
    model = fed(IncrementalPCA(whiten=True), np.split(X, 4))
    assert_array_equal(model.explained_variance_[3:], 0)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), [1, 1, 1, 0, 0, 0])


@pytest.mark.parametrize("code", [9999999, 999999999])
@pytest.mark.parametrize("n_batches", [1, 5, 500])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_columns_that_share_a_missing_value_code(
    rng, is_pca, monkeypatch, code, n_batches, storage
):
    monkeypatch.setattr(_stream, "WAITING_ITEMS", 0)
    X = rng.normal(size=(5000, 20)) * np.r_[3, 3, np.ones(18)]
    X[rng.random(5000) < 0.01, :2] = code
    is_pca(fed(IncrementalPCA(3), map(storage, np.split(X, n_batches))), X)


@pytest.mark.parametrize("k", [3, 12])
@pytest.mark.parametrize("change", ["code", "wakes", "parts", "grows", "moves"])
def test_a_stream_that_changes_is_exact_after_every_batch(rng, is_pca, monkeypatch, change, k):
    monkeypatch.setattr(_stream, "WAITING_ITEMS", 0)
    X = rng.normal(size=(600, 12)) * np.linspace(1, 3, 12)
    if change == "code":
        X[300::7, :2] = 999999999
    elif change == "wakes":
        X[:300, 0] = 5
    elif change == "parts":
        X[:300, 0] = X[:300, 1]
    else:
        X[300:] = X[300:] * 1e12 if change == "grows" else X[300:] + 1e5
    model, pooled = IncrementalPCA(k), []
    for end in range(100, 700, 100):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[end - 100 : end])))
        is_pca(model, X[:end])
        pooled.append("pool" in model._summary)
    assert pooled[0] == (change != "parts")
    assert pooled[-1] == (change not in ("code", "moves"))


@pytest.mark.parametrize("dependent", [False, True])
def test_peak_memory_is_as_the_manual_says(rng, monkeypatch, dependent):
    monkeypatch.setattr(_stream, "WAITING_ITEMS", 0)
    monkeypatch.setattr(_stream, "SPARE_ITEMS", 0)
    X = rng.normal(size=(2400, 400))
    X[:, 0] = X[:, 1] if dependent else X[:, 0]
    tracemalloc.start()
    try:
        with limit_threads(1):  # each further thread has a megabyte of scratch, at any size
            fed(IncrementalPCA(5), np.split(X, 48)).transform(X[:1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (14 if dependent else 7) * 8 * 400**2


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_wide_batches_of_noise_are_exact(rng, is_pca, storage, first):
    X = rng.normal(5, 1, (100, 2100))
    batches = [storage(batch) for batch in np.split(X, 4)]
    model = pickle.loads(pickle.dumps(getattr(IncrementalPCA(3), first)(batches[0])))
    is_pca(fed(model, batches[1:]), X)


def test_too_little_memory_is_an_error_and_not_another_answer(rng, is_pca, monkeypatch):
    X = rng.normal(size=(40, 300))
    model = IncrementalPCA(3).partial_fit(X[:20])
    monkeypatch.setattr(memory, "ALWAYS_TRIED_BYTES", 0)
    monkeypatch.setattr(memory, "usable_bytes", lambda: 5 * X.nbytes)
    with pytest.raises(MemoryError, match="PCA.fit"):
        model.partial_fit(X[20:])
    is_pca(model, X[:20])


def test_a_fit_too_large_to_keep_is_exact_and_does_not_go_on(rng, is_pca, monkeypatch):
    monkeypatch.setattr(_incremental_pca, "LARGEST_KEPT_FACTOR", 0)
    X = rng.normal(size=(40, 300))
    model = pickle.loads(pickle.dumps(IncrementalPCA(3).fit(X)))
    is_pca(model, X)
    with pytest.raises(ValueError, match="every batch"):
        model.partial_fit(X)


def arrays_in(state):
    if isinstance(state, np.ndarray):
        yield state
    elif isinstance(state, dict | tuple):
        for part in state.values() if isinstance(state, dict) else state:
            yield from arrays_in(part)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(12, 400), (100, 90), (200, 8), (20_000, 8)])
@pytest.mark.parametrize("way", ["PCA", "fit", "batches", "one row first"])
def test_no_pickle_holds_a_row(rng, storage, shape, way):
    X = rng.normal(3, 1, shape)
    X[:, 0] = 0  # which a triangular factor of the rows would skip, leaving the first row whole
    if way in ("PCA", "fit"):
        model = (PCA if way == "PCA" else IncrementalPCA)(1).fit(storage(X))
    else:
        batches = np.split(X, 4 if way == "batches" else [1, len(X) - 1])
        model = fed(IncrementalPCA(1), map(storage, batches))
    scores, saved = model.transform(X), pickle.dumps(model)
    opened = pickle.loads(saved)
    assert_array_equal(opened.transform(X), scores)
    assert not any(value.tobytes() in saved for value in X[[0, 1, -1], 1:4].ravel())
    for array in arrays_in(vars(opened)):
        if array.shape[-1:] == X.shape[1:]:
            for row in array.reshape(-1, X.shape[1]):
                assert np.abs(X - row).max(axis=1).min() > 1e-6
                assert np.abs(X - opened.mean_ - row).max(axis=1).min() > 1e-6


def test_a_first_release_sketch_opens_and_goes_on(with_spectrum):
    X = with_spectrum(200, 300, np.r_[5, 4, 3, np.full(150, 0.01)]) + 5
    old, model = PCA(19).fit(X[:150]), IncrementalPCA(3).fit(X[:150])
    sketch = old.components_ * old.singular_values_[:, None]
    summary = {"n_samples": 150, "mean": old.mean_, "deviation": X[:150].std(axis=0)}
    summary |= {"scatter": None, "waiting": (), "sketch": sketch}
    model.__setstate__(vars(model) | {"_summary": summary})
    model.partial_fit(X[150:])
    for name in ("explained_variance_", "explained_variance_ratio_", "noise_variance_", "mean_"):
        assert_allclose(getattr(model, name), getattr(PCA(3).fit(X), name), rtol=1e-5)
