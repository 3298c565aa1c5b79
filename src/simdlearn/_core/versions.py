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

__all__ = ["Hidden", "Interval", "RealNotInt", "StrOptions"]

RELEASE = tuple(int(number) for number in re.findall(r"\d+", sklearn.__version__)[:2])

# scikit-learn's default for a parameter that it is about to remove.
UNSET = "deprecated"
OR_UNSET = Hidden(StrOptions({UNSET}))


def installed_defaults(original: Any, **otherwise: Any) -> dict[str, Any]:
    """The defaults of one of scikit-learn's classes, and ours for parameters that it lacks."""
    parameters = inspect.signature(original).parameters
    return otherwise | {name: parameter.default for name, parameter in parameters.items()}
