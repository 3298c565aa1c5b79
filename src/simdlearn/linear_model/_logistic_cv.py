"""The LogisticRegressionCV estimator."""

from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.linear_model import LogisticRegressionCV as _ScikitLogisticRegressionCV
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv

from .._core.fitting import fit_method
from .._core.threads import limit_threads
from .._core.versions import (
    OR_UNSET,
    UNSET,
    Hidden,
    Interval,
    StrOptions,
    installed_defaults,
    routed_params,
)
from ._cv.search import Grid, Search, use_legacy_layout
from ._labelled import labelled_problem
from ._logistic import LogisticRegression
from ._multi_class import REMOVED, binary_problems, joined, needs_splitting
from ._parameters import L1_RATIO_OF, SHARED_CONSTRAINTS, lists_ratios, solver_name
from ._solvers.problem import SOLVERS, warn_unless_converged
from ._targets import refuse_missing

# "warn" is scikit-learn's default for a parameter whose meaning it is about to change.
_DEFAULTS = installed_defaults(
    _ScikitLogisticRegressionCV, penalty=UNSET, use_legacy_attributes="warn", multi_class=REMOVED
)
_OR_WARN = Hidden(StrOptions({"warn"}))
_GRID = [Interval(Integral, 1, None, closed="left"), "array-like"]


