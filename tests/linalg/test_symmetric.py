import numpy as np
import pytest
from numpy.testing import assert_allclose

from simdlearn._linalg import divided
from simdlearn._linalg.dimension import Wanted
from simdlearn._linalg.symmetric import leading_eigh
from simdlearn._linalg.tridiagonal import Tridiagonal

pytestmark = pytest.mark.usefixtures("quiet_blas")


def rotated(values, rng):
    Q = np.linalg.qr(rng.normal(size=(len(values), len(values))))[0]
    return (Q * values) @ Q.T


def wilkinson(n):
    """Tridiagonal, with pairs of eigenvalues that draw ever closer."""
    return np.diag(abs(np.arange(n) - n // 2.0)) + np.eye(n, k=1) + np.eye(n, k=-1)


MATRICES = {
    "indefinite": lambda n, rng: rotated(rng.normal(size=n), rng),
    "steep": lambda n, rng: rotated(np.geomspace(1e80, 1e60, n), rng),
    "repeated": lambda n, rng: rotated(rng.integers(0, 3, n), rng),
    "close": lambda n, rng: rotated(1 + 3e-11 * np.arange(n), rng),
    "diagonal": lambda n, rng: np.diag(rng.permutation(n) - n // 2.0),
    "zero": lambda n, rng: np.zeros((n, n)),
    "second difference": lambda n, rng: 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1),
    "Wilkinson": lambda n, rng: wilkinson(n),
}


@pytest.mark.parametrize("name", MATRICES)
def test_eigenpairs(isa, name, rng):
    for n in [1, 2, 23, 24, 25, 33, 47, 64, 129, 391]:
        A = MATRICES[name](n, rng)
        expected = np.linalg.eigvalsh(A)[::-1]
        tolerance = 3e-13 * abs(expected).max()
        for k in {n, n // 3 + 1}:
            values, vectors = leading_eigh(np.tril(A), Wanted(k))
            assert_allclose(values, expected[:k], rtol=0, atol=tolerance)
            assert abs(vectors @ A - values[:, None] * vectors).max() <= tolerance
            assert abs(vectors @ vectors.T - np.eye(k)).max() < 1e-12


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize(("n", "piece"), [(2, 1), (7, 1), (64, 2), (129, 20), (200, 100)])
def test_merged_pieces(name, n, piece, rng, monkeypatch):
    monkeypatch.setattr(divided, "LARGEST_PIECE", piece)
    A = MATRICES[name](n, rng)
    values, vectors = np.linalg.eigvalsh(A)[::-1], Tridiagonal(A).clustered_vectors(n)
    assert abs(vectors @ A - values[:, None] * vectors).max() <= 3e-14 * abs(values).max()
    assert abs(vectors @ vectors.T - np.eye(n)).max() < 3e-14
