"""The parameters that both logistic estimators have, and the ways to spell a penalty."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._core.estimator import is_given, refuse_both
from .._core.versions import OR_UNSET, UNSET, Hidden, Interval, StrOptions
from ._multi_class import REMOVED

L1_RATIO_OF = {"l1": 1.0, "l2": 0.0}

SHARED_CONSTRAINTS = {
    "dual": ["boolean", OR_UNSET],
    "tol": [Interval(Real, 0, None, closed="left")],
    "fit_intercept": ["boolean"],
    "intercept_scaling": [Interval(Real, 0, None, closed="neither"), OR_UNSET],
    "class_weight": [dict, StrOptions({"balanced"}), None],
    "random_state": ["random_state"],
    "max_iter": [Interval(Integral, 0, None, closed="left")],
    "verbose": ["verbose"],
    "n_jobs": [None, Integral],
    "multi_class": [
        StrOptions({"auto", "ovr", "multinomial"}),
        Hidden(StrOptions({UNSET, REMOVED})),
    ],
}


def solver_name(model: Any, has_l1: bool, n_rows: int) -> str:
    """`solver_`: "auto" gets the name that scikit-learn would pick. All these mean the same."""
    if model.solver != "auto":
        return model.solver
    tall = n_rows >= model.n_features_in_
    return "lbfgs" if not has_l1 else "newton-cd-gram" if tall else "newton-cd"


def penalty_strength(model: Any) -> tuple[float, float]:
    """The C and l1_ratio that a LogisticRegression's parameters amount to."""
    if model.penalty is None:
        return np.inf, 0.0
    if is_given(model, "alpha"):
        C = 1 / model.alpha if model.alpha else np.inf
    else:
        C = 1.0 if isinstance(model.C, str) else model.C
    return C, L1_RATIO_OF.get(model.penalty, model.l1_ratio or 0.0)


def check_penalty(model: Any) -> None:
    """Refuse parameters that conflict. What scikit-learn only warns of gets a warning."""
    refuse_both(model, "alpha", "C")
    penalty, l1_ratio = model.penalty, model.l1_ratio
    if penalty == UNSET:
        return
    if penalty == "elasticnet":
        if l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
    elif l1_ratio and l1_ratio != L1_RATIO_OF.get(penalty):
        _warn_of_ignored("l1_ratio", l1_ratio, penalty)
    if penalty is None and is_given(model, "alpha") and model.alpha:
        raise ValueError(f"penalty=None contradicts alpha={model.alpha}. Set only one of them.")
    if penalty is None and model.C not in (1, np.inf, UNSET):
        warnings.warn(
            "Setting penalty=None will ignore the C and l1_ratio parameters", stacklevel=4
        )


def strength_grid(model: Any) -> tuple[np.ndarray, np.ndarray, bool]:
    """A LogisticRegressionCV's Cs and alphas, and whether it counts in alphas."""
    refuse_both(model, "alphas", "Cs")
    by_alpha = is_given(model, "alphas") or isinstance(model.Cs, str)
    name = "alphas" if by_alpha else "Cs"
    given = getattr(model, name)
    if isinstance(given, Integral):
        values = np.logspace(4, -4, int(given)) if by_alpha else np.logspace(-4, 4, int(given))
    else:
        values = np.array(given)
    if not _are_numbers(values) or not np.all(values < np.inf if by_alpha else values > 0):
        kind = "finite numbers that are not negative" if by_alpha else "positive numbers"
        raise ValueError(f"{name} must be a count or {kind}; got {name}={given!r}")
    with np.errstate(divide="ignore", over="ignore"):
        return (1 / values, values, True) if by_alpha else (values, 1 / values, False)


def lists_ratios(model: Any) -> bool:
    return not (model.l1_ratios is None or isinstance(model.l1_ratios, str))


def ratio_grid(model: Any) -> np.ndarray:
    """The L1 shares that a LogisticRegressionCV tries."""
    penalty, ratios = model.penalty, np.array(model.l1_ratios)
    if penalty in L1_RATIO_OF:
        if lists_ratios(model) and ratios.any() and (ratios != L1_RATIO_OF[penalty]).any():
            _warn_of_ignored("l1_ratios", model.l1_ratios, penalty)
        return np.array([L1_RATIO_OF[penalty]])
    if penalty != "elasticnet" and not lists_ratios(model):
        return np.zeros(1)
    if not _are_numbers(ratios) or ratios.max() > 1:
        raise ValueError(
            "l1_ratios must be an array-like of numbers between 0 and 1; "
            f"got (l1_ratios={model.l1_ratios!r})"
        )
    return ratios


def _are_numbers(values: np.ndarray) -> bool:
    """One or more, and none of them negative."""
    return values.ndim == 1 and values.size > 0 and values.dtype.kind in "iuf" and values.min() >= 0


def _warn_of_ignored(name: str, value: Any, penalty: str | None) -> None:
    warnings.warn(
        f"Inconsistent values: penalty={penalty} with {name}={value}. The {name} parameter is "
        f"only used when penalty is 'elasticnet'. Got (penalty={penalty})",
        stacklevel=5,
    )
