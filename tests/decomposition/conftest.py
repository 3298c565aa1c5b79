import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import lapack

from simdlearn._matrix import scatter
from simdlearn.decomposition import _pca
from simdlearn.decomposition._solvers import axes as _solver
from simdlearn.decomposition._solvers import gram as _gram
from simdlearn.decomposition._solvers import routes as _routes

EPS = np.finfo(float).eps


def exact_svd(X):
    """X centred, its variances, and what rounding each entry in its last place could do to them.

    LAPACK's Jacobi SVD is accurate however the columns are scaled, which the usual SVD is not.
    """
    X = (X.toarray() if sparse.issparse(X) else np.asarray(X)).astype(float)
    (n, d), Z = X.shape, np.asfortranarray(X - X[0])  # whose columns are summed pairwise
    Z -= Z.mean(axis=0)
    Z -= Z.mean(axis=0)
    A = Z[1:] - Z[0] / (n**0.5 + 1)  # reflected, so that the row of the mean drops out
    tall = len(A) >= d
    pivots_rows = 0 if tall else 2
    values, U, V, work, _, failed = lapack.dgejsv(A if tall else A.T, pivots_rows, jobr=0, jobp=0)
    assert not failed
    variances = (values * (work[0] / work[1])) ** 2 / (n - 1)
    own = (A**2).sum(axis=0) @ (V if tall else U) ** 2 / (n - 1)
    real = variances > 1e-26 * own
    found = variances[real], 4 * EPS * np.sqrt(own[real]) * np.sqrt(variances[real])
    return Z, *(np.pad(part, (0, min(n, d) - real.sum())) for part in found)


def assert_is_pca(model, X, tolerance=None, exact=None):
    """Each variance is the SVD's to its own size, and belongs to its orthonormal component."""
    Z, variances, rounding = exact or exact_svd(X)
    single = model.explained_variance_.dtype == np.float32
    tolerance = tolerance or (1e-4 if single else 1e-6)
    V, k = model.components_.astype(float), model.n_components_
    allowed = np.maximum(tolerance * variances, rounding)[:k]
    assert (np.abs(model.explained_variance_ - variances[:k]) <= allowed).all()
    assert (np.diff(model.explained_variance_) <= 0).all()
    rank = np.count_nonzero(variances[:k])
    if rank:  # the scores are uncorrelated, and have those variances
        scores = Z @ V[:rank].T / np.sqrt(variances[:rank] * (len(Z) - 1))
        errors = np.abs(scores.T @ scores - np.eye(rank))
        assert (errors.diagonal() <= allowed[:rank] / variances[:rank]).all()
        assert errors.max() <= tolerance**0.5
    assert_allclose(V @ V.T, np.eye(k), atol=1e-6 if single else 1e-9)
    assert (V.max(axis=1) >= -V.min(axis=1)).all()
    total = variances.sum() or 1
    ratios = model.explained_variance_ratio_.astype(float)
    assert (np.abs(ratios - variances[:k] / total) <= allowed / total + 1e-37 * single).all()
    n_left = max(len(variances) - k, 1)
    noise, slack = variances[k:].sum() / n_left, rounding[k:].sum() / n_left
    assert_allclose(model.noise_variance_, noise, rtol=100 * tolerance, atol=slack)


@pytest.fixture
def is_pca():
    return assert_is_pca


@pytest.fixture
def oracle():
    return exact_svd


@pytest.fixture
def ran(monkeypatch):
    """The routes that gave a result, in order."""
    names = []

    def watch(module, function, name):
        original = getattr(module, function)

        def watched(*arguments):
            result = original(*arguments)
            if result is not None:
                names.append(name)
            return result

        monkeypatch.setattr(module, function, watched)

    watch(scatter, "_on_lattice", "lattice")
    watch(scatter, "_in_float32", "float32")
    watch(_gram, "leading_eigenpairs", "lanczos on gram")
    watch(_gram, "_rayleigh_ritz", "rayleigh-ritz")
    watch(_solver, "solve_gram", "gram")
    watch(_solver, "_from_short_lanczos", "short lanczos")
    watch(_solver, "_from_lanczos", "lanczos")
    watch(_solver, "_from_factor", "factor")
    return names


@pytest.fixture
def take_route(monkeypatch):
    """Send small problems down the routes that large ones take."""

    def take(name):
        monkeypatch.setattr(_pca, "SMALL_PROBLEM", 0)
        monkeypatch.setattr(_routes, "prefers_lanczos", lambda *_: name == "lanczos")
        monkeypatch.setattr(_routes, "steep_prefers_lanczos", lambda *_: name == "lanczos if steep")
        monkeypatch.setattr(_routes, "gram_prefers_lanczos", lambda *_: name == "lanczos on gram")
        dtype = np.float32 if name == "rough gram" else np.float64
        monkeypatch.setattr(_routes, "gram_dtype", lambda *_: dtype)
        return name

    return take


@pytest.fixture(params=["gram", "rough gram", "lanczos on gram", "lanczos", "lanczos if steep"])
def route(request, take_route):
    return take_route(request.param)


@pytest.fixture
def with_spectrum(rng):
    def make(n, d, deviations):
        """Centred data whose singular values over sqrt(n - 1) are `deviations`."""
        left = rng.normal(size=(n, len(deviations)))
        left = np.linalg.qr(left - left.mean(axis=0))[0]
        right = np.linalg.qr(rng.normal(size=(d, len(deviations))))[0]
        return (left * (np.asarray(deviations) * (n - 1) ** 0.5)) @ right.T

    return make
