"""From a fitted model, its data and a choice of covariance to the table."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import chdtrc, xlogy

from ..._core.memory import require_memory
from ..._core.threads import serial_blas
from ..._core.validation import refuse_non_finite
from ..._linalg.symmetric import matmul
from ..._matrix import NotFiniteError
from .._labelled import LabelledProblem
from .._loss.loss import LogisticLoss
from .contrasts import Contrasts, congruent
from .identified import Identified, identify
from .marginal import marginal_effects
from .sandwich import Weighting, filling_by_group, filling_by_row
from .table import Estimates, Summary

COV_TYPES = ("nonrobust", "HC0", "HC1", "cluster")
# With fewer groups, clustered intervals are noticeably too narrow.
ENOUGH_GROUPS = 40


@dataclass(kw_only=True)
class Options:
    """`summary`'s arguments. Checking them settles `cov_type`."""

    cov_type: str | None
    groups: Any
    weight_type: str
    level: float
    reference: Any
    marginal_effects: bool
    has_sample_weight: bool
    has_class_weight: bool

    @property
    def has_likelihood(self) -> bool:
        """Whether the weighted cross-entropy is that of some set of rows."""
        return self.weight_type == "counts" and not self.has_class_weight

    def __post_init__(self) -> None:
        if self.cov_type not in (None, *COV_TYPES):
            raise ValueError(f"cov_type must be one of {COV_TYPES}, not {self.cov_type!r}.")
        if self.weight_type not in ("counts", "sampling"):
            raise ValueError(
                f"weight_type must be 'counts' or 'sampling', not {self.weight_type!r}."
            )
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {self.level!r}.")
        if self.weight_type == "sampling" and not self.has_sample_weight:
            raise ValueError("weight_type='sampling' describes sample_weight, which was not given.")
        if self.cov_type == "cluster" and self.groups is None:
            raise ValueError("cov_type='cluster' needs groups, with a label for each row.")
        if self.cov_type == "nonrobust" and (self.groups is not None or not self.has_likelihood):
            raise ValueError(
                "cov_type='nonrobust' holds only for independent rows whose weights are counts, so "
                "not with groups, class_weight or sampling weights. Leave cov_type out."
            )
        if self.marginal_effects and self.has_class_weight:
            raise ValueError(
                "With class_weight, the probabilities are not those of the rows, so their marginal "
                "effects describe no population. Refit without it."
            )
        usual = "nonrobust" if self.has_likelihood else "HC0"
        self.cov_type = self.cov_type or (usual if self.groups is None else "cluster")


def summarise(estimator: Any, problem: LabelledProblem, C: float, options: Options) -> Summary:
    loss, classes = problem.loss, estimator.classes_.tolist()
    size = loss.n_scores * loss.n_terms
    require_memory(80 * size**2, f"A summary of {size:,} coefficients", "Use fewer features.")
    if options.reference is not None and options.reference not in classes:
        raise ValueError(f"reference must be one of {classes}, not {options.reference!r}.")
    reference = 0 if options.reference is None else classes.index(options.reference)
    compared = classes[:reference] + classes[reference + 1 :]
    features = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(loss.n_features)])
    names = _names(compared, ["intercept"] * loss.fit_intercept + list(features))

    model = Contrasts(loss, problem.penalty(C, 0).l2, reference)
    fit = model.of(problem.start_from(estimator.coef_, estimator.intercept_))[:, 0]
    try:
        with serial_blas:
            found = identify(model, fit, names)
            filling, notes = _filling(problem, model, model.coef(fit), found.root, options)
            cov = _covariance(model.reported(found.root), filling, found.unsettled)
            effects = None
            if options.marginal_effects:
                shown = classes if loss.softmax else compared
                slopes, along, unsettled = _effects(
                    model, fit, found, list(map(classes.index, shown))
                )
                effects = Estimates(
                    names=_names(shown, list(features)),
                    coef=slopes,
                    cov=_covariance(along, filling, unsettled),
                    level=options.level,
                    title=f"Average marginal effects on the probability of {_classes(shown)}",
                    notes=["Each is a slope, also for a column of zeros and ones."],
                )
    except NotFiniteError:
        refuse_non_finite(problem.X, type(estimator).__name__)
    for trouble in found.troubles:
        warnings.warn(trouble, stacklevel=3)
    if np.inf > C:
        notes.append(
            f"The L2 penalty (C={C:.4g}) shrinks the coefficients towards zero. The errors and "
            "intervals describe the approximate posterior under a normal prior of variance C, so "
            "p_value is not a classical test. For that, fit with C=np.inf."
        )
    return Summary(
        names=names,
        coef=model.reported(fit),
        cov=cov,
        level=options.level,
        title=f"Log-odds of {_classes(compared)} against class {classes[reference]}; "
        f"{loss.n_rows:,} rows, log-likelihood {-found.cross_entropy:.8g}",
        notes=found.troubles + notes,
        marginal_effects=effects,
        **_goodness(loss, found, options, penalised=model.is_penalised),
    )


