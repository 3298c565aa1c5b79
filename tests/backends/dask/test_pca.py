import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from simdlearn import PCA, IncrementalPCA, TruncatedSVD


def assert_is_svd(model, X, tolerance=1e-6):
    Z = X.toarray() if sparse.issparse(X) else X.astype(float)
    Z = Z - Z[0]
    Z = Z - Z.mean(axis=0)
    V, variances = model.components_.astype(float), linalg.svdvals(Z) ** 2 / (len(Z) - 1)
    close = {"rtol": tolerance, "atol": 1e-14 * variances[0]}
    assert_allclose(model.explained_variance_, variances[: len(V)], **close)
    assert_allclose((Z @ V.T).var(axis=0, ddof=1), variances[: len(V)], **close)
    assert_allclose(
        model.explained_variance_ratio_, variances[: len(V)] / variances.sum(), 1e-4, 1e-12
    )
    assert_allclose(V @ V.T, np.eye(len(V)), atol=1e-6)
    assert model.n_samples_ == len(Z)


def correlated(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) / np.arange(1, n_columns + 1) ** 0.5
    return X @ np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0] + 3


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 60), max_size=12).map(sorted),
    st.booleans(),
    st.sampled_from([np.asarray, sparse.csr_array, sparse.csc_matrix]),
    st.sampled_from([None, 2, 0.8, "mle"]),
)
def test_any_cuts(cut, edges, known, storage, k):
    X = correlated(60, 6)
    blocks, model, best = cut(storage(X), *edges, known=known), PCA(k, whiten=True), PCA(k).fit(X)
    scores = model.fit_transform(blocks)
    assert_is_svd(model, X)
    assert model.n_components_ == best.n_components_
    assert_allclose(model.mean_, best.mean_)
    assert_allclose(scores.compute(), best.transform(X) / best.explained_variance_**0.5, atol=1e-7)


@pytest.mark.parametrize(
    ("storage", "shape"), [(np.asarray, (90, 6)), (sparse.csr_array, (90, 6)), (np.asarray, (7, 9))]
)
def test_truncated_svd(cut, storage, shape):
    X, model = correlated(*shape), TruncatedSVD(3)
    scores = model.fit_transform(cut(storage(X), 2, 5))
    assert_allclose(model.singular_values_, linalg.svdvals(X)[:3])
    assert_allclose(scores.compute(), X @ model.components_.T)
    assert_allclose(model.explained_variance_, scores.compute().var(axis=0))
    assert_allclose(model.inverse_transform(scores).compute(), scores.compute() @ model.components_)
    assert model.n_passes_ == 3 + (storage is not np.asarray)  # which counts the stored entries


HARD = {
    "a large mean": lambda X: X + 1e8,
    "a timestamp": lambda X: np.column_stack([X, 1.7e9 + np.arange(len(X))]),
    "huge": lambda X: X * 1e150,
    "tiny": lambda X: X * 1e-150,
    "dependent columns": lambda X: np.column_stack([X, X[:, 0] - X[:, 1], np.full(len(X), 0.1)]),
    "a constant block": lambda X: np.vstack([np.ones((700, X.shape[1])), X]),
    "wide": lambda X: X.T[:, :40],
    "bytes": lambda X: (X * 20).astype(np.uint8),
}


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("case", HARD)
def test_hard_inputs(cut, case, storage):
    X = HARD[case](correlated(900, 8))
    assert_is_svd(PCA().fit(cut(storage(X), 1, len(X) // 2)), X)


def test_small_variances_are_resolved(cut):
    X = correlated(900, 6) * np.logspace(-6, 9, 6)
    assert_allclose(PCA().fit(cut(X, 400)).singular_values_, PCA().fit(X).singular_values_, 1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 1e-4)])
def test_tall_data_takes_a_pass_or_two(counted, dtype, tolerance):
    X = correlated(60_000, 140).astype(dtype)
    blocks, reads = counted(da.from_array(X, (20_000, 70)))
    model = PCA(5).fit(blocks)
    assert len(reads) == 6 * model.n_passes_ <= 6 * 2
    assert model.components_.dtype == dtype
    assert_is_svd(model, X, tolerance)


def test_wide_sparse_data_needs_no_covariance_matrix(cut):
    X = sparse.random_array((400, 100_000), density=5e-4, format="csr", random_state=0)
    X = X.multiply(np.arange(1, 401)[:, None] ** -0.5).tocsr()
    model, best = PCA(3).fit(cut(X, 100, 250)), PCA(3).fit(X)
    assert_allclose(model.explained_variance_, best.explained_variance_, 2e-6)
    assert_allclose(model.components_, best.components_, atol=1e-4)


def test_methods_are_lazy(cut, counted):
    X = correlated(300, 6)
    model, (blocks, reads) = PCA(3).fit(X), counted(cut(X, 100, 100, known=False))
    scores, densities = model.transform(blocks), model.score_samples(blocks)
    restored = model.inverse_transform(scores)
    assert not reads
    assert_allclose(restored.compute(), model.inverse_transform(model.transform(X)))
    assert_allclose(densities.compute(), model.score_samples(X))
    assert model.score(blocks) == pytest.approx(model.score(X))


def test_parquet(tmp_path):
    frame = pd.DataFrame(correlated(400, 4), columns=list("abcd"), dtype=np.float32)
    dd.from_pandas(frame, npartitions=5).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)[["a", "c", "d"]]
    model = PCA(2).fit(lazy)
    assert_is_svd(model, frame[["a", "c", "d"]].to_numpy(), 1e-4)
    scores = model.transform(lazy).compute()
    assert scores.dtype == np.float32
    assert_allclose(scores, model.transform(frame[["a", "c", "d"]]), atol=1e-5)


def test_refusals(cut):
    X = correlated(100, 4)
    with pytest.raises(ValueError, match="from_dask_array"):
        PCA().set_output(transform="pandas").fit_transform(cut(X, 50))
    with pytest.raises(ValueError, match="at least 2 samples"):
        PCA().fit(cut(X[:1], 0, known=False))
    with pytest.raises(MemoryError, match="smaller integer"):
        PCA().fit(da.zeros((10**7, 10**6), chunks=(10**6, -1)))
    X[70, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        PCA().fit(cut(X, 50))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("waiting_items", [0, 2**19])
def test_incremental_pca_stays_on_the_blocks(cut, monkeypatch, storage, waiting_items):
    monkeypatch.setattr("simdlearn.decomposition._solvers.stream.WAITING_ITEMS", waiting_items)
    monkeypatch.delattr("simdlearn._backends.dask.row_blocks.RowBlocks.gather")
    X = np.random.default_rng(0).normal(size=(500, 6)) * np.arange(1, 7) + 100
    X[:, 0] = X[:, 1] + 1e-6 * X[:, 0]
    model = IncrementalPCA().fit(cut(storage(X[:300]), 70, 70, known=False))
    model.partial_fit(cut(storage(X[300:]), 10))
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    np.testing.assert_allclose(model.singular_values_, expected, rtol=1e-7)
