"""`optimality_gap_` is a real bound, and a fit warns exactly when it has none."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold

from simdlearn import LogisticRegression, LogisticRegressionCV
from simdlearn.linear_model._labelled import labelled_problem
from simdlearn.linear_model._solvers.objective import Progress, evaluate
from simdlearn.linear_model._solvers.proof import Prover

from .exact import true_gap
from .oracle import make_data, make_text


def assert_proved(model, X, y, weights=None):
    X = X.toarray() if sparse.issparse(X) else X
    assert true_gap(model, X, y, weights) <= model.optimality_gap_ <= 1e-6


def two_balances(n_rows, n_classes=2, n_levels=0):
    """Only the small payment between two large balances says anything."""
    causes, y = make_data(n_rows, 2, n_classes, signal=3)
    rng = np.random.default_rng(1)
    before = np.round(np.exp(12 + 2.5 * rng.normal(size=n_rows)), 2)
    X = np.column_stack([before, before - np.round(20 * causes[:, 0], 2), causes[:, 1]])
    if n_levels:
        X = sparse.csr_array(np.hstack([X, np.eye(n_levels)[rng.integers(n_levels, size=n_rows)]]))
    return X, y


@given(
    seed=st.integers(0, 1000),
    n_classes=st.sampled_from([2, 3]),
    l1_ratio=st.sampled_from([0, 0.5, 1]),
    C=st.sampled_from([0.01, 1, 1e4]),
    distance=st.sampled_from([1e-5, 1e-3, 1e-2]),
    way=st.sampled_from(["plain", "Hessian", "root"]),
)
def test_the_bound_holds_away_from_the_optimum(seed, n_classes, l1_ratio, C, distance, way):
    X, y = make_data(200, 4, n_classes, seed)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
    rng = np.random.default_rng(seed)
    model.coef_ *= 1 + distance * rng.normal(size=model.coef_.shape)
    model.intercept_ += distance * rng.normal(size=len(model.coef_)) / 3
    problem = labelled_problem(model, X, y, None, reset=True)
    penalty, coef = problem.penalty(C, l1_ratio), problem.start_from(model.coef_, model.intercept_)
    prover = Prover(problem.loss, penalty, 1e-3)
    prover.by_root, prover._looseness = way == "root", np.inf
    progress = Progress(evaluate(problem.loss, penalty, coef, True), 1, 0)
    prover.observe(progress)
    with np.errstate(all="ignore"):
        bound = (
            prover.certifier.plain_gap(progress.point)
            if way == "plain"
            else prover.attempt(progress, True)
        )
    gap = true_gap(model, X, y)
    assert gap <= bound
    if way != "plain" and distance < 1e-2:
        # An L1 term of strength 1 / C must also answer for the gradient's rounding.
        assert bound < 100 * gap + max(1e-9, 1e-12 * C * l1_ratio)


@pytest.mark.parametrize(
    "shape", [(300, 2, 0), (20_000, 2, 0), (2000, 3, 0), (1500, 2, 60)], ids=str
)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_two_balances(shape, l1_ratio):
    X, y = two_balances(*shape)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert_proved(model, X, y)


@pytest.mark.parametrize("seed", range(3))
def test_a_valley_beyond_the_normal_equations_is_proved_by_a_root(routes, seed):
    causes, y = make_data(3000, 3, 3, seed)
    start = np.round(1.7e12 + 1e10 * causes[:, 2])
    X = np.column_stack([start, start + np.round(1000 * causes[:, 0]), causes[:, 1]])
    X[::20, :2] = 0  # milliseconds, with missing ones
    assert_proved(LogisticRegression(C=np.inf).fit(X, y), X, y)
    assert "root" in routes


@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_every_fold_of_two_balances(n_rows):
    X, y = two_balances(n_rows)
    search = LogisticRegressionCV(Cs=[1e-3, 1], cv=3, use_legacy_attributes=False).fit(X, y)
    assert_proved(search, X, y)
    for (train, _), path in zip(StratifiedKFold(3).split(X, y), search.coefs_paths_, strict=True):
        for C, terms in zip(search.Cs_, path[0], strict=True):
            model = LogisticRegression(C=C)
            model.classes_, model.coef_, model.intercept_ = (
                search.classes_,
                terms[:, :-1],
                terms[:, -1],
            )
            assert true_gap(model, X[train], y[train]) < 1e-6


@pytest.mark.parametrize("n_classes", [2, 3])
def test_two_balances_in_blocks(n_classes):
    da = pytest.importorskip("dask.array")
    X, y = two_balances(6000, n_classes)
    assert_proved(LogisticRegression().fit(da.from_array(X, (2000, -1)), y), X, y)


def test_two_balances_beside_text():
    X, y = two_balances(200)
    X = sparse.hstack([X, make_text(200, 3000)[0]], "csr")
    assert_proved(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("value", [1e12, 1e20, 1e30, 1e100])
@pytest.mark.parametrize("agrees", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("n_rows", [300, 3000])
def test_one_huge_value(value, agrees, l1_ratio, n_rows):
    """If its row agrees with the others it drops out, and if not it pins its coefficient."""
    X, y = make_data(n_rows, 5)
    clean = LogisticRegression(l1_ratio=l1_ratio).fit(X[1:], y[1:])
    j = np.abs(clean.coef_).argmax()
    X[0, j], y[0] = value, (clean.coef_[0, j] > 0) == agrees
    if not agrees:
        clean.fit(X[1:] * (np.arange(5) != j), y[1:])
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    np.testing.assert_allclose(model.coef_, clean.coef_, atol=2e-3)
    assert model.optimality_gap_ <= 1e-6


def test_the_sturdy_route_takes_over_from_one_that_cannot_go_on(monkeypatch, routes):
    monkeypatch.setattr("simdlearn.linear_model._solvers.pursuit.LEAST_STEPS", 0)
    monkeypatch.setattr("simdlearn.linear_model._solvers.pursuit.STURDY_STEPS", 0)
    for data in make_data(3000, 40, 3), make_text(400, 500):
        for l1_ratio in 0, 1:
            routes.clear()
            assert_proved(LogisticRegression(l1_ratio=l1_ratio).fit(*data), *data)
            assert "sturdy" in routes


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_columns_that_agree_in_too_many_digits_give_a_warning(l1_ratio):
    causes, y = make_data(3000, 2, 3)
    large = np.round(1e12 * causes[:, 1])
    with pytest.warns(ConvergenceWarning, match="nearly all their digits"):
        LogisticRegression(l1_ratio=l1_ratio).fit(np.c_[large, large + causes[:, 0]], y)
    twice = np.c_[large, large, causes[:, 0]]
    assert_proved(LogisticRegression(l1_ratio=l1_ratio).fit(twice, y), twice, y)


def test_a_shared_code_for_missing_values_gives_no_warning():
    causes, y = make_data(20_000, 3)
    X = np.round(50 + 10 * causes)
    X[::20, :2] = 999_999_999
    assert_proved(LogisticRegression().fit(X, y), X, y)


def test_float32_is_stored_only_if_it_holds_the_answer():
    X, y = make_data(5000, 2)
    plain, stamped = X.astype(np.float32), (X * [900, 1] + [1.7e9, 0]).astype(np.float32)
    for data, dtype in (plain, np.float32), (stamped, np.float64):
        model = LogisticRegression().fit(data, y)
        assert model.coef_.dtype == model.intercept_.dtype == dtype
        assert_proved(model, data, y)


@pytest.mark.parametrize("n_rows", [200, 40_000])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("coding", ["dummy", "the others", "all levels"])
def test_partial_separation_warns(n_rows, n_classes, coding):
    X, y = make_data(n_rows, 3, n_classes)

    def with_dummy(rows):
        dummy = np.isin(np.arange(n_rows), rows)
        columns = {"dummy": [dummy], "the others": [~dummy], "all levels": [dummy, ~dummy]}
        return np.column_stack([X, *columns[coding]])

    with pytest.warns(ConvergenceWarning, match="no optimum exists"):
        model = LogisticRegression(C=np.inf).fit(with_dummy(np.flatnonzero(y)[:5]), y)
    assert model.optimality_gap_ == np.inf
    mixed = with_dummy(range(n_classes))
    assert_proved(model.fit(mixed, y), mixed, y)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_redundant_columns_without_a_penalty_need_no_root(routes, storage, n_classes):
    X, y = make_data(6000, 2, n_classes)
    X = np.column_stack([X, X[:, 0], 0 * y, np.eye(40)[np.arange(6000) % 40]])
    assert_proved(LogisticRegression(C=np.inf).fit(storage(X), y), X, y)
    assert not routes & {"root", "sturdy"}


def test_well_predicted_rows_of_both_classes_are_no_separation():
    X, y = make_data(2000, 1, signal=0)
    X[:, 0] += 4 * y - 2
    rows = np.r_[np.flatnonzero(y)[:2], np.flatnonzero(y == 0)[:2]]
    X[rows] = 7 * np.sign(y[rows, None] - 0.5)
    X = np.column_stack([X, np.isin(np.arange(2000), rows)])
    assert_proved(LogisticRegression(C=np.inf).fit(X, y), X, y)


def test_a_timestamp_beside_more_text_than_any_hessian_could_hold(routes):
    X, y = make_text(500, 30_000, words=60)
    stamps = 1.7e18 + 1e16 * np.random.default_rng(0).normal(size=(500, 1))
    stamps[::50] = 0
    model = LogisticRegression().fit(sparse.hstack([X, stamps], "csr"), y)
    assert model.optimality_gap_ <= 1e-6
    assert "sturdy" not in routes


@pytest.mark.parametrize("shape", [(200, 4, 3), (900, 40, 5), (30, 100, 3)], ids=str)
def test_a_warm_start_whose_classes_do_not_sum_to_zero(shape):
    X, y = make_data(*shape)
    model = LogisticRegression(warm_start=True).fit(X, y)
    model.coef_ += 0.05
    assert_proved(model.fit(X, y), X, y)


def test_a_column_too_small_to_square_is_not_dropped_in_silence():
    X, y = make_data(300, 3)
    X[:, 0] *= 1e-170
    assert_proved(LogisticRegression().fit(X, y), X, y)
    with pytest.warns(ConvergenceWarning, match="rescale"):
        LogisticRegression(C=np.inf).fit(X, y)


def test_a_class_without_weight_does_not_spoil_the_proof():
    X, y = make_data(3000, 40, 4)
    for C in 1, np.inf:
        assert_proved(LogisticRegression(C=C).fit(X, y, y != 2), X, y, y != 2)


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-6])
def test_tol_sets_the_bound(tol):
    X, y = make_data(3000, 60)
    model = LogisticRegression(tol=tol).fit(X, y)
    assert true_gap(model, X, y) <= model.optimality_gap_ <= 100 * tol**2


def test_a_fit_that_is_proved_in_its_last_iteration_does_not_warn():
    X, y = make_data(3000, 60)
    n_iter = LogisticRegression().fit(X, y).n_iter_[0]
    assert_proved(LogisticRegression(max_iter=n_iter).fit(X, y), X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = LogisticRegression(max_iter=1).fit(X, y)
    assert 1e-6 < true_gap(model, X, y) <= model.optimality_gap_


def test_gradient_descent_is_judged_too():
    X, y = make_data(300, 2)
    model = LogisticRegression(solver="gd", learning_rate=1, max_iter=5000)
    assert_proved(model.fit(X, y), X, y)
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    with pytest.warns(ConvergenceWarning, match="max_iter=5000"):
        model.set_params(C=1e12).fit(X, y)


def test_too_many_coefficients_to_prove_without_a_penalty(monkeypatch):
    monkeypatch.setattr(
        "simdlearn.linear_model._solvers.quasi_newton.planner.LAST_RESORT_ENTRIES", 400
    )
    monkeypatch.setattr(
        "simdlearn.linear_model._solvers.quasi_newton.planner.ALWAYS_ALLOWED_ENTRIES", 400
    )
    with pytest.warns(ConvergenceWarning, match="too many coefficients"):
        model = LogisticRegression(C=np.inf).fit(*make_data(900, 150, signal=0.5))
    assert model.optimality_gap_ == np.inf


def test_a_working_set_of_empty_columns():
    X, y = sparse.csr_array((200, 1000)), np.arange(200) % 3 == 0
    assert_proved(LogisticRegression(l1_ratio=0.5).fit(X, y), X, y)
