"""What every `fit` shares: checked parameters, and all or nothing."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from .estimator import refuse_redefined
from .threads import serial_blas

Method = TypeVar("Method", bound=Callable[..., Any])

_SCALARS = frozenset({type(None), bool, int, float, str})
_MAX_REMEMBERED = 1024
_valid_settings: set[tuple] = set()


def check_parameters(estimator: Any) -> None:
    """Apply `_parameter_constraints`, which takes longer than a small fit, once per setting."""
    values = tuple(map(estimator.__dict__.get, estimator._parameter_constraints))
    types = tuple(map(type, values))  # 1, 1.0 and True are equal, but not equally valid
    setting = (type(estimator), values, types) if _SCALARS.issuperset(types) else None
    if setting in _valid_settings:
        return
    if estimator._redefined:
        refuse_redefined(estimator)
    estimator._validate_params()
    usual = estimator._validate_params.__module__ == "sklearn.base"  # or a subclass checks more
    if usual and setting is not None and len(_valid_settings) < _MAX_REMEMBERED:
        _valid_settings.add(setting)


def usual_errors() -> np.errstate:
    """NumPy's default handling of floating-point errors, whatever `np.seterr` was told."""
    return np.errstate(all="warn", under="ignore")


def fit_method(method: Method) -> Method:
    """Check the parameters first, and put the estimator back as it was if the fit fails.

    The method must rebind fitted attributes, and never write into their arrays.
    """

    @wraps(method)
    def fit(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        check_parameters(estimator)
        before = estimator.__dict__.copy()
        try:
            with usual_errors(), serial_blas:
                return method(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, fit)
