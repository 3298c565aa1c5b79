"""Reading labels: as classes in some order, or as a quantity."""

import re
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

KINDS = ("auto", "classes", "quantity")
# Whole numbers with more values than this are a quantity: if they are mixed on the map, and at all.
MAX_MIXED_CLASSES, MAX_NUMBERED_CLASSES = 40, 300
# Counts thin out: the commonest is this many times as frequent as the largest.
THINNING = 10
SAMPLED_POINTS = 20_000


class Classes(NamedTuple):
    """Point i is of the class `values[codes[i]]`, or has no label if its code is -1."""

    codes: np.ndarray
    values: list
    ordered: bool = False  # by the user, who then expects the same colours in every figure


def checked_labels(labels: Any, n_points: int, kind: str) -> np.ndarray:
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {KINDS}, but is {kind!r}.")
    values = np.asarray(labels)
    if values.dtype.kind == "U" and isinstance(labels, list | tuple):
        values = np.array(labels, object)  # or NaN would become text
    if values.dtype == "M8[ns]":
        values = values.astype("M8[us]")  # or its items would be integers
    if values.shape != (n_points,):
        raise ValueError(f"labels must have the shape ({n_points},), but have {values.shape}.")
    return values


def read_labels(labels: Any, points: np.ndarray, kind: str) -> Classes | np.ndarray:
    """The classes, or the quantity with NaN where it is missing."""
    values, dtype = checked_labels(labels, len(points), kind), getattr(labels, "dtype", None)
    # pandas's categories, or Polars's enumerations.
    if kind != "quantity" and (hasattr(dtype, "ordered") or type(dtype).__name__ == "Enum"):
        known, ordered = list(dtype.categories), getattr(dtype, "ordered", True)  # type: ignore[union-attr]
        if not ordered and known == sorted(known, key=str):  # as pandas sorts, and nobody chose
            known.sort(key=_natural_key)
        return Classes(_codes(values, known), known, bool(ordered))
    if values.dtype.kind not in "iuf":
        known = [value for value in set(values.tolist()) if not _is_missing(value)]
        classes = Classes(_codes(values, known := sorted(known, key=_natural_key)), known)
        numeric = all(isinstance(value, Real | np.bool_) for value in known)
        if kind == "quantity" and not numeric:
            raise ValueError("These labels are not numbers, so they take a palette and no cmap.")
        if not numeric:
            return classes
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        finite = np.isfinite(distinct)
        classes = Classes(
            np.where(finite, finite.cumsum() - 1, -1)[codes], distinct[finite].tolist()
        )
    if kind == "quantity" or (kind == "auto" and _is_quantity(classes, points)):
        return np.array([*classes.values, np.nan], float)[classes.codes]
    return classes


def _codes(values: np.ndarray, known: list) -> np.ndarray:
    code_of = {value: code for code, value in enumerate(known)}
    return np.fromiter(map(code_of.get, values.tolist(), repeat(-1)), np.intp, len(values))


def _is_missing(value: Any) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def _natural_key(value: Any) -> tuple:
    """Numbers first, and then text, in which "type 2" comes before "type 10"."""
    if isinstance(value, Real) or re.fullmatch(r"-?\d+(\.\d+)?", str(value)):
        return 0, value if isinstance(value, Real) else float(value), str(value)
    parts = re.split(r"(\d+)", str(value))
    return 1, [int(part) if i % 2 else part for i, part in enumerate(parts)], str(value)


def _is_quantity(classes: Classes, points: np.ndarray) -> bool:
    """Cluster numbers are shared by neighbours on the map. Batch numbers are few and evenly used.
    Counts are neither."""
    codes, n_values = classes.codes, len(classes.values)
    if n_values > MAX_NUMBERED_CLASSES or any(value % 1 for value in classes.values):
        return True
    if n_values <= 2:
        return False
    labelled = np.flatnonzero(codes >= 0)
    sizes = np.bincount(codes[labelled])
    if n_values <= MAX_MIXED_CLASSES and THINNING * sizes[-1] > sizes.max():
        return False
    sample = np.random.default_rng(0).choice(labelled, min(len(labelled), SAMPLED_POINTS), False)
    pairs = KDTree(points[sample]).query(points[sample], 2)[1]
    own = codes[sample]
    agreeing = np.bincount(own, (own[pairs] == own[:, None]).all(axis=1), n_values)
    return bool(np.median(agreeing / np.bincount(own, minlength=n_values).clip(1)) <= 0.5)
