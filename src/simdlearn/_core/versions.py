"""All that differs among scikit-learn's releases, and the private names that we take from it.

Our classes take the parameters of every release from 1.6, and a value means the same beside each.
Only the defaults, and the habits named here, follow the installed one.
"""

import inspect
import re
from typing import Any

import sklearn

# There is no public way to raise the error that a bad parameter gets, or to extend constraints.
from sklearn.utils._param_validation import Hidden, Interval, RealNotInt, StrOptions
from sklearn.utils.metadata_routing import process_routing

__all__ = ["Hidden", "Interval", "RealNotInt", "StrOptions"]

RELEASE = tuple(int(number) for number in re.findall(r"\d+", sklearn.__version__)[:2])

# scikit-learn's default for a parameter that it is about to remove.
UNSET = "deprecated"
OR_UNSET = Hidden(StrOptions({UNSET}))

# Whether class_weight="balanced" gives the classes equal total weights, or only looks at counts.
BALANCES_WEIGHTS = RELEASE >= (1, 7)
# The solvers whose coefficients are float64 even if X is float32.
FLOAT64_SOLVERS = {"liblinear"} if RELEASE >= (1, 9) else {"liblinear", "lbfgs"}
HAS_CALLBACKS = RELEASE >= (1, 9)
CALLBACKS_CAN_STOP = RELEASE >= (1, 10)

if HAS_CALLBACKS:
    from sklearn.callback import CallbackSupportMixin, with_callbacks

    class Callbacks:
        set_callbacks = CallbackSupportMixin.set_callbacks  # without the warning about solvers

else:

    class Callbacks:  # type: ignore[no-redef]
        pass

    def with_callbacks(method: Any) -> Any:
        return method


def installed_defaults(original: Any, **otherwise: Any) -> dict[str, Any]:
    """The defaults of one of scikit-learn's classes, and ours for parameters that it lacks."""
    parameters = inspect.signature(original).parameters
    return otherwise | {name: parameter.default for name, parameter in parameters.items()}


def routed_params(estimator: Any, sample_weight: Any, params: dict) -> Any:
    """`fit`'s arguments by recipient, or None if metadata routing is off."""
    if sklearn.get_config()["enable_metadata_routing"]:
        return process_routing(estimator, "fit", sample_weight=sample_weight, **params)
    if params:
        raise ValueError(
            f"Passing extra keyword arguments to {type(estimator).__name__}.fit is only supported "
            f"if enable_metadata_routing=True in sklearn.set_config. Got {sorted(params)}."
        )
    return None


def callback_metadata(estimator: Any, sample_weight: Any, params: dict) -> tuple[Any, Any]:
    """What callbacks get at the beginning of each task of a fit, and at its end."""
    if RELEASE >= (1, 10):
        if (routed := routed_params(estimator, sample_weight, params)) is not None:
            return routed.callback.on_fit_task_begin, routed.callback.on_fit_task_end
    elif params:
        raise TypeError(
            f"{type(estimator).__name__}.fit got unexpected arguments: {sorted(params)}"
        )
    metadata = None if sample_weight is None else {"sample_weight": sample_weight}
    return metadata, metadata
