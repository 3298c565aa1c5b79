import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics import pairwise_distances

from simdlearn import TSNE, KNeighborsTransformer, from_sklearn, to_sklearn

METRICS = [
    ({}, "euclidean", {}),
    ({"p": 1}, "cityblock", {}),
    ({"p": 3}, "minkowski", {"p": 3}),
    ({"p": np.inf}, "chebyshev", {}),
    ({"metric_params": {"w": np.arange(1, 13)}}, "minkowski", {"w": np.arange(1, 13)}),
    ({"metric": "infinity"}, "chebyshev", {}),
    ({"metric": "sqeuclidean"}, "sqeuclidean", {}),
    ({"metric": "cosine"}, "cosine", {}),
    ({"metric": "correlation"}, "correlation", {}),
    ({"metric": "tanimoto"}, lambda a, b: 1 - np.sum(a * b != 0) / np.sum(a + b != 0), {}),
]


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    kept = (rng.random((n, 12)) < 0.15) | (np.arange(12) == rng.integers(12, size=(n, 1)))
    return rng.uniform(1, 2, (n, 12)) * kept


def assert_are_nearest(distances, labels, exact):
    assert_allclose(distances, np.sort(exact)[:, : labels.shape[1]], rtol=1e-5, atol=1e-6)
    assert_allclose(distances, np.take_along_axis(exact, labels, 1), rtol=1e-5, atol=1e-6)
    assert (np.diff(distances) >= 0).all() and (np.diff(np.sort(labels)) > 0).all()


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(("options", "metric", "parameters"), METRICS)
def test_neighbours_and_distances_are_the_true_ones(container, options, metric, parameters):
    X, new = rows(40), rows(9, 1)
    model = KNeighborsTransformer(**options)
    graph, own = model.fit_transform(container(X)), cdist(X, X, metric, **parameters)
    assert_are_nearest(graph.data.reshape(40, 6), graph.indices.reshape(40, 6), own)
    assert_are_nearest(*model.kneighbors(container(new)), cdist(new, X, metric, **parameters))
    assert_are_nearest(*model.kneighbors(None, 39), own + np.diag(np.full(40, np.inf)))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize(("n", "k"), [(2, 1), (9, 1), (9, 9), (30, 7)])
def test_graphs_are_scikit_learn_s(n, k, mode):
    X, new = np.split(np.random.default_rng(n).normal(size=(n + 3, 4)), [n])
    options = {"mode": mode, "n_neighbors": min(k, n - (mode == "distance"))}
    ours, theirs = KNeighborsTransformer(**options), neighbors.KNeighborsTransformer(**options)
    for method, data in ("fit_transform", X), ("transform", new), ("kneighbors_graph", new):
        found, expected = getattr(ours, method)(data), getattr(theirs, method)(data)
        assert type(found) is type(expected) and found.shape == expected.shape
        assert_array_equal(found.indices, expected.indices)
        assert_allclose(found.data, expected.data, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("metric", ["haversine", "nan_euclidean"])
def test_metrics_that_only_scikit_learn_has(metric):
    X = np.random.default_rng(0).random((40, 2))
    X[::3, 0] = np.nan if metric == "nan_euclidean" else 1
    model, exact = KNeighborsTransformer(metric=metric).fit(X), pairwise_distances(X, None, metric)
    assert_are_nearest(*model.kneighbors(X), exact)


def test_a_row_comes_before_its_copies():
    graph = KNeighborsTransformer(n_neighbors=2).fit_transform(np.ones((9, 3)))
    assert graph.indices[::3].tolist() == list(range(9)) and graph.data.tolist() == [0] * 27


def test_approximate_search_keeps_99_percent(blobs):
    X = blobs(3000)[0] @ np.random.default_rng(0).normal(size=(10, 250))
    found = KNeighborsTransformer(algorithm="approximate").fit(X).kneighbors(None, 15)[1]
    true = neighbors.NearestNeighbors().fit(X).kneighbors(None, 15)[1]
    assert (found[:, :, None] == true[:, None]).sum() >= 0.99 * true.size


def test_precomputed_distances_and_graphs():
    X = rows(40)
    exact, graph = cdist(X, X), KNeighborsTransformer(n_neighbors=7).fit_transform(X)
    for distances in exact, graph:
        model = KNeighborsTransformer(metric="precomputed").fit(distances)
        assert_are_nearest(*model.kneighbors(distances[:5]), exact[:5])
    for queries in None, graph:
        with pytest.raises(ValueError, match="9 neighbors per samples are required"):
            model.kneighbors(queries, 9)


def test_its_graph_gives_t_sne_the_affinities_of_the_rows(blobs):
    X = blobs(300)[0]
    graph = KNeighborsTransformer(n_neighbors=31).fit_transform(X)
    start = {"perplexity": 10, "init": X[:, :2], "callback": lambda *_: True}
    direct, chained = TSNE(**start).fit(X), TSNE(metric="precomputed", **start).fit(graph)
    assert_allclose(chained.embedding_, direct.embedding_, atol=1e-3 * np.ptp(direct.embedding_))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_copies_of_a_model_keep_its_rows(container):
    X, new = container(rows(40)), container(rows(9, 1))
    model = KNeighborsTransformer().fit(X)
    expected, theirs = model.transform(new).toarray(), to_sklearn(model)
    X *= 0
    for twin in model, pickle.loads(pickle.dumps(model)), theirs, from_sklearn(theirs):
        assert_allclose(twin.transform(new).toarray(), expected, rtol=1e-5)
    assert neighbors.kneighbors_graph(model, 3).nnz == 120


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, [[np.nan, 1], [0, 1]], "NaN"),
        ({}, [[1, 2]], "Expected n_neighbors <= n_samples_fit"),
        ({"metric": "precomputed"}, [[0, -1], [1, 0]], "Negative"),
        ({"metric": "precomputed"}, [[0, 1, 1], [1, 0, 1]], "square"),
        ({"metric": "pyfunc"}, [[0, 1], [1, 0]], "func"),
        ({"p": None}, [[0, 1], [1, 0]], "needs p"),
    ],
)
def test_a_refused_fit_leaves_the_model_as_it_was(options, X, message):
    model = KNeighborsTransformer(n_neighbors=1).fit(rows(9))
    before = model.kneighbors()
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit_transform(X)
    assert_array_equal(model.kneighbors(), before)
