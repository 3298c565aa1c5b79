"""Every route gives the SVD of the centred data, on ordinary and on hard inputs."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from simdlearn import PCA
from simdlearn._core.threads import limit_threads
from simdlearn._linalg import krylov as _krylov
from simdlearn._matrix import DenseMatrix
from simdlearn._matrix.scatter import column_scatter
from simdlearn.decomposition import _pca
from simdlearn.decomposition._solvers import gram as _gram
from simdlearn.decomposition._solvers import routes as _routes
from simdlearn.decomposition._solvers.axes import principal_axes, top_scores

pytestmark = pytest.mark.usefixtures("quiet_blas")

STORAGES = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]


@pytest.fixture(params=[(400, 150), (150, 400)], ids=["tall", "wide"])
def shape(request):
    return request.param


@given(st.integers(0, 10**6))
def test_any_small_shape(isa, is_pca, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([2, 3, 8, 17, 33, 70, 260]), rng.choice([1, 2, 7, 16, 33, 49, 70, 130])
    X = rng.normal(3, 1, (n, d)) * (rng.random((n, d)) < rng.choice([0.03, 0.5, 1])) * rng.random(d)
    X = X.astype(rng.choice(["f8", "f8", "f4", "i2"]))
    k = rng.choice([None, rng.integers(min(n, d) + 1), 0.8])
    is_pca(PCA(k).fit(STORAGES[rng.integers(4)](X)), X)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("k", [1, 12, 0.2])
def test_flat_spectrum(route, shape, storage, k, rng, is_pca):
    X = rng.normal(1, 1, shape) * (rng.random(shape) < 0.1)
    model = PCA(k)
    scores = model.fit_transform(storage(X))
    is_pca(model, X)
    assert_array_equal(scores, model.transform(storage(X)))
    assert_array_equal(model.components_, PCA(k).fit(storage(X)).components_)
    if k == 0.2:
        shares = model.explained_variance_ratio_.cumsum()
        assert shares[-2] <= k < shares[-1]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("kind", ["all + 1e8", "timestamp", "constant", "float32 year"])
def test_large_mean(route, shape, storage, kind, rng, is_pca):
    X = rng.normal(size=shape) * (rng.random(shape) < 0.05)
    if kind == "all + 1e8":
        X += 1e8
    elif kind == "timestamp":
        X[:, 3] = 1.7e9 + rng.integers(0, 3, len(X))
    else:
        X[:, 3] = 1.7e18 if kind == "constant" else 2024
    X = X.astype(np.float32) if kind == "float32 year" else X
    is_pca(PCA(5).fit(storage(X)), X)


def test_many_float32_rows_around_100(rng, is_pca):
    X = rng.normal(100, [0.01, 0.1, 1, 0.03], (500_000, 4)).astype(np.float32)
    is_pca(PCA().fit(X), X, 1e-6)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n, d", [(500, 16), (400, 150), (50, 52), (40, 200)])
def test_column_scales_from_a_millionth_to_a_billion(storage, n, d, rng, is_pca):
    X = rng.normal(size=(n, d)) @ (np.eye(d) + 0.3 * rng.normal(size=(d, d)) / d**0.5)
    X *= rng.permutation(np.logspace(-6, 9, d))
    k = min(n - 1, d)
    model = PCA(k, whiten=True).fit(storage(X))
    is_pca(model, X)
    assert_allclose(model.transform(storage(X)).var(axis=0, ddof=1), 1, rtol=1e-3)


def timestamps(rng, n):
    return np.round((1.7e9 + 3e7 * rng.random(n)) * 1e9)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["1e9", "1e60", "nanoseconds", "three units", "shared code"])
def test_huge_columns_do_not_drown_the_others(route, shape, storage, kind, rng, is_pca, ran):
    X, stamps = rng.normal(size=shape) * (rng.random(shape) < 0.3), timestamps(rng, shape[0])
    if kind == "shared code":
        X[::20, 7:9] = 999999999
    elif kind == "three units":
        X[:, 7:10] = np.column_stack([rng.permutation(stamps) / u for u in (1, 1e6, 1e9)])
    else:
        X[:, 7] = stamps if kind == "nanoseconds" else X[:, 7] * float(kind)
    is_pca(PCA(6).fit(storage(X)), X)
    assert ran[-1] == ("lanczos" if route in ("lanczos", "lanczos if steep") else "factor")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_huge_column_given_twice(route, shape, storage, rng, oracle):
    X = rng.normal(size=shape)
    X[:, 7] = timestamps(rng, len(X))
    model = PCA(5).fit(storage(np.column_stack([X, X[:, 7]])))
    assert_allclose(model.explained_variance_, oracle(X)[1][:5] * [2, 1, 1, 1, 1], rtol=1e-6)


def test_the_route_asked_for_runs(route, shape, with_spectrum, is_pca, ran):
    X = with_spectrum(*shape, np.r_[30, 8, 7, 6, 5, np.linspace(2, 1, 135)])
    is_pca(PCA(5).fit(X), X)
    expected = {
        "rough gram": ["float32", "rayleigh-ritz", "gram"],
        "lanczos on gram": ["lanczos on gram", "gram"],
        "lanczos": ["lanczos" if shape[0] > shape[1] else "short lanczos"],
    }
    assert ran == expected.get(route, ["gram"])


@pytest.mark.parametrize("solver", [(_gram, "leading_eigh"), (_krylov, "_run")])
def test_a_wrong_pair_is_caught_by_its_residual(route, shape, solver, rng, is_pca, monkeypatch):
    solve = getattr(*solver)

    def spoiled(*arguments):
        values, vectors = solve(*arguments)
        return np.r_[values[:-1], values[-1] * (1 - 1e-5)], vectors

    monkeypatch.setattr(*solver, spoiled)
    X = rng.normal(size=shape)
    is_pca(PCA(4).fit(X), X)


@pytest.mark.parametrize(
    "n, d, kind, k, expected",
    [
        (300, 20, "noise", None, ["gram"]),
        (3000, 200, "counts", 5, ["lattice", "gram"]),
        (20_000, 160, "float32", 5, ["float32", "gram"]),
        (2000, 600, "noise", 20, ["float32", "rayleigh-ritz", "gram"]),
        (1500, 1000, "noise", 2, ["float32", "lanczos on gram", "rayleigh-ritz", "gram"]),
        (3000, 1200, "sparse", 10, ["lanczos"]),
        (1200, 3000, "sparse", 10, ["short lanczos"]),
        (3000, 400, "timestamp", 5, ["lanczos"]),
        (3000, 40, "timestamp", 5, ["factor"]),
    ],
)
def test_default_routes(n, d, kind, k, expected, rng, ran):
    X = rng.poisson(3, (n, d)) if kind == "counts" else rng.normal(size=(n, d))
    X = X * (rng.random((n, d)) < 0.01) if kind == "sparse" else X
    X = X.astype(np.float32) if kind == "float32" else X
    Z, skipped = X - X.mean(axis=0, dtype=float), int(kind == "timestamp")
    if skipped:  # the first component is that column, to 1e-30
        X[:, 0] = timestamps(rng, n)
        along = X[:, :1] - X[:, 0].mean()
        Z = Z[:, 1:] - along @ (along.T @ Z[:, 1:]) / (along**2).sum()
    found = PCA(k).fit(sparse.csr_array(X) if kind == "sparse" else X).explained_variance_[skipped:]
    exact = np.linalg.eigvalsh(Z.T @ Z if n > d else Z @ Z.T)[::-1] / (n - 1)
    assert_allclose(found, exact[: len(found)], rtol=1e-4 if kind == "float32" else 1e-6)
    assert ran == expected


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["units", "constant", "one-hot", "near copy"])
def test_all_components_of_a_steep_spectrum(storage, kind, rng, is_pca, ran):
    X = rng.normal(size=(600, 40)) * np.geomspace(1e5, 1e-4, 40)
    if kind == "constant":
        X[:, ::7] = 0
    elif kind == "one-hot":
        X = np.hstack([X[:, 5:25], *np.eye(6)[rng.integers(6, size=(3, len(X)))]])
    elif kind == "near copy":
        X[:, 3] = X[:, 4] + 1e-4 * rng.normal(size=len(X))
    is_pca(PCA().fit(storage(X)), X)
    assert ran[-1] == ("factor" if kind == "near copy" else "gram")


def test_a_zero_in_large_columns_does_not_hide_a_variance_of_small_ones(rng, oracle):
    X = rng.normal(size=(600, 5)) * [1e5, 1, 1e-3, 1e-3, 1e-11]
    X[:, 4] += X[:, 3]
    found = PCA().fit(np.column_stack([X, X[:, 0]])).explained_variance_
    assert_allclose(found, np.r_[oracle(X)[1] * [2, 1, 1, 1, 1], 0], rtol=1e-6)


@pytest.mark.parametrize("stage", [0, 1])
def test_a_wrong_pair_among_all_is_caught(stage, rng, is_pca, monkeypatch, ran):
    solve, sizes = _gram.descending_eigh, []

    def spoiled(A):
        values, vectors = solve(A)
        sizes.append(len(A))
        return values * (1 - 1e-5 * (len(sizes) == stage + 1)), vectors

    monkeypatch.setattr(_gram, "descending_eigh", spoiled)
    X = rng.normal(size=(300, 30)) * np.geomspace(1, 1e-5, 30)
    is_pca(PCA().fit(X), X)
    assert ran == ["factor"]


@pytest.mark.parametrize("size", [1, 1e-90])
@pytest.mark.parametrize("noise", [1e-4, 1e-7, 1e-10])
def test_faint_noise_is_measured(shape, size, noise, rng, is_pca, take_route, monkeypatch):
    take_route("lanczos")
    if noise > 1e-8:  # in one pass, and not a few columns at a time
        monkeypatch.setattr(_krylov, "MEASURED_COLUMNS", 0)
    X = rng.normal(size=(shape[0], 4)) @ rng.normal(size=(4, shape[1]))
    X = size * (X + rng.normal(0, noise, shape) + 3)
    is_pca(PCA(4).fit(X), X)


@pytest.mark.parametrize("smallest", [1e-2, 1e-5, 1e-11])
def test_fast_decay_whitens(route, shape, smallest, with_spectrum):
    deviations = np.geomspace(1, smallest, 12)
    X = with_spectrum(*shape, np.r_[deviations, smallest * np.geomspace(0.5, 0.01, 60)])
    model = PCA(12, whiten=True).fit(X)
    assert_allclose(
        model.explained_variance_, deviations**2, rtol=1e-6 if smallest > 1e-9 else 1e-4
    )
    assert_allclose(np.cov(model.transform(X).T), np.eye(12), atol=1e-3)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "dtype, factor", [("f8", 1e150), ("f8", 1e-150), ("f8", 1e250), ("f4", 1e18), ("f4", 1e-18)]
)
def test_extreme_sizes(route, shape, storage, dtype, factor, rng):
    X = (rng.normal(size=shape) * (rng.random(shape) < 0.1)).astype(dtype)
    plain, scaled = PCA(3, whiten=True).fit(X), PCA(3, whiten=True).fit(storage(X * factor))
    assert_allclose(scaled.singular_values_ / factor, plain.singular_values_, rtol=1e-5)
    assert_allclose(scaled.explained_variance_ratio_, plain.explained_variance_ratio_, rtol=1e-5)
    assert_allclose(scaled.transform(storage(X * factor)), plain.transform(X), atol=2e-3)
    if factor < 1e200:
        assert_allclose(
            scaled.explained_variance_, plain.explained_variance_ * factor**2, rtol=1e-5
        )


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rank", [0, 1, 4])
@pytest.mark.parametrize("k", [9, None])
def test_rank_deficient_data_gives_zeros(route, shape, storage, rank, k, rng, is_pca):
    X = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])) + 0.1
    model = PCA(k, whiten=True).fit(storage(X))
    is_pca(model, X)
    assert_array_equal(model.explained_variance_[rank:], 0)
    assert_array_equal(model.transform(X)[:, rank:], 0)
    assert np.isfinite(model.score(X))


def test_an_eigenvalue_repeated_more_often_than_the_block_is_wide(route, with_spectrum, is_pca):
    X = with_spectrum(500, 400, np.r_[np.full(19, 2.0), np.linspace(1.9, 0.1, 300)])
    is_pca(PCA(22).fit(X), X)


@pytest.mark.parametrize("kind", ["outlier", "sample all zero", "tiny", "sorted"])
def test_a_misleading_sample(route, kind, rng, is_pca):
    X = rng.normal(size=(1280, 60))
    unsampled = np.arange(len(X)) % 21 != 0
    if kind == "outlier":
        X[1] *= 1e30
    elif kind == "sorted":
        X += 1e3 * np.arange(len(X))[:, None]
    else:
        X = X * unsampled[:, None] * (1e-140 if kind == "tiny" else 1)
    is_pca(PCA(4).fit(X), X)


@pytest.mark.parametrize("n, d", [(9000, 50), (1100, 300), (100, 2500)])
@pytest.mark.parametrize("kind", ["uint8", "float", "/ 255", "float32 / 255", "fraction", "large"])
def test_integer_arithmetic(isa, n, d, kind, rng, is_pca, monkeypatch, ran):
    monkeypatch.setattr(_routes, "ROUGH_WORK", 0)
    monkeypatch.setattr(_pca, "SMALL_PROBLEM", 0)
    X = rng.integers(0, 256, (n, d), dtype=np.uint8)
    X = X if kind == "uint8" else X / 255 if "/" in kind else X.astype(float)
    X = X.astype(np.float32) if "float32" in kind else X
    if kind in ("fraction", "large"):  # one entry that the sample misses
        X[-2, -1] = 100.5 if kind == "fraction" else 70_000
    is_pca(PCA(5).fit(X), X)
    assert ("lattice" in ran) == (kind not in ("fraction", "large"))
    if n > d and kind in ("uint8", "float", "/ 255"):
        scatter, Z = column_scatter(DenseMatrix(X), np.float32), X - X.mean(axis=0)
        assert not scatter.rough
        assert_allclose(scatter.matrix / scatter.scale**2, Z.T @ Z, atol=1e-11 * (Z**2).sum() / d)


@pytest.mark.parametrize("kind", ["one-hot", "two values", "heavy tails"])
def test_float32_rounding_stays_within_its_estimate(isa, kind, rng):
    n, d = 40_000, 40
    X = {
        "one-hot": lambda: np.eye(d)[rng.integers(d, size=n)] * 0.7,
        "two values": lambda: rng.choice([-1, 1], (n, 1)) * rng.random(d),
        "heavy tails": lambda: rng.standard_t(1, (n, d)),
    }[kind]()
    rough, exact = (column_scatter(DenseMatrix(X), dtype) for dtype in (np.float32, np.float64))
    assert rough.rough
    errors = np.abs(rough.matrix - exact.matrix)
    assert (errors <= 2 * np.sqrt(np.outer(rough.noise, rough.noise))).all()


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_thread_count_does_not_change_a_bit(route, storage, rng):
    X = storage(rng.normal(size=(1500, 330)) * (rng.random((1500, 330)) < 0.2))
    with limit_threads(1):
        alone = PCA(10).fit_transform(X)
    assert_array_equal(PCA(10).fit_transform(X), alone)


def test_top_scores_at_a_loose_tolerance(route, shape, with_spectrum):
    X = with_spectrum(*shape, 1 / np.arange(1, 100))
    scores = top_scores(X, 2, 1e-2, np.float32)
    assert scores.dtype == np.float32
    assert_allclose(scores, PCA(2).fit_transform(X), atol=0.02)


class RowBlocksOnly(DenseMatrix):
    """Stands for distributed storage, which offers only sums over blocks of rows."""

    transposable = False

    def blocks(self):
        return [DenseMatrix(rows, self.shift, self.scale) for rows in np.array_split(self.X, 3)]

    def reduce(self, of_block, merge):
        return reduce(merge, map(of_block, self.blocks()))

    def normal_product(self, B):
        return sum(block.normal_product(B) for block in self.blocks())

    product = gram = None


def test_the_solver_needs_only_sums_over_blocks_of_rows(route, shape, with_spectrum):
    deviations = np.geomspace(1, 1e-40, 60)
    axes = principal_axes(RowBlocksOnly(with_spectrum(*shape, deviations) + 3), 10, 1e-6)
    variances = axes.squares / axes.scale**2 / (shape[0] - 1)
    assert_allclose(variances, deviations[:10] ** 2, rtol=1e-6)
