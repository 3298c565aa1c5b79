"""What a fitted logistic model can do, whichever estimator fitted it."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.callback import CallbackSupportMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from .._core.estimator import DropIn
from .._core.storage import backend_for, row_by_row
from .._core.validation import check_matrix, refuse_non_finite
from ._inference.errors import summarise
from ._inference.summary import Summary
from ._labelled import labelled_problem
from ._loss import prediction
from ._loss.output import linear_output
from ._targets import check_sample_weight


class LogisticClassifier(DropIn):
    classes_: np.ndarray
    coef_: Any
    intercept_: np.ndarray
    class_weight: Any

    def _strength(self) -> tuple[float, float]:
        """The C and l1_ratio that apply."""
        raise NotImplementedError

    def _predict(self, X: Any, output: int, classes: Any = None) -> np.ndarray:
        try:
            coef, intercept = self.coef_, self.intercept_
        except AttributeError:
            check_is_fitted(self, ["coef_", "intercept_"])
            raise
        X = check_matrix(X, self, for_product=True)
        if type(coef) is not np.ndarray or coef.ndim != 2:
            coef = np.atleast_2d(coef.toarray() if sparse.issparse(coef) else coef)
        if type(intercept) is not np.ndarray or intercept.ndim != 1:
            intercept = np.ravel(intercept) if np.ndim(intercept) else np.full(len(coef), intercept)
        if coef.shape != (len(intercept), X.shape[1]) or not len(coef):
            raise ValueError(
                f"coef_ of shape {coef.shape} and intercept_ of shape {intercept.shape} do not fit "
                f"each other, or X with {X.shape[1]} features."
            )
        if output != prediction.SCORES and max(len(coef), 2) != len(self.classes_):
            raise ValueError(
                f"coef_ of shape {coef.shape} does not fit {len(self.classes_)} classes."
            )
        if classes is None and output == prediction.LABELS:
            classes = np.asarray(self.classes_)
        result = linear_output(X, coef, intercept, output, classes)
        if result is None:
            if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
                raise ValueError("coef_ or intercept_ contains NaN or infinity.")
            refuse_non_finite(X, type(self).__name__)
        return result

    @row_by_row
    def decision_function(self, X: Any) -> np.ndarray:
        """The score `X @ coef_.T + intercept_` of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of the second.
        """
        return self._predict(X, prediction.SCORES)

    @row_by_row
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._predict(X, prediction.LABELS)

    @row_by_row
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._predict(X, prediction.PROBABILITIES)

    @row_by_row
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of each class's probability, finite however small that is.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._predict(X, prediction.LOG_PROBABILITIES)

    def _accuracy(self, X: Any, y: Any, sample_weight: Any) -> float:
        if backend := backend_for(X):
            check_is_fitted(self, "coef_")
            return backend.accuracy(self, X, y, sample_weight)
        predicted = self.predict(X)
        truth = np.asarray(y) if isinstance(getattr(y, "dtype", None), np.dtype) else None
        if truth is not None and truth.shape == predicted.shape:
            kinds = truth.dtype.kind + predicted.dtype.kind
            whole = kinds == "ff" and np.isin(truth, self.classes_).all()
            if whole or kinds == "UU" or set(kinds) <= set("biu"):
                weights = check_sample_weight(sample_weight, len(truth))
                if weights is None:
                    return np.count_nonzero(truth == predicted) / len(truth)
                if weights.any():
                    return float(weights.sum(where=truth == predicted) / weights.sum())
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def summary(self, X: Any, y: Any, sample_weight: Any = None) -> Summary:
        """Standard errors, tests and intervals for the coefficients.

        Separation and dependent columns give a warning that names the columns. A model with an
        L1 penalty is refused.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            The data that the model was fitted to.

        Returns
        -------
        Summary
            A printable table with `names`, `coef`, `std_err`, `z`, `p_value`, `conf_int`,
            `odds_ratio` and `to_frame()`.
        """
        check_is_fitted(self, "coef_")
        C, l1_ratio = self._strength()
        if l1_ratio / C:
            raise ValueError(
                "summary cannot describe a model with an L1 penalty: the data chose which "
                "coefficients are zero, so the usual errors and p-values would be too optimistic. "
                "Refit the chosen columns with C=np.inf on other data."
            )
        problem = labelled_problem(self, X, y, sample_weight, reset=False)
        if problem.classes.tolist() != self.classes_.tolist():
            raise ValueError(
                f"y has the classes {problem.classes}, but the model was fitted to {self.classes_}."
            )
        return summarise(self, problem, C, sample_weight is not None)

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Attach scikit-learn's callbacks, which work with every solver.

        Parameters
        ----------
        *callbacks : FitCallback instances

        Returns
        -------
        self
        """
        return CallbackSupportMixin.set_callbacks(self, *callbacks)
