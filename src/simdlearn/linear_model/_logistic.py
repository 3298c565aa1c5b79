"""The LogisticRegression estimator."""

import warnings
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.callback import with_callbacks
from sklearn.linear_model._logistic import LogisticRegression as ScikitLearnLogisticRegression
from sklearn.utils._param_validation import Interval, StrOptions

from .._core.fitting import fit_method
from .._core.progress import SILENT, Progress
from .._core.storage import record_passes
from .._core.threads import limit_threads
from .._core.validation import result_dtype
from ._callbacks import Reporter
from ._classifier import LogisticClassifier
from ._labelled import labelled_problem
from ._solvers.objective import Status, Trace
from ._solvers.problem import SOLVERS, Problem, warn_unless_converged
from ._targets import check_sample_weight

L1_RATIO_OF = {"l1": 1.0, "l2": 0.0}


class LogisticRegression(LogisticClassifier, ScikitLearnLogisticRegression):
    """Logistic regression, solved to its optimum whatever the features' scale.

    It minimises ``C * sum(weight * cross_entropy) + (1 - l1_ratio) / 2 * ||W||^2 + l1_ratio *
    ||W||_1``. Three or more classes use the softmax.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        The older way to choose the penalty. It overrides `l1_ratio`, and None overrides `C`.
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
    solver : str, default="lbfgs"
        "liblinear" penalises the intercept and takes two classes only. "gd" is textbook gradient
        descent. "auto", "lbfgs", "newton-cg", "newton-cholesky", "newton-cd", "newton-cd-gram",
        "sag" and "saga" all mean the fastest way to the optimum.
    max_iter : int, default=100
    verbose : int, default=0
        Show the loss at each iteration.
    warm_start : bool, default=False
        Start from the coefficients of the last fit.
    n_jobs : int, optional
        The most threads that `fit` uses. None is all cores.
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
    n_iter_ : ndarray of shape (1,)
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
        **ScikitLearnLogisticRegression._parameter_constraints,
        "solver": [StrOptions({*SOLVERS, "gd"})],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict | str | None = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        learning_rate: float = 0.1,
    ) -> None:
        self.penalty = penalty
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
        self.learning_rate = learning_rate

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 is the same as a repeated row, and 0 as an absent one.

        Returns
        -------
        self
        """
        self._warn_of_ignored_settings()
        with limit_threads(self.n_jobs):
            problem = labelled_problem(self, X, y, sample_weight, True, self._strength())
            self.classes_, start = problem.classes, problem.start
            if self.warm_start and hasattr(self, "coef_"):
                start = problem.start_from(self.coef_, self.intercept_)
            if self.verbose or hasattr(self, "_skl_callbacks"):
                data = {"X": X, "y": y, "metadata": None}
                if (local := problem.solver.local) is not None:  # as checked, like scikit-learn's
                    data |= {"X": problem.X, "y": self.classes_[local.rows.labels]}
                    sample_weight = check_sample_weight(sample_weight, local.n_rows)
                if sample_weight is not None:
                    data["metadata"] = {"sample_weight": sample_weight}
                status = self._solve_observed(problem, start, data)
            else:
                with SILENT.phase("optimise"):
                    _, status = self._solve(problem, start, Trace(self.max_iter))
        record_passes(self, problem.X)
        warn_unless_converged(status, self)
        return self

    def _solve(self, problem: Problem, start: Any, trace: Trace) -> tuple[np.ndarray, Status]:
        C, l1_ratio = self._strength()
        solution = problem.solve(C, l1_ratio, start, trace)
        dtype = np.float64 if self.solver == "liblinear" else result_dtype(problem.X)
        attributes, status = problem.stored(solution, C, l1_ratio, dtype)
        self.__dict__.update(attributes)
        self.n_iter_ = np.array([len(trace.values)], np.int32)
        self.loss_curve_ = np.divide(trace.values, problem.total_weight)
        return solution.coef, status

    @with_callbacks
    def _solve_observed(self, problem: Problem, start: Any, data: dict[str, Any]) -> Status:
        loss, progress = problem.loss, Progress(self.verbose)
        with progress.phase("optimise", self.max_iter) as phase:
            attributes = partial(self._coefficients, problem)
            reporter = Reporter(self, data, attributes, progress, phase, problem.total_weight)
            reporter.begin(np.zeros((loss.n_scores, loss.n_terms)) if start is None else start)
            coef, status = self._solve(problem, start, Trace(self.max_iter, reporter))
            reporter.end(coef)
        return status

    def _coefficients(self, problem: Problem, coef: np.ndarray) -> dict[str, np.ndarray]:
        weights, intercept = problem.attributes(coef, np.float64)
        return {"coef_": weights, "intercept_": intercept}

    def _strength(self) -> tuple[float, float]:
        if self.penalty is None:
            return np.inf, 0.0
        return self.C, L1_RATIO_OF.get(self.penalty, self.l1_ratio or 0.0)

    def _warn_of_ignored_settings(self) -> None:
        penalty, l1_ratio = self.penalty, self.l1_ratio
        if penalty == "deprecated":
            return
        if penalty == "elasticnet":
            if l1_ratio is None:
                raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        elif l1_ratio and l1_ratio != L1_RATIO_OF.get(penalty or ""):
            warnings.warn(
                f"Inconsistent values: penalty={penalty} with l1_ratio={l1_ratio}. The l1_ratio "
                f"parameter is only used when penalty is 'elasticnet'. Got (penalty={penalty})",
                stacklevel=4,
            )
        if penalty is None and self.C not in (1, np.inf):
            warnings.warn(
                "Setting penalty=None will ignore the C and l1_ratio parameters", stacklevel=4
            )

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
        return self._accuracy(X, y, sample_weight)
