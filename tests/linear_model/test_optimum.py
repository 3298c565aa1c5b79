"""Every route through the solver ends at the optimum."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from simdlearn import LogisticRegression

from .oracle import (
    assert_optimal,
    l1_violation,
    make_data,
    make_text,
    minimum,
    objective,
    sparse_minimum,
)

ROUTES = {
    "small": lambda: make_data(200, 5),
    "small softmax": lambda: load_iris(return_X_y=True),
    "exact Hessian": lambda: make_data(9000, 45),
    "sampled start": lambda: make_data(120_000, 6),
    "sampled softmax": lambda: make_data(30_000, 5, 3),
    "blocks": lambda: make_data(900, 40, 5),
    "diagonal": lambda: make_data(500, 450),
    "wide": lambda: make_data(40, 500),
    "wide softmax": lambda: make_data(30, 100, 3),
    "text": lambda: make_text(700, 500),
    "text softmax": lambda: make_text(500, 150, 3),
}


@pytest.mark.parametrize(
    ("route", "wanted", "unwanted"),
    [
        ("small", "small", "general"),
        ("small softmax", "small", "general"),
        ("exact Hessian", "Hessian", "small"),
        ("sampled start", "sample", "dual"),
        ("sampled softmax", "sample", "dual"),
        ("blocks", "blocks", "small"),
        ("diagonal", "diagonal", "wide"),
        ("wide", "wide", "general"),
        ("wide softmax", "wide", "dual"),
        ("text", "general", "dual"),
        ("text softmax", "general", "dual"),
    ],
)
def test_each_case_takes_its_route(routes, route, wanted, unwanted):
    LogisticRegression().fit(*ROUTES[route]())
    assert wanted in routes
    assert not routes & {unwanted, "sturdy"}


@pytest.mark.parametrize("scaling", [0.1, 10])
def test_liblinear_by_dual_ascent(routes, scaling):
    X, y = make_text(150, 1200)
    model = LogisticRegression(solver="liblinear", intercept_scaling=scaling).fit(X, y)
    assert routes == {"dual"}
    rows = np.linalg.qr(np.column_stack([X.toarray(), np.full(len(y), scaling)]).T)[1].T
    gap = objective(model, X, y) / minimum(rows, y, fit_intercept=False) - 1
    assert -1e-12 < gap <= model.optimality_gap_ <= 1e-6


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("C", "fit_intercept"), [(1, True), (1e-3, False), (1e3, True)])
def test_l2(route, C, fit_intercept):
    X, y = ROUTES[route]()
    model = LogisticRegression(C=C, fit_intercept=fit_intercept).fit(X, y)
    assert_optimal(model, X, y)
    assert model.loss_curve_.shape == (model.n_iter_[0],)
    assert model.loss_curve_[-1] == pytest.approx(objective(model, X, y) / len(y), rel=1e-9)
    if len(model.classes_) > 2:
        assert np.abs(model.coef_.sum(axis=0)).max() < 1e-9
        assert abs(model.intercept_.sum()) < 1e-9


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 1), (0.1, 0.5), (30, 1), (1, 0.05)])
def test_l1_and_elastic_net(route, C, l1_ratio):
    X, y = ROUTES[route]()
    tight = LogisticRegression(C=C, l1_ratio=l1_ratio, tol=1e-9).fit(X, y)
    assert l1_violation(tight, X, y) < 1e-5 * max(C * len(y) / l1_ratio, 1) ** 0.5
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
    assert objective(model, X, y) == pytest.approx(objective(tight, X, y), rel=1e-6)


def test_l1_gives_exact_zeros(routes):
    X, y = make_data(100, 2000)
    model = LogisticRegression(l1_ratio=1, C=0.2).fit(X, y)
    assert "working set" in routes
    assert 0 < np.count_nonzero(model.coef_) < 100
    assert not LogisticRegression(l1_ratio=1, C=1e-3).fit(X, y).coef_.any()


@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.parametrize("C", [1, 100])
def test_text_too_wide_for_a_hessian(n_classes, C):
    X, y = make_text(3000, 20_000, n_classes)
    model = LogisticRegression(C=C).fit(X, y)
    assert objective(model, X, y) == pytest.approx(sparse_minimum(model, X, y), rel=1e-6)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_text_with_twins_of_unlike_classes_takes_few_passes(isa, n_classes):
    X, y = make_text(1000, 5000, n_classes, words=40)
    X = sparse.vstack([X, X[:8], sparse.csr_array((6, 5000))], "csr")
    y = np.r_[y, (y[:8] + 1) % n_classes, np.arange(6) % 2]
    model = LogisticRegression(C=1e4).fit(X, y)
    assert model.n_iter_[0] == 1  # dual ascent finished by itself
    assert objective(model, X, y) == pytest.approx(sparse_minimum(model, X, y), rel=1e-6)


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
def test_unscaled_real_data(load):
    X, y = load(return_X_y=True)
    X, y = X[y < 4], y[y < 4]
    assert_optimal(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_no_penalty(n_classes):
    X, y = make_data(3000, 30, n_classes)
    assert_optimal(LogisticRegression(C=np.inf).fit(X, y), X, y)


@pytest.mark.parametrize("route", ["small", "exact Hessian", "wide", "text"])
@pytest.mark.parametrize("scaling", [0.1, 10])
def test_liblinear_penalises_the_intercept(route, scaling):
    X, y = ROUTES[route]()
    model = LogisticRegression(solver="liblinear", intercept_scaling=scaling).fit(X, y)
    dense = X.toarray() if sparse.issparse(X) else X
    best = minimum(np.column_stack([dense, np.full(len(y), scaling)]), y, fit_intercept=False)
    assert objective(model, X, y) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("route", ["small", "blocks", "diagonal", "text"])
def test_a_smaller_tol_is_closer(route):
    X, y = ROUTES[route]()
    best = minimum(X, y)
    gaps = [objective(LogisticRegression(tol=t).fit(X, y), X, y) / best - 1 for t in (0.3, 1e-3, 0)]
    assert gaps[0] > gaps[1] > gaps[2] - 1e-14
    assert gaps[2] < 1e-12


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_stopping_early_is_reported(route, l1_ratio):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = LogisticRegression(max_iter=1, l1_ratio=l1_ratio, tol=1e-8).fit(*ROUTES[route]())
    assert model.n_iter_[0] == 1


@pytest.mark.parametrize("route", ROUTES)
def test_warm_start_resumes(route):
    X, y = ROUTES[route]()
    model = LogisticRegression(warm_start=True).fit(X, y)
    first = model.loss_curve_[-1]
    assert len(model.fit(X, y).loss_curve_) == 0 or model.loss_curve_[0] <= first * (1 + 1e-12)
    assert_optimal(model.set_params(C=0.1).fit(X, y), X, y)


@pytest.mark.parametrize("route", ["exact Hessian", "sampled softmax", "text"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_same_bits_at_any_thread_count(route, l1_ratio):
    X, y = ROUTES[route]()
    fits = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads):
            fits.append(LogisticRegression(l1_ratio=l1_ratio).fit(X, y).coef_)
    np.testing.assert_array_equal(*fits)


@pytest.mark.parametrize("route", ["small", "small softmax", "exact Hessian"])
def test_l1_pulls_back_a_coefficient_whose_rows_are_saturated(route):
    X, y = ROUTES[route]()
    X = np.column_stack([X, np.arange(len(y)) == np.flatnonzero(y == 0)[0]])
    model = LogisticRegression(l1_ratio=1, C=100, warm_start=True).fit(X, y)
    best = objective(model, X, y)
    model.coef_[-1, -1] = -800  # its curvature is then exactly zero
    assert objective(model.fit(X, y), X, y) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_word_counts_with_stop_words_take_few_passes(isa, n_classes, fit_intercept):
    X, y = make_text(150, 1200, n_classes)
    stop_words = np.random.default_rng(0).poisson(30 / np.arange(1, 6), (150, 5))
    X = sparse.hstack([X.ceil(), stop_words], "csr")
    model = LogisticRegression(C=10, fit_intercept=fit_intercept).fit(X, y)
    assert model.n_iter_[0] == 1
    assert_optimal_in_row_span(model, X, y)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_text_with_a_timestamp_that_one_row_lacks(n_classes):
    X, y = make_text(60, 1000, n_classes)
    stamps = np.r_[0, 1.7e9 + 1e6 * np.random.default_rng(0).random(59)]
    X = sparse.hstack([X, stamps[:, None]], "csr")
    model = LogisticRegression().fit(X, y)
    rows = X.toarray()
    reduced = np.column_stack([np.linalg.qr(rows[:, :-1].T)[1].T, stamps])
    assert objective(model, X, y) == pytest.approx(minimum(reduced, y), rel=1e-6)


def test_the_intercept_of_a_light_class_of_text():
    X, y = make_text(12, 4000, 4, 101)
    y[:4] = range(4)
    model = LogisticRegression(C=1e4, class_weight={0: 1e-6}).fit(X, y)
    assert_optimal_in_row_span(model, X, y, np.where(y == 0, 1e-6, 1))


def assert_optimal_in_row_span(model, X, y, weights=None):
    best = minimum(np.linalg.qr(X.toarray().T)[1].T, y, model.C, weights, model.fit_intercept)
    reached = objective(model, X, y, 1.0 if weights is None else weights)
    assert reached == pytest.approx(best, rel=1e-6)
