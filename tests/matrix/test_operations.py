"""Every operation of every storage, against the same sum in plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from simdlearn._core.threads import limit_threads
from simdlearn._matrix import NotFiniteError, affine_map, as_matrix
from simdlearn._matrix.scatter import rotated_gram

pytestmark = pytest.mark.usefixtures("quiet_blas")

DTYPES = ["f8", "f4", "f2", "g", ">f8", ">f4", ">i2", "i1", "u1", "u2", "i4", "u4", "i8", "u8", "?"]
ROWS = [1, 2, 3, 4, 5, 7, 8, 9, 17, 127, 128, 129, 193, 481, 513, 1100]
COLUMNS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 24, 25, 47, 49, 97, 289, 385]


def unaligned(X):
    room = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    room[...] = X
    return room


def compressed(kind, index_dtype):
    def convert(X):
        plain = X.dtype.isnative and X.dtype.char != "e"
        X = kind(X if plain else X.astype(np.float64))
        X.indices, X.indptr = X.indices.astype(index_dtype), X.indptr.astype(index_dtype)
        return X

    return convert


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "reversed F": lambda X: np.asfortranarray(X[::-1])[::-1],
    "unaligned": unaligned,
    "csr": compressed(sparse.csr_array, np.int32),
    "csc": compressed(sparse.csc_array, np.int32),
    "csr64": compressed(sparse.csr_matrix, np.int64),
    "csc64": compressed(sparse.csc_matrix, np.int64),
}
MAIN_LAYOUTS = ["C", "F", "csr", "csc"]


@st.composite
def views(draw):
    """A Matrix, the float64 array that it stands for, and a generator."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n, d = rng.choice(ROWS), rng.choice(COLUMNS)
    X = rng.uniform(0, 9, (n, d)) * (rng.random((n, d)) < rng.choice([0.02, 0.5, 1]))
    X[:, 0] += rng.integers(2)
    X = X.astype(rng.choice(DTYPES) if rng.random() < 0.6 else "f8")
    shift = rng.normal(size=d) if rng.random() < 0.7 else None
    scale = rng.uniform(0.5, 2, d) if rng.random() < 0.5 else None
    Z = (X.astype(float) - (0 if shift is None else shift)) * (1 if scale is None else scale)
    return as_matrix(LAYOUTS[rng.choice(list(LAYOUTS))](X)).view(shift, scale), Z, rng


def assert_close(actual, expected, dtype=np.float64):
    tolerance = (1e-5 if dtype is np.float32 else 1e-13) * (np.abs(expected).max(initial=0) + 100)
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


@given(views())
def test_products(isa, case):
    matrix, Z, rng = case
    for view, array in [(matrix, Z), (matrix.T, Z.T)]:
        for dtype in (np.float64, np.float32):
            k = rng.choice([1, 2, 3, 4, 5, 8, 16, 17, 33, 50, 100, 200])
            B = rng.normal(size=(array.shape[1], k)).astype(dtype, order=rng.choice(["C", "F"]))
            offset = rng.normal(size=k)
            result = view.product(B, offset, dtype)
            assert result.dtype == dtype
            assert_close(result, array @ B + offset, dtype)
        B = rng.normal(size=(array.shape[1], 8))
        assert_close(view.normal_product(B), array.T @ (array @ B))
        assert_close(rotated_gram(view, B), (array @ B).T @ (array @ B))


@given(views())
def test_row_squares(isa, case):
    matrix, Z, _ = case
    assert_close(matrix.row_squares(), (Z**2).sum(axis=1))


@given(views())
def test_gram(isa, case):
    matrix, Z, rng = case
    rows = rng.integers(len(Z), size=rng.choice(ROWS))
    for dtype in (np.float64, np.float32):
        for picks, part in [(None, Z), (rows, Z[rows])]:
            weights = rng.random(len(part)) if rng.random() < 0.6 else None
            weighted = part if weights is None else part * weights[:, None]
            G, sums = matrix.gram(weights, picks, dtype)
            assert_close(G, weighted.T @ part, dtype)
            assert_close(sums / 10, weighted.sum(axis=0) / 10)
        assert_close(matrix.T.gram(dtype=dtype)[0], Z @ Z.T, dtype)


