import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

from simdlearn.manifold._embedding.problem import Affinities
from simdlearn.neighbors._search import dense, equal_weights, make_space
from simdlearn.neighbors._search.selection import select
from simdlearn.neighbors._search.sparse import SparseSpace

METRICS = ["euclidean", "cityblock", "cosine", "correlation", "sqeuclidean", "jaccard"]


def in_metric(space, distances):
    power, exponent = space.units
    return np.ldexp(distances.astype(float), exponent) ** (1 / power)


def assert_exact(space, truth, k, X=None, rtol=1e-4):
    if X is None:
        np.fill_diagonal(truth, np.inf)
    labels, distances, _ = space.nearest(k, X).in_row_order()
    assert (np.diff(np.sort(labels)) > 0).all()
    theirs = np.take_along_axis(truth, labels, axis=1)
    close = {"rtol": rtol, "atol": 1e-6 * np.median(theirs)}
    np.testing.assert_allclose(in_metric(space, distances), theirs, **close)
    np.testing.assert_allclose(np.sort(theirs), np.sort(np.partition(truth, k - 1)[:, :k]), **close)


@given(n=st.integers(1, 700), k=st.integers(1, 100), levels=st.sampled_from([1, 3, 50, 10**6]))
def test_selection_keeps_the_first_smallest(isa, n, k, levels):
    values = np.random.default_rng(n).integers(levels, size=(3, n)).astype(np.float32)
    labels, nearest = np.empty((3, k), np.int32), np.empty((3, k), np.float32)
    select(values, labels, nearest)
    np.testing.assert_array_equal(labels[:, :n], np.sort(np.argsort(values, stable=True)[:, :k]))
    assert (labels[:, n:] == -1).all()


@given(n=st.integers(5, 140), p=st.integers(4, 35), metric=st.sampled_from(METRICS))
def test_dense_rows_of_any_shape(isa, n, p, metric):
    X = np.random.default_rng(n).normal(size=(n, p))
    X = X > 0 if metric == "jaccard" else X
    assert_exact(make_space(X, metric), cdist(X, X, metric), min(n - 1, 9), rtol=1e-3)


@given(n=st.integers(5, 140), density=st.floats(0.02, 0.3), metric=st.sampled_from(METRICS))
def test_sparse_rows_of_any_shape(isa, n, density, metric):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, 60)) * (rng.random((n, 60)) < density)
    X[:, 0] = 1 + rng.random(n)
    values = X != 0 if metric == "jaccard" else X
    space = SparseSpace(sparse.csc_array(X), "manhattan" if metric == "cityblock" else metric, "")
    assert_exact(space, cdist(values, values, metric), min(n - 1, 9), rtol=2e-3)


def test_sparse_rows_past_one_tile(isa):
    X = sparse.random_array((2100, 40), density=0.05, random_state=0).toarray()
    X[:, 0] = np.arange(2100) % 7
    assert_exact(make_space(sparse.csr_array(X), "euclidean"), cdist(X, X), 9, rtol=1e-3)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_cells_are_exact(isa, blobs, metric):
    X, _ = blobs(2600, 5)
    X[:600] = X[0]
    space = make_space(X[:2503], metric)
    assert_exact(space, cdist(X[:2503], X[:2503], metric).round(14), 20, rtol=1e-3)
    assert_exact(space, cdist(X[2503:], X[:2503], metric), 20, X[2503:], rtol=1e-3)


@pytest.mark.parametrize("n", [300, 12_000])
def test_search_reports_every_row_and_finds_the_same(blobs, n):
    space, counts = make_space(blobs(n)[0], "euclidean"), []
    silent = space.nearest(5)
    space.report = counts.append
    np.testing.assert_array_equal(space.nearest(5).labels, silent.labels)
    assert sum(counts) == n


@pytest.mark.parametrize(("p", "weigh"), [(4, Affinities((10,))), (8, equal_weights)])
def test_approximate_search_holds_the_weight(monkeypatch, p, weigh):
    monkeypatch.setattr(dense, "MAX_EXACT_ENTRIES", 0)
    space = make_space(np.random.default_rng(0).normal(size=(5000, p)), "euclidean")
    exact, rough = (space.nearest(31, None, w).in_row_order() for w in (None, weigh))
    found = (exact.labels[:, :, None] == rough.labels[:, None, :]).any(axis=2)
    assert (weigh(exact.distances, space.units) * found).sum(axis=1).mean() >= 0.99
    assert not found.all()


@pytest.mark.parametrize(("n", "far"), [(300, 100), (300, 7), (2600, 866), (2600, 7)])
def test_clusters_too_far_apart_for_float32(n, far):
    X = np.random.default_rng(0).normal(size=(n, 4))
    X[:far] += 1e9
    space, truth = make_space(X, "euclidean"), cdist(X, X)
    assert_exact(space, truth, 10)
    assert_exact(space, cdist(X[:20] + 1, X), 10, X[:20] + 1)
    part, block = next(space.blocks())  # as method="exact" and trustworthiness see them
    np.testing.assert_allclose(in_metric(space, block), truth[part], rtol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "jaccard"])
