"""Float64 t-SNE from the definitions, as the oracle for the tests in this folder."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import entr, softmax
from sklearn.neighbors import NearestNeighbors


class Oracle:
    @staticmethod
    def conditional(squared, perplexity):
        """p(j|i) for one row of squared distances."""
        gaps = (squared - squared.min()) / np.ptp(squared)

        def p(log_beta):
            return softmax(-np.exp(log_beta) * gaps)

        return p(brentq(lambda t: entr(p(t)).sum() - np.log(perplexity), -40, 80, xtol=1e-12))

    @classmethod
    def joint(cls, distances, perplexity, k=None):
        n = len(distances)
        P = np.zeros((n, n))
        for i, row in enumerate(distances + np.diag(np.full(n, np.inf))):
            near = np.argsort(row, kind="stable")[: k or min(n - 1, int(3 * perplexity + 1))]
            P[i, near] = cls.conditional(row[near] ** 2, perplexity)
        return (P + P.T) / (2 * n)

    @staticmethod
    def weights(Y, dof):
        w = (1 + cdist(Y, Y, "sqeuclidean") / dof) ** (-(dof + 1) / 2)
        np.fill_diagonal(w, 0)
        return w

    @classmethod
    def kl(cls, P, Y, dof=1):
        w, edges = cls.weights(Y, dof), P > 0
        return P[edges] @ np.log(P[edges] * w.sum() / w[edges])

    @classmethod
    def repulsion(cls, Y, dof):
        Y, w = Y.astype(float), cls.weights(Y, dof)
        push = w / (dof + cdist(Y, Y, "sqeuclidean"))
        return push.sum(axis=1)[:, None] * Y - push @ Y, w.sum()

    @staticmethod
    def recall(X, Y):
        """The share of each row's ten nearest others that are also its ten nearest in the map."""
        true, found = (NearestNeighbors(n_neighbors=10).fit(A).kneighbors()[1] for A in (X, Y))
        return (true[:, :, None] == found[:, None]).any(axis=2).mean()

    @staticmethod
    def purity(Y, labels):
        """The share of points whose nearest other point has their label."""
        distances = cdist(Y, Y) + np.diag(np.full(len(Y), np.inf))
        return np.mean(labels[distances.argmin(axis=1)] == labels)


@pytest.fixture(scope="session")
def oracle():
    return Oracle