@given(views())
def test_moments(isa, case):
    matrix, _, rng = case
    X = (matrix.X.toarray() if sparse.issparse(matrix.X) else matrix.X).astype(float)
    for weights in (None, rng.random(len(X))):
        mean = np.average(X, axis=0, weights=weights)
        moments = matrix.moments(weights)
        assert_close(moments.mean, mean)
        assert_close(moments.deviation**2, np.average((X - mean) ** 2, axis=0, weights=weights))


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
def test_moments_of_extreme_columns(layout):
    noise = np.random.default_rng(0).integers(-99, 99, (500, 5)).astype(float)
    scales, means = np.array([1e200, 1e-200, 1, 0, 1]), np.array([0, 0, 1e12, 1.7e18, 0])
    weights = np.r_[0, np.ones(499)]
    X = noise * scales + means
    X[0, 4] = 1e300
    moments = as_matrix(LAYOUTS[layout](X)).moments(weights)
    assert_allclose(moments.deviation, noise[1:].std(axis=0) * scales, rtol=1e-12)
    assert_allclose(moments.mean, noise[1:].mean(axis=0) * scales + means, rtol=1e-12)


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("n, d", [(1, 11), (300, 11), (304, 11), (300, 2)])
def test_non_finite_values_are_noticed(isa, layout, bad, n, d):
    X = np.ones((n, d))
    X[-1, -1] = bad
    X = LAYOUTS[layout](X)
    matrix, B = as_matrix(X), np.zeros((d, 2), order="F")
    assert affine_map(X, B, None, None, np.float64) is None
    for operation in (matrix.moments, matrix.gram, lambda: matrix.T.product(np.zeros((n, 3)))):
        with pytest.raises(NotFiniteError):
            operation()


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize("shape", [(20_000, 30), (2500, 400), (150, 9000)])
def test_large_results_are_right_and_ignore_the_thread_count(layout, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.08)
    B, Y = rng.normal(size=(shape[1], 8)), rng.normal(size=(shape[0], 8))
    matrix = as_matrix(LAYOUTS[layout](X))
    tall, array = (matrix, X) if shape[0] > shape[1] else (matrix.T, X.T)

    def results():
        return matrix.product(B), matrix.T.product(Y), tall.gram()[0], matrix.moments().deviation

    with limit_threads(1):
        serial = results()
    expected = X @ B, X.T @ Y, array.T @ array, X.std(axis=0)
    for threaded, alone, exact in zip(results(), serial, expected, strict=True):
        assert_array_equal(threaded, alone)
        assert_close(threaded, exact)


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
def test_wrong_shapes_are_refused(layout):
    matrix = as_matrix(LAYOUTS[layout](np.ones((6, 4))))
    with pytest.raises(ValueError):
        matrix.product(np.ones((5, 2)))
    with pytest.raises(ValueError):
        matrix.view(np.ones(3)).product(np.ones((4, 2)))
    with pytest.raises(ValueError):
        matrix.moments(np.ones(5))
    with pytest.raises(IndexError):
        matrix.gram(rows=np.array([6]))


@pytest.mark.parametrize(("order", "dtype"), [("C", np.float64), ("F", np.float32)])
def test_large_products_span_several_tiles(isa, rng, order, dtype):
    """Under the portable kernels, BLAS computes these."""
    X, B = rng.normal(size=(601, 531)).astype(dtype, order), rng.normal(size=(531, 301))
    shift, weights = rng.normal(size=531), rng.random(601)
    matrix, Z = as_matrix(X).view(shift), X - shift
    result = matrix.product(B, B[0], dtype)
    assert_close(result, Z @ B + B[0], dtype)
    assert_close(matrix.T.product(Z[:, :70]), Z.T @ Z[:, :70])
    G, sums = matrix.gram(weights)
    assert_close(G, Z.T * weights @ Z)
    assert_close(sums, weights @ Z)
    with limit_threads(1):
        assert_array_equal(matrix.product(B, B[0], dtype), result)
        assert_array_equal(matrix.gram(weights)[0], G)
    X[-1, -1] = np.nan
    with pytest.raises(NotFiniteError):
        matrix.product(B, None, dtype)
