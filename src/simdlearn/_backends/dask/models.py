"""What estimators do with Dask input, besides fitting: map it lazily, or compute it if it fits."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, cast

import numpy as np
from sklearn import get_config

from ..._core.fitting import Method
from ..._core.memory import require_memory
from ..._core.validation import check_blocks, check_matrix, is_dask

# Blocks are unnamed arrays, and a worker has nobody to report to.
_LEFT_BEHIND = "feature_names_in_", "_skl_callbacks", "_parent_callback_ctx", "callback"
# A computed collection is held as blocks, as their stack, and as its user's working copy.
COPIES_OF_COMPUTED = 3


def by_blocks(method: Method) -> Method:
    """Make a method that answers each row of X by itself give a lazy array for Dask input."""

    @wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        return map_blocks(self, method, X) if is_dask(X) else method(self, X)

    return cast(Method, dispatch)


def map_blocks(model: Any, method: Callable, X: Any, like: np.ndarray | None = None) -> Any:
    """`method(model, block)`, lazily. Without `like`, a row of zeros shows what it returns."""
    config = getattr(model, "_sklearn_output_config", {})
    output = config.get("transform", get_config()["transform_output"])
    if method.__name__ == "transform" and output != "default":
        raise ValueError(
            f"A {output} frame would bring all of a Dask result into this process. Call "
            "set_output(transform='default'), and then dask.dataframe.from_dask_array."
        )
    blocks = check_blocks(X)
    if like is None:
        like = method(model, blocks.example)
    else:
        check_matrix(blocks.example, model)
    return blocks.map(partial(method, for_workers(model)), like)


def for_workers(model: Any) -> Any:
    """A copy that takes checked blocks, and that a later `fit` of the model leaves alone."""
    model = copy(model)
    for name in _LEFT_BEHIND:
        vars(model).pop(name, None)
    model._sklearn_output_config = {"transform": "default"}
    if hasattr(model, "store_rows"):  # it reaches other processes as a pickle
        model.store_rows = True
    return model


def record_passes(model: Any, X: Any) -> None:
    """Set `n_passes_` after a fit to checked blocks, and remove it after any other."""
    if hasattr(X, "n_passes"):
        model.n_passes_ = X.n_passes
    else:
        vars(model).pop("n_passes_", None)


def computed(X: Any, estimator: Any, instead: str) -> Any:
    """As `check_matrix` in a fit, for an estimator that computes any Dask input that fits."""
    if not is_dask(X):
        return check_matrix(X, estimator, reset=True)
    blocks = check_blocks(X, estimator, reset=True)
    job = f"{type(estimator).__name__} fits in one process, where this Dask collection"
    require_memory(COPIES_OF_COMPUTED * blocks.nbytes, job, instead)
    return check_matrix(blocks.gather())
