"""The PCA estimator."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA as _ScikitPCA

from .._core.estimator import overrides
from .._core.fitting import fit_method, usual_errors
from .._core.storage import backend_for, record_passes, row_by_row
from .._core.validation import (
    check_in_place,
    check_matrix,
    refuse_non_finite,
    require_finite,
    result_dtype,
)
from .._core.versions import Interval, RealNotInt, StrOptions
from .._matrix import NotFiniteError, as_matrix
from ._model import LinearModel, fitted_attributes, narrowed_if_safe
from ._solvers.axes import FULL_PRECISION, principal_axes

# The relative accuracy of each variance, by the dtype of the results.
TOLERANCES: dict[type, float] = {np.float64: 1e-6, np.float32: 2e-5}
# Problems of up to this many entries are solved to full precision, at no cost worth saving.
SMALL_PROBLEM = 500_000


class PCA(LinearModel, _ScikitPCA):
    """Principal component analysis: the SVD of the centred data, for any shape or storage.

    Each explained variance is within a relative 1e-6 of the exact one (1e-4 for float32 data).
    Fits need no seed to repeat, and X is neither changed nor copied.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count; a share of the variance between 0 and 1, which the fewest components that exceed
        it are kept to explain; "mle" for Minka's estimate of the rank; or None for
        `min(n_samples, n_features)`.
    copy : bool, default=True
        Has no effect, since X is never written to.
    whiten : bool, default=False
        Whether `transform` scales each score to unit variance.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "full" solves to float64 precision at any size. The other names all mean the fastest
        accurate route.
    tol : float, default=0.0
        A positive value tightens the accuracy above. It never loosens it.
    iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Accepted as in scikit-learn, and without effect.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal axes by falling variance. The largest entry of each is positive.
    explained_variance_ : ndarray of shape (n_components,)
        With `n_samples - 1` degrees of freedom.
    explained_variance_ratio_ : ndarray of shape (n_components,)
    singular_values_ : ndarray of shape (n_components,)
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean of the `min(n_samples, n_features) - n_components` variances left out.
    n_components_ : int
    n_samples_ : int
    n_passes_ : int
        Only for Dask input: how many times the fit read it.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had string column names.

    Examples
    --------
    >>> from simdlearn import PCA
    >>> PCA(1).fit_transform([[0, 0], [3, 4], [6, 8]]).round(6) + 0
    array([[-5.],
           [ 0.],
           [ 5.]])
    """

    _parameter_constraints = {
        "n_components": [
            Interval(Integral, 0, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            StrOptions({"mle"}),
            None,
        ],
        "copy": ["boolean"],
        "whiten": ["boolean"],
        "svd_solver": [StrOptions({"auto", "full", "covariance_eigh", "arpack", "randomized"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "iterated_power": [StrOptions({"auto"}), Interval(Integral, 0, None, closed="left")],
        "n_oversamples": [Interval(Integral, 1, None, closed="left")],
        "power_iteration_normalizer": [StrOptions({"auto", "QR", "LU", "none"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the principal axes of X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._fit_checked(check_in_place(X, self, reset=True))
        return self

    @fit_method
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The same as `fit(X).transform(X)`, with X checked once.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        checked = check_in_place(X, self, reset=True)
        self._fit_checked(checked)
        return LinearModel.transform(self, X) if backend_for(X) else self._project(checked, X)

    def _fit_checked(self, X: Any) -> None:
        n, d = X.shape
        n_components = min(n, d) if self.n_components is None else self.n_components
        if n < 2:
            raise ValueError("PCA needs at least 2 samples to have a variance, but got 1 sample.")
        if n_components == "mle" and n < d:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
        least = int(self.svd_solver in ("arpack", "randomized"))
        if isinstance(n_components, int | Integral) and not least <= int(n_components) <= min(n, d):
            raise ValueError(
                f"n_components={n_components} must be between {least} and "
                f"min(n_samples, n_features)={min(n, d)} with svd_solver={self.svd_solver!r}"
            )
        dtype, tolerance = dtype_and_tolerance(X, self.tol)
        if self.svd_solver == "full":
            tolerance = FULL_PRECISION
        try:
            axes = principal_axes(as_matrix(X), n_components, tolerance)
        except NotFiniteError:
            refuse_non_finite(X, "PCA")
        self.__dict__.update(fitted_attributes(axes, n, dtype))
        self.mean_ = axes.mean
        if self.components_.dtype.char == "f":
            self.mean_ = narrowed_if_safe(axes.mean, n * (axes.mean * axes.scale) ** 2, axes)
        self.n_samples_, self.n_components_ = n, len(axes.squares)
        record_passes(self, X)

    @row_by_row
    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-density under the Gaussian of `mean_` and `get_covariance()`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        try:
            with usual_errors():
                gaussian, X = self._gaussian(), check_matrix(X, self)
                if overrides(self, LinearModel.get_precision) or self._inverts_own_covariance():
                    return _log_density(X, gaussian.mean, self.get_precision())
                densities = gaussian.log_density(as_matrix(X))
        except NotFiniteError:
            refuse_non_finite(X, "PCA")
        return self._narrowed(densities) if result_dtype(X) is np.float32 else densities

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples(X)`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
        """
        return float(np.mean(self.score_samples(X), dtype=np.float64))


def dtype_and_tolerance(X: Any, tol: float) -> tuple[type, float]:
    dtype = result_dtype(X)
    if X.shape[0] * X.shape[1] <= SMALL_PROBLEM:
        return dtype, FULL_PRECISION
    return dtype, max(min(TOLERANCES[dtype], tol or 1), FULL_PRECISION)


def _log_density(X: Any, mean: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """For a subclass's own precision matrix, of which nothing is known."""
    require_finite(X, "PCA")
    centred = (X.toarray() if sparse.issparse(X) else X) - mean
    sign, log_size = np.linalg.slogdet(precision / (2 * np.pi))
    squares = np.einsum("ij,ij->i", centred @ precision, centred)
    return ((log_size if sign > 0 else -np.inf) - squares) / 2
