"""The check of a sparse matrix's indices, against the definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from simdlearn import PCA, LogisticRegression
from simdlearn._core.sparse_structure import check_compressed


@given(
    st.integers(0, 2**32),
    st.sampled_from([(1, 1), (3, 70), (40, 9), (50_000, 12)]),
    st.sampled_from([0.0, 0.03, 0.6]),
    st.sampled_from([np.int32, np.int64]),
    st.sampled_from(["indices", "indptr"]),
    st.sampled_from([-(2**31), -1, 0, 1, 5, 2**31 - 1]),
)
def test_one_changed_entry(isa, seed, shape, density, dtype, part, value):
    rng = np.random.default_rng(seed)
    X = sparse.random_array(shape, density=density, random_state=rng, format="csr")
    X.indices, X.indptr = X.indices.astype(dtype), X.indptr.astype(dtype)
    assert check_compressed(X, *shape, True)
    if len(entries := getattr(X, part)):
        entries[rng.integers(len(entries))] = value
    starts = X.indptr.astype(np.int64)
    sound = starts[0] == 0 and np.diff(starts).min() >= 0 and starts[-1] <= len(X.data)
    used = X.indices[: starts[-1]].astype(np.int64)
    for check_order in (False, True):
        if not (sound and ((used >= 0) & (used < shape[1])).all()):
            with pytest.raises(ValueError, match="corrupt"):
                check_compressed(X, *shape, check_order)
            continue
        cells = np.repeat(np.arange(shape[0]), np.diff(starts)) * shape[1] + used
        ready = len(used) == len(X.data) and (not check_order or (np.diff(cells) > 0).all())
        assert check_compressed(X, *shape, check_order) == ready


@pytest.mark.parametrize("n_rows", [1, 300])
@pytest.mark.parametrize("length", [1, 7, 60])
def test_products_take_unsorted_and_repeated_indices(isa, n_rows, length):
    rng = np.random.default_rng(0)
    size = n_rows * length
    parts = rng.normal(size=size), rng.integers(20, size=size), np.arange(0, size + 1, length)
    X, train = sparse.csr_array(parts, (n_rows, 20)), rng.normal(size=(60, 20))
    methods = [LogisticRegression().fit(train, np.arange(60) % k).predict_proba for k in (2, 3)]
    for method in (*methods, PCA(5).fit(train).transform):
        np.testing.assert_allclose(method(X), method(X.toarray()), atol=1e-12)
