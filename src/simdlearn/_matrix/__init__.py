"""The few operations that solvers ask of X, whatever its storage. `base.Matrix` lists them."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .base import Matrix, Moments, NotFiniteError
from .dense import product_kernel
from .dense.matrix import DenseMatrix
from .sparse.matrix import SparseMatrix

__all__ = ["DenseMatrix", "Matrix", "Moments", "NotFiniteError", "SparseMatrix", "as_matrix"]


def as_matrix(X: Any) -> Matrix:
    """Wrap what `check_matrix` or a back end's `checked` returned."""
    if isinstance(X, np.ndarray):
        return DenseMatrix(X)
    if issparse(X):
        return SparseMatrix(X)
    return X.as_matrix()


def affine_map(
    X: Any, B: np.ndarray, shift: np.ndarray | None, offset: np.ndarray | None, dtype: type
) -> np.ndarray | None:
    """(X - shift) @ B + offset, or None if that is not finite. Quick enough for a single row."""
    if isinstance(X, np.ndarray):
        return product_kernel.product(X, B, shift, None, offset, dtype)
    try:
        return as_matrix(X).view(shift).product(B, offset, dtype)
    except NotFiniteError:
        return None
