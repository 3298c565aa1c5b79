"""Labels and weights, checked and put in the form that the loss reads."""

from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d

from .._core import versions
from ._labels import number_strings, number_whole_labels
from ._loss.loss import Rows

# scikit-learn warns of a regression target only beyond this many rows.
FEW_ROWS = 20
# Rows that suggest the classes of a long array of strings or scattered numbers.
SAMPLE_SIZE = 1000


def encode_targets(y: Any, n_rows: int, estimator_name: str) -> tuple[np.ndarray, Rows]:
    """The sorted classes, and the unweighted rows."""
    if type(y) is not np.ndarray or y.ndim != 1:
        y = as_vector(y, estimator_name)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[n_rows, len(y)]}"
        )
    classes, rows = number_labels(y)
    if n_rows > FEW_ROWS and 2 * len(classes) > n_rows:
        check_classification_targets(y)
    if len(classes) < 2:
        raise ValueError(
            "This solver needs samples of at least 2 classes in the data, "
            f"but the data contains only one class: {classes[0]!r}"
        )
    return classes, rows


def number_labels(y: np.ndarray) -> tuple[np.ndarray, Rows]:
    classes, labels, counts = number_whole_labels(y) or _number_any_labels(y)
    return classes, Rows(labels, None, counts)


def as_vector(y: Any, estimator_name: str) -> np.ndarray:
    if y is None:
        raise ValueError(
            f"This {estimator_name} estimator requires y to be passed, but the target y is None."
        )
    if np.ma.is_masked(y):
        raise ValueError("Input y has masked entries. Fill or drop them first.")
    vector = np.asarray(y)
    if vector.dtype.kind == "U" and not isinstance(y, np.ndarray):  # NaN has become "nan"
        refuse_missing(y)
    return vector if vector.ndim == 1 else column_or_1d(y, warn=True)


def refuse_missing(y: Any, name: str = "y") -> None:
    """Of labels as they were given, in any container and of any dtype."""
    values = np.asarray(y)
    if values.dtype.kind in "fmM":
        missing = np.isnan(values).any()
    elif values.dtype.kind in "OT" or (values.dtype.kind == "U" and isinstance(y, list | tuple)):
        missing = any(map(_is_missing, np.asarray(y, object).flat))
    else:
        missing = False
    if missing and values.ndim:
        raise ValueError(
            f"Input {name} contains NaN or another missing label. Drop or label those rows."
        )


def _is_missing(label: Any) -> bool:
    if isinstance(label, str):
        return False
    return type(label).__name__ in ("NoneType", "NAType") or bool(np.any(label != label))


def _number_any_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if y.dtype == object and (found := number_strings(y)):
        classes, places = np.unique(np.array(found[0], object), return_inverse=True)
        labels = places.astype(np.int32)[found[1]]
    else:
        if y.dtype.kind == "c":
            raise ValueError("Complex data not supported in y.")
        refuse_missing(y)
        assert_all_finite(y, input_name="y")
        if y.dtype.kind not in "iuU":
            check_classification_targets(y)
        classes = np.unique(y[:: len(y) // SAMPLE_SIZE + 1])
        labels = np.searchsorted(classes[:-1], y)
        if (unseen := classes[labels] != y).any():
            classes = np.union1d(classes, y[unseen])
            labels = np.searchsorted(classes, y)
        labels = labels.astype(np.int32)
    return classes, labels, np.bincount(labels).astype(np.float64)


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = sample_weight
    if type(weights) is not np.ndarray or weights.dtype.kind not in "biuf":
        weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
    weights = np.require(weights, np.float64, ["C", "A"])
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, got {weights.ndim}D array.")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    if not (weights.min() >= 0 and weights.max() < np.inf):
        assert_all_finite(weights, input_name="sample_weight")
        raise ValueError("Negative values in data passed to `sample_weight`.")
    return weights


def weigh(
    rows: Rows, classes: np.ndarray, weights: np.ndarray | None, class_weight: Any
) -> tuple[Rows, Any]:
    """Give each row its sample weight times its class's factor. Return those too, or None."""
    factors, counts = None, rows.class_totals
    if weights is not None:
        rows = rows.reweighted(weights)
    if class_weight is not None:
        totals = rows.class_totals
        if class_weight == "balanced":
            sizes = totals if versions.BALANCES_WEIGHTS else counts
            factors = sizes.sum() / (len(sizes) * np.where(sizes > 0, sizes, np.inf))
        else:
            factors = compute_class_weight(class_weight, classes=classes, y=classes)
            if not (factors.min() >= 0 and factors.max() < np.inf):
                raise ValueError(f"class_weight must be finite and not negative: {class_weight}")
        by_row = factors[rows.labels]
        rows = Rows(rows.labels, by_row if weights is None else by_row * weights, totals * factors)
    if rows.weights is not None and not rows.class_totals.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return rows, factors
