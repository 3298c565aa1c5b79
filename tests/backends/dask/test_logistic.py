"""A fit to blocks reaches the objective of a tight fit in memory, which has its own oracle."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError
from sklearn.utils.class_weight import compute_sample_weight

from simdlearn import LogisticRegression
from simdlearn._backends.dask.row_blocks import RowBlocks


def objective(model, X, y, weights):
    W, b = model.coef_.astype(float), model.intercept_.astype(float)
    scores = X @ W.T + b
    scores = np.column_stack([0 * scores, scores]) if len(W) == 1 else scores
    own = scores[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    W = np.append(W, b) if model.solver == "liblinear" else W
    penalty = (1 - model.l1_ratio) * (W**2).sum() / 2 + model.l1_ratio * abs(W).sum()
    return (weights * (logsumexp(scores, axis=1) - own)).sum() + penalty / model.C


def assert_optimal(model, X, y, weights=None, by_class=1.0):
    best = clone(model).set_params(tol=1e-6).fit(X, y, weights)
    assert_array_equal(model.classes_, best.classes_)
    assert (model.coef_.dtype, model.classes_.dtype) == (best.coef_.dtype, best.classes_.dtype)
    weights = by_class * (1.0 if weights is None else weights)
    assert objective(model, X, y, weights) == pytest.approx(objective(best, X, y, weights), 1e-6)


def text(n_rows, n_features, n_classes=2):
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(n_rows), 15), (n_features * rng.random(15 * n_rows) ** 3)
    X = sparse.csr_array(
        (rng.random(15 * n_rows), (places[0], places[1].astype(int))), (n_rows, n_features)
    )
    scores = X @ rng.normal(size=(n_features, n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.mark.parametrize("n_rows", [300, 6000])  # without and with a start from a sample
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 1, "C": 0.02}, {"l1_ratio": 0.5}, {"C": np.inf}, {"fit_intercept": False}],
    ids=str,
)
def test_penalties(labelled, cut, n_rows, n_classes, options):
    X, y = labelled(n_rows, 8, n_classes)
    model = LogisticRegression(**options).fit(cut(X, 1, 90, 90, 200), cut(y, 0, 150, 151))
    assert_optimal(model, X, y)


def test_liblinear_and_gradient_descent(labelled, cut):
    X, y = labelled(2000, 5)
    blocks = cut(X + 1, 700)
    assert_optimal(LogisticRegression(solver="liblinear", C=0.01).fit(blocks, y), X + 1, y)
    model = LogisticRegression(solver="gd", max_iter=5)
    with pytest.warns(ConvergenceWarning):
        assert_allclose(clone(model).fit(blocks, y).coef_, model.fit(X + 1, y).coef_, 1e-12)


@settings(max_examples=25)
@given(st.data(), st.booleans(), st.booleans(), st.sampled_from([np.asarray, sparse.csr_array]))
def test_any_cuts(labelled, cut, data, x_known, y_known, storage):
    X, y = labelled(70, 3, 3)
    weights = np.arange(70.0) % 4
    edges = [sorted(data.draw(st.lists(st.integers(0, 70), max_size=10))) for _ in range(3)]
    blocks = cut(storage(X), *edges[0], known=x_known)
    others = cut(y, *edges[1], known=y_known), cut(weights, *edges[2])
    model = LogisticRegression().fit(blocks, *others)
    assert_optimal(model, X, y, weights)
    assert_array_equal(model.predict(blocks).compute(), model.predict(X))
    assert model.score(blocks, *others) == pytest.approx(model.score(X, y, weights))


def test_unknown_chunks_that_differ_only_in_size(labelled, cut):
    X, y = labelled(500, 4)
    model = LogisticRegression().fit(cut(X, 100, known=False), cut(y, 400, known=False))
    assert_optimal(model, X, y)


def test_chunked_columns_and_masks(labelled):
    X, y = labelled(900, 7)
    blocks, keep = da.from_array(X, (200, 3)), X[:, 0] > -1
    model = LogisticRegression().fit(blocks[blocks[:, 0] > -1], y[keep].tolist())
    assert_optimal(model, X[keep], y[keep])


@pytest.mark.parametrize("names", [["b", "a", "c"], [2**60, 2**60 + 1, 5], [2.0, -1.0, 9.0]])
def test_each_block_holds_one_class(labelled, cut, names):
    X, y = labelled(3000, 5, 3)
    order = np.argsort(y)
    X, y, edges = X[order], np.array(names)[y[order]], np.bincount(y).cumsum()[:2]
    model = LogisticRegression().fit(cut(X, *edges), cut(y, *edges))
    assert_optimal(model, X, y)
    assert model.predict(cut(X, *edges)).dtype == y.dtype


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 2: 0.1}])
def test_weights(labelled, cut, class_weight):
    X, y = labelled(4000, 5, 3)
    weights = np.random.default_rng(1).random(4000) ** 4
    weights[:1000], X[:1000] = 0, 1e30
    model = LogisticRegression(class_weight=class_weight)
    model.fit(cut(X, 800, 3000), y, cut(weights, 2222))
    X, y, weights = X[1000:], y[1000:], weights[1000:]
    by_class = compute_sample_weight(class_weight, y)
    if class_weight == "balanced":
        by_class = (weights.sum() / 3 / np.bincount(y, weights))[y]
    assert_optimal(model, X, y, weights, by_class)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_hard_columns(labelled, cut, storage):
    X, y = labelled(5000, 7)
    X *= [1e-6, 1, 1e9, 0, 1e5, 1, 1]
    X[:, 4] = np.sort(X[:, 4]) + 1.7e9  # a timestamp, so no two blocks have the same mean
    X[:, 5] = np.arange(5000) < 2
    X[77, 6] = 1e9
    assert_optimal(LogisticRegression().fit(cut(storage(X), 3, 2000), y), X, y)


def test_blocks_at_odd_addresses(labelled, cut, isa):
    X, y = labelled(1500, 11)
    moved = np.frombuffer(b"_" + X.tobytes(), offset=1).reshape(X.shape)
    assert_optimal(LogisticRegression().fit(cut(moved, 400), y), X, y)


def test_three_positives(labelled, cut):
    X, y = labelled(20_000, 4)[0], np.arange(20_000) < 3
    assert_optimal(LogisticRegression().fit(cut(X, 5000, 9000), y), X, y)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "?"])
def test_dtypes(labelled, cut, dtype):
    X, y = labelled(1500, 5)
    X = (X * 3).round().astype(dtype)
    assert_optimal(LogisticRegression().fit(cut(X, 400), y), X, y)


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (3, 0), (2, 1)])
def test_wide_sparse(cut, n_classes, l1_ratio):
    X, y = text(1500, 3000, n_classes)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(cut(X, 500, 500, 1100), y)
    assert_optimal(model, X, y)


def test_separable_classes_warn(labelled, cut):
    X = labelled(300, 3)[0]
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegression(C=np.inf).fit(cut(X, 100), X[:, 0] > 0)


@pytest.mark.parametrize("dtype", ["category", "string"])
def test_frames(labelled, dtype):
    X, y = labelled(900, 3)
    frame = pd.DataFrame(X, columns=list("abc")).astype({"b": "Float64"})
    frame["label"] = pd.Series(np.array(["no", "yes"])[y], dtype=dtype)
    frame["row"] = frame.index
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = (part[(part.row < 200) | (part.row > 500)] for part in (lazy, frame))
    columns = list("abc")
    model = LogisticRegression().fit(lazy[columns], lazy.label)
    best = LogisticRegression().fit(frame[columns], frame.label)
    assert_array_equal(model.feature_names_in_, columns)
    assert_allclose(model.coef_, best.coef_, atol=1e-3)
    assert_array_equal(model.predict(lazy[columns]).compute(), model.predict(frame[columns]))
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[list("cba")])


def test_rows_stay_paired_when_their_order_changes_at_each_pass(labelled):
    X, y = labelled(900, 3)
    frame = dd.from_pandas(pd.DataFrame(X).assign(label=y).rename(columns=str), npartitions=3)
    frame = frame.map_partitions(lambda part: part.sample(frac=1, ignore_index=True))
    frame = frame.shuffle("label", ignore_index=True)
    model = LogisticRegression().fit(frame[["0", "1", "2"]], frame.label)
    assert_optimal(model, X, y)


def test_passes_are_few_and_counted(labelled, counted):
    X, y = labelled(60_000, 20)
    blocks, reads = counted(da.from_array(X, (5000, 20)))
    model = LogisticRegression().fit(blocks, y)
    assert len(reads) == 12 * model.n_passes_ <= 12 * 6
    assert_optimal(model, X, y)
    assert b"dask" not in pickle.dumps(model)
    assert not hasattr(model.fit(X, y), "n_passes_")


def test_same_bits_on_threads(labelled):
    X, y = labelled(6000, 6, 3)
    blocks = da.from_array(X, (300, 6))
    expected = LogisticRegression().fit(blocks, y).coef_
    with dask.config.set(scheduler="threads"):
        assert_array_equal(LogisticRegression().fit(blocks, y).coef_, expected)


def test_warm_start_and_verbose(labelled, cut, capsys):
    X, y = labelled(500, 20)
    model = LogisticRegression(warm_start=True, verbose=1).fit(cut(X, 200), y)
    assert "iteration 1" in capsys.readouterr().out
    cold = model.n_passes_
    assert model.fit(cut(X, 200), y).n_passes_ < cold


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
def test_predictions_are_lazy(labelled, cut, counted, n_classes, method):
    X, y = labelled(400, 4, n_classes)
    X = X.astype(np.float32)
    model = LogisticRegression().fit(X, y)
    blocks, reads = counted(cut(X, 100, 100, 250))
    expected, lazy = getattr(model, method)(X), getattr(model, method)(blocks)
    model.fit(-X, y)
    assert not reads
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_allclose(lazy[:50].compute(), expected[:50], 1e-6)
    assert len(reads) == 1
    assert_allclose(lazy.compute(), expected, 1e-6)


def test_bad_input_leaves_the_model_as_it_was(labelled, cut):
    X, y = labelled(400, 3)
    blocks, model = cut(X, 150), LogisticRegression().fit(X, y)
    before = pickle.dumps(model)
    late = np.arange(400) == 333
    for message, *arguments in [
        ("NaN", cut(np.where(late[:, None], np.nan, X), 150), y),
        ("infinity", cut(np.where(late[:, None], np.inf, X), 150), y),
        ("NaN", blocks, cut(np.where(late, np.nan, y), 99)),
        ("Unknown label type", blocks, cut(X[:, 0], 99)),
        ("only one class", blocks, 0 * y),
        ("inconsistent numbers", blocks, y[1:]),
        ("inconsistent numbers", cut(X, 150, known=False), cut(y[1:], 150, known=False)),
        ("inconsistent numbers", blocks, y, np.ones(5)),
        ("requires y", blocks, None),
        ("1d array", blocks, blocks),
        ("Negative", blocks, y, cut(-1.0 * late, 99)),
        ("non-zero", blocks, y, 0.0),
        ("1D array or scalar", blocks, y, blocks),
        ("Expected 2D", blocks[:, 0], y),
        ("Expected a 2D", dask.delayed(X), y),
        ("0 samples", cut(X[:0], 0), y[:0]),
        ("Complex", blocks * 1j, y),
        ("convert string", dd.from_pandas(pd.DataFrame({"a": ["x"] * 400}), 2), y),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
        assert pickle.dumps(model) == before
    with pytest.raises(ValueError, match="2 features"):
        model.predict(blocks[:, :2])
    with pytest.raises(NotFittedError):
        LogisticRegression().predict(blocks)
    with pytest.warns(DataConversionWarning):
        assert_optimal(model.fit(blocks, cut(y[:, None], 99)), X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_summary_stays_on_the_blocks(labelled, cut, monkeypatch, n_classes, class_weight):
    monkeypatch.delattr(RowBlocks, "gather")
    X, y = labelled(600, 4, n_classes)
    counts = np.arange(600) % 3
    model = LogisticRegression(C=np.inf, class_weight=class_weight).fit(X, y, counts)
    found, expected = model.summary(cut(X, 170), cut(y, 90), counts), model.summary(X, y, counts)
    np.testing.assert_allclose(found.std_err, expected.std_err)
    assert (found.title, found.notes) == (expected.title, expected.notes)
    options = {"cov_type": "HC1", "marginal_effects": class_weight is None}
    groups = (np.arange(600) % 47).astype(str)
    for lazy, plain in (None, None), (cut(groups, 333), groups), (groups.tolist(), groups):
        found = model.summary(cut(X, 170), y, counts, groups=lazy, **options)
        expected = model.summary(X, y, counts, groups=plain, **options)
        np.testing.assert_allclose(found.cov, expected.cov)
        assert str(found.marginal_effects) == str(expected.marginal_effects)
    with pytest.raises(ValueError, match="fitted to"):
        model.summary(cut(X, 170), y + 1)
