"""The exact search of sparse rows, by bounds in 16 bits."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from simdlearn import TSNE
from simdlearn.neighbors._search import make_space
from simdlearn.neighbors._search import sparse as sparse_search


def documents(n, p=120):
    """Signed values, in columns from common to rare and rows from short to long."""
    rng = np.random.default_rng(0)
    present = rng.random((n, p)) < 2 / np.arange(2, p + 2)
    return present * rng.normal(1, 1, (n, p)) * rng.lognormal(size=(n, 1))


def truth(A, B, metric):
    return cdist(A != 0, B != 0, metric) if metric == "jaccard" else cdist(A, B, metric)


@pytest.fixture
def scanned(monkeypatch):
    """The numbers of queries that the bounds have left in doubt."""
    counts, scan = [], sparse_search.SparseSpace.scan
    monkeypatch.setattr(sparse_search, "SCREENED_ROWS", 1000)
    monkeypatch.setattr(
        sparse_search.SparseSpace,
        "scan",
        lambda s, k, q: counts.append(q.shape[0]) or scan(s, k, q),
    )
    return counts


@pytest.mark.parametrize("metric", ["cosine", "correlation", "euclidean", "jaccard"])
def test_bounds_settle_nearly_every_query(isa, scanned, metric):
    X, new = np.split(documents(4370), [4300])  # past one tile, and short of a whole strip
    X[-50:] = X[0]
    space, asked = make_space(sparse.csr_array(X), metric), slice(0, None, 43)
    own = truth(X[asked], X, metric)
    own[np.arange(100), np.arange(4300)[asked]] = np.inf
    for queries, rows, table in (None, asked, own), (new, slice(None), truth(new, X, metric)):
        distances, labels = (part[rows] for part in space.ranked(7, queries))
        for expected in np.sort(table)[:, :7], np.take_along_axis(table, labels, axis=1):
            np.testing.assert_allclose(distances, expected, rtol=1e-3, atol=1e-7)
    assert sum(scanned) < 430


def test_rows_that_bounds_cannot_tell_apart_are_scanned(scanned):
    X = documents(600)
    X[:, 0] = 1e3
    table = cdist(X, X, "cosine") + np.diag(np.full(600, np.inf))
    distances = make_space(sparse.csr_array(X), "cosine").ranked(3)[0]
    np.testing.assert_allclose(distances, np.sort(table)[:, :3], rtol=1e-2, atol=1e-15)
    assert sum(scanned) > 500


def test_a_row_with_too_many_entries_for_16_bits(isa):
    X = sparse.hstack([sparse.csr_array(documents(500)), sparse.csr_array((500, 40_000))]).tolil()
    X[:2, 120:] = np.ones((2, 40_000))
    assert make_space(X.tocsr(), "cosine").ranked(1)[1][:2, 0].tolist() == [1, 0]


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan", "jaccard"])
def test_memory_follows_the_columns_in_use(metric):
    X = documents(640)
    X[:600, 100:] = 0  # so that new rows have new columns
    rows = sparse.csr_array(X)
    hashed = sparse.csr_array((rows.data, rows.indices * 2**23, rows.indptr), (640, 2**30))
    tracemalloc.start()
    distances = make_space(hashed[:600], metric).ranked(4, hashed[600:])[0]
    TSNE(metric=metric, callback=lambda *_: True).fit(hashed[:100])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = truth(X[600:], X[:600], metric.replace("manhattan", "cityblock"))
    np.testing.assert_allclose(distances, np.sort(expected)[:, :4], rtol=1e-4, atol=1e-7)
    assert peak < 20e6


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "jaccard"])
def test_a_matrix_with_no_entries(metric):
    distances, labels = make_space(sparse.csr_array((500, 9)), metric).ranked(3)
    assert not distances.any() and (labels != np.arange(500)[:, None]).all()
