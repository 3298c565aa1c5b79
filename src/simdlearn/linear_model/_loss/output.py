"""A linear classifier's output, by the fused kernel or by a general product."""

from typing import Any

import numpy as np

from ..._matrix import affine_map
from .loss import is_readable, readable
from .prediction import SCORES, predict, predict_from_scores

# From this many scores, a dense product is bound by arithmetic, and packing its operands pays.
MANY_SCORES = 16
# Fewer rows are converted outright, since that costs less than the general product's set-up.
MANY_ROWS = 2000


def linear_output(
    X: Any, coef: np.ndarray, intercept: np.ndarray, output: int, classes: Any
) -> Any:
    """One of `logistic_predict`'s outputs, or None if a score is not finite."""
    single = X.dtype.char == coef.dtype.char == "f"
    # For sparse rows, the fused kernel turns scores on their side, which only a softmax repays.
    few_scores = len(coef) < MANY_SCORES or not (isinstance(X, np.ndarray) or output == SCORES)
    if X.shape[0] < MANY_ROWS or (few_scores and is_readable(X)):
        return predict(readable(X), coef, intercept, output, single, classes)
    dtype = np.float32 if single else np.float64
    scores = affine_map(X, coef.T.astype(np.float64), None, intercept.astype(np.float64), dtype)
    if scores is None or output == SCORES:
        return scores[:, 0] if scores is not None and len(coef) == 1 else scores
    return predict_from_scores(np.ascontiguousarray(scores), output, classes)
