"""A fitted model's scores, probabilities and labels, from whatever attributes it has.

The usual ones go to the fused kernel. All else goes through the scores.
"""

from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.metrics import accuracy_score
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted

from .._core.fitting import usual_errors
from .._core.validation import as_floats, check_matrix, refuse_non_finite, require_finite
from ._loss.loss import readable
from ._loss.output import linear_output
from ._loss.prediction import LABELS, PROBABILITIES, SCORES
from ._multi_class import is_one_vs_rest
from ._targets import check_sample_weight, refuse_missing


def answer(model: Any, X: Any, output: int, classes: Any = None) -> np.ndarray:
    """`classes` stand in for the model's among the labels."""
    try:
        coef, intercept = model.coef_, model.intercept_
    except AttributeError:
        check_is_fitted(model, ["coef_", "intercept_"])
        raise
    X = check_matrix(X, model, for_product=True)
    dense = type(coef) is np.ndarray or not sparse.issparse(coef)
    coef, intercept = as_floats(coef) if dense else coef, as_floats(intercept)
    if coef.ndim < 2:
        coef = coef.reshape(1, -1)
    n_scores = coef.shape[0]
    if intercept.shape != (n_scores,):
        intercept = (
            np.full(n_scores, intercept.item()) if intercept.size == 1 else intercept.ravel()
        )
    if coef.shape != (len(intercept), X.shape[1]) or not n_scores:
        raise ValueError(
            f"coef_ of shape {coef.shape} and intercept_ of shape {intercept.shape} do not fit "
            f"each other, or X with {X.shape[1]} features."
        )
    if output != SCORES and max(n_scores, 2) != len(model.classes_):
        raise ValueError(f"coef_ of shape {coef.shape} does not fit {len(model.classes_)} classes.")
    if output == LABELS and classes is None:
        classes = np.asarray(model.classes_)
    fused = dense and (output in (SCORES, LABELS) or _has_usual_link(model, n_scores))
    if fused and (result := linear_output(X, coef, intercept, output, classes)) is not None:
        return result
    return from_scores(model, _scores(X, coef, intercept, type(model).__name__), output, classes)


def from_scores(model: Any, scores: Any, output: int, classes: Any = None) -> np.ndarray:
    """The output that goes with what `decision_function` returned."""
    scores = np.asarray(scores)
    if output == SCORES:
        return scores
    if output == LABELS:
        places = scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)
        return np.take(model.classes_ if classes is None else classes, places.astype(np.intp))
    with usual_errors():
        n_scores = 1 if scores.ndim == 1 else scores.shape[1]
        usual = _has_usual_link(model, n_scores)
        if n_scores == 1:
            logs = special.log_expit(np.column_stack([-scores, scores]) * (1 if usual else 2))
        else:
            logs = special.log_softmax(scores if usual else special.log_expit(scores), axis=1)
        return np.exp(logs) if output == PROBABILITIES else logs


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    predicted = np.asarray(model.predict(X))
    truth = np.asarray(y)
    weights = check_sample_weight(sample_weight, len(predicted))
    if truth.dtype.kind not in "biu":
        refuse_missing(y)
    if truth.shape == predicted.shape == (truth.size,):
        kinds = truth.dtype.kind + predicted.dtype.kind
        whole = kinds == "ff" and np.isin(truth, model.classes_).all()
        if whole or kinds == "UU" or set(kinds) <= set("biu"):
            if weights is None:
                return int(np.count_nonzero(truth == predicted)) / len(truth)
            if weights.any():
                return float(weights.sum(where=truth == predicted) / weights.sum())
    return float(accuracy_score(truth if truth.ndim else y, predicted, sample_weight=weights))


def _has_usual_link(model: Any, n_scores: int) -> bool:
    """Whether one score is the log-odds, and not half of them; or whether more make a softmax, and
    not a sigmoid each."""
    multinomial = model.__dict__["multi_class"] == "multinomial"
    if n_scores == 1:
        return not multinomial
    return multinomial or (n_scores > 2 and not is_one_vs_rest(model))


def _scores(X: Any, coef: Any, intercept: np.ndarray, owner: str) -> np.ndarray:
    """`coef` may be sparse, and an infinite intercept may switch a class off."""
    require_finite(X, owner)
    values = coef if isinstance(coef, np.ndarray) else coef.tocoo().data
    if not np.isfinite(values).all() or np.isnan(intercept).any():
        raise ValueError("coef_ or intercept_ contains NaN or infinity.")
    if isinstance(coef, np.ndarray):
        scores = linear_output(X, coef, np.zeros(len(coef)), SCORES, None)
    else:
        coef = check_matrix(coef, for_product=True)
        scores = safe_sparse_dot(readable(X), readable(coef).T, dense_output=True)
    if scores is None or not np.isfinite(scores).all():
        refuse_non_finite(X, owner)
    with usual_errors():
        scores = scores.reshape(X.shape[0], -1)
        scores += intercept
    return scores[:, 0] if len(intercept) == 1 else scores
