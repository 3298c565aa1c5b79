import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from simdlearn import PCA, TSNE
from simdlearn.manifold import trustworthiness

SIZES = pytest.mark.parametrize("n", [200, 900, 2600])


def with_outlier(distance):
    def change(X):
        X = X.copy()
        X[0] = distance
        return X

    return change


CHANGES = {
    "huge": lambda X: X * 1e25,
    "tiny": lambda X: X * 1e-25,
    "extreme": lambda X: X * 1e300,
    "subnormal": lambda X: X * 1e-310,
    "huge float32": lambda X: (X * 1e25).astype(np.float32),
    "offset": lambda X: X + 1e8,
    "timestamp": lambda X: np.column_stack([X, np.full(len(X), 1.7e9)]),
    "outlier": with_outlier(1e9),
    "wild outlier": with_outlier(1e200),
}


@pytest.mark.parametrize("n", [200, 2600])
@pytest.mark.parametrize("change", CHANGES)
def test_as_faithful_as_the_clean_map(blobs, n, change):
    X, _ = blobs(n)
    clean, changed = (TSNE().fit(data) for data in (X, CHANGES[change](X)))
    assert changed.kl_divergence_ < 1.05 * clean.kl_divergence_ + 0.02
    faithful = [trustworthiness(X[1:], model.embedding_[1:]) for model in (clean, changed)]
    assert faithful[1] > faithful[0] - 0.005


