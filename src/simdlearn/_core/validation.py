"""Turning what users bring into an array or a canonical sparse matrix, or a clear error."""

from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.utils.validation import assert_all_finite, check_array, validate_data

from .sparse_structure import check_compressed
from .storage import backend_for

REAL_KINDS = "biuf"
NATIVE_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
# `to_numpy` makes Python objects of a frame with mixed types, and fills in a sparse one. Beyond
# this many cells, it pays to look first.
SMALL_FRAME_CELLS = 20_000


def check_matrix(
    X: Any, estimator: Any = None, *, reset: bool = False, for_product: bool = False
) -> Any:
    """Return X as a non-empty 2-D array, or as CSR or CSC with sorted, distinct indices.

    Arrays keep their real dtype, byte order and strides, and are not copied. Values are not
    looked at: the caller's first pass notices NaN and infinity and calls `refuse_non_finite`.
    The estimator's `n_features_in_` and `feature_names_in_` are set if `reset`, else compared.
    If X is only `for_product` with a matrix on its right, CSR indices may stay in any order.
    """
    array, names = _plain_matrix(X)
    if array is not None and (estimator is None or _settle_columns(estimator, array, names, reset)):
        return array
    if backend := backend_for(X):
        return backend.gathered(X, estimator, reset)
    if hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray):  # such as a tensor
        return check_matrix(np.from_dlpack(X), estimator, reset=reset)
    if sparse.issparse(X):
        X = _canonical_sparse(X, for_product)
        plain = X.dtype.kind in REAL_KINDS and min(X.shape) > 0
        if plain and (estimator is None or _settle_columns(estimator, X, None, reset)):
            return X
    elif np.ma.is_masked(X):
        raise ValueError("Input X has masked entries. Fill or drop them first.")
    options = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": False}
    if estimator is None:
        X = check_array(X, input_name="X", **options)
    else:
        X = validate_data(estimator, X, reset=reset, **options)
    if X.dtype.kind == "O":  # a list with None, Decimal or very large integers
        X = X.astype(np.float64)
    if X.dtype.kind not in REAL_KINDS:
        raise ValueError(f"Input X must hold real numbers, but its dtype is {X.dtype}.")
    return X


def check_in_place(X: Any, estimator: Any, *, reset: bool) -> Any:
    """As `check_matrix`, for a caller that needs only `as_matrix(X)`, so X stays where it is."""
    if backend := backend_for(X):
        return backend.checked(X, estimator, reset)
    return check_matrix(X, estimator, reset=reset)


def as_floats(values: Any) -> np.ndarray:
    """A fitted attribute as float32 or float64, however it was set by hand or loaded."""
    if type(values) is np.ndarray and values.dtype in NATIVE_FLOATS:
        return values
    values = np.asarray(values)
    if values.dtype.kind not in REAL_KINDS + "O":
        raise ValueError(f"A fitted attribute must hold real numbers, not {values.dtype}.")
    return values.astype(result_dtype(values), copy=False)


def result_dtype(X: Any) -> type[np.floating]:
    """As in scikit-learn, float32 input gives float32 results and all else float64."""
    return np.float32 if X.dtype.char == "f" else np.float64


def stored_values(X: Any) -> np.ndarray:
    return X.data if sparse.issparse(X) else X


def require_finite(X: Any, estimator_name: str) -> None:
    """For a caller that has no pass of its own in which to notice."""
    if not np.isfinite(stored_values(X)).all():
        refuse_non_finite(X, estimator_name)


def refuse_non_finite(X: Any, estimator_name: str | None = None) -> NoReturn:
    """Raise the error for a pass over X that did not come out finite."""
    values = X.data if sparse.issparse(X) else X if isinstance(X, np.ndarray) else X.extremes()
    with np.errstate(all="ignore"):
        extremes = np.array([values.min(initial=0), values.max(initial=0)], dtype=np.float64)
        assert_all_finite(extremes, estimator_name=estimator_name, input_name="X")
    raise ValueError("Input X contains infinity or a value too large to compute with.")


def _plain_matrix(X: Any) -> tuple[Any, list | None]:
    """X and its column names, if it can skip scikit-learn's slow checks."""
    names = None
    if type(X) is list:
        X = np.asarray(X)
    elif type(X) is not np.ndarray:
        if type(X).__name__ != "DataFrame" or not hasattr(X, "to_numpy"):
            return None, None
        n_rows, n_columns = X.shape
        names = X.columns
        names = names if isinstance(names, list) else names.tolist()
        if n_rows * n_columns > SMALL_FRAME_CELLS:
            if all(map(_is_sparse_column, X.dtypes)):
                X = X.sparse.to_coo().tocsr()
                return (X, names) if X.dtype.kind in REAL_KINDS else (None, None)
            if X.head(1).to_numpy().dtype.kind not in REAL_KINDS:
                return None, None
        X = X.to_numpy()
    return (X, names) if X.ndim == 2 and X.size and X.dtype.kind in REAL_KINDS else (None, None)


def _is_sparse_column(dtype: Any) -> bool:
    """Whether it is pandas's sparse dtype, and the entries that it leaves out are zeros."""
    left_out = getattr(dtype, "fill_value", None)
    return np.isscalar(left_out) and left_out == 0


def _settle_columns(estimator: Any, X: np.ndarray, names: list | None, reset: bool) -> bool:
    """Record X's columns, or say whether they are the recorded ones. False if in any doubt."""
    state = estimator.__dict__
    known = None if reset else state.get("feature_names_in_")
    if known is not None:
        return state.get("n_features_in_") == X.shape[1] and np.asarray(known).tolist() == names
    if names is not None:
        types = set(map(type, names))
        if len(set(names)) < len(names) or types not in ({str}, {int}):
            return False
        names = names if str in types else None
    if not reset:
        return state.get("n_features_in_") == X.shape[1] and names is None
    state["n_features_in_"] = X.shape[1]
    state.pop("feature_names_in_", None)
    if names is not None:
        state["feature_names_in_"] = np.array(names, dtype=object)
    return True


def _canonical_sparse(X: Any, for_product: bool) -> Any:
    """Check the indices before SciPy's converters use them, and never write to X."""
    if X.ndim != 2:
        raise ValueError(f"Expected 2D input, got a sparse array of shape {X.shape}.")
    if X.format == "coo":
        for index, size in zip(X.coords, X.shape, strict=True):
            if len(index) != len(X.data) or (X.nnz and not 0 <= index.min() <= index.max() < size):
                raise ValueError(
                    "The sparse matrix is corrupt: its indices point outside its shape."
                )
    elif X.format == "bsr":
        n_blocks = [size // block for size, block in zip(X.shape, X.blocksize, strict=True)]
        check_compressed(X, n_blocks[0], n_blocks[1], False)
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    n_major, n_minor = X.shape if X.format == "csr" else X.shape[::-1]
    if check_compressed(X, n_major, n_minor, X.format == "csc" or not for_product):
        return X
    X = type(X)(tuple(part.copy() for part in (X.data, X.indices, X.indptr)), shape=X.shape)
    X.sum_duplicates()
    return X
