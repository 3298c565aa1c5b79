import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from simdlearn import dot

DTYPES = [np.float32, np.float64]
STEPS = st.sampled_from([1, 1, 2, -1, -3])


def assert_is_product(result, a, b):
    a_long, b_long = a.astype(np.longdouble), b.astype(np.longdouble)
    assert result.dtype == a.dtype
    bound = 4 * np.finfo(a.dtype).eps * (np.abs(a_long) @ np.abs(b_long))
    assert np.all(np.abs(result - a_long @ b_long) <= bound)


@pytest.mark.parametrize("dtype", DTYPES)
@given(n=st.integers(0, 200) | st.integers(32_700, 70_000), a_step=STEPS, b_step=STEPS)
def test_vectors_of_any_length_and_stride(isa, dtype, n, a_step, b_step):
    rng = np.random.default_rng(n)
    a, b = (rng.normal(size=n * abs(step)).astype(dtype)[::step] for step in (a_step, b_step))
    assert_is_product(dot(a, b), a, b)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", "CF")
@given(
    m=st.integers(0, 40) | st.just(4099),
    n=st.integers(0, 70),
    steps=st.tuples(STEPS, STEPS, STEPS),
)
def test_matrices_of_any_shape_and_stride(isa, dtype, order, m, n, steps):
    rng = np.random.default_rng(m + n)
    A = rng.normal(size=(m * abs(steps[0]), n * abs(steps[1]))).astype(dtype, order=order)
    A = A[:: steps[0], :: steps[1]]
    x = rng.normal(size=n * abs(steps[2])).astype(dtype)[:: steps[2]]
    assert dot(A, x).shape == (m,)
    assert_is_product(dot(A, x), A, x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1000, 300_000])
def test_as_accurate_as_numpy(isa, dtype, n):
    pairs = np.random.default_rng(0).random((30, 2, n)).astype(dtype)
    exact = np.array([np.sum(a.astype(np.longdouble) * b) for a, b in pairs])
    ours, numpys = (np.abs([f(a, b) for a, b in pairs] - exact).mean() for f in (dot, np.dot))
    assert ours <= max(numpys, np.spacing(dtype(exact.mean())) / 2)


def test_thread_count_does_not_change_the_bits():
    a, b = np.random.default_rng(0).normal(size=(2, 500_000))
    with threadpool_limits(1):
        serial = dot(a, b)
    with threadpool_limits(5):
        assert dot(a, b) == serial


@pytest.mark.parametrize("dtype", [">f8", ">f4", "f2", "i1", "u8", object])
def test_other_dtypes_and_lists(dtype):
    a = np.array([100, 2, 3], dtype=dtype)
    assert dot(a, a) == dot(a.tolist(), a) == 10013


def test_bad_input():
    with pytest.raises(ValueError, match=r"\(3,\) and \(2,\)"):
        dot(np.ones(3), np.ones(2))
    with pytest.raises(ValueError, match="shapes"):
        dot(1.0, 2.0)
    with pytest.raises(TypeError, match="real numbers"):
        dot([1j], [1])
