import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse


def exact_svd(X):
    """X, centred twice over, and its variances."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    Z = X.astype(float) - X[0].astype(float)
    Z -= Z.mean(axis=0)
    Z -= Z.mean(axis=0)
    singular_values = linalg.svdvals(Z)
    return Z, singular_values**2 / (len(Z) - 1)


def assert_is_pca(model, X, tolerance=None):
    """The variances are the SVD's, and the components are orthonormal and have them."""
    Z, variances = exact_svd(X)
    single = model.components_.dtype == np.float32
    tolerance = tolerance or (1e-4 if single else 1e-6)
    V, k = model.components_.astype(float), model.n_components_
    allowed = tolerance * np.maximum(variances[:k], 1e-8 * variances[0])
    assert (np.abs(model.explained_variance_ - variances[:k]) <= allowed).all()
    assert (np.diff(model.explained_variance_) <= 0).all()
    assert (np.abs((Z @ V.T).var(axis=0, ddof=1) - variances[:k]) <= allowed).all()
    assert_allclose(V @ V.T, np.eye(k), atol=1e-6 if single else 1e-9)
    assert (V.max(axis=1) >= -V.min(axis=1)).all()
    ratios = variances / (variances.sum() or 1)
    assert_allclose(model.explained_variance_ratio_, ratios[:k], rtol=tolerance, atol=1e-14)
    noise = variances[k:].mean() if k < len(variances) else 0
    assert_allclose(model.noise_variance_, noise, rtol=100 * tolerance, atol=1e-14 * variances[0])


@pytest.fixture
def is_pca():
    return assert_is_pca


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def with_spectrum(rng):
    def make(n, d, deviations):
        """Centred data whose singular values over sqrt(n - 1) are `deviations`."""
        left = rng.normal(size=(n, len(deviations)))
        left = np.linalg.qr(left - left.mean(axis=0))[0]
        right = np.linalg.qr(rng.normal(size=(d, len(deviations))))[0]
        return (left * (np.asarray(deviations) * (n - 1) ** 0.5)) @ right.T

    return make
