"""Recognising counts, pixels and ratings, even when stored as floats or divided by 255.

Their Gram matrix is exact in 16-bit integer arithmetic, at a quarter of float64's cost.
"""

from typing import NamedTuple

import numpy as np

MAX_STEPS = 2047
# How far from a lattice point a value may lie, relative to the range: the rounding of each dtype.
EXACT_TOLERANCE, ROUGH_TOLERANCE = 1e-14, 3e-7
# Entries of the sample that are looked at; the pass itself checks every one.
SEARCHED_ITEMS = 4096


class Lattice(NamedTuple):
    """(X - origin) * scale seems to hold small integers, to within `tolerance`."""

    origin: np.ndarray
    scale: float
    tolerance: float
    rough: bool


def find_lattice(sample: np.ndarray, mean: np.ndarray, dtype: type) -> Lattice | None:
    """The lattice of the sample's values, with its origin near `mean`, if there is one."""
    with np.errstate(all="ignore"):
        first = sample[0].astype(np.float64)
        stride = max(sample.size // SEARCHED_ITEMS, 1) | 1
        gaps = sample[:, ::stride].astype(np.float64) - first[::stride]
        sizes = np.abs(gaps[gaps != 0])
        if not sizes.size:
            return None
        scale, tolerance, rough = 1.0, 0.0, False
        if (sizes != np.rint(sizes)).any():
            steps = np.rint(sizes / sizes.min())
            scale = float((steps * steps).sum() / (steps * sizes).sum())
            rough = dtype is np.float32 and sample.dtype.char == "f"
            tolerance = (ROUGH_TOLERANCE if rough else EXACT_TOLERANCE) * steps.max()
            if not np.abs(sizes * scale - steps).max() <= tolerance:
                return None
        if not sizes.max() * scale <= MAX_STEPS:
            return None
        return Lattice(first + np.rint((mean - first) * scale) / scale, scale, tolerance, rough)
