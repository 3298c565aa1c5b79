"""Default fits of generated tables, against brute force in float64."""

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from scipy.special import entr, softmax
from tables import make_table

from simdlearn import TSNE
from simdlearn.manifold._embedding.problem import Problem
from simdlearn.neighbors._search import make_space


def conditional(squared, perplexity):
    """Each row's p(j|i), by bisection, which also finds the limits where distances tie."""
    gaps = squared - squared.min(axis=1, keepdims=True)
    gaps /= np.where(gaps.any(axis=1), gaps.max(axis=1), 1)[:, None]
    log_beta = np.full((len(gaps), 1), 48.0)
    for step in 32 / 2.0 ** np.arange(22):
        p = softmax(-np.exp(log_beta) * gaps, axis=1)
        log_beta += np.where(entr(p).sum(axis=1, keepdims=True) > np.log(perplexity), step, -step)
    return p


def textbook_map(oracle, P, scores):
    """Exact gradient descent with gains, from the principal scores."""
    noise = 1e-6 * np.random.default_rng(0).normal(size=scores.shape)
    Y, velocity, gain = 1e-4 * scores + noise, 0, 1
    for exaggeration, momentum in [(12, 0.5)] * 150 + [(1, 0.8)] * 450:
        w = oracle.weights(Y, 1)
        strength = (exaggeration * P - w / w.sum()) * w
        gradient = strength.sum(axis=1)[:, None] * Y - strength @ Y
        gain = np.where(velocity * gradient < 0, gain + 0.2, np.maximum(gain * 0.8, 0.01))
        velocity = momentum * velocity - len(P) / exaggeration * gain * gradient
        Y = Y + velocity
    return Y


def fit_and_look_inside(monkeypatch, X, perplexity):
    """The model, and the neighbours and the P that it used, in the order of the rows."""
    seen = {}
    neighbors, forces_and_start = Problem._neighbors, Problem.forces_and_start

    def watch_neighbors(self, *arguments):
        found = neighbors(self, *arguments)
        seen["labels"] = found.in_row_order().labels.copy()
        return found

    def watch_forces(self, *arguments, **options):
        forces, start = forces_and_start(self, *arguments, **options)
        places = slice(None) if self.order is None else np.argsort(self.order)
        seen["P"] = sparse.csr_array(forces.matrix())[places][:, places].toarray()
        return forces, start

    monkeypatch.setattr(Problem, "_neighbors", watch_neighbors)
    monkeypatch.setattr(Problem, "forces_and_start", watch_forces)
    return TSNE(perplexity=perplexity).fit(X), seen["labels"], seen["P"].astype(float)


def assert_nearest(squared, labels):
    """Ties may fall either way, so compare the distances."""
    assert (np.diff(np.sort(labels)) > 0).all()
    found, k = np.take_along_axis(squared, labels, axis=1), labels.shape[1]
    np.testing.assert_allclose(np.sort(found), np.sort(np.partition(squared, k - 1)[:, :k]), 0.01)
    return found


def test_table(monkeypatch, quiet_blas, oracle, table_seed):
    # Past 700 rows the tree runs, and past 2,500 the cells.
    table = make_table(table_seed, 2900 if table_seed % 20 == 0 else 850)
    is_new = np.arange(len(table.values)) % 10 == 9
    values, new, n = table.values[~is_new], table.values[is_new], (~is_new).sum()
    perplexity = min(30, n / 4)
    model, labels, P = fit_and_look_inside(monkeypatch, table.X[~is_new], perplexity)
    Y = model.embedding_.astype(float)

    squared = cdist(values, values, "sqeuclidean") + np.diag(np.full(n, np.inf))
    found = assert_nearest(squared, labels)
    expected = np.zeros((n, n))
    np.put_along_axis(expected, labels, conditional(found, perplexity), axis=1)
    # Distances are float32, so a row whose nearest ones agree to five digits has a tie to break.
    nearest = np.sort(found)[:, [0, int(perplexity)]]
    clear = (nearest[:, 1] > nearest[:, 0] * (1 + 1e-5)) | (nearest[:, 1] == 0)
    assert np.abs(P - expected - expected.T)[clear][:, clear].sum(axis=1).max(initial=0) < 0.04
    assert P.sum() == pytest.approx(2 * n)

    P /= 2 * n
    kl = oracle.kl(P, Y)
    assert model.kl_divergence_ == pytest.approx(kl, rel=5e-3, abs=1e-3)
    centred = values - values.mean(axis=0)
    left, singular, _ = linalg.svd(centred, full_matrices=False, lapack_driver="gesvd")
    scores = left[:, :2] * singular[:2] / singular[0] * n**0.5
    rivals = [Y / 2, Y * 2, scores * 3, scores * 30]
    assert kl < min(oracle.kl(P, rival) for rival in rivals) + 0.02
    if n <= 150:
        assert kl < 1.1 * oracle.kl(P, textbook_map(oracle, P, scores)) + 0.04

    placed = model.transform(table.X[is_new])
    assert cdist(placed, Y).min(axis=1).max() <= 0.05 * np.ptp(Y, axis=0).max()
    to_new = cdist(new, values, "sqeuclidean")
    space = make_space(table.X[~is_new], "euclidean")
    assert_nearest(to_new, space.nearest(labels.shape[1], table.X[is_new]).labels)
