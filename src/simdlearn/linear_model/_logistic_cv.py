"""The LogisticRegressionCV estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.linear_model._logistic import LogisticRegressionCV as ScikitLearnLogisticRegressionCV
from sklearn.model_selection import check_cv
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metadata_routing import process_routing

from .._core.fitting import fit_method
from .._core.progress import Progress
from .._core.threads import limit_threads
from ._cv.fold_scores import fold_scorer
from ._cv.paths import Paths
from ._labelled import LabelledProblem, Table, labelled_problem
from ._logistic import L1_RATIO_OF, LogisticRegression
from ._solvers.objective import Solution, Status, Trace
from ._solvers.problem import SOLVERS, warn_unless_converged


# As in scikit-learn, it is a LogisticRegression. Exporters rely on that when sklearn is patched.
class LogisticRegressionCV(ScikitLearnLogisticRegressionCV, LogisticRegression):
    """Logistic regression whose penalty is chosen by cross-validation.

    Each fold is solved to its optimum along a warm-started path of `Cs`, for each of `l1_ratios`.
    Parameters that are not described here mean what they do in `LogisticRegression`.

    Parameters
    ----------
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
    solver : str, default="lbfgs"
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
        The default gives scikit-learn's older layout, with dictionaries by class. False gives the
        one below.

    Attributes
    ----------
    classes_, coef_, intercept_, n_features_in_, feature_names_in_
        As in `LogisticRegression`.
    optimality_gap_ : float
        Likewise. It is infinity with ``refit=False``, since an average is no optimum.
    C_, l1_ratio_ : float
        The chosen setting.
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, 1 or n_classes, n_terms)
        The intercept is the last term.
    """

    C_: Any
    l1_ratio_: Any
    penalty: str

    _parameter_constraints = {
        **ScikitLearnLogisticRegressionCV._parameter_constraints,
        "solver": [StrOptions(SOLVERS)],
    }

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = "warn",
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = "warn",
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: dict | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str = "warn",
    ) -> None:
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
        self.Cs_, ratios = self._grid()
        with limit_threads(self.n_jobs):
            whole = labelled_problem(self, X, y, sample_weight, reset=True)
            self.classes_, table = whole.classes, whole.table()
            for_splitter, for_scorer = self._route(table.sample_weight, params)
            y = self.classes_[table.rows.labels]
            folds = list(check_cv(self.cv, y, classifier=True).split(table.X, y, **for_splitter))
            if not folds:
                raise ValueError("cv gave no folds. A generator of splits can be used only once.")
            paths, scores, n_iter, statuses = self._score_paths(
                whole, table, folds, ratios, for_scorer
            )
            # Among equal scores, the first C wins before the first ratio.
            by_C = scores.swapaxes(1, 2)
            candidates = by_C.sum(axis=0)[None] if self.refit else by_C
            best = (
                np.nan_to_num(candidates, nan=-np.inf).reshape(len(candidates), -1).argmax(axis=1)
            )
            best_C, best_ratio = np.divmod(best, len(ratios))
            C, l1_ratio = float(self.Cs_[best_C].mean()), float(ratios[best_ratio].mean())
            if self.refit:  # afresh, so that it is exactly LogisticRegression's answer
                solution = whole.solve(C, l1_ratio, None, Trace(self.max_iter))
            else:
                terms = paths[np.arange(len(folds)), best_ratio, best_C].mean(axis=0)
                coef = whole.start_from(terms[:, : self.n_features_in_], terms[:, -1])
                solution = Solution(coef, Status.CONVERGED, np.inf)
        attributes, status = whole.stored(solution, C, l1_ratio, np.float64)
        self.__dict__.update(attributes)
        if self.refit:  # an average of the folds' optima is not meant to be the whole's
            statuses.add(status)
        self.C_, self.l1_ratio_, self.l1_ratios_ = C, l1_ratio, ratios
        self.coefs_paths_, self.scores_, self.n_iter_ = paths, scores, n_iter
        if not self._has_l1_ratios():
            self.l1_ratios_ = np.array([None])
        if self.use_legacy_attributes:
            self._use_legacy_layout()
        for status in sorted(statuses, key=lambda status: status.value):
            warn_unless_converged(status, self)
        return self

    def _score_paths(
        self,
        whole: LabelledProblem,
        table: Table,
        folds: list,
        ratios: np.ndarray,
        for_scorer: dict,
    ) -> tuple[Any, Any, Any, set[Status]]:
        (X, rows, _), loss, progress = table, whole.loss, Progress(self.verbose)
        folds = [[np.arange(loss.n_rows)[part] for part in fold] for fold in folds]
        paths = Paths(whole, rows, [train for train, _ in folds], ratios, self.Cs_)
        scores = np.empty(paths.n_iter.shape)
        scoring = "accuracy" if self.scoring in (None, "warn") else self.scoring
        model = LogisticRegression(solver=self.solver, fit_intercept=self.fit_intercept)
        model.classes_, model.n_features_in_ = self.classes_, whole.columns.width
        with progress.phase("cross-validate", scores.size) as phase:
            for f in paths.solve_folds(phase.advance):
                score = fold_scorer(scoring, X, rows.labels, self.classes_, folds[f][1], for_scorer)
                for r, c in np.ndindex(scores.shape[1:]):
                    model.C, model.l1_ratio = self.Cs_[c], ratios[r]
                    model.coef_, model.intercept_ = paths.attributes(f, r, c)
                    scores[f, r, c] = score(model)
                phase.advance(0, score=scores[f].max())
                progress.line(f"fold {f + 1} of {len(folds)}: best score {scores[f].max():.6g}")
        return paths.terms, scores, paths.n_iter, paths.statuses

    def _route(self, sample_weight: Any, params: dict) -> tuple[dict, dict]:
        """The arguments of the splitter and of the scorer."""
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
            named = self.scoring not in (None, "warn")
            return routed.splitter.split, routed.scorer.score if named else weighted
        if params:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.fit is only supported "
                f"if enable_metadata_routing=True in sklearn.set_config. Got {sorted(params)}."
            )
        return {}, weighted

    def _has_l1_ratios(self) -> bool:
        return not (self.l1_ratios is None or isinstance(self.l1_ratios, str))

    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else np.array(self.Cs)
        if Cs.ndim != 1 or not Cs.size or Cs.dtype.kind not in "iuf" or not Cs.min() > 0:
            raise ValueError(f"Cs must be a count or positive numbers; got Cs={self.Cs!r}")
        if self.penalty in L1_RATIO_OF or not (
            self._has_l1_ratios() or self.penalty == "elasticnet"
        ):
            return Cs, np.array([L1_RATIO_OF.get(self.penalty, 0.0)])
        ratios = np.array(self.l1_ratios)
        numeric = ratios.ndim == 1 and ratios.size and ratios.dtype.kind in "iuf"
        if not (numeric and 0 <= ratios.min() <= ratios.max() <= 1):
            raise ValueError(
                "l1_ratios must be an array-like of numbers between 0 and 1; "
                f"got (l1_ratios={self.l1_ratios!r})"
            )
        return Cs, ratios

    def _use_legacy_layout(self) -> None:
        """Dictionaries by class, C before l1_ratio, and no axis for ratios that were not given."""
        classes = self.classes_[-len(self.coef_) :]

        def arranged(table: np.ndarray) -> np.ndarray:
            return table.swapaxes(1, 2) if self._has_l1_ratios() else table[:, 0]

        paths = np.moveaxis(arranged(self.coefs_paths_), -2, 0)
        self.coefs_paths_ = dict(zip(classes, paths, strict=True))
        self.scores_ = {label: arranged(self.scores_).copy() for label in classes}
        self.n_iter_ = arranged(self.n_iter_)[None]
        chosen = self.l1_ratio_ if self._has_l1_ratios() or not self.refit else None
        self.C_, self.l1_ratio_ = np.full(len(classes), self.C_), np.full(len(classes), chosen)

    def _strength(self) -> tuple[float, float]:
        l1_ratio = L1_RATIO_OF.get(self.penalty, np.ravel(self.l1_ratio_)[0] or 0.0)
        return np.ravel(self.C_)[0], l1_ratio
