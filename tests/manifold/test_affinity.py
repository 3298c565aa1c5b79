import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from simdlearn._core.progress import SILENT
from simdlearn.manifold._affinity import calibrate, symmetrize
from simdlearn.manifold._embedding.problem import Problem, Settings


def joint_probabilities(X, perplexities, metric="euclidean", method="auto"):
    settings = Settings(metric, None, method, "exact", 0.5)
    problem = Problem(X, settings, [perplexities], 2, np.zeros((X.shape[0], 2)), SILENT)
    P = sparse.csr_array(problem.forces_and_start(perplexities, True)[0].matrix()).toarray()
    places = slice(None) if problem.order is None else np.argsort(problem.order)
    return P[places][:, places] / (2 * len(P))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "chebyshev"])
@pytest.mark.parametrize("method", ["auto", "barnes_hut", "exact"])
def test_P_is_the_definition(isa, oracle, blobs, metric, method):
    X, _ = blobs(90)
    expected = oracle.joint(cdist(X, X, metric), 8, k=89 if method == "exact" else None)
    np.testing.assert_allclose(
        joint_probabilities(X, [8], metric, method), expected, rtol=2e-4, atol=1e-9
    )


def test_multiscale_averages_the_scales(oracle, blobs):
    X, _ = blobs(90)
    expected = np.mean([oracle.joint(cdist(X, X), scale, k=61) for scale in (4, 20)], axis=0)
    np.testing.assert_allclose(joint_probabilities(X, [4, 20]), expected, rtol=2e-4, atol=1e-9)


@given(k=st.integers(3, 70), share=st.floats(0.1, 0.95), scale=st.integers(-30, 30))
def test_search_reaches_the_perplexity(isa, oracle, k, share, scale):
    rows = (np.random.default_rng(k).lognormal(0, 3, (3, k)) * 10.0**scale).astype(np.float32)
    perplexity = 1 + share * (k - 1)
    expected = [oracle.conditional(row.astype(float), perplexity) for row in rows]
    calibrate(rows, [perplexity], False)
    np.testing.assert_allclose(rows, expected, rtol=1e-3, atol=1e-7)


def test_unreachable_perplexities_give_the_limits():
    inf = np.inf
    rows = np.array([[1, 1, 1, 1, 9], [1, 2, inf, inf, inf], [inf] * 5], dtype=np.float32)
    calibrate(rows, [3], False)
    np.testing.assert_array_equal(rows, [[0.25] * 4 + [0], [0.5, 0.5, 0, 0, 0], [0] * 5])


@given(n=st.integers(2, 600), k=st.integers(1, 40))
def test_symmetrize_adds_the_transpose(isa, n, k):
    rng, k = np.random.default_rng(n), min(k, n - 1)
    labels = np.argsort(rng.random((n, n)) + np.eye(n))[:, :k].astype(np.int32)
    p = rng.random((n, k), dtype=np.float32) * (rng.random((n, k)) < 0.9)
    expected = np.zeros((n, n), dtype=np.float32)
    np.put_along_axis(expected, labels, p, axis=1)
    start, column, sums = symmetrize(labels, p)
    P = sparse.csr_array((sums[: start[-1]], column[: start[-1]], start), shape=(n, n))
    np.testing.assert_array_equal(P.toarray(), expected + expected.T)
