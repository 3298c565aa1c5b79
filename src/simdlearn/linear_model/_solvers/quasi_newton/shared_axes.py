"""A softmax's Hessian, as if every class saw the same correlations between the features.

Then one set of axes makes every class's block diagonal. That costs one Gram matrix and not one for
each class, and it serves a whole fit, since only the classes' means and scales change much.
"""

from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from ...._linalg.symmetric import descending_eigh
from ...._matrix import DenseMatrix, NotFiniteError
from ..._loss.loss import LogisticLoss
from ..._loss.scored_rows import ScoredRows
from ..objective import Penalty, Point
from .curvature import GROSS_ERROR, Diagonal, reciprocal

# What float32 may leave wrong in a Gram matrix, relative to its diagonal, and float64 in its
# eigenvalues, relative to the largest.
GRAM_ROUNDING, EIGENVALUE_ROUNDING = 1e-6, 1e-14
# Of the columns' curvatures, so that eigenvalues resolve them all.
WIDEST_SPREAD = 1e7
# Curvatures within this ratio of each other can be rotated in float32.
FLOAT32_SPREAD = 1e5


class Axes(NamedTuple):
    directions: np.ndarray  # as rows
    variances: np.ndarray  # along those
    diagonal: np.ndarray  # along the features


def shared_axes(loss: LogisticLoss, penalty: Penalty, point: Point, n_rows: int) -> Axes | None:
    """From about `n_rows` rows, unless those overflow or have no curvature."""
    step, p = loss.n_rows // n_rows, loss.n_features
    sample = (step > 1 and loss.of_every(step)) or loss
    of_block = partial(ScoredRows.pooled_hessian, dtype=np.float32 if point.rough else np.float64)
    try:
        pooled = sample.reduce(point.coef, of_block, add)
    except NotFiniteError:
        return None
    gram = pooled[:p, :p]
    floors = GRAM_ROUNDING * gram.diagonal()
    if loss.fit_intercept:
        gram = gram - np.outer(pooled[p, :p], pooled[p, :p] * reciprocal(pooled[p, p:]))
    gram = gram + np.diag(floors)
    if not 0 < gram.trace() < np.inf:
        return None
    # Outsize columns shrink, or rounding would hide the others. `Rotated` mends their scale.
    diagonal = gram.diagonal()
    least = max(diagonal[diagonal > 0].min(), penalty.l2[0] * sample.n_rows / loss.n_rows)
    shrinkage = np.maximum(diagonal / least / WIDEST_SPREAD, 1) ** -0.5
    gram = gram * shrinkage * shrinkage[:, None]
    variances, directions = descending_eigh(gram)
    return Axes(directions, variances.clip(EIGENVALUE_ROUNDING * variances[0]), gram.diagonal())


class Rotated(Diagonal):
    """Each class's curvature about its own weighted mean, along the shared axes."""

    def __init__(self, loss: LogisticLoss, penalty: Penalty, point: Point, axes: Axes) -> None:
        super().__init__(loss, penalty, point)
        self.p, l2, seen = loss.n_features, penalty.l2[0], axes.diagonal > 0
        own = self.blocks.reshape(point.coef.shape)[:, : self.p]
        scales = np.median((own - l2)[:, seen].clip(0) / axes.diagonal[seen], axis=1)[:, None]
        self.along_axes = 1 / (scales * axes.variances + l2)
        # As in `Blocks`, the true diagonal mends only gross errors.
        ratios = (scales * axes.diagonal + l2) / own
        self.mending = np.sqrt(ratios / ratios.clip(1 / GROSS_ERROR, GROSS_ERROR))
        narrow = self.along_axes.max() < FLOAT32_SPREAD * self.along_axes.min()
        self.dtype = np.float32 if narrow else np.float64
        self.directions = axes.directions.astype(self.dtype, copy=False)

    def _divided(self, vectors: np.ndarray) -> np.ndarray:
        features = vectors[:, :, : self.p] * self.mending
        for matrix, factors in (
            (self.directions.T, self.along_axes),
            (self.directions, self.mending),
        ):
            size = np.abs(features).max() or 1  # for float32's range
            rows = DenseMatrix(features.reshape(-1, self.p) / size)
            features = rows.product(matrix, None, self.dtype).reshape(features.shape) * (
                factors * size
            )
        result = vectors * self.inverse
        result[:, :, : self.p] = features
        return result
