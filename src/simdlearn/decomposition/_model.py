"""What a fitted PCA or IncrementalPCA can do."""

from typing import Any, NoReturn

import numpy as np
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._core.estimator import DropIn, overrides, refuse_redefined
from .._core.fitting import usual_errors
from .._core.storage import row_by_row
from .._core.validation import as_floats, check_matrix, refuse_non_finite, result_dtype
from .._matrix import affine_map
from ._gaussian import Gaussian
from ._solvers.axes import Axes

# A score's terms may have this many times its variance, before float32 rounds it by over 1e-4.
FLOAT32_CANCELLATION = 1e7


class _Containers(TransformerMixin):
    def transform(self, X: Any, scores: np.ndarray) -> Any:
        """scikit-learn wraps this method, which then returns what `set_output` asked for."""
        return scores


def narrowed_if_safe(values: np.ndarray, terms: np.ndarray, axes: Axes) -> np.ndarray:
    """As float32, unless that shows in scores or residuals. `terms` has each column's squares."""
    sizes = np.einsum("ij,ij,j->i", axes.components, axes.components, terms)
    sizes, squares = np.append(sizes, terms.sum() - sizes.sum()), np.append(axes.squares, axes.rest)
    cancels = (sizes > FLOAT32_CANCELLATION * squares) & (squares > 0)
    return values if cancels.any() else values.astype(np.float32)


def fitted_attributes(axes: Axes, n_samples: int, dtype: type) -> dict[str, Any]:
    k, d = axes.components.shape
    total, n_rest = axes.squares.sum() + axes.rest, min(n_samples, d) - k
    per_sample = 1 / (max(n_samples - 1, 1) * axes.scale)
    components = axes.components
    if dtype is np.float32:
        terms = np.einsum("i,ij,ij->j", axes.squares, components, components)
        components = narrowed_if_safe(components, terms, axes)
    with np.errstate(over="ignore"):  # a variance can be too large for the dtype of its data
        variances = axes.squares * per_sample / axes.scale
        noise = axes.rest / n_rest * per_sample / axes.scale if n_rest > 0 else 0
        return {
            "components_": components,
            "explained_variance_": variances.astype(dtype, copy=False),
            "explained_variance_ratio_": (axes.squares / (total or 1)).astype(dtype, copy=False),
            "singular_values_": (np.sqrt(axes.squares) / axes.scale).astype(dtype, copy=False),
            "noise_variance_": dtype(noise),
        }


class LinearModel(DropIn):
    """Not a TransformerMixin, whose wrapper around `transform` would cost more than a row does."""

    whiten: bool
    components_: np.ndarray
    mean_: np.ndarray
    explained_variance_: np.ndarray
    singular_values_: np.ndarray
    noise_variance_: float

    @row_by_row
    def transform(self, X: Any) -> Any:
        """Project X onto the principal axes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            With `whiten=True`, a component of no variance gives zeros.
        """
        self._require_fit()
        if "_transform" in self._redefined:
            refuse_redefined(self)
        return self._project(check_matrix(X, self, for_product=True), X)

    def _project(self, X: Any, original: Any) -> Any:
        components, mean = _axes_and_mean(self)
        dtype = np.float32 if X.dtype.char == "f" == components.dtype.char else np.float64
        scores = affine_map(X, components.T, mean, None, dtype)
        if scores is None:
            _refuse_non_finite(self, X)
        if self.whiten:
            scores /= self._deviations(zero=np.inf)
        if dtype is np.float64 and X.dtype.char == "f":
            scores = self._narrowed(scores)
        if (
            "_sklearn_output_config" in self.__dict__
            or get_config()["transform_output"] != "default"
        ):
            return _Containers.transform(self, original, scores)  # type: ignore[arg-type]
        return scores

    def _narrowed(self, result: np.ndarray) -> np.ndarray:
        """In the dtype of the fitted data, even if the components had to be float64."""
        if as_floats(getattr(self, "explained_variance_", result)).dtype.char != "f":
            return result
        with usual_errors():
            return result.astype(np.float32, copy=False)

    def _deviations(self, zero: float = 0) -> np.ndarray:
        """Each component's standard deviation, even where its square overflows or vanishes."""
        variances = as_floats(self.explained_variance_)
        deviations, listed = np.sqrt(variances), variances.tolist()
        if not listed or (min(listed) > 1e-37 and max(listed) < 1e38):
            return deviations
        n_samples = getattr(self, "n_samples_", None) or getattr(self, "n_samples_seen_", None)
        if n_samples and np.shape(getattr(self, "singular_values_", ())) == variances.shape:
            exact = as_floats(self.singular_values_) / float(max(n_samples - 1, 1)) ** 0.5
            deviations = np.where((variances > 1e-37) & (variances < 1e38), deviations, exact)
        return np.where(deviations > 0, deviations, zero)

    @row_by_row
    def inverse_transform(self, X: Any) -> np.ndarray:
        """The points of the original space that have these scores and no residual.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        self._require_fit()
        X, (components, mean) = check_matrix(X), _axes_and_mean(self)
        if X.shape[1] != len(components):
            raise ValueError(
                f"X has {X.shape[1]} columns, but there are {len(components)} components."
            )
        if self.whiten:
            components = components * self._deviations()[:, None]
        dtype = result_dtype(X) if components.dtype.char == "f" else np.float64
        points = affine_map(X, components, None, mean, dtype)
        if points is None:
            _refuse_non_finite(self, X)
        return self._narrowed(points) if X.dtype.char == "f" else points

    def get_covariance(self) -> np.ndarray:
        """The covariance of the probabilistic PCA model, of shape (n_features, n_features)."""
        with usual_errors():
            return self._narrowed(self._gaussian().covariance())

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance()`, with zero variances raised to the rounding level."""
        if self._inverts_own_covariance():
            return np.linalg.inv(self.get_covariance())
        with usual_errors():
            return self._narrowed(self._gaussian().precision())

    def _inverts_own_covariance(self) -> bool:
        """scikit-learn asks a subclass's `get_covariance` only if there is no noise."""
        return overrides(self, LinearModel.get_covariance) and self.noise_variance_ == 0

    def _gaussian(self) -> Gaussian:
        self._require_fit()
        (components, mean), noise = _axes_and_mean(self), float(self.noise_variance_)
        variances = as_floats(self.explained_variance_).astype(np.float64)
        return Gaussian(mean, components, np.maximum(variances, noise), noise).diagonalised()

    def _require_fit(self) -> None:
        if "mean_" not in self.__dict__:
            check_is_fitted(self)


def _axes_and_mean(model: LinearModel) -> tuple[np.ndarray, np.ndarray]:
    components, mean = as_floats(model.components_), as_floats(model.mean_)
    if components.ndim != 2 or mean.size not in (1, components.shape[1]):
        raise ValueError(
            f"components_ of shape {components.shape} and mean_ of shape {mean.shape} do not fit."
        )
    return components, mean if mean.shape == components.shape[1:] else np.resize(
        mean, components.shape[1]
    )


def _refuse_non_finite(model: LinearModel, X: Any) -> NoReturn:
    if not all(np.isfinite(part).all() for part in _axes_and_mean(model)):
        raise ValueError("components_ or mean_ contains NaN or infinity.")
    refuse_non_finite(X, type(model).__name__)
