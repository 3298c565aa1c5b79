"""The estimator: its methods, inputs and errors."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from math import lgamma, log, pi

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import decomposition
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from simdlearn import PCA, IncrementalPCA
from simdlearn._linalg.dimension import most_probable_rank

pytestmark = pytest.mark.usefixtures("quiet_blas")

both = pytest.mark.parametrize("kind", [PCA, IncrementalPCA])


@pytest.fixture
def X(rng):
    return rng.integers(0, 20, (90, 7)).astype(float) @ np.triu(np.ones((7, 7)))


@parametrize_with_checks([PCA(), PCA(1, whiten=True), IncrementalPCA()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("k", [0, 3, None, 0.9, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_matches_scikit_learns_full_svd(X, k, whiten, dtype):
    ours = PCA(k, whiten=whiten).fit(X.astype(dtype))
    theirs = decomposition.PCA(k, whiten=whiten, svd_solver="full").fit(X)
    plain = decomposition.PCA(k, svd_solver="full").fit(X)  # whitening spoils their density
    calls = [(theirs, lambda m, X: m.transform(X)), (plain, lambda m, X: m.score_samples(X))]
    calls += [(plain, lambda m, X: m.get_covariance()), (plain, lambda m, X: m.get_precision())]
    if k != 0:
        calls.append((theirs, lambda m, X: m.inverse_transform(m.transform(X))))
    tolerance = 1e-9 if dtype is np.float64 else 1e-4
    for reference, call in calls:
        result, expected = call(ours, X.astype(dtype)), call(reference, X)
        assert result.dtype == dtype
        assert_allclose(result, expected, atol=tolerance * np.abs(expected).max(initial=0))
    for name, value in vars(theirs).items():
        if name.endswith("_"):
            assert_allclose(getattr(ours, name), value, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("first_scale", [1, 1e7])
def test_score_is_the_gaussian_log_density(X, storage, first_scale):
    X[:, 0] *= first_scale
    model = PCA(3).fit(X)
    basis = np.linalg.qr(model.components_.T, mode="complete")[0]
    deviations = np.sqrt(np.r_[model.explained_variance_, [model.noise_variance_] * 4])
    expected = stats.norm.logpdf((X - model.mean_) @ basis, scale=deviations).sum(axis=1)
    assert_allclose(model.score_samples(storage(X)), expected, rtol=1e-7)


def test_mle_agrees_with_the_evidence_summed_pair_by_pair(rng):
    def evidence(values, k, n):
        d, noise = len(values), values[k:].mean()
        model, m = np.r_[values[:k], [noise] * (d - k)], d * k - k * (k + 1) / 2
        prior = sum(lgamma((d - i) / 2) - log(pi) * (d - i) / 2 - log(2) for i in range(k))
        pairs = [(i, j) for i in range(k) for j in range(i + 1, d)]
        hessian = sum(
            log(n * (values[i] - values[j]) * (1 / model[j] - 1 / model[i])) for i, j in pairs
        )
        return (
            prior - n / 2 * np.log(model).sum() + ((m + k) * log(2 * pi) - hessian - k * log(n)) / 2
        )

    for _ in range(40):
        values, n = np.sort(1 + rng.exponential(size=12) ** 3)[::-1], rng.integers(12, 500)
        assert most_probable_rank(values, n) == max(
            range(1, 12), key=lambda k: evidence(values, k, n)
        )


def test_mle_sees_the_factors_beside_a_timestamp(rng):
    X = rng.normal(size=(2000, 3)) @ rng.normal(0, 3, (3, 12)) + rng.normal(size=(2000, 12))
    X[:, 0] = 1.7e18 + 3e16 * rng.random(2000)
    assert PCA("mle").fit(X).n_components_ == 4


def test_a_share_that_is_met_exactly_needs_one_more_component(X):
    shares = PCA().fit(X).explained_variance_ratio_.cumsum()[:-1]
    assert [PCA(share).fit(X).n_components_ for share in shares] == [2, 3, 4, 5, 6, 7]


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def disordered_csr(X):
    """Unsorted indices, each entry split in two, and explicit zeros."""
    n, d = X.shape
    values = np.hstack([X[:, ::-1] / 2, X / 2]).ravel()
    indices = np.tile(np.r_[np.arange(d)[::-1], np.arange(d)], n).astype(np.int64)
    return sparse.csr_matrix((values, indices, np.arange(n + 1) * 2 * d), shape=X.shape)


@both
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        read_only,
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
        *(lambda X, t=t: X.astype(t) for t in [">f8", "f2", "u1", "i8", "g", object]),
        np.ndarray.tolist,
        pd.DataFrame,
        lambda X: pd.DataFrame(X, columns=list("abcdefg")).astype("Int64"),
        pl.DataFrame,
        sparse.coo_array,
        sparse.lil_matrix,
        lambda X: sparse.csc_array(X.astype(np.int16)),
        disordered_csr,
    ],
)
def test_any_container_gives_the_clean_result_and_is_left_alone(kind, X, convert):
    given = convert(X.copy())
    scores = kind(3, copy=False).fit_transform(given)
    assert scores.dtype == np.float64
    assert_allclose(scores, PCA(3).fit_transform(X), atol=1e-9)
    if sparse.issparse(given):
        assert_array_equal(given.data, convert(X).data)
    else:
        assert_array_equal(np.asarray(given), X)


@pytest.mark.parametrize("dtype", ["u1", "f2"])
@pytest.mark.parametrize("shape", [(400_000, 60), (200, 200_000)])
def test_a_memory_map_is_read_in_blocks(tmp_path, rng, dtype, shape):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", dtype, shape)
    X[...] = rng.integers(0, 4, shape, dtype="u1")
    tracemalloc.start()
    with threadpool_limits(2):
        scores = PCA(1).fit_transform(np.load(tmp_path / "X.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size
    assert np.isfinite(scores).all()


@both
@pytest.mark.parametrize(
    "bad, message",
    [
        ([[1, np.nan], [2, 3]], "NaN"),
        (np.array([[1, np.inf, 0], [2, 3, 0]]), "infinity"),
        (sparse.csr_array([[1, np.nan], [2, 3]]), "NaN"),
        ([["a", "b"], ["c", "d"]], "string"),
        (np.ones((3, 2), complex), "Complex"),
        (np.ones((0, 2)), "0 sample"),
        (np.ones(3), "2D"),
        (np.ones((3, 2, 2)), "dim 3"),
        (sparse.csr_array(([1.0, 1], [0, 9], [0, 1, 2]), shape=(2, 2)), "outside"),
    ],
)
def test_bad_input_is_refused_and_the_model_kept(kind, X, bad, message):
    model = kind(1).fit(X)
    scores = model.transform(X)
    with pytest.raises(ValueError, match=message):
        model.fit(bad)
    assert_array_equal(model.transform(X), scores)


@pytest.mark.parametrize("shape", [(20_000, 64), (5000, 300), (100, 5000)])
@pytest.mark.parametrize("bad, message", [(np.nan, "NaN"), (np.inf, "infinity")])
def test_one_bad_value_among_integers_is_found(rng, shape, bad, message):
    X = rng.integers(0, 9, shape).astype(float)
    model = PCA(2).fit(X)
    X[-2, -1] = bad
    for method in (model.fit, model.transform, model.score_samples, PCA(0).fit(X[:9]).score):
        with pytest.raises(ValueError, match=message):
            method(X)


@pytest.mark.parametrize(
    "k, n_rows, message", [(8, 90, "between 0 and"), ("mle", 5, "n_samples >="), (1, 1, "1 sample")]
)
def test_impossible_requests(X, k, n_rows, message):
    with pytest.raises(ValueError, match=message):
        PCA(k).fit(X[:n_rows])


def test_all_components_of_a_huge_sparse_matrix_are_refused_at_once():
    with pytest.raises(MemoryError, match="GB.*n_components"):
        PCA().fit(sparse.eye_array(2_000_000, format="csr"))


@both
@pytest.mark.parametrize("name", ["components_", "mean_"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_wrongly_shaped_attribute_is_an_error(kind, X, name, storage):
    model = kind(2).fit(X)
    setattr(model, name, getattr(model, name)[..., :-1])
    for rows in (X, X[:1]):
        with pytest.raises(ValueError):
            model.transform(storage(rows))


@both
def test_unfitted(kind, X):
    for method in (kind().transform, kind().inverse_transform):
        with pytest.raises(NotFittedError):
            method(X)


@both
def test_frames_in_and_out(kind, X):
    frame = pd.DataFrame(X, columns=list("abcdefg"), index=np.arange(90) + 5)
    model = kind(2).fit(frame)
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[list("bacdefg")])
    with sklearn.config_context(transform_output="polars"):
        assert isinstance(model.transform(frame), pl.DataFrame)
    for scores in (
        model.set_output(transform="pandas").transform(frame),
        model.fit_transform(frame),
    ):
        assert list(scores.columns) == [f"{kind.__name__.lower()}{i}" for i in range(2)]
        assert scores.index.equals(frame.index)


def test_concurrent_fits_agree(rng):
    X = rng.normal(size=(4000, 300))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: PCA(5).fit_transform(X), range(4)))
    for scores in results:
        assert_array_equal(scores, PCA(5).fit_transform(X))


@pytest.mark.parametrize("k", [70, 90])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_covariance_and_precision_of_many_components(k, dtype, tolerance):
    X = np.random.default_rng(0).normal(size=(400, 90)).astype(dtype)
    variances, axes = np.linalg.eigh(np.cov(X.T))
    variances[: 90 - k] = variances[: 90 - k].sum() / max(90 - k, 1)
    model = PCA(k).fit(X)
    for found, power in (model.get_covariance(), 1), (model.get_precision(), -1):
        assert found.dtype == dtype
        np.testing.assert_allclose(found, axes * variances**power @ axes.T, atol=tolerance)


@both
def test_float32_results_keep_float64_axes_where_float32_would_lose_a_component(kind, rng):
    X = rng.normal(50, 10, (500, 4)).astype(np.float32)
    X[::20, :2] = 999999999
    model = kind(whiten=True).fit(X)
    scores = model.transform(X)
    assert_allclose(np.cov(scores.T), np.eye(4), atol=1e-4)
    results = [scores, model.inverse_transform(scores), model.explained_variance_]
    for result in (*results, model.get_covariance(), model.get_precision()):
        assert result.dtype == np.float32
