"""The fused pass against NumPy, at shapes around every vector width and tile."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import log_softmax, softmax

from simdlearn import LogisticRegression
from simdlearn.linear_model._loss.loss import LocalLoss, Rows

from .oracle import all_scores, assert_optimal, cross_entropies, errors, make_data


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: np.pad(X, 3)[3:-3, 3:-3],
    lambda X: np.asfortranarray(X[:, ::-1])[:, ::-1],
    sparse.csr_array,
    wide_indices,
]


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([1, 2, 7, 8, 9, 31, 33, 255, 257, 1025, 4100]))
    p = draw(st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 31, 33, 70] + [2049] * (n < 40)))
    n_classes = draw(st.sampled_from([2, 2, 3, 4, 6, 8, 9, 17, 35]))
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < draw(st.sampled_from([0.05, 1])))
    X = X.astype(draw(st.sampled_from([np.float32, np.float64])))
    coef = rng.normal(size=(n_classes if n_classes > 2 else 1, p + 1))
    coef *= draw(st.sampled_from([0.1, 1, 1000]))
    return rng, X.astype(float), draw(st.sampled_from(LAYOUTS))(X), coef, n_classes


@given(cases(), st.booleans(), st.booleans())
def test_sums(isa, case, weighted, fit_intercept):
    rng, X, stored, coef, n_classes = case
    (n, p), K = X.shape, len(coef)
    y = rng.integers(n_classes, size=n, dtype=np.int32)
    s = rng.integers(3, size=n).astype(float) if weighted else np.ones(n)
    shift = np.zeros(p) if sparse.issparse(stored) else rng.normal(size=p)
    Z, coef = np.column_stack([X - shift, np.ones(n)]), coef[:, : p + fit_intercept]
    Z = Z[:, : p + fit_intercept]
    rows = Rows(y, s if weighted else None, np.ones(n_classes))
    loss = LocalLoss(stored, rows, shift, fit_intercept)

    P = softmax(all_scores(Z @ coef.T), axis=1)[:, -K:]
    r, h = s * errors(Z @ coef.T, y).T, s * (P * (1 - P)).T
    expected = (s @ cross_entropies(Z @ coef.T, y), r @ Z, h @ Z, h @ Z**2)
    for moments in (False, True):
        for found, wanted in zip(loss.evaluate(coef, moments), expected, strict=True):
            if moments or found is not None:
                np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-8)
    if coef.size < 200:
        mixed = (P[:, :, None] * Z[:, None]).reshape(n, -1)
        H = -(mixed.T * s) @ mixed
        for k, at in enumerate(np.arange(coef.size).reshape(coef.shape)):
            H[np.ix_(at, at)] = block = (Z.T * h[k]) @ Z
            np.testing.assert_allclose(loss.hessian(coef, n, False)[k], block, atol=1e-8)
        np.testing.assert_allclose(loss.hessian(coef, n, K > 1)[0], H, atol=1e-8)


@given(cases())
def test_rough_sums(isa, case):
    rng, X, stored, coef, n_classes = case
    y, s = rng.integers(n_classes, size=len(X), dtype=np.int32), rng.random(len(X))
    coef /= np.abs(coef).max() * len(coef[0]) ** 0.5
    shift = np.zeros(X.shape[1]) if sparse.issparse(stored) else X[0]
    loss = LocalLoss(stored, Rows(y, s, np.ones(n_classes)), shift, True)
    rough, exact = loss.evaluate(coef, True, rough=True), loss.evaluate(coef, True)
    for found, wanted in zip(rough, exact, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5 * len(X) ** 0.5)
    Z = np.column_stack([X - shift, np.ones(len(X))])
    np.testing.assert_allclose(exact.loss, s @ cross_entropies(Z @ coef.T, y), rtol=1e-12)


@given(cases(), st.booleans())
def test_predictions(isa, case, as_csc):
    _, X, stored, coef, n_classes = case
    stored = sparse.csc_array(stored) if as_csc else stored
    model = LogisticRegression()
    model.coef_, model.intercept_ = coef[:, :-1], coef[:, -1]
    model.classes_, model.n_features_in_ = np.arange(n_classes), X.shape[1]
    scores = X @ model.coef_.T + model.intercept_
    logs = log_softmax(all_scores(scores), axis=1)
    np.testing.assert_allclose(
        model.decision_function(stored).reshape(scores.shape), scores, atol=1e-8
    )
    np.testing.assert_allclose(model.predict_log_proba(stored), logs, atol=1e-8)
    np.testing.assert_allclose(model.predict_proba(stored), np.exp(logs), atol=1e-9)
    np.testing.assert_array_equal(model.predict(stored), logs.argmax(axis=1))


@given(st.integers(5, 200), st.integers(1, 34), st.integers(2, 4), st.sampled_from(LAYOUTS))
def test_small_fits(isa, n_rows, n_features, n_classes, layout):
    X, y = make_data(n_rows, n_features, n_classes)
    assert_optimal(LogisticRegression().fit(layout(X), y), X, y)


def test_a_sampled_hessian_is_close():
    X, y = make_data(50_000, 4, 3)
    loss = LocalLoss.of(X, Rows(y.astype(np.int32), None, np.bincount(y)), True, True)
    coef = np.arange(15.0).reshape(3, 5) % 4
    exact, sampled = loss.hessian(coef, len(y), True), loss.hessian(coef, 5000, True)
    assert 0 < np.abs(sampled - exact).max() < 0.06 * exact.max()
