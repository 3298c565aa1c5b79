"""Scoring a path of models on the rows that a fold held out."""

import inspect
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from ..._core.storage import backend_for
from .._answers import answer
from .._loss import prediction
from .._targets import check_sample_weight

# As in scikit-learn's log_loss, no row costs more than this.
LEAST_LOG_PROBABILITY = np.log(np.finfo(float).eps)


def fold_scorer(
    scoring: Any, X: Any, labels: np.ndarray, classes: np.ndarray, test: np.ndarray, params: dict
) -> Callable[[Any], float]:
    """A function from a fitted model to its score. `params` may have a value for every row."""
    params = {
        name: _safe_indexing(value, test) if _length(value) == len(labels) else value
        for name, value in params.items()
    }
    X, labels = X[test], labels[test]
    if (
        scoring not in ("accuracy", "neg_log_loss")
        or set(params) - {"sample_weight"}
        or backend_for(X)
    ):
        scorer, y = _knowing_all_classes(get_scorer(scoring), classes), classes[labels]
        return lambda model: scorer(model, X, y, **params)

    # scikit-learn's checks of y would take longer than fitting the model did.
    weights = check_sample_weight(params.get("sample_weight"), len(labels))
    if weights is not None and not weights.any():
        raise ValueError("A fold has no test row of positive weight.")
    own_class = np.arange(len(labels)) * len(classes) + labels

    def score(model: Any) -> float:
        if scoring == "accuracy":
            merits = answer(model, X, prediction.LABELS, np.arange(len(classes))) == labels
        else:
            merits = np.maximum(model.predict_log_proba(X).take(own_class), LEAST_LOG_PROBABILITY)
        return (
            merits.sum() / len(merits) if weights is None else np.average(merits, weights=weights)
        )

    return score


def _length(value: Any) -> int | None:
    shape = getattr(value, "shape", ())
    return len(value) if shape or isinstance(value, list | tuple) else None


def _knowing_all_classes(scorer: Any, classes: np.ndarray) -> Any:
    """A metric that would infer the classes from a fold is told them, since one may be missing."""
    if not hasattr(scorer, "_score_func"):
        return scorer
    accepted = inspect.signature(scorer._score_func).parameters
    if "labels" not in accepted:
        return scorer
    known: dict[str, Any] = {"labels": classes}
    # As in scikit-learn, the second class stands in where the metric's own default names no class.
    named = accepted.get("pos_label")
    if len(classes) == 2 and named and named.default not in classes.tolist():
        known["pos_label"] = classes[1]
    scorer = copy(scorer)
    scorer._kwargs = known | scorer._kwargs
    return scorer