# As in scikit-learn, it is a LogisticRegression. Exporters rely on that when sklearn is patched.
class LogisticRegressionCV(LogisticRegression, _ScikitLogisticRegressionCV):
    """Logistic regression whose penalty is chosen by cross-validation.

    Each fold is solved to its optimum along a warm-started path of `Cs`, for each of `l1_ratios`.
    Parameters that are not described here mean what they do in `LogisticRegression`.

    Parameters
    ----------
    alphas : int or array-like, default=10
        The values of ``1 / C``. Set only one of `alphas` and `Cs`.
    Cs : int or array-like, default=10
        The values of C, or how many to space evenly in logarithm from 1e-4 to 1e4.
    l1_ratios : array-like, optional
        The L1 shares to try. The default is L2 alone.
    fit_intercept : bool, default=True
    cv : int, splitter or iterable of (train, test), optional
        The default is five stratified folds.
    dual : bool, default=False
    penalty : {"l1", "l2", "elasticnet"}, optional
        The older way to choose the penalty. "l1" and "l2" override `l1_ratios`.
    scoring : str or callable, optional
        Any scikit-learn scorer. The default is accuracy.
    solver : str, default="lbfgs" or "auto"
        Any of `LogisticRegression`'s but "gd".
    tol : float, default=1e-4
    max_iter : int, default=100
    class_weight : dict or "balanced", optional
    n_jobs : int, optional
    verbose : int, default=0
    refit : bool, default=True
        Fit all rows at the best setting. Otherwise, average each fold's best coefficients.
    intercept_scaling : float, default=1.0
    random_state : int or RandomState, optional
    use_legacy_attributes : bool, optional
        True gives scikit-learn's older layout, with dictionaries by class, and False the one below.
        The default is the older one before scikit-learn 1.10.
    multi_class : {"auto", "ovr", "multinomial"}, optional
        With one class against the rest, each has its own C, and the layout is the older one.

    Attributes
    ----------
    classes_, coef_, intercept_, solver_, n_features_in_, feature_names_in_
        As in `LogisticRegression`.
    optimality_gap_ : float
        Likewise. It is infinity with ``refit=False``, since an average is no optimum.
    C_, alpha_, l1_ratio_ : float
        The chosen setting.
    Cs_, alphas_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, 1 or n_classes, n_terms)
        The intercept is the last term.
    """

    l1_ratio_: Any
    penalty: str

    _parameter_constraints = {
        **SHARED_CONSTRAINTS,
        "alphas": _GRID,
        "Cs": [*_GRID, OR_UNSET],
        "l1_ratios": ["array-like", None, _OR_WARN],
        "cv": ["cv_object"],
        "penalty": [StrOptions({"l1", "l2", "elasticnet"}), OR_UNSET],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None, _OR_WARN],
        "solver": [StrOptions(SOLVERS)],
        "refit": ["boolean"],
        "use_legacy_attributes": ["boolean", _OR_WARN, OR_UNSET],
    }

    def __init__(
        self,
        *,
        alphas: Any = 10,
        Cs: Any = _DEFAULTS["Cs"],
        l1_ratios: Any = _DEFAULTS["l1_ratios"],
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool | str = _DEFAULTS["dual"],
        penalty: str = _DEFAULTS["penalty"],
        scoring: Any = _DEFAULTS["scoring"],
        solver: str = _DEFAULTS["solver"],
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: dict | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float | str = _DEFAULTS["intercept_scaling"],
        random_state: Any = None,
        use_legacy_attributes: bool | str = _DEFAULTS["use_legacy_attributes"],
        multi_class: str = _DEFAULTS["multi_class"],
    ) -> None:
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.multi_class = multi_class

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Score every setting on every fold, and keep the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        **params
            For the splitter and the scorer, if metadata routing is enabled.

        Returns
        -------
        self
        """
        grid, data = Grid.of(self), (X, y, sample_weight)
        self.Cs_, self.alphas_ = grid.Cs, grid.alphas
        listed = lists_ratios(self) and self.penalty not in L1_RATIO_OF
        self.l1_ratios_ = grid.ratios if listed else np.array([None])
        with limit_threads(self.n_jobs):
            whole = labelled_problem(self, *data, reset=True)
            self.classes_, table = whole.classes, whole.table()
            self.solver_ = solver_name(self, bool(grid.ratios.any()), whole.loss.n_rows)
            split = needs_splitting(self, len(self.classes_))
            for_splitter, for_scorer = _route(self, table.sample_weight, params)
            y = self.classes_[table.rows.labels]
            folds = list(check_cv(self.cv, y, classifier=True).split(table.X, y, **for_splitter))
            if not folds:
                raise ValueError("cv gave no folds. A generator of splits can be used only once.")
            candidate = LogisticRegression(
                solver=self.solver,
                fit_intercept=self.fit_intercept,
                multi_class=self.__dict__["multi_class"],
            )
            search = Search(grid, folds, _scoring(self), for_scorer, candidate)
            if split:
                statuses = _search_each_class(self, search, binary_problems(whole, data, True))
            else:
                statuses = search.run(whole, table)
                if self.use_legacy_attributes in (True, "warn"):
                    use_legacy_layout(self, self.classes_[-len(self.coef_) :])
        for status in sorted(statuses, key=lambda status: status.value):
            warn_unless_converged(status, self)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """The score that `scoring` names.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        **score_params
            For the scorer, if metadata routing is enabled.

        Returns
        -------
        float
        """
        refuse_missing(y)
        inherited = _ScikitLogisticRegressionCV.score  # which only calls the scorer
        return float(inherited(self, X, y, sample_weight=sample_weight, **score_params))

    def _get_scorer(self) -> Any:
        return get_scorer(_scoring(self))

    def _strength(self) -> tuple[float, float]:
        l1_ratio = L1_RATIO_OF.get(self.penalty, np.ravel(self.l1_ratio_)[0] or 0.0)
        return np.ravel(self.C_)[0], l1_ratio

    # scikit-learn 1.10 has read-only properties by these names. Ours yield to a fitted attribute.
    @cached_property
    def C_(self) -> Any:
        return self._C_

    @cached_property
    def Cs_(self) -> np.ndarray:
        return self._Cs_


def _scoring(model: LogisticRegressionCV) -> Any:
    return "accuracy" if model.scoring in (None, "warn") else model.scoring


def _route(model: LogisticRegressionCV, sample_weight: Any, params: dict) -> tuple[dict, dict]:
    """The arguments of the splitter and of the scorer."""
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
    if (routed := routed_params(model, sample_weight, params)) is None:
        return {}, weighted
    named = model.scoring not in (None, "warn")
    return routed.splitter.split, routed.scorer.score if named else weighted


def _search_each_class(model: LogisticRegressionCV, search: Search, problems: Any) -> set:
    parts, statuses = [], set()
    for k, problem in enumerate(problems):
        statuses |= search.run(problem, problem.table())
        use_legacy_layout(problem.settings, model.classes_[k : k + 1])
        parts.append(problem.settings)
    model.__dict__.update(joined(parts, "C_", "alpha_", "l1_ratio_"))
    for name in "scores_", "coefs_paths_":
        setattr(model, name, dict(getattr(part, name).popitem() for part in parts))
    return statuses
