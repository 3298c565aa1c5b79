"""The Gaussian of probabilistic PCA: a variance along each component, and one for all else."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._linalg.residuals import deflated
from .._matrix import DenseMatrix, Matrix, NotFiniteError, affine_map
from .._matrix.base import BLOCK_ITEMS

# The rounding error that a squared distance may take from a subtraction, by the model's dtype.
MAX_CANCELLATION = {"d": 1e-9, "f": 1e-3}
# From this many components, it pays to compute only one triangle of a symmetric product.
GRAM_COMPONENTS = 64
# Rounding leaves fitted components far closer to orthonormal than this.
MAX_SKEW = 1e-4


class Gaussian(NamedTuple):
    mean: np.ndarray
    components: np.ndarray
    along: np.ndarray
    elsewhere: float

    def diagonalised(self) -> "Gaussian":
        """The same covariance on orthonormal components, which ones set by hand need not be."""
        V, probe = self.components, np.cos(np.arange(len(self.along)), dtype=self.components.dtype)
        if not np.abs(V @ (probe @ V) - probe).max(initial=0) > MAX_SKEW:
            return self
        loadings = V * np.sqrt(self.along - self.elsewhere)[:, None]
        _, sizes, V = np.linalg.svd(loadings, full_matrices=False)
        return self._replace(components=V, along=sizes**2 + self.elsewhere)

    def covariance(self) -> np.ndarray:
        return self._with_spectrum(self.along, self.elsewhere)

    def precision(self) -> np.ndarray:
        along, elsewhere = self._positive_variances()
        return self._with_spectrum(1 / along, 1 / elsewhere)

    def log_density(self, X: Matrix) -> np.ndarray:
        """Of each row. Raises NotFiniteError."""
        (k, d), dtype = self.components.shape, self.components.dtype
        along, elsewhere = self._positive_variances()
        # A residual is found by subtraction, unless the components hold nearly all of a row.
        rounding = along.sum() / elsewhere * np.finfo(dtype).eps
        cancels = k < d and rounding > MAX_CANCELLATION.get(dtype.char, 0)
        subtracts = k < d and not cancels and bool((along >= elsewhere).all())
        single = dtype.char == "f" and not cancels and X.X.dtype.char == "f"
        densities, start = np.empty(X.shape[0]), 0
        for block in X.view(self.mean).row_blocks(
            max(BLOCK_ITEMS // max(k if subtracts else d, 1), 256)
        ):
            scores = block.product(self.components.T, None, np.float32 if single else np.float64)
            out = densities[start : start + len(scores)]
            start += len(scores)
            if subtracts:
                explained = DenseMatrix(scores, None, np.sqrt(1 - elsewhere / along)).row_squares()
                np.subtract(block.row_squares(), explained, out=out)
                out *= -0.5 / elsewhere
                continue
            np.multiply(DenseMatrix(scores, None, along**-0.5).row_squares(), -0.5, out=out)
            if k < d:
                residuals = DenseMatrix(scores).product(self.components, self.mean)
                residuals -= block.X if isinstance(block.X, np.ndarray) else block.X.toarray()
                residuals = deflated(self.components, residuals.T).T  # a huge column's rounding
                out -= DenseMatrix(residuals).row_squares() * (0.5 / elsewhere)
        if not np.isfinite(densities).all():
            raise NotFiniteError
        densities -= (np.log(along).sum() + (d - k) * np.log(elsewhere) + d * np.log(2 * np.pi)) / 2
        return densities

    def _positive_variances(self) -> tuple[np.ndarray, float]:
        along, elsewhere = self.along, self.elsewhere
        if elsewhere > 0:
            return along, elsewhere
        floor = float(np.finfo(self.components.dtype).eps) * (along.max(initial=0) or 1)
        return np.where(along > 0, along, floor), floor

    def _with_spectrum(self, along: np.ndarray, elsewhere: float) -> np.ndarray:
        V = self.components
        k, d = V.shape
        elsewhere = 0 if k == d else elsewhere
        excess, dtype = along - elsewhere, V.dtype.type
        result = None
        if k < GRAM_COMPONENTS or excess.min() < 0 < excess.max():
            result = affine_map(V.T, V * excess[:, None], None, None, dtype)
        else:
            with suppress(NotFiniteError), np.errstate(over="ignore"):
                gram = DenseMatrix(V).gram(np.abs(excess), None, dtype)[0]
                result = np.multiply(gram, np.sign(excess.sum()), dtype=dtype)
        if result is None or (k >= GRAM_COMPONENTS and np.isinf(result.diagonal()).any()):
            raise ValueError(f"The model's matrix has entries too large for {V.dtype}.")
        if elsewhere:
            result.ravel()[:: d + 1] += elsewhere
        return result
