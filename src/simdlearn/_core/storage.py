"""The one lookup of the back end for an X, and what a back end offers.

Arrays, frames and sparse matrices in this process's memory have none: they go to our kernels.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, Protocol, cast

import numpy as np

from .fitting import Method

# By the package of X's type. None is imported until its data turns up.
BACKENDS = {"dask": "simdlearn._backends.dask"}


class Backend(Protocol):
    """A back end is a package with these functions."""

    def checked(self, X: Any, estimator: Any, reset: bool) -> Any:
        """As `check_matrix`, but X stays where it is. The result has `shape`, `dtype`, `n_passes`,
        `extremes()` and `as_matrix()`."""

    def gathered(self, X: Any, estimator: Any, reset: bool, advice: str = ...) -> Any:
        """X in this process. If it would not fit, raises MemoryError with the `advice`."""

    def map_rows(self, model: Any, method: Callable, X: Any, like: np.ndarray | None = None) -> Any:
        """`method(model, rows)` for all the rows. `like` has the result's columns and type."""

    def logistic_problem(
        self, model: Any, X: Any, targets: tuple, reset: bool, strength: Any
    ) -> Any:
        """A `LabelledProblem`, with its own `LogisticLoss`. `targets` is y and the weights."""

    def accuracy(self, model: Any, X: Any, y: Any, sample_weight: Any) -> float: ...


def backend_for(X: Any) -> Backend | None:
    if type(X) is np.ndarray:  # a prediction takes a microsecond
        return None
    name = BACKENDS.get(type(X).__module__.partition(".")[0])
    return None if name is None else cast(Backend, import_module(name))


def row_by_row(method: Method) -> Method:
    """Let a method that answers each row of X by itself run where X is stored."""

    @wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        return backend.map_rows(self, method, X) if (backend := backend_for(X)) else method(self, X)

    return cast(Method, dispatch)


def record_passes(model: Any, X: Any) -> None:
    """Set `n_passes_` after a fit to what a back end checked, and remove it after any other."""
    if hasattr(X, "n_passes"):
        model.n_passes_ = X.n_passes
    else:
        vars(model).pop("n_passes_", None)
