"""The TruncatedSVD estimator."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.decomposition import TruncatedSVD as _ScikitTruncatedSVD
from sklearn.utils.validation import check_is_fitted

from .._core.estimator import DropIn, overrides
from .._core.fitting import fit_method, usual_errors
from .._core.storage import backend_for, record_passes, row_by_row
from .._core.validation import as_floats, check_in_place, check_matrix, refuse_non_finite
from .._core.versions import Interval, StrOptions
from .._matrix import NotFiniteError, affine_map, as_matrix
from ._model import fitted_attributes
from ._pca import dtype_and_tolerance
from ._solvers.axes import singular_axes


class TruncatedSVD(DropIn, _ScikitTruncatedSVD):
    """The leading singular vectors of X as it is: PCA without centring, for any shape or storage.

    Each squared singular value is within a relative 1e-6 of the exact one (1e-4 for float32 data).
    Fits need no seed to repeat, and X is neither changed nor copied.

    Parameters
    ----------
    n_components : int, default=2
        At most `n_features`. With fewer rows than this, there are `n_samples` components.
    tol : float, default=0.0
        A positive value tightens the accuracy above. It never loosens it.
    algorithm, n_iter, n_oversamples, power_iteration_normalizer, random_state
        Accepted as in scikit-learn, and without effect.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal axes by falling singular value. The largest entry of each is positive.
    singular_values_ : ndarray of shape (n_components,)
    explained_variance_ : ndarray of shape (n_components,)
        Of each column of the scores, about its own mean. The first need not be the largest.
    explained_variance_ratio_ : ndarray of shape (n_components,)
    n_passes_ : int
        Only for Dask input: how many times the fit read it.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had string column names.

    Examples
    --------
    >>> from simdlearn import TruncatedSVD
    >>> TruncatedSVD(1).fit_transform([[3, 4], [6, 8]]).round(6)
    array([[ 5.],
           [10.]])
    """

    _parameter_constraints = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "algorithm": [StrOptions({"arpack", "randomized"})],
        "n_iter": [Interval(Integral, 0, None, closed="left")],
        "n_oversamples": [Interval(Integral, 1, None, closed="left")],
        "power_iteration_normalizer": [StrOptions({"auto", "QR", "LU", "OR", "none"})],
        "random_state": ["random_state"],
        "tol": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        tol: float = 0.0,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Decompose X, an array, a sparse matrix or a Dask collection."""
        if overrides(self, TruncatedSVD.fit_transform):
            self.fit_transform(X)
        else:
            _fit(self, check_in_place(X, self, reset=True))
        return self

    @fit_method
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The same as `fit(X).transform(X)`, with X checked once."""
        checked = check_in_place(X, self, reset=True)
        _fit(self, checked)
        if backend_for(X):
            return TruncatedSVD.transform(self, X)
        return _product(self, checked, self.components_.T)

    @row_by_row
    def transform(self, X: Any) -> Any:
        """`X @ components_.T`, as a dense array."""
        check_is_fitted(self)
        return _product(
            self, check_matrix(X, self, for_product=True), as_floats(self.components_).T
        )

    @row_by_row
    def inverse_transform(self, X: Any) -> np.ndarray:
        """`X @ components_`: the points that have these scores and no residual."""
        check_is_fitted(self)
        return _product(self, check_matrix(X, for_product=True), as_floats(self.components_))


def _fit(model: TruncatedSVD, X: Any) -> None:
    n, d = X.shape
    if model.n_components > d:
        raise ValueError(f"n_components({model.n_components}) must be <= n_features({d}).")
    dtype, tolerance = dtype_and_tolerance(X, model.tol)
    try:
        axes, centred = singular_axes(as_matrix(X), min(int(model.n_components), n), tolerance)
    except NotFiniteError:
        refuse_non_finite(X, "TruncatedSVD")
    # A variance here divides by n, which PCA's does for one row more.
    about_zero, about_mean = (fitted_attributes(part, n + 1, dtype) for part in (axes, centred))
    model.components_ = about_zero["components_"]
    model.singular_values_ = about_zero["singular_values_"]
    model.explained_variance_ = about_mean["explained_variance_"]
    model.explained_variance_ratio_ = about_mean["explained_variance_ratio_"]
    record_passes(model, X)


def _product(model: TruncatedSVD, X: Any, B: np.ndarray) -> np.ndarray:
    if B.ndim != 2 or X.shape[1] != len(B):
        raise ValueError(f"X has {X.shape[1]} columns, but the components call for {len(B)}.")
    single = X.dtype.char == "f"
    result = affine_map(X, B, None, None, np.float32 if single and B.dtype.char == "f" else float)
    if result is None:
        if not np.isfinite(B).all():
            raise ValueError("components_ contains NaN or infinity.")
        refuse_non_finite(X, "TruncatedSVD")
    # A float32 fit keeps float64 components where their rounding would show in the scores.
    if single and as_floats(getattr(model, "singular_values_", B)).dtype.char == "f":
        with usual_errors():
            return result.astype(np.float32, copy=False)
    return result
