"""The IncrementalPCA estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.decomposition import IncrementalPCA as _ScikitIncrementalPCA

from .._core.fitting import fit_method
from .._core.storage import record_passes
from .._core.validation import check_in_place, refuse_non_finite, result_dtype
from .._core.versions import Interval
from .._matrix import NotFiniteError, as_matrix
from ._model import LinearModel, fitted_attributes
from ._pca import TOLERANCES
from ._solvers import stream
from ._solvers.axes import Axes, principal_axes

# The entries of the largest factor that `fit` makes, in case `partial_fit` follows.
LARGEST_KEPT_FACTOR = 2**25
SOLVED_ON_DEMAND = (
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "noise_variance_",
)


class IncrementalPCA(LinearModel, _ScikitIncrementalPCA):
    """PCA of data that arrives in batches.

    The answer is that of PCA on all the rows, whatever the batching. `partial_fit` only updates a
    factor of the covariance matrix; the axes are solved for when they are first used. A pickle
    holds that factor, and no row.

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
        X = check_in_place(X, self, reset=True)
        n, d = X.shape
        self.batch_size_ = self.batch_size or 5 * d
        k = self._first_n_components(n if self.n_components else min(n, self.batch_size_), d)
        try:
            if min(n, d) * d <= LARGEST_KEPT_FACTOR:
                summary = stream.extended(None, X)
                axes = stream.solve(summary, k)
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
            Has no effect: the checks are cheap, and always made.

        Returns
        -------
        self
        """
        summary = self.__dict__.get("_summary")
        if summary is not None and "factor" not in summary:
            raise ValueError(
                "fit kept only the components of so large a matrix, and partial_fit could not go "
                "on from them exactly. Clone the estimator, and pass every batch to partial_fit."
            )
        X = check_in_place(X, self, reset=summary is None)
        k = self._first_n_components(*X.shape) if summary is None else self.n_components_
        if self.n_components not in (None, k):
            raise ValueError(
                f"n_components has changed from {k} to {self.n_components} between calls to "
                "partial_fit. Call fit, or clone the estimator, to start again."
            )
        single = result_dtype(X) is np.float32 and (summary is None or self._dtype == "float32")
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

    def _set_axes(self, axes: Axes) -> None:
        dtype = np.dtype(self._dtype).type
        for name, value in fitted_attributes(axes, self.n_samples_seen_, dtype).items():
            self.__dict__.setdefault(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("_summary", {}).get("waiting"):
            state["_summary"] = stream.without_rows(state["_summary"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "sketch" in state.get("_summary", ()):
            state = {**state, "_summary": stream.upgraded(state["_summary"])}
        super().__setstate__(state)

    def __getattr__(self, name: str) -> Any:
        if name not in SOLVED_ON_DEMAND or "_summary" not in self.__dict__:
            return object.__getattribute__(self, name)
        self._set_axes(stream.solve(self._summary, self.n_components_))
        return self.__dict__[name]
