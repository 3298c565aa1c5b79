"""The rows that a fitted model keeps, in plain arrays that any later SciPy can unpickle."""

from typing import Any

import numpy as np
from scipy import sparse

Stored = np.ndarray | dict[str, Any]


def stored_rows(X: Any) -> Stored:
    """A copy, so that the caller may change X."""
    if not sparse.issparse(X):
        return np.array(X)
    X = X.tocsr(copy=True)
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": X.shape}


def restored_rows(rows: Stored) -> Any:
    if isinstance(rows, np.ndarray):
        return rows
    data = rows["data"].astype(rows["data"].dtype.newbyteorder("="), copy=False)
    return sparse.csr_array((data, rows["indices"], rows["indptr"]), shape=rows["shape"])
