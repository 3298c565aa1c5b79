"""Cross-validation on blocks has the folds, scores and answer that it has in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import ShuffleSplit

from simdlearn import LogisticRegressionCV
from simdlearn._backends.dask.row_blocks import RowBlocks


@pytest.fixture(autouse=True)
def nothing_is_gathered(monkeypatch):
    monkeypatch.delattr(RowBlocks, "gather")


def search(**settings):
    usual = {"Cs": [0.01, 1], "cv": 2, "l1_ratios": [0], "scoring": "neg_log_loss", "tol": 1e-6}
    return LogisticRegressionCV(use_legacy_attributes=False, **usual | settings)


def assert_same(found, expected):
    assert found.C_ == expected.C_
    assert_allclose(found.scores_, expected.scores_, atol=1e-5)
    assert_allclose(found.coefs_paths_, expected.coefs_paths_, atol=1e-4)
    assert_allclose(found.coef_, expected.coef_, atol=1e-4)


@pytest.mark.parametrize(
    ("n_classes", "storage", "settings"),
    [
        (2, np.asarray, {"scoring": "roc_auc", "cv": ShuffleSplit(2, random_state=0)}),
        (2, sparse.csr_array, {"scoring": "accuracy", "l1_ratios": [1], "refit": False}),
        (3, sparse.csr_matrix, {"class_weight": "balanced"}),
    ],
)
def test_arrays(labelled, cut, n_classes, storage, settings):
    X, y = labelled(300, 4, n_classes)
    order, weights = np.argsort(y), np.arange(300) % 3  # so that some blocks hold one class
    X, y = storage(X[order]), np.array(["a", "b", "c"])[y[order]]
    found = search(**settings).fit(cut(X, 50, 50, 220, known=False), cut(y, 90), weights)
    assert_same(found, search(**settings).fit(X, y, weights))


def test_frames(labelled):
    X, y = labelled(300, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(label=y)
    lazy = dd.from_pandas(frame, npartitions=2)
    found = search().fit(lazy[list("abc")], lazy.label)
    assert found.feature_names_in_.tolist() == list("abc")
    assert_same(found, search().fit(X, y))


def test_rows_that_change_places_are_refused(labelled, cut):
    rng = np.random.default_rng(0)
    table = cut(np.column_stack(labelled(300, 3)), 100)
    table = table.map_blocks(lambda block: rng.permutation(block), meta=table._meta)
    with pytest.raises(ValueError, match="Persist it first"):
        search().fit(table[:, :3], table[:, 3])
