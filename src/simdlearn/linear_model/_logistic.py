"""The LogisticRegression estimator."""

from numbers import Real
from typing import Any, Self

from sklearn.linear_model import LogisticRegression as _ScikitLogisticRegression
from sklearn.utils.validation import check_is_fitted

from .._core.fitting import fit_method
from .._core.storage import backend_for, record_passes
from .._core.threads import limit_threads
from .._core.versions import OR_UNSET, UNSET, Interval, StrOptions, installed_defaults
from ._answers import accuracy
from ._classifier import LogisticClassifier
from ._fit import fit_each_class, fit_problem
from ._labelled import labelled_problem
from ._multi_class import REMOVED, needs_splitting
from ._parameters import SHARED_CONSTRAINTS, check_penalty, penalty_strength
from ._solvers.problem import SOLVERS, warn_unless_converged

_DEFAULTS = installed_defaults(_ScikitLogisticRegression, penalty=UNSET, multi_class=REMOVED)


class LogisticRegression(LogisticClassifier, _ScikitLogisticRegression):
    """Logistic regression, solved to its optimum whatever the features' scale.

    It minimises ``C * sum(weight * cross_entropy) + (1 - l1_ratio) / 2 * ||W||^2 + l1_ratio *
    ||W||_1``. Three or more classes use the softmax. It takes the parameters of scikit-learn 1.6
    to 1.10, and has the installed release's defaults.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        The older way to choose the penalty. It overrides `l1_ratio`, and None overrides `C`.
        Beside scikit-learn 1.6 and 1.7 it defaults to "l2", so `l1_ratio` needs "elasticnet".
    alpha : float, default=1.0
        The penalty's strength, ``1 / C``. Set only one of the two.
    C : float, default=1.0
        The inverse of the penalty's strength. ``np.inf`` is no penalty.
    l1_ratio : float, default=0.0
        The L1 share of the penalty. Any share works with any solver, and gives exact zeros.
    dual : bool, default=False
        Accepted and ignored: it does not change the optimum.
    tol : float, default=1e-4
        The fit stops when the objective is proved to be within ``100 * tol ** 2`` of its minimum,
        relatively. It is usually within ``tol ** 2``.
        With ``solver="gd"``, the gradient must also have shrunk by the factor `tol`.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        With ``solver="liblinear"``, ``intercept / intercept_scaling`` is penalised.
    class_weight : dict or "balanced", optional
        A factor on the weights of each class's rows. "balanced" gives the classes equal totals.
    random_state : int or RandomState, optional
        Accepted and ignored: the fit is deterministic.
    solver : str, default="lbfgs" or "auto"
        "liblinear" penalises the intercept and has no softmax. "gd" is textbook gradient
        descent. "auto", "lbfgs", "newton-cg", "newton-cholesky", "newton-cd", "newton-cd-gram",
        "sag" and "saga" all mean the fastest way to the optimum.
    max_iter : int, default=100
    verbose : int, default=0
        Show the loss at each iteration.
    warm_start : bool, default=False
        Start from the coefficients of the last fit.
    n_jobs : int, optional
        The most threads that `fit` uses. None is all cores.
    multi_class : {"auto", "ovr", "multinomial"}, optional
        As in scikit-learn 1.6. "ovr" fits each class against the rest, as "auto" does with
        liblinear. "multinomial" fits a softmax even to two classes.
    learning_rate : float, default=0.1
        The step of ``solver="gd"``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Both are float32 if X is, and if that precision can hold the optimum.
    optimality_gap_ : float
        A proved bound on ``(objective - minimum) / minimum`` for `coef_` and `intercept_`. It is at
        most 1e-6 by default, unless `fit` warned; infinity means that there is no proof.
    solver_ : str
        `solver`, with scikit-learn's choice of name for "auto".
    n_iter_ : ndarray of shape (1,)
        With one class against the rest, of shape (n_classes,).
    loss_curve_ : ndarray of shape (n_iter_[0],)
        After each iteration, the mean cross-entropy plus the penalty on that scale.
    n_passes_ : int
        Only for Dask input: how many times the fit read it.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from simdlearn import LogisticRegression
    >>> X, y = load_iris(return_X_y=True)
    >>> LogisticRegression().fit(X, y).predict(X[:2])
    array([0, 0])
    """

    _parameter_constraints = {
        **SHARED_CONSTRAINTS,
        "penalty": [StrOptions({"l1", "l2", "elasticnet"}), None, OR_UNSET],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "C": [Interval(Real, 0, None, closed="right"), OR_UNSET],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "warm_start": ["boolean"],
        "solver": [StrOptions({*SOLVERS, "gd"})],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
    }

    def __init__(
        self,
        penalty: str | None = _DEFAULTS["penalty"],
        *,
        alpha: float = 1.0,
        C: float | str = _DEFAULTS["C"],
        l1_ratio: float | None = _DEFAULTS["l1_ratio"],
        dual: bool | str = _DEFAULTS["dual"],
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float | str = _DEFAULTS["intercept_scaling"],
        class_weight: dict | str | None = None,
        random_state: Any = None,
        solver: str = _DEFAULTS["solver"],
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        multi_class: str = _DEFAULTS["multi_class"],
        learning_rate: float = 0.1,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.multi_class = multi_class
        self.learning_rate = learning_rate

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 is the same as a repeated row, and 0 as an absent one.
        **params
            For callbacks, from scikit-learn 1.10, if metadata routing is enabled.

        Returns
        -------
        self
        """
        check_penalty(self)
        strength, data = self._strength(), (X, y, sample_weight)
        with limit_threads(self.n_jobs):
            problem = labelled_problem(self, *data, reset=True, strength=strength)
            if needs_splitting(self, len(problem.classes)):
                statuses = fit_each_class(problem, strength, data, params)
            else:
                statuses = {fit_problem(problem, strength, data, params)}
        record_passes(self, problem.X)
        for status in statuses:
            warn_unless_converged(status, self)
        return self

    def _strength(self) -> tuple[float, float]:
        return penalty_strength(self)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted correctly.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if backend := backend_for(X):
            check_is_fitted(self, "coef_")
            return backend.accuracy(self, X, y, sample_weight)
        return accuracy(self, X, y, sample_weight)
