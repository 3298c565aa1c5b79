"""What estimators do with Dask input, besides fitting: map it lazily, or compute it if it fits."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config

from ..._core.memory import require_memory
from ..._core.validation import check_matrix
from .row_blocks import RowBlocks

# Blocks are unnamed arrays, and a worker has nobody to report to.
_LEFT_BEHIND = "feature_names_in_", "_skl_callbacks", "_parent_callback_ctx", "callback"
# A computed collection is held as blocks, as their stack, and as its user's working copy.
COPIES_OF_COMPUTED = 3


def checked(X: Any, estimator: Any, reset: bool, *companions: Any) -> RowBlocks:
    blocks = RowBlocks(X, *companions)
    check_matrix(blocks.example, estimator, reset=reset)
    return blocks


def map_rows(model: Any, method: Callable, X: Any, like: np.ndarray | None = None) -> Any:
    """`method(model, block)`, lazily. Without `like`, a row of zeros shows what it returns."""
    config = getattr(model, "_sklearn_output_config", {})
    output = config.get("transform", get_config()["transform_output"])
    if method.__name__ == "transform" and output != "default":
        raise ValueError(
            f"A {output} frame would bring all of a Dask result into this process. Call "
            "set_output(transform='default'), and then dask.dataframe.from_dask_array."
        )
    blocks = RowBlocks(X)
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


def gathered(X: Any, estimator: Any, reset: bool, advice: str = "Pass a sample of it.") -> Any:
    blocks = checked(X, estimator, reset)
    job = "This runs in one process, where the Dask collection"
    require_memory(COPIES_OF_COMPUTED * blocks.nbytes, job, advice)
    return check_matrix(blocks.gather())
