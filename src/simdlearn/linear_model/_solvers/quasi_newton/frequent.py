"""Curvature for sparse data: a dense block for its frequent columns, and a diagonal for the rest.

Frequent columns depend on each other, as the levels of a category add up to one, and along such a
sum a diagonal overstates the curvature many times. Rare columns seldom meet, and the penalty is
much of their curvature in any case.
"""

import numpy as np
from scipy.linalg import blas

from ...._linalg.triangles import Triangles
from ...._matrix import SparseMatrix
from ..._loss.loss import LocalLoss
from ..._loss.scored_rows import ScoredRows, take_columns
from ..objective import Penalty, Point
from .curvature import GROSS_ERROR, Diagonal

# Rows sampled for each column of a block. More are worth less than a larger block.
ROWS_PER_COLUMN = 8
# A smaller block would not repay its Python, and a larger one's factor would hold up Ctrl-C.
LEAST_COLUMNS, MOST_COLUMNS = 32, 4096
# Applying the blocks may cost this share of a pass, at so many nanoseconds an entry.
SOLVE_SHARE, SOLVE_COST = 0.5, 0.12
# Rare columns that share a row move its score together, so each takes this share of its own step.
RARE_STEP = 0.5
# Of each diagonal entry, what is added to outweigh the block's rounding.
DAMPING = 1e-10


def blocks_cost(loss: LocalLoss, size: int) -> float:
    """In the nanoseconds of the loss's own costs."""
    length = loss.n_stored / loss.n_rows
    per_row = length * (3 + 0.15 * min(length, size))
    sampling = 3 * loss.n_rows + min(ROWS_PER_COLUMN * size, loss.n_rows) * per_row
    return loss.n_scores * (300e3 + sampling + size**2 * (1.5 + 0.006 * size))


def affordable_size(loss: LocalLoss, budget: float, room: float) -> int:
    """The most columns that each block can have, or zero, if all may have `room` entries."""
    entries = min(SOLVE_SHARE * loss.pass_cost() / SOLVE_COST, room) / loss.n_scores
    size = min(loss.n_features, int(entries**0.5), MOST_COLUMNS)
    while size >= LEAST_COLUMNS and blocks_cost(loss, size) > budget:
        size = int(0.9 * size)
    return size if size >= LEAST_COLUMNS else 0


class FrequentBlocks(Diagonal):
    """Each score has a block for the `size` columns that are most curved about their means."""

    def __init__(self, loss: LocalLoss, penalty: Penalty, point: Point, size: int) -> None:
        super().__init__(loss, penalty, point)
        p, [rows] = loss.n_features, loss.scored(point.coef)  # sparse rows come in one block
        l2s = np.broadcast_to(penalty.l2, self.diagonal.shape)
        self.scores = np.arange(loss.n_scores)[:, None]
        variances = self.blocks.reshape(l2s.shape)[:, :p]
        self.columns = np.sort(np.argpartition(variances, -size)[:, -size:])
        parts = [
            _sampled_scatter(rows.of_score(k), columns, l2s[k, -1])
            for k, columns in enumerate(self.columns)
        ]
        blocks = parts.pop()[None] if len(parts) == 1 else np.array(parts)
        del parts
        diagonals, own = np.einsum("kii->ki", blocks), (self.scores, self.columns)
        # The true diagonal shows where the sample missed a column's values.
        np.maximum(diagonals + l2s[own], variances[own] / GROSS_ERROR, out=diagonals)
        diagonals += DAMPING * self.diagonal[own]
        self.triangles = Triangles(blocks)
        self.inverse[:, :p] *= RARE_STEP

    def _divided(self, vectors: np.ndarray) -> np.ndarray:
        result, own = super()._divided(vectors), (slice(None), self.scores, self.columns)
        result[own] = self.triangles.solve(vectors[own])
        return result


def _sampled_scatter(rows: ScoredRows, columns: np.ndarray, intercept_l2: float) -> np.ndarray:
    """The lower triangle of these columns' Hessian, once the intercept is eliminated."""
    picks, weights = rows.curvatures(0, -1, ROWS_PER_COLUMN * len(columns))
    lines = SparseMatrix(take_columns(rows.X if picks is None else rows.X[picks], columns)).lines
    block = lines.outer(weights)
    if rows.fit_intercept and (total := weights.sum() + intercept_l2) > 0:
        sums = lines.product(False, weights[:, None], None, None)[:, 0]
        block = blas.dsyr(-1, sums / total**0.5, a=block.T, overwrite_a=1).T
    return block
