"""The TSNE estimator."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import manifold
from sklearn.base import clone
from sklearn.neighbors import VALID_METRICS
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._core.estimator import DropIn, is_given, refuse_both
from .._core.fitting import check_parameters, fit_method, usual_errors
from .._core.progress import Progress
from .._core.storage import backend_for
from .._core.threads import limit_threads, serial_blas
from .._core.validation import check_matrix
from .._core.versions import OR_UNSET, UNSET, Interval, StrOptions, installed_defaults
from ..neighbors._stored import stored_rows
from ._embedding.fit import fit_map
from ._embedding.problem import Problem, Settings
from ._embedding.start import INITIAL_SPREAD
from ._embedding.transform import novelty_of_rows, place_rows

_DEFAULTS = installed_defaults(manifold.TSNE)
_METRICS = {*VALID_METRICS["brute"], "matching", "tanimoto"}
_DEFAULT_MAX_ITER = 1000
_MAX_INIT = 1e15  # squared distances must fit in float32


class TSNE(DropIn, manifold.TSNE):
    """t-distributed stochastic neighbour embedding. docs/tsne.md has the mathematics.

    Parameters
    ----------
    n_components : int, default=2
        Dimensions of the map. More than 3 need ``method="exact"``.
    perplexity : float or list of float, default=30.0
        The effective number of neighbours, below n_samples. A list averages the affinities of
        several scales.
    early_exaggeration : float, default=12.0
        The factor on attraction while the clusters form.
    learning_rate : float or "auto", default="auto"
        "auto" runs a short schedule suited to n_samples. A number runs scikit-learn's schedule.
    max_iter : int, default=1000
        The most steps, at least 250. The automatic schedule takes from 360 to 610.
    n_iter_without_progress : int, default=300
        Stop after this many final steps without a lower KL divergence; checked every 50.
    min_grad_norm : float, default=1e-7
        Stop when the gradient's norm is no larger; checked every 50 final steps.
    metric : str or callable, default="euclidean"
        Any of scikit-learn's, "tanimoto" (Jaccard), a function of two rows, or "precomputed" for
        a distance matrix or a sparse neighbour graph.
    metric_params : dict, default=None
        Keyword arguments for the metric.
    init : {"pca", "spectral", "random"} or array of shape (n_samples, n_components), default="pca"
        "spectral" lays out the neighbour graph, as "pca" does for precomputed distances. An array
        may have any scale. To go on from a finished map, pass it with ``early_exaggeration=1``.
    verbose : int, default=0
        Show progress bars or, where the output is not a terminal, plain lines.
    random_state : int, RandomState or None, default=None
        Seeds ``init="random"``. Everything else is repeatable without a seed.
    method : {"auto", "barnes_hut", "fft", "exact"}, default="auto"
        How forces are summed. "auto" picks all pairs, the tree or the mesh, step by step.
        "exact" also uses all pairs for the affinities. "fft" needs two dimensions.
    angle : float, default=0.5
        The widest that a tree cell may look, as width over distance, and act as one point.
    n_jobs : int, default=None
        The most threads. None and -1 mean all cores.
    n_iter : int, optional
        scikit-learn 1.6's other name for `max_iter`.
    neighbors : {"auto", "exact"}, default="auto"
        On large dense data, "auto" may miss neighbours that hold up to 1% of the affinity.
    exaggeration : float, default=1.0
        The factor on attraction after the early phase. More than 1 gives tighter clusters.
    dof : float, default=None
        Degrees of freedom of the map's Student-t weights; fewer give heavier tails and finer
        clusters. None is ``max(n_components - 1, 1)``.
    callback : callable, default=None
        Called as ``callback(iteration, kl, embedding)`` every 10 steps. A true result ends the fit.
    store_rows : bool, default=False
        Whether a pickle holds the training rows, which `transform` needs. The model itself, and
        any copy of it, always does.

    Attributes
    ----------
    embedding_ : float32 ndarray of shape (n_samples, n_components)
    kl_divergence_ : float
        Of the final map, without exaggeration.
    n_iter_ : int
        The last iteration that ran, counting from zero as scikit-learn does.
    learning_rate_ : float
        The rate of the first step.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.
    """

    _parameter_constraints = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "perplexity": [Interval(Real, 0, None, closed="neither"), list, tuple, np.ndarray],
        "early_exaggeration": [Interval(Real, 1, None, closed="left")],
        "learning_rate": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 250, None, closed="left"), None],
        "n_iter_without_progress": [Interval(Integral, -1, None, closed="left")],
        "min_grad_norm": [Interval(Real, 0, None, closed="left")],
        "metric": [StrOptions(_METRICS), callable],
        "metric_params": [dict, None],
        "init": [StrOptions({"pca", "spectral", "random"}), np.ndarray],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "angle": [Interval(Real, 0, 1, closed="both")],
        "n_jobs": [None, Integral],
        "n_iter": [Interval(Integral, 250, None, closed="left"), OR_UNSET],
        "method": [StrOptions({"auto", "barnes_hut", "fft", "exact"})],
        "neighbors": [StrOptions({"auto", "exact"})],
        "exaggeration": [Interval(Real, 0, None, closed="neither")],
        "dof": [None, Interval(Real, 0.01, 1000, closed="both")],
        "callback": [None, callable],
        "store_rows": ["boolean"],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float | list[float] = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: float | str = "auto",
        max_iter: int | None = _DEFAULTS["max_iter"],
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: str | Callable = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: str | np.ndarray = "pca",
        verbose: int = 0,
        random_state: Any = None,
        method: str = "auto",
        angle: float = 0.5,
        n_jobs: int | None = None,
        n_iter: int | str = UNSET,
        neighbors: str = "auto",
        exaggeration: float = 1.0,
        dof: float | None = None,
        callback: Callable[[int, float, np.ndarray], object] | None = None,
        store_rows: bool = False,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.verbose = verbose
        self.random_state = random_state
        self.method = method
        self.angle = angle
        self.n_jobs = n_jobs
        self.n_iter = n_iter
        self.neighbors = neighbors
        self.exaggeration = exaggeration
        self.dof = dof
        self.callback = callback
        self.store_rows = store_rows

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Map the rows of X, of shape (n_samples, n_features), into `embedding_`."""
        self.fit_transform(X)  # as in scikit-learn, so that a subclass's takes effect
        return self

    @fit_method
    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return `embedding_`."""
        self._fit_each([self], X)
        return self.embedding_

    def sweep(self, X: Any, perplexities: Iterable[float | list[float]]) -> list[Self]:
        """Fit a clone at each perplexity, on one neighbour search. This model is left as it is."""
        models = [clone(self).set_params(perplexity=perplexity) for perplexity in perplexities]
        if not models:
            raise ValueError("perplexities is empty.")
        for model in models:
            check_parameters(model)
        with usual_errors():
            self._fit_each(models, X)
        return models

    def transform(self, X: Any) -> np.ndarray:
        """Place new rows in the fitted map, each independently of the others.

        A training row gets its own position, or the first one's among duplicates. With
        ``metric="precomputed"``, X holds distances to the training rows.
        """
        _require_rows(self, "transform")
        if backend := backend_for(X):
            return backend.map_rows(
                self, TSNE.transform, X, like=np.asarray(self.embedding_, np.float32)
            )
        X = check_matrix(X, self)
        with limit_threads(self.n_jobs), serial_blas, usual_errors():
            return place_rows(self, X)

    def novelty(self, X: Any) -> np.ndarray:
        """How unlike the training rows each new row is, from 0 to 1, which the map cannot show.

        It is the share of training rows that have a nearer neighbour among them than this row has.
        Of rows from the same source as those, about 1 in 100 is above 0.99.
        """
        _require_rows(self, "novelty")
        if backend := backend_for(X):
            return backend.map_rows(self, TSNE.novelty, X, like=np.empty(0))
        X = check_matrix(X, self)
        with limit_threads(self.n_jobs), serial_blas, usual_errors():
            return novelty_of_rows(self, X)

    def _fit_each(self, models: list[Self], given: Any) -> None:
        refuse_both(self, "max_iter", "n_iter")
        advice = "Fit a sample, as in fit(X[::1000]); transform(X) then places all rows, lazily."
        if backend := backend_for(given):
            X = backend.gathered(given, models[0], True, advice)
        else:
            X = check_matrix(given, models[0], reset=True)
        scales = [model._checked_perplexities(X.shape[0]) for model in models]
        start = self._checked_start(X.shape[0])
        settings = Settings(
            self.metric, self.metric_params, self.method, self.neighbors, self.angle
        )
        progress = Progress(self.verbose)
        with limit_threads(self.n_jobs), serial_blas:
            problem = Problem(X, settings, scales, self.n_components, start, progress)
            for model, perplexities in zip(models, scales, strict=True):
                model.__dict__.update(fit_map(problem, perplexities, self._dof(), model))
        rows = None if self.metric == "precomputed" else stored_rows(X)
        columns = {name: value for name, value in vars(models[0]).items() if name.endswith("_in_")}
        for model, perplexities in zip(models, scales, strict=True):
            model.__dict__.update(columns)
            model._training = {
                "rows": rows,
                "n_samples": X.shape[0],
                "spacings": problem.spacings,
                "metric": self.metric,
                "metric_params": self.metric_params,
                "neighbors": self.neighbors,
                "perplexity": min(perplexities),
                "dof": self._dof(),
                "exaggeration": float(self.exaggeration),
            }

    def _most_steps(self) -> Any:
        return self.n_iter if is_given(self, "n_iter") else self.max_iter or _DEFAULT_MAX_ITER

    def _dof(self) -> float:
        return float(self.dof or max(self.n_components - 1, 1))

    def _checked_perplexities(self, n_samples: int) -> list[float]:
        if n_samples < 2:
            raise ValueError("Found 1 sample, but t-SNE needs a minimum of 2.")
        values = np.atleast_1d(self.perplexity)
        if (
            values.dtype.kind not in "iuf"
            or values.ndim > 1
            or not (values.size and values.min() > 0)
        ):
            raise ValueError(f"perplexity must hold positive numbers, not {self.perplexity!r}.")
        if values.max() >= n_samples:
            raise ValueError(
                f"perplexity ({self.perplexity}) must be less than n_samples ({n_samples})"
            )
        return [float(value) for value in values]

    def _checked_start(self, n_samples: int) -> np.ndarray | str:
        """The starting map, or its name if it depends on the data."""
        if self.n_components > 3 and self.method != "exact":
            raise ValueError(
                "'n_components' should be inferior to 4 for the tree and the mesh. Use "
                f"method='exact' for {self.n_components} dimensions."
            )
        if self.method == "fft" and self.n_components != 2:
            raise ValueError("method='fft' needs n_components=2. Use method='auto'.")
        shape = (n_samples, self.n_components)
        if isinstance(self.init, str):
            if self.init != "random":
                return self.init
            return INITIAL_SPREAD * check_random_state(self.random_state).standard_normal(shape)
        if self.init.shape != shape:
            raise ValueError(f"init must have the shape {shape}, but has {self.init.shape}.")
        if self.init.dtype.kind not in "iuf" or not np.abs(self.init).max() <= np.float64(
            _MAX_INIT
        ):
            raise ValueError(
                f"init must hold real numbers within {_MAX_INIT:g}: no NaN or infinity."
            )
        return np.asarray(self.init)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if not self.store_rows and _has_rows(state):
            state["_training"] = dict(state["_training"])
            del state["_training"]["rows"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1.0 had no such parameter, and always stored the rows.
        super().__setstate__({"store_rows": _has_rows(state), **state})

    # By default these two go through __getstate__, and would lose the rows.
    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(deepcopy(vars(self), memo))
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def _require_rows(model: TSNE, method: str) -> None:
    check_is_fitted(model, "embedding_")
    if "rows" not in vars(model).get("_training", ()):
        raise ValueError(
            f"{method} needs the training rows, which a model from scikit-learn lacks, and which a "
            "pickle leaves out. Set store_rows=True before pickling, if whoever gets the pickle "
            "may see them."
        )


def _has_rows(state: dict[str, Any]) -> bool:
    return state.get("_training", {}).get("rows") is not None
