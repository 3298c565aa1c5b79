"""The search on 8-bit codes, and the shared lists that it fills."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from simdlearn._core.threads import limit_threads
from simdlearn.manifold._embedding.problem import Affinities
from simdlearn.neighbors._search import coded, dense, equal_weights, make_space
from simdlearn.neighbors._search.panels import Panels
from simdlearn.neighbors._search.rowwise import encode, measure
from simdlearn.neighbors._search.space import Norm
from simdlearn.neighbors._search.visits import Lists

pytestmark = pytest.mark.usefixtures("quiet_blas")


def embeddings(n, p=130):
    """Sums of a few of many topics, of varied lengths, so that short rows are hubs."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, p))[rng.integers(300, size=(n, 3))].transpose(0, 2, 1) @ [2, 1, 1]
    return (X + rng.normal(size=(n, p))) * rng.uniform(0.7, 1, (n, 1))


def squares(A, B):
    return ((A * A).sum(axis=1)[:, None] + (B * B).sum(axis=1) - 2 * A @ B.T).clip(0)


def held(space, truth, labels, weigh):
    true = np.argpartition(truth, labels.shape[1])[:, : labels.shape[1]]
    weights = weigh(np.take_along_axis(truth, true, axis=1).astype(np.float32), space.units)
    return (weights * (true[:, :, None] == labels[:, None]).any(axis=2)).sum(axis=1).mean()


@pytest.fixture(autouse=True)
def small_data_takes_codes(monkeypatch):
    monkeypatch.setattr(dense, "MAX_EXACT_ENTRIES", 0)
    monkeypatch.setattr(coded, "CHUNK", 1024)


@given(n=st.integers(1, 70), p=st.integers(1, 900))
def test_codes_estimate_squared_distances(isa, n, p):
    rng = np.random.default_rng(p)
    X = (rng.normal(size=(n + 4, p)) * 10.0 ** rng.integers(-9, 9, (n + 4, 1))).astype(np.float32)
    X[:4] = 0  # then the rows whose sums come closest to overflowing
    X[1], X[2], X[3, :2] = 1, -1, 1
    codes, lengths = encode(X), np.square(X, dtype=float).sum(axis=1)
    found, scale = Panels(codes, Norm.CODED).distances(codes), lengths[:, None] + lengths
    assert (np.abs(found - cdist(X, X, "sqeuclidean")) <= 0.03 * scale).all()
    assert (found.diagonal() <= 1e-6 * lengths).all()
    np.testing.assert_array_equal(found, found.T)
    everyone = np.tile(np.arange(len(X), dtype=np.int32), (len(X), 1))
    assert (np.abs(measure(codes, codes, everyone, Norm.CODED) - found) <= 1e-6 * scale).all()


@settings(max_examples=15)
@given(n=st.integers(2, 300), k=st.integers(1, 40), mutual=st.booleans())
def test_lists_hold_the_first_nearest_however_often_they_are_offered(isa, n, k, mutual):
    X = np.random.default_rng(n).integers(3, size=(n, 4)).astype(np.float32)
    truth = cdist(X, X, "cityblock") + np.diag(np.full(n, np.inf if mutual else 0))
    lists = Lists(None if mutual else X, X, Norm.ABSOLUTE, k).visit_all().visit_all()
    k = min(k, n - mutual)
    np.testing.assert_array_equal(lists.limits(slice(k)), np.sort(truth)[:, :k])
    np.testing.assert_array_equal(lists.pop_labels()[:, :k], truth.argsort(kind="stable")[:, :k])


@pytest.mark.parametrize(("metric", "weigh"), [("cosine", Affinities((5,))), ("l2", equal_weights)])
def test_own_and_new_rows_keep_the_weight(metric, weigh):
    X, new = np.split(embeddings(7000), [6000])
    space, counts = make_space(X, metric), []
    space.report = counts.append
    labels, distances, _ = space.nearest(16, None, weigh).in_row_order()
    rows = space.rows.astype(float)
    truth = squares(rows[:1000], rows) + np.where(np.eye(1000, 6000), np.inf, 0)
    assert 0.99 <= held(space, truth, labels[:1000], weigh) < 0.9999
    assert (np.diff(np.sort(labels)) > 0).all() and sum(counts) == len(X)
    np.testing.assert_allclose(distances[:1000], np.take_along_axis(truth, labels[:1000], 1), 1e-5)

    labels = space.nearest(16, new, weigh).labels
    assert held(space, squares(space.prepare(new).astype(float), rows), labels, weigh) >= 0.99
    np.testing.assert_array_equal(space.nearest(16, new[70:73], weigh).labels, labels[70:73])
    np.testing.assert_array_equal(space.ranked(16, X[::7], weigh)[1][:, 0], np.arange(0, 6000, 7))
    assert "_cells" not in vars(space)


@pytest.mark.parametrize("weigh", [None, equal_weights])
def test_noise_is_searched_in_full_with_the_same_bits_on_any_threads(weigh):
    X = np.random.default_rng(0).normal(size=(2600, 130))
    with limit_threads(1):
        alone = make_space(X, "euclidean").ranked(9, None, weigh)
    space = make_space(X, "euclidean")
    np.testing.assert_array_equal(space.ranked(9, None, weigh), alone)
    truth = squares(X, X) + np.diag(np.full(2600, np.inf))
    assert held(space, truth, alone[1], equal_weights) >= (0.99 if weigh else 1 - 1e-9)


@pytest.mark.parametrize(("n_close", "spread"), [(40, 1e-4), (900, 1e-4), (900, 0), (3000, 0)])
def test_rows_that_codes_cannot_tell_apart(n_close, spread):
    X = embeddings(3000)
    X[:n_close] = X[0] + spread * np.random.default_rng(1).normal(size=(n_close, X.shape[1]))
    X[:n_close] += 10  # and no one else's neighbours
    X[-1] *= 1e6
    space, truth = make_space(X, "euclidean"), np.sort(cdist(X[:40], X))
    for asked, expected in (None, truth[:, 1:6]), (X[:40], truth[:, :5]):
        found = space.ranked(5, asked, equal_weights)[0][:40]
        np.testing.assert_allclose(found, expected, rtol=1e-2)
    assert ("_cells" in vars(space)) == (n_close * spread > 0.01)


def test_a_column_that_dwarfs_the_rest_is_left_to_float32():
    X = embeddings(3000)
    X[:, 0] = 1e4 * (np.arange(3000) % 3)
    space = make_space(X, "euclidean")
    truth = squares(X, X) + np.diag(np.full(3000, np.inf))
    assert held(space, truth, space.ranked(9, None, equal_weights)[1], equal_weights) >= 0.99
