import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from simdlearn import PCA, TSNE, LogisticRegression
from simdlearn._core.validation import check_matrix

X = np.random.default_rng(0).normal(size=(40, 4))
y = np.arange(40) % 2
ESTIMATORS = pytest.mark.parametrize("estimator", [PCA, TSNE, LogisticRegression])


@given(st.lists(st.lists(st.integers(0, 5), max_size=5), min_size=1, max_size=6))
def test_any_compressed_rows_become_canonical_and_stay_untouched(rows):
    indices = np.array(sum(rows, []), dtype=np.int32)
    indptr = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    given = sparse.csr_array((np.ones(len(indices)), indices.copy(), indptr), shape=(len(rows), 6))
    checked = check_matrix(given)
    np.testing.assert_array_equal(given.indices, indices)
    np.testing.assert_array_equal(checked.toarray(), given.toarray())
    assert all((np.diff(row) > 0).all() for row in np.split(checked.indices, checked.indptr[1:]))


@ESTIMATORS
@pytest.mark.parametrize("value", [-1, 10**6])
@pytest.mark.parametrize(
    ("form", "part"),
    [("csr", "indices"), ("csr", "indptr"), ("csc", "indices"), ("coo", "row"), ("bsr", "indices")],
)
def test_indices_outside_the_matrix(estimator, form, part, value):
    broken = sparse.csr_array(X).asformat(form)
    getattr(broken, part)[1] = value
    with pytest.raises(ValueError, match="corrupt"):
        estimator().fit(broken, y)


@ESTIMATORS
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (X[:, 0], "2D"),
        (X[:, :, None], "dim 3"),
        (X[:0], "0 sample"),
        (X[:, :0], "0 feature"),
        (X * 1j, "Complex"),
        (np.full(X.shape, "a"), "string"),
        (np.where(X > 2, np.nan, X), "NaN"),
        (np.where(X > 2, np.inf, X), "infinity"),
        (np.where(X > 2, None, X).tolist(), "NaN"),
        (np.ma.masked_greater(X, 2), "masked"),
        (np.zeros(X.shape, "datetime64[s]"), "real numbers"),
        (pd.DataFrame({"a": X[:, 0], "b": "text"}), "text"),
        (pd.DataFrame(X, dtype="Float64").mask(X > 2), "NaN"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_model(estimator, bad, message):
    model = estimator().fit(X, y)
    before = dict(vars(model))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(bad, y)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@ESTIMATORS
def test_reordered_columns_are_refused(estimator):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = estimator().fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        getattr(model, "transform" if hasattr(model, "transform") else "predict")(
            frame[list("bacd")]
        )


def test_equal_parameters_of_another_type_are_checked_again():
    PCA(n_components=1).fit(X)
    with pytest.raises(ValueError, match="n_components"):
        PCA(n_components=1.0).fit(X)


@ESTIMATORS
def test_numbered_columns_are_no_names(estimator):
    model = estimator().fit(pd.DataFrame(X), y)
    assert model.n_features_in_ == X.shape[1]
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(TypeError, match="string names"):
        model.fit(pd.DataFrame(X).rename(columns={0: "a"}), y)
