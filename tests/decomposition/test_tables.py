"""PCA and IncrementalPCA on generated tables, against a Jacobi SVD."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from tables import make_table

from simdlearn import PCA, IncrementalPCA
from simdlearn._matrix import scatter

pytestmark = pytest.mark.usefixtures("quiet_blas")


def assert_whitens(model, X):
    """`transform` itself, in the dtypes that the model stores."""
    scores = model.transform(X).astype(float)
    squares = (scores**2).sum(axis=0) / (len(scores) - 1)
    assert_allclose(squares, model.explained_variance_ > 0, atol=1e-3)
    assert_allclose(scores.mean(axis=0), 0, atol=1e-3)


def test_default_fits(table_seed, oracle, is_pca):
    X, rng = make_table(table_seed).X, np.random.default_rng(table_seed)
    exact, (n, d) = oracle(X), X.shape
    k = int(rng.integers(1, min(n // 2, d, 12) + 1))
    for n_components in (None, k):
        model = PCA(n_components, whiten=True).fit(X)
        is_pca(model, X, exact=exact)
        assert_whitens(model, X)
    if exact[1][k:].any():  # the rows' mean squared distance under the model is known
        logs = np.log(exact[1][:k]).sum() + (d - k) * np.log(exact[1][k:].mean())
        expected = -(min(n, d) * (n - 1) / n + logs + d * np.log(2 * np.pi)) / 2
        assert_allclose(model.score(X), expected, atol=1e-3 * d)

    share = rng.choice([0.5, 0.95, 0.999999])
    model = PCA(share).fit(X)
    is_pca(model, X, exact=exact)
    assert model.n_components_ == np.sum(exact[1].cumsum() <= share * exact[1].sum()) + 1

    k = int(rng.choice([k, min(n // 2, d)]))
    model = IncrementalPCA(k, whiten=True)
    edges = np.unique([0, n, *rng.integers(k, n, rng.choice([1, 4, 30]))])
    for start, end in zip(edges, edges[1:], strict=False):
        model.partial_fit(X[start:end])
        if rng.random() < 2 / len(edges):
            model = pickle.loads(pickle.dumps(model))
    is_pca(model, X, exact=exact)
    assert_whitens(model, X)
    assert_allclose(model.var_, exact[0].var(axis=0), rtol=1e-6)


def test_routes_of_large_tables(table_seed, oracle, is_pca, take_route, monkeypatch):
    """With enough ordinary columns for Lanczos, as they are, standardised, or as small integers."""
    table, rng = make_table(table_seed, max_rows=300), np.random.default_rng(table_seed)
    X = table.values[:, np.argsort(-table.values.std(axis=0), kind="stable")[:40]]
    X = np.hstack([X, rng.poisson(rng.uniform(0, 2, 120), (len(X), 120))])
    if table_seed % 4 == 1:
        X = X / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    elif table_seed % 4 == 2:
        X = X.round().clip(-999, 999)
        monkeypatch.setattr(scatter, "LATTICE_WORK", 0)
    X = X.astype(table.X.dtype)
    exact, k = oracle(X), int(rng.integers(1, 13))
    X = sparse.csr_array(X) if sparse.issparse(table.X) else X
    for name in ("rough gram", "lanczos on gram", "lanczos", "lanczos if steep"):
        take_route(name)
        model = PCA(k, whiten=True).fit(X)
        is_pca(model, X, exact=exact)
        assert_whitens(model, X)

    take_route(rng.choice(["gram", "gram", "rough gram", "lanczos if steep"]))
    blocks = da.from_array(X, (X.shape[0] // 2 + 1, -1), asarray=False)
    with dask.config.set(scheduler="synchronous"):
        is_pca(PCA(rng.choice([k, k, None])).fit(blocks), X, exact=exact)
