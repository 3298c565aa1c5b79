"""The IncrementalPCA estimator."""

from numbers import Integral
from typing import Any, Self
from zlib import crc32

import numpy as np
from scipy import sparse
from sklearn.decomposition import IncrementalPCA as _ScikitIncrementalPCA
from sklearn.utils import gen_batches

from .._core.estimator import overrides
from .._core.fitting import fit_method, usual_errors
from .._core.storage import record_passes
from .._core.validation import (
    as_floats,
    check_in_place,
    check_matrix,
    refuse_non_finite,
    result_dtype,
)
from .._core.versions import Interval
from .._matrix import NotFiniteError, as_matrix
from ._model import LinearModel, fitted_attributes
from ._pca import SMALL_PROBLEM, TOLERANCES
from ._solvers import stream
from ._solvers.axes import FULL_PRECISION, Axes, principal_axes

# The entries of the largest factor that `fit` makes, in case `partial_fit` follows.
LARGEST_KEPT_FACTOR = 2**25
SOLVED_ON_DEMAND = (
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "noise_variance_",
)
# All that scikit-learn's partial_fit remembers of earlier batches.
RESUMED_FROM = ("n_samples_seen_", "mean_", "var_", "singular_values_", "components_")


class IncrementalPCA(LinearModel, _ScikitIncrementalPCA):
    """PCA of data that arrives in batches.

    The answer is that of PCA on all the rows, whatever the batching. `partial_fit` only updates the
    covariance matrix, or a factor of it; the axes are solved for when they are first used. A pickle
    holds that, and no row. If the attributes were set by hand or by `from_sklearn`,
    `partial_fit` goes on from them, and so lacks the directions that they had dropped.

    Parameters
    ----------
    n_components : int or None, default=None
        None keeps `min(n_samples, n_features)`, of X in `fit` and of the first batch in
        `partial_fit`.
    whiten : bool, default=False
        Whether `transform` scales each score to unit variance.
    copy : bool, default=True
        Has no effect, since X is never written to.
    batch_size : int or None, default=None
        `fit` reads X in small blocks by itself. As in scikit-learn, a batch size below
        `n_features` limits the components that `n_components=None` keeps.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal axes by falling variance. The largest entry of each is positive.
    explained_variance_ : ndarray of shape (n_components,)
    explained_variance_ratio_ : ndarray of shape (n_components,)
    singular_values_ : ndarray of shape (n_components,)
    mean_ : ndarray of shape (n_features,)
    var_ : ndarray of shape (n_features,)
        With `n_samples_seen_` degrees of freedom.
    noise_variance_ : float
        The mean of the variances left out.
    n_components_ : int
    n_samples_seen_ : int
    batch_size_ : int
        Set by `fit`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had string column names.
    """

    _parameter_constraints = {
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "whiten": ["boolean"],
        "copy": ["boolean"],
        "batch_size": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Forget earlier batches, and find the principal axes of X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        batched = overrides(self, IncrementalPCA.partial_fit)
        X = (check_matrix if batched else check_in_place)(X, self, reset=True)
        n, d = X.shape
        self.batch_size_ = self.batch_size or 5 * d
        if batched:
            _fit_in_batches(self, X)
            return self
        k = self._first_n_components(n if self.n_components else min(n, self.batch_size_), d)
        try:
            if min(n, d) * d <= LARGEST_KEPT_FACTOR:
                summary = stream.extended(None, X)
                axes = _axes(summary, k)
            else:
                summary = {"n_samples": n, **as_matrix(X).moments()._asdict()}
                axes = principal_axes(as_matrix(X), k, TOLERANCES[np.float64])
        except NotFiniteError:
            refuse_non_finite(X, "IncrementalPCA")
        self._keep(summary, k, result_dtype(X))
        self._set_axes(axes)
        record_passes(self, X)
        return self

    @fit_method
    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True) -> Self:
        """Add a batch of rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        check_input : bool, default=True
            False skips only the comparison of column names.

        Returns
        -------
        self
        """
        summary = _rows_so_far(self)
        if summary is not None and "factor" not in summary:
            raise ValueError(
                "fit kept only the components of so large a matrix, and partial_fit could not go "
                "on from them exactly. Clone the estimator, and pass every batch to partial_fit."
            )
        if check_input or not hasattr(self, "n_features_in_"):
            X = check_in_place(X, self, reset=summary is None)
        else:
            X = check_matrix(X)
        if summary is None:
            k = self._first_n_components(*X.shape)
        elif X.shape[1] != (d := len(summary["mean"])):
            raise ValueError(f"X has {X.shape[1]} features, but earlier batches had {d}.")
        else:
            k = len(self.components_) if "components_" in vars(self) else self.n_components_
        if self.n_components not in (None, k):
            raise ValueError(
                f"n_components has changed from {k} to {self.n_components} between calls to "
                "partial_fit. Call fit, or clone the estimator, to start again."
            )
        single = result_dtype(X) is np.float32 and (
            summary is None or vars(self).get("_dtype") == "float32"
        )
        try:
            summary = stream.extended(summary, X)
        except NotFiniteError:
            refuse_non_finite(X, "IncrementalPCA")
        self._keep(summary, k, np.float32 if single else np.float64)
        return self

    def _first_n_components(self, n: int, d: int) -> int:
        k = self.n_components or min(n, d)
        if k > d:
            raise ValueError(
                f"n_components={k} invalid for n_features={d}, need more rows than columns for "
                "IncrementalPCA processing"
            )
        if k > n:
            raise ValueError(
                f"n_components={k} must be less or equal to the batch number of samples {n} for "
                "the first partial_fit call."
            )
        return k

    def _keep(self, summary: stream.Summary, k: int, dtype: type) -> None:
        for name in SOLVED_ON_DEMAND:
            self.__dict__.pop(name, None)
        self._summary, self._dtype, self.n_components_ = summary, dtype.__name__, k
        self.n_samples_seen_, self.mean_ = summary["n_samples"], summary["mean"].copy()
        with np.errstate(over="ignore"):
            self.var_ = summary["deviation"] ** 2
        self._checksums = _checksums(self.__dict__)

    def _set_axes(self, axes: Axes) -> None:
        dtype = np.dtype(self._dtype).type
        attributes = fitted_attributes(axes, self._summary["n_samples"], dtype)
        self._checksums = self._checksums | _checksums(attributes)
        for name, value in attributes.items():
            self.__dict__.setdefault(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("_summary", {}).get("waiting"):
            with usual_errors():
                state["_summary"] = stream.without_rows(state["_summary"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "sketch" in state.get("_summary", ()):
            state = {**state, "_summary": stream.upgraded(state["_summary"])}
        if "_summary" in state and "_checksums" not in state:  # from before release 0.3.0
            state = {**state, "_checksums": _checksums(state)}
        super().__setstate__(state)

    def __getattr__(self, name: str) -> Any:
        if name not in SOLVED_ON_DEMAND or "_summary" not in self.__dict__:
            return object.__getattribute__(self, name)
        with usual_errors():
            self._set_axes(_axes(self._summary, self.n_components_))
        return self.__dict__[name]


def _fit_in_batches(model: IncrementalPCA, X: Any) -> None:
    """As scikit-learn's `fit` does it, for a subclass's own `partial_fit`."""
    model.__dict__.pop("_summary", None)
    model.__dict__.update(dict.fromkeys(SOLVED_ON_DEMAND), n_samples_seen_=0, mean_=0.0, var_=0.0)
    X = X.tocsr() if sparse.issparse(X) else X
    for rows in gen_batches(X.shape[0], model.batch_size_, min_batch_size=model.n_components or 0):
        batch = X[rows].toarray() if sparse.issparse(X) else X[rows]
        model.partial_fit(batch.astype(result_dtype(X)), check_input=False)


def _checksums(state: dict[str, Any]) -> dict[str, int]:
    """These show whether the attributes are still what the summary gave."""
    checksums = dict.fromkeys(state.keys() & RESUMED_FROM, 0)
    for name in checksums:
        for row in np.atleast_2d(state[name]):  # one at a time, since it may need a copy
            checksums[name] = crc32(np.ascontiguousarray(row, "<f8").data, checksums[name])
    return checksums


def _axes(summary: stream.Summary, k: int) -> Axes:
    """To the accuracy that PCA has on the same rows."""
    small = summary["n_samples"] * len(summary["mean"]) <= SMALL_PROBLEM
    return stream.solve(summary, k, FULL_PRECISION if small else TOLERANCES[np.float64])


def _rows_so_far(model: IncrementalPCA) -> stream.Summary | None:
    """The summary that `partial_fit` left, unless the attributes now say something else."""
    state = model.__dict__
    if "_summary" in state and _checksums(state) == model._checksums:
        return model._summary
    if getattr(model, "components_", None) is None or getattr(model, "n_samples_seen_", 1) == 0:
        return None
    if missing := [name for name in RESUMED_FROM if getattr(model, name, None) is None]:
        raise ValueError(f"To go on from components_, partial_fit also needs {missing}.")
    parts = [as_floats(getattr(model, name)).astype(np.float64) for name in RESUMED_FROM]
    n, mean, variance, sizes, components = (*map(np.ravel, parts[:-1]), parts[-1])
    if (
        components.shape != (len(sizes), len(mean))
        or (len(n), len(variance)) != (1, len(mean))
        or not all(np.isfinite(part).all() for part in parts)
        or n[0] < 1
        or variance.min() < 0
    ):
        raise ValueError(f"These must be finite and fit each other: {', '.join(RESUMED_FROM)}.")
    return stream.from_sketch(round(n[0]), mean, np.sqrt(variance), sizes[:, None] * components)
