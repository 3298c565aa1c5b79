import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from simdlearn import TruncatedSVD
from simdlearn._matrix import scatter


@pytest.fixture
def is_svd(oracle):
    def check(model, X):
        X = (X.toarray() if sparse.issparse(X) else X).astype(float)
        tolerance = 1e-4 if model.singular_values_.dtype == np.float32 else 1e-6
        # X above its negative has mean zero, and twice X's Gram matrix.
        _, variances, rounding = oracle(np.vstack([X, -X]))
        V = model.components_.astype(float)
        squares, slack = (part[: len(V)] * (len(X) - 0.5) for part in (variances, rounding))
        allowed = np.maximum(tolerance * squares, slack)
        assert (np.abs(model.singular_values_.astype(float) ** 2 - squares) <= allowed).all()
        assert (np.abs(((X @ V.T) ** 2).sum(axis=0) - squares) <= allowed)[squares > 0].all()
        assert_allclose(V @ V.T, np.eye(len(V)), atol=tolerance / 100)
        assert (V.max(axis=1) >= -V.min(axis=1)).all()
        Z = X - X[0]
        explained, total = (Z @ V.T).var(axis=0)[squares > 0], Z.var(axis=0).sum() or 1
        assert_allclose(model.explained_variance_[squares > 0], explained, 10 * tolerance)
        assert_allclose(
            model.explained_variance_ratio_[squares > 0], explained / total, 10 * tolerance
        )

    return check


@pytest.mark.parametrize(
    ("container", "offset"), [(np.asarray, 1e4), (np.float32, 0.1), (sparse.csr_array, 1)]
)
@pytest.mark.parametrize("shape", [(260, 130), (130, 260)])
def test_every_route(route, is_svd, with_spectrum, shape, offset, container):
    X = container(with_spectrum(*shape, 0.9 ** np.arange(40)) + offset)
    is_svd(TruncatedSVD(5).fit(X), X)


@given(n=st.integers(1, 12), d=st.integers(1, 12), k=st.integers(1, 12), seed=st.integers(0, 99))
def test_small_tables_of_any_rank_and_scale(is_svd, n, d, k, seed):
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.choice([0.1, 3]), (n, d)) * 10.0 ** rng.choice([-5, 0, 0, 7], d)
    model = TruncatedSVD(min(k, d))
    scores = model.fit_transform(sparse.csc_array(X) if seed % 2 else X)
    is_svd(model, X)
    assert_allclose(scores, X @ model.components_.T, atol=1e-14 * X.max())
    assert scores.shape == (n, min(n, d, k))


@pytest.mark.parametrize("shape", [(100, 60), (60, 100)])
@pytest.mark.parametrize("unit", [1, 1 / 255])
def test_whole_numbers_are_not_centred_on_their_lattice(monkeypatch, is_svd, ran, shape, unit):
    monkeypatch.setattr(scatter, "LATTICE_WORK", 0)
    X = np.random.default_rng(0).integers(100, 256, shape) * unit
    model = TruncatedSVD(3).fit(X)
    assert ran == ["lattice", "gram"]
    is_svd(model, X)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_extreme_scales(rng, scale):
    X = rng.random((30, 6))
    plain, scaled = TruncatedSVD(3).fit(X), TruncatedSVD(3).fit(X * scale)
    assert_allclose(scaled.singular_values_, plain.singular_values_ * scale)
    assert_allclose(scaled.explained_variance_, plain.explained_variance_ * scale**2)
    assert_allclose(scaled.components_, plain.components_, atol=1e-12)


def test_float32_stays_float32_beside_a_huge_column(rng):
    X = (rng.normal(size=(50, 4)) + [1e9, 1e9, 0, 0]).astype(np.float32)
    model = TruncatedSVD(3).fit(X)
    scores = model.transform(X)
    assert scores.dtype == model.inverse_transform(scores).dtype == np.float32
    assert_allclose(np.linalg.norm(scores, axis=0), model.singular_values_, rtol=1e-4)


def test_refusals(rng):
    model = TruncatedSVD().fit(rng.random((9, 4)))
    for call, X, message in [
        (model.fit, np.ones((9, 1)), "must be <= n_features"),
        (model.fit, np.full((9, 3), np.nan), "NaN"),
        (model.transform, np.full((9, 4), np.inf), "infinity"),
        (model.inverse_transform, np.ones((9, 3)), "3 columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(X)
    assert model.n_features_in_ == 4
