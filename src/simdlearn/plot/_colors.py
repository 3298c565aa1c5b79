"""From labels to colours: one a class, or a scale for a quantity."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array

# Six of Okabe and Ito's colours, then 14 that were searched for to lie as far as possible from
# all the others, in normal vision and in each of the three dichromacies.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000088"),
    *("#77ee55", "#550011", "#9977ff", "#990055", "#bbddbb", "#444400", "#6600aa"),
    *("#eeccff", "#995544", "#005577", "#88bb88", "#440055", "#6644dd"),
)
MISSING_COLOR = "#b0b0b0"
# With more distinct values than this, whole numbers are a quantity and not classes.
MAX_NUMBERED_CLASSES = 40


class Coloring(NamedTuple):
    """Point i has the colour `table[codes[i]]`. The last colour, code -1, is for no label."""

    codes: np.ndarray
    table: np.ndarray
    classes: list[str]
    scale: ScalarMappable | None = None


def color_by(labels: Any, n_points: int) -> Coloring:
    if labels is None:
        return Coloring(np.zeros(n_points, np.intp), _class_colors(1), [])
    values = np.asarray(labels)
    if values.shape != (n_points,):
        raise ValueError(f"labels must have the shape ({n_points},), but have {values.shape}.")
    if values.dtype.kind in "iuf" and getattr(labels, "dtype", None) != "category":
        distinct = np.unique(values[np.isfinite(values)])
        if len(distinct) > MAX_NUMBERED_CLASSES or (distinct % 1).any():
            return _by_quantity(values, Normalize(distinct[0], distinct[-1]))
    return _by_class(values.tolist())


def _by_quantity(values: np.ndarray, norm: Normalize) -> Coloring:
    scale = ScalarMappable(norm, "viridis")
    levels = np.arange(scale.cmap.N)
    codes = np.where(np.isfinite(values), np.ma.getdata(norm(values)) * levels[-1] + 0.5, -1)
    table = np.vstack([scale.cmap(levels), to_rgba_array(MISSING_COLOR)])
    return Coloring(codes.astype(np.intp), table, [], scale)


def _by_class(values: list) -> Coloring:
    known = [value for value in set(values) if not _is_missing(value)]
    known.sort(key=lambda value: (0, value) if isinstance(value, Real) else (1, str(value)))
    code_of = {value: code for code, value in enumerate(known)}
    codes = np.array([code_of.get(value, -1) for value in values], np.intp)
    names = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in known]
    return Coloring(codes, _class_colors(len(known)), names)


def _is_missing(value: Any) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def _class_colors(n_classes: int) -> np.ndarray:
    return to_rgba_array([*np.resize(PALETTE, n_classes), MISSING_COLOR])
