"""What a fitted logistic model can do, whichever estimator fitted it."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._core.estimator import DropIn, overrides
from .._core.fitting import usual_errors
from .._core.storage import row_by_row
from .._core.versions import UNSET, Callbacks
from ._answers import answer, from_scores
from ._inference.summarise import Options, summarise
from ._inference.table import Summary
from ._labelled import labelled_problem
from ._loss.prediction import LABELS, LOG_PROBABILITIES, PROBABILITIES, SCORES
from ._multi_class import REMOVED, is_one_vs_rest, needs_splitting


class LogisticClassifier(DropIn, Callbacks):
    classes_: np.ndarray
    coef_: Any
    intercept_: np.ndarray
    solver: str
    class_weight: Any

    def _strength(self) -> tuple[float, float]:
        """The C and l1_ratio that apply."""
        raise NotImplementedError

    @property
    def multi_class(self) -> str:
        """Absent unless it was given or the installed scikit-learn has it.

        Exporters such as skl2onnx choose the link function by whether this attribute exists.
        """
        if self.__dict__["multi_class"] == REMOVED:
            raise AttributeError(f"This {type(self).__name__} was given no multi_class.")
        return self.__dict__["multi_class"]

    @multi_class.setter
    def multi_class(self, choice: str) -> None:
        self.__dict__["multi_class"] = choice

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name, and if `deep`, those of any that are estimators."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | {"multi_class": UNSET}  # so that it can be read
        params = super(LogisticClassifier, twin).get_params(deep)  # type: ignore[misc]
        return params | {name: self.__dict__[name] for name in params.keys() & {"multi_class"}}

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
        return answer(self, X, SCORES)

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
        return _by_decision(self, X, LABELS)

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
        return _by_decision(self, X, PROBABILITIES)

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
        if overrides(self, LogisticClassifier.predict_proba):
            return np.log(self.predict_proba(X))
        return _by_decision(self, X, LOG_PROBABILITIES)

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        cov_type: str | None = None,
        groups: Any = None,
        weight_type: str = "counts",
        level: float = 0.95,
        reference: Any = None,
        marginal_effects: bool = False,
    ) -> Summary:
        """Standard errors, tests and intervals for the coefficients.

        Separation and dependent columns give a warning that names the columns. A model with an
        L1 penalty is refused.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            The data that the model was fitted to.
        cov_type : {"nonrobust", "HC0", "HC1", "cluster"}, optional
            By default "cluster" if there are groups, "HC0" under class or sampling weights, and
            otherwise "nonrobust". "HC0" makes no small-sample correction, with groups too.
        groups : array-like of shape (n_samples,), optional
            Labels of clusters, within which rows need not be independent.
        weight_type : {"counts", "sampling"}, default="counts"
            Whether a sample weight is a number of rows, or the inverse of a chance of selection.
        level : float, default=0.95
            The confidence of the intervals.
        reference : label, optional
            The class that the others are compared with. By default, the first.
        marginal_effects : bool, default=False
            Whether to add the table of average marginal effects.

        Returns
        -------
        Summary
            A printable table with `names`, `coef`, `std_err`, `z`, `p_value`, `conf_int`,
            `odds_ratio`, `cov` and `to_frame()`, and figures of the whole fit.
        """
        check_is_fitted(self, "coef_")
        C, l1_ratio = self._strength()
        if l1_ratio / C:
            raise ValueError(
                "summary cannot describe a model with an L1 penalty: the data chose which "
                "coefficients are zero, so the usual errors and p-values would be too optimistic. "
                "Refit the chosen columns with C=np.inf on other data."
            )
        n_classes = len(self.classes_)
        halved = n_classes == 2 and getattr(self, "multi_class", None) == "multinomial"
        if halved or needs_splitting(self, n_classes):
            raise ValueError(
                "summary describes the usual logistic or softmax model, and not one that "
                "multi_class or liblinear has changed. Refit with their defaults."
            )
        options = Options(
            cov_type=cov_type,
            groups=groups,
            weight_type=weight_type,
            level=level,
            reference=reference,
            marginal_effects=marginal_effects,
            has_sample_weight=sample_weight is not None,
            has_class_weight=self.class_weight is not None,
        )
        problem = labelled_problem(self, X, y, sample_weight, reset=False)
        if problem.classes.tolist() != self.classes_.tolist():
            raise ValueError(
                f"y has the classes {problem.classes}, but the model was fitted to {self.classes_}."
            )
        with usual_errors():
            return summarise(self, problem, C, options)

    def __sklearn_tags__(self) -> Any:
        # Past scikit-learn's logistic classes, which read only their own release's parameters.
        tags = ClassifierMixin.__sklearn_tags__(self)
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self.solver != "liblinear" or is_one_vs_rest(self)
        return tags


def _by_decision(model: LogisticClassifier, X: Any, output: int) -> np.ndarray:
    """As in scikit-learn, all outputs follow a subclass's `decision_function`."""
    if overrides(model, LogisticClassifier.decision_function):
        return from_scores(model, model.decision_function(X), output)
    return answer(model, X, output)