def test_empty_rows_are_together_and_one_from_the_rest(container, metric):
    X = np.zeros((4, 9))
    X[2, :2], X[3, 1:4] = 1, 2
    space = make_space(container(X), metric)
    distances = in_metric(space, space.distances(space.rows))
    np.testing.assert_allclose(distances[0], [0, 0, 1, 1], atol=1e-6)


@pytest.mark.parametrize("metric", METRICS[:-1])
def test_ranked_gives_the_metric_nearest_first(blobs, metric):
    X = blobs(90)[0] * 1e30
    distances, labels = make_space(X[:70], metric).ranked(8, X[70:])
    truth = cdist(X[70:], X[:70], metric)
    np.testing.assert_array_equal(labels, truth.argsort()[:, :8])
    np.testing.assert_allclose(distances, np.sort(truth)[:, :8], rtol=1e-11)


def test_near_parallel_rows():
    X = 1 + 1e-7 * np.random.default_rng(0).normal(size=(100, 6))
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert_exact(make_space(X, "cosine"), cdist(units, units, "sqeuclidean") / 2, 10)


ROW = np.arange(600)
LARGE_COLUMNS = {
    "seconds": 1.7e9 + ROW % 2,
    "rare code": 999999999.0 * (ROW % 20 == 0),
    "months in ms": 1.7e12 + 2.6e9 * (ROW % 3),
    "days in ns": 1.7e18 + 8.64e13 * 1000 * (ROW % 5),
    "ns that are seldom there": (1.7e18 + 1e15 * ROW) * (ROW % 30 == 1),
    "seconds that are often missing": (1.7e9 + ROW) * (ROW % 3 == 0),
}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("column", LARGE_COLUMNS)
def test_one_large_column(isa, container, metric, column):
    X = sparse.random_array((600, 50), density=0.1, random_state=0).toarray() / 100
    X[:, 3] = LARGE_COLUMNS[column]
    space = make_space(container(X[:550]), metric)
    assert_exact(space, cdist(X[:550], X[:550], metric), 10, rtol=2e-3)
    assert_exact(space, cdist(X[550:], X[:550], metric), 10, container(X[550:]), rtol=2e-3)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_one_large_column_makes_sparse_rows_near_parallel(isa, metric):
    X = sparse.random_array((100, 50), density=0.1, random_state=0).toarray()
    X[:, 3] = 1e9
    units = X - X.mean(axis=1, keepdims=True) * (metric == "correlation")
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    truth = cdist(units, units, "sqeuclidean") / 2
    assert_exact(make_space(sparse.csr_array(X), metric), truth, 10)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_units_and_constant_columns_do_not_matter(blobs, metric):
    X = blobs(80, 4)[0]
    changed = np.column_stack([X * [1e9, 1e-200, 1, 1e200] + [0, 0, 1e6, 0], np.full(80, 0.1)])
    assert_exact(make_space(changed, metric), squareform(pdist(X, metric)), 7)


def test_mahalanobis_with_related_columns(blobs):
    X = blobs(80, 3)[0]
    mixed = X @ [[1e7, 1e7, 0, 0], [0, 1, 0, 0], [0, 0, 1, 3]]
    truth = squareform(pdist(X, "mahalanobis"))
    assert_exact(make_space(mixed, "mahalanobis"), truth, 7)
    X = X * [1e9, 1, 1e-3]
    assert_exact(make_space(X, "mahalanobis", {"V": np.cov(X.T)}), truth, 7)


@pytest.mark.parametrize("metric", ["braycurtis", "canberra", "dice", "sokalsneath", "yule"])
def test_empty_rows_under_a_ratio(metric):
    X = np.random.default_rng(0).random((20, 30)) < 0.3
    X[:2] = False
    space = make_space(X, metric)
    distances = in_metric(space, space.distances(space.rows))
    assert not distances[:2, :2].any()
    np.testing.assert_allclose(distances[2:], cdist(X[2:], X, metric), rtol=1e-6)


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [("chebyshev", {}), ("minkowski", {"p": 3}), ("seuclidean", {}), ("mahalanobis", {})],
)
def test_foreign_metrics(blobs, metric, parameters):
    X, _ = blobs(80)
    truth = squareform(pdist(X, metric, **parameters))
    assert_exact(make_space(X, metric, parameters), truth, 7)


@pytest.mark.parametrize("metric", ["cosine", "jaccard", "euclidean", "correlation", "manhattan"])
def test_sparse_rows_are_never_densified(metric):
    rng = np.random.default_rng(0)  # an integer seed would shuffle all the places
    X = sparse.random_array((500, 200_000), density=1e-4, format="csr", random_state=rng)
    tracemalloc.start()
    make_space(X, metric).nearest(5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # dense float32 rows would take 400 MB
