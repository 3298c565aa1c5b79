"""Generated tables: every fit is proved, and no proof is contradicted."""

import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from simdlearn import LogisticRegression

from ..tables import make_table
from .exact import separability_verdicts, true_gap


def make_case(seed):
    """Half of the cases have default settings."""
    table, rng = make_table(seed), np.random.default_rng([seed, 1])
    n_classes = rng.choice([2, 2, 2, 3, 4])
    settings, weights = {}, None
    if rng.random() < 0.5:
        settings = {
            "C": rng.choice([0.01, 1, 100, 1e4]),
            "l1_ratio": rng.choice([0, 0, 0.5, 1]),
            "fit_intercept": rng.random() < 0.85,
            "solver": "liblinear" if n_classes == 2 and rng.random() < 0.15 else "lbfgs",
        }
        if "narrow" in table.kinds and rng.random() < 0.3:
            settings = {"C": np.inf}
        elif rng.random() < 0.3:
            weights = rng.exponential(size=len(table.values)) * (
                rng.random(len(table.values)) < 0.9
            )
    y = table.labels(n_classes, seed)
    if weights is not None:
        weights[np.unique(y, return_index=True)[1]] += 1
    return table, y, weights, LogisticRegression(**settings)


def test_the_bound_holds_and_is_small(table_seed):
    table, y, weights, model = make_case(table_seed)
    with warnings.catch_warnings(record=True, action="always") as seen:
        model.fit(table.X, y, weights)
    separable = separability_verdicts(table.values, y) if np.inf == model.C else {False}
    assert bool(seen) in separable, [warning.message for warning in seen]
    if seen:
        [warning] = seen
        assert warning.category is ConvergenceWarning and "no optimum exists" in str(
            warning.message
        )
        assert model.optimality_gap_ == np.inf
    else:
        assert true_gap(model, table.values, y, weights) <= model.optimality_gap_ <= 1e-6


@pytest.mark.parametrize("seed", [145, 387, 830, 894, 1078, 3170, 6130, 7291, 7400, 9537])
def test_tables_that_are_hard_to_prove(seed):
    test_the_bound_holds_and_is_small(seed)
