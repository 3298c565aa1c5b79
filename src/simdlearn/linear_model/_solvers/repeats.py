"""A weight of 2 and a repeated row pose one problem. On little data, they are given one answer.

Exact Newton steps cannot tell them apart. The other routes are picked and sampled by the number of
rows, and would each stop at their own place within the tolerance.
"""

from typing import Any

import numpy as np

from .._loss.loss import Rows
from .small_newton import MAX_UNKNOWNS

# Up to this many entries, a search for equal rows and a copy cost little beside such a fit.
MAX_ENTRIES = 2**17
# About this many columns usually show that no two rows are equal.
MARKED_COLUMNS = 200


def merged_repeats(X: Any, rows: Rows) -> tuple[Any, Rows]:
    """Each distinct row that has any weight, in order of appearance, with its total weight."""
    n_classes, (n, d) = len(rows.class_totals), X.shape
    n_unknowns = (d + 1) * (n_classes if n_classes > 2 else 1)
    if n_unknowns <= MAX_UNKNOWNS or n * d > MAX_ENTRIES or not isinstance(X, np.ndarray):
        return X, rows
    some = X[:, :: d // MARKED_COLUMNS + 1]
    with np.errstate(all="ignore"):
        marks = np.einsum("ij,j", some, np.cos(np.arange(some.shape[1], dtype=X.dtype)))
    all_count = rows.weights is None or rows.weights.all()
    if (all_count and len(set(marks.tolist())) == n) or not np.isfinite(X).all():
        return X, rows
    table = np.ascontiguousarray(np.column_stack([X, rows.labels]))
    _, firsts, places = np.unique(table.view(f"V{table[0].nbytes}").ravel(), True, True)
    totals = np.bincount(firsts[places], rows.weights, n).astype(np.float64)
    kept = np.flatnonzero(totals)
    return X[kept], Rows(rows.labels[kept], totals[kept], rows.class_totals)