def _filling(
    problem: LabelledProblem, model: Contrasts, coef: np.ndarray, root: np.ndarray, options: Options
) -> tuple[np.ndarray | None, list[str]]:
    """The covariance along the columns of `root`, or None for the identity; and notes on it."""
    are_counts, notes = options.weight_type == "counts", []
    if options.has_sample_weight and are_counts:
        notes.append("Sample weights count as repeated rows, so their scale affects the errors.")
    if options.cov_type == "nonrobust" or not root.size:
        return None, notes
    factors = problem.class_factors if options.has_class_weight else np.ones(model.count + 1)
    weighting = Weighting(factors, are_counts)
    if options.groups is None:
        scatter, n, _ = filling_by_row(problem, coef, root, weighting)
        correction, kind = n, f"robust ({options.cov_type})"
    else:
        scatter, n, n_groups = filling_by_group(problem, coef, root, weighting, options.groups)
        correction, kind = (n - 1) * n_groups / (n_groups - 1), f"clustered in {n_groups:,} groups"
        if n_groups < ENOUGH_GROUPS:
            kind += ", which are so few that the intervals are likely too narrow"
    if options.cov_type != "HC0":
        if n <= root.shape[1]:
            raise ValueError(
                f"cov_type={options.cov_type!r} needs more observations than coefficients, but has "
                f"{n:.6g} for {root.shape[1]}. Are the weights counts? If not, set weight_type."
            )
        scatter = scatter * (correction / (n - root.shape[1]))
    reason = "" if options.has_likelihood else "The weights are not all counts. "
    notes.append(f"{reason}The errors are the sandwich estimator's: {kind}.")
    return scatter + congruent(root.T, model.prior) if model.is_penalised else scatter, notes


def _covariance(root: np.ndarray, filling: np.ndarray | None, unsettled: np.ndarray) -> np.ndarray:
    cov = matmul(root, root.T) if filling is None else congruent(root, filling)
    cov[unsettled] = cov[:, unsettled] = np.nan
    return (cov + cov.T) / 2


def _effects(
    model: Contrasts, fit: np.ndarray, found: Identified, classes: list[int]
) -> tuple[np.ndarray, ...]:
    """The effects, their derivatives along the root's columns, and which are unsettled."""
    effects, derivatives = (part[classes] for part in marginal_effects(model, fit))
    unsettled = found.unsettled.reshape(model.count, -1)[:, -model.loss.n_features :].any(axis=0)
    along = matmul(derivatives.reshape(effects.size, -1), found.root)
    return effects.ravel(), along, np.tile(unsettled, len(classes))


def _goodness(
    loss: LogisticLoss, found: Identified, options: Options, penalised: bool
) -> dict[str, float]:
    """Those figures of the whole fit that are valid."""
    totals, log_likelihood = loss.class_totals, -found.cross_entropy
    shares = totals / totals.sum() if loss.fit_intercept else 1 / len(totals)
    null = xlogy(totals, shares).sum()
    figures = {"pseudo_r2": 1 - log_likelihood / null if null else np.nan}
    if options.has_likelihood:
        figures["log_likelihood"] = log_likelihood
    if options.has_likelihood and found.is_optimum and not penalised:
        rank = found.root.shape[1]
        figures["aic"] = 2 * rank - 2 * log_likelihood
        figures["bic"] = np.log(totals.sum()) * rank - 2 * log_likelihood
        df = rank - loss.fit_intercept * (np.count_nonzero(totals) - 1)
        if options.cov_type == "nonrobust" and df > 0:
            statistic = max(2 * (log_likelihood - null), 0)
            figures |= {"lr_statistic": statistic, "lr_df": df, "lr_p_value": chdtrc(df, statistic)}
    return {name: float(value) for name, value in figures.items()}


def _names(classes: list, terms: list[str]) -> list[str]:
    return terms if len(classes) == 1 else [f"{c}: {term}" for c in classes for term in terms]


def _classes(classes: list) -> str:
    return f"class {classes[0]}" if len(classes) == 1 else "each class"
