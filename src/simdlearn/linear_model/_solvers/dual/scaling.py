"""Taking the weight off columns that all rows share, as raw word counts share "the".

Such columns make the rows nearly parallel, and the dual problem hard. But the data alone fixes
their coefficients well. So the ascent holds those near their last values with an extra quadratic
term, which is the same as shrinking the columns, and moves that anchor after every epoch.
"""

import numpy as np

from ...._matrix import SparseMatrix
from ...._matrix.sparse.matrix import with_values
from ..._loss.loss import LocalLoss

# The rows' curvature along a shrunken column, over the anchor's. With more the rows stay coupled,
# and with less the anchor creeps.
COLUMN_COUPLING = 10
BALANCING_ROUNDS = 3
# Rows whose mean cosine is below this are orthogonal enough. A sample of them tells.
PARALLEL, SAMPLE_ROWS = 0.1, 64


def column_shares(loss: LocalLoss, strengths: np.ndarray) -> np.ndarray | None:
    """A factor of at most one on each column's squares, or None if all should stay as they are."""
    sample = loss.X[:: loss.n_rows // SAMPLE_ROWS + 1].astype(np.float64)
    lengths = np.sqrt(np.ravel(sample.power(2).sum(axis=1)))
    direction = np.ravel((1 / np.maximum(lengths, 1e-150)) @ sample) / sample.shape[0]
    if not direction @ direction > PARALLEL + 1 / sample.shape[0]:
        return None
    squares = SparseMatrix(with_values(loss.X, np.square(loss.X.data, dtype=np.float64)))
    shares, strengths = np.ones((loss.n_features, 1)), strengths[:, None]
    for _ in range(BALANCING_ROUNDS):
        # At the optimum, a row has about the curvature that moves its own score by one.
        curvatures = strengths / (4 + strengths * squares.product(shares))
        shares = COLUMN_COUPLING / np.maximum(squares.T.product(curvatures), COLUMN_COUPLING)
    return shares[:, 0] if shares.min() < 1 else None


def with_shares(loss: LocalLoss, shares: np.ndarray) -> LocalLoss:
    X = with_values(loss.X, loss.X.data * np.sqrt(shares)[loss.X.indices])
    return LocalLoss(X, loss.rows, loss.shift, loss.fit_intercept)