@SIZES
@pytest.mark.parametrize("method", ["auto", "fft"])
def test_repeated_rows(oracle, blobs, n, method):
    X, y = blobs(n)
    assert np.isfinite(TSNE(method=method).fit_transform(np.ones_like(X))).all()
    few = np.arange(n) % 4
    assert oracle.purity(TSNE(method=method).fit_transform(X[few]), few) == 1
    X[: n // 2], y[: n // 2] = X[0], y[0]
    assert oracle.purity(TSNE(method=method).fit_transform(X), y) > 0.99


@pytest.mark.parametrize(
    ("n", "options"),
    [(350, {}), (600, {"method": "exact"}), (2000, {}), (2000, {"learning_rate": 200})],
)
@pytest.mark.parametrize("given", [False, True])
def test_copies_of_a_row_leave_the_other_rows_their_map(oracle, blobs, n, options, given):
    X = blobs(n)[0]
    rows = np.vstack([X, np.zeros((n // 2, X.shape[1]))])
    options = {"perplexity": 10, **options}
    clean = TSNE(**options).fit_transform(X)
    Y = TSNE(init=rows[:, :2] if given else "pca", **options).fit_transform(rows)
    assert oracle.recall(X, Y[:n]) > oracle.recall(X, clean) - 0.01 - 0.5 / n**0.5
    assert oracle.purity(Y, np.arange(len(rows)) < n) > 0.998
    assert len(np.unique(Y, axis=0)) == len(Y)


STARTS = {
    "large": lambda Y: Y * 1e3,
    "far away": lambda Y: Y + 1e9,
    "tiny": lambda Y: Y * 1e-30,
    "flat": lambda Y: Y * [0, 1],
    "integers": lambda Y: (100 * Y).astype(int),
}


@pytest.mark.parametrize("options", [{}, {"early_exaggeration": 1}, {"learning_rate": 200}])
@pytest.mark.parametrize("start", STARTS)
def test_start_of_any_scale_is_as_good_as_the_default(blobs, start, options):
    X = blobs(900)[0]
    given = TSNE(init=STARTS[start](PCA(2).fit_transform(X)), **options).fit(X)
    assert given.kl_divergence_ < 1.05 * TSNE(**options).fit(X).kl_divergence_


@pytest.mark.parametrize("learning_rate", ["auto", 200])
def test_going_on_from_a_finished_map(blobs, learning_rate):
    X, seen = blobs(900)[0], []
    first = TSNE(max_iter=250).fit(X)
    model = TSNE(init=first.embedding_, early_exaggeration=1, learning_rate=learning_rate)
    model.set_params(callback=lambda _, kl, __: seen.append(kl)).fit(X)
    assert seen[0] < 1.05 * first.kl_divergence_ and model.kl_divergence_ < first.kl_divergence_
    assert np.corrcoef(first.embedding_.ravel(), model.embedding_.ravel())[0, 1] > 0.95


@SIZES
@pytest.mark.parametrize("p", [1, 6])
def test_rank_one(n, p):
    X = np.outer(np.random.default_rng(0).normal(size=n), np.arange(1, p + 1))
    assert trustworthiness(X, TSNE().fit_transform(X)) > 0.99


@pytest.mark.parametrize("method", ["auto", "barnes_hut", "exact"])
@pytest.mark.parametrize("learning_rate", ["auto", 2, 200])
def test_noise_does_not_collapse(method, learning_rate):
    X = np.random.default_rng(0).normal(size=(100, 10))
    model = TSNE(method=method, learning_rate=learning_rate).fit(X)
    assert model.embedding_.std(axis=0).min() > 1 and 0.3 < model.kl_divergence_ < 0.9
    assert trustworthiness(X, model.embedding_) > 0.8


@pytest.mark.parametrize("method", ["auto", "barnes_hut", "fft"])
def test_stray_starting_point(oracle, blobs, method):
    X, y = blobs(900)
    start = np.random.default_rng(0).normal(size=(900, 2))
    start[0] = 1e12
    before = start.copy()
    assert oracle.purity(TSNE(init=start, method=method).fit_transform(X)[1:], y[1:]) > 0.99
    np.testing.assert_array_equal(start, before)


def test_many_rows_keep_their_edges():
    X = np.random.default_rng(0).random((200_000, 2), dtype=np.float32)
    model = TSNE(perplexity=2, callback=lambda *_: True).fit(X)
    # The map has barely unfolded, so Q is uniform, and KL is log(n) less P's entropy a row.
    assert np.log(200_000 / 4) < model.kl_divergence_ < np.log(200_000 / 2)


@pytest.mark.parametrize("learning_rate", ["auto", 200, 1e12])
def test_shortest_run(oracle, blobs, learning_rate):
    X, _ = blobs(100)
    model = TSNE(max_iter=250, learning_rate=learning_rate).fit(X)
    assert model.n_iter_ < 250
    expected = oracle.kl(oracle.joint(cdist(X, X), 30), model.embedding_)
    assert model.kl_divergence_ == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("method", ["barnes_hut", "fft"])
@pytest.mark.parametrize("learning_rate", [1e5, 1e7, 1e9])
def test_scattered_map_reports_its_kl(oracle, blobs, method, learning_rate):
    X, _ = blobs(300)
    model = TSNE(method=method, learning_rate=learning_rate, max_iter=250).fit(X)
    expected = oracle.kl(oracle.joint(cdist(X, X), 30), model.embedding_)
    assert model.kl_divergence_ == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("method", ["auto", "barnes_hut", "fft", "exact"])
@pytest.mark.parametrize("n", [2, 3, 4, 5, 9, 17, 30])
def test_few_rows(n, method):
    X = np.random.default_rng(n).normal(size=(n, 3))
    for options in [
        {"perplexity": 1},
        {"perplexity": n - 0.5},
        {"perplexity": 1, "init": "random"},
    ]:
        first, second = (TSNE(method=method, random_state=0, **options).fit(X) for _ in range(2))
        assert np.isfinite(first.embedding_).all() and 0 <= first.kl_divergence_ < 1
        np.testing.assert_array_equal(first.embedding_, second.embedding_)


def unsorted_with_duplicates(X):
    n, p = X.shape
    columns = np.tile(np.arange(2 * p)[::-1] % p, n)
    data = np.tile(X[:, ::-1] / 2, 2).ravel()
    return sparse.csr_array((data, columns, np.arange(n + 1) * 2 * p), shape=X.shape)


FORMS = {
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    **{name: lambda X, name=name: X.astype(name) for name in [">f8", "f2", "f4", "u1", "i8", "O"]},
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X).rename(columns=str),
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "Polars": pl.DataFrame,
    "CSR": sparse.csr_matrix,
    "CSC": sparse.csc_array,
    "COO": sparse.coo_array,
    "unsorted": unsorted_with_duplicates,
}


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_map(form, metric):
    X = np.random.default_rng(0).integers(4, size=(60, 12)).astype(float)
    model = TSNE(metric=metric, perplexity=9)
    np.testing.assert_array_equal(model.fit_transform(FORMS[form](X)), model.fit_transform(X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard", "chebyshev", "precomputed"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_values(metric, container, value, word):
    X = np.eye(600)
    X[598, 5] = value
    with pytest.raises(ValueError, match=word):
        TSNE(metric=metric).fit(container(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perplexity": 40}, "must be less than n_samples"),
        ({"perplexity": [5, 40]}, "must be less than n_samples"),
        ({"perplexity": []}, "positive numbers"),
        ({"perplexity": [5, np.nan]}, "positive numbers"),
        ({"init": np.zeros((39, 2))}, "shape"),
        ({"init": np.full((40, 2), np.nan)}, "NaN"),
        ({"n_components": 50}, "method='exact'"),
        ({"n_components": 3, "method": "fft"}, "n_components=2"),
        ({"metric": "precomputed"}, "square"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        TSNE(**options).fit(np.ones((40, 3)))


def test_exact_method_on_too_many_rows():
    with pytest.raises(MemoryError, match=r"needs 3,000\.0 GB.*method='auto'"):
        TSNE(method="exact").fit(np.zeros((500_000, 2)))
