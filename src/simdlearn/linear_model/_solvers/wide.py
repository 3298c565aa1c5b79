"""More features than rows: without an L1 term, the optimum is a combination of the rows.

With Z Z' = L L' for the shifted data Z, the same problem on L has only as many features as rows.
"""

import numpy as np
from scipy.linalg import lapack

from ..._core.validation import stored_values
from ..._matrix import NotFiniteError, as_matrix
from .._loss.loss import LocalLoss
from .objective import Penalty

# Features for each row from which the smaller problem repays its Gram matrix.
MIN_ASPECT = 2
# Beyond this many rows, the Gram matrix costs more than a few hundred passes.
MAX_ROWS = 2500
# The Gram matrix's rounding must be this far below the penalty, or below its own smallest pivot.
SAFE_RATIO = 1e-11


def is_wide(loss: LocalLoss) -> bool:
    return loss.n_features > MIN_ASPECT * loss.n_rows and loss.n_rows <= MAX_ROWS


class RowSpace:
    """The reduced problem, and the maps between its coefficients and the original ones."""

    def __init__(self, loss: LocalLoss) -> None:
        X, rows = loss.X, loss.rows
        if rows.weights is not None and not rows.weights.all():
            if not np.isfinite(stored_values(X[rows.weights == 0])).all():
                raise NotFiniteError
            X, rows = X[rows.weights > 0], rows.subset(rows.weights > 0)
        self.data, self.p = as_matrix(X).view(loss.shift if loss.dense else None), loss.n_features
        gram, _ = self.data.T.gram()
        size = gram.trace()
        factor, pivots, rank, _ = lapack.dpstrf(gram, lower=1)
        self.rank = max(rank, 1)
        self.basis = pivots[: self.rank] - 1
        factor = np.tril(factor[:, : self.rank])
        self.triangle = factor[: self.rank]
        heaviest = 1 if rows.weights is None else rows.weights.max()
        resolved = rank == len(gram) and self.triangle[-1, -1] ** 2 > SAFE_RATIO * size
        self.least_l2 = 0 if resolved else SAFE_RATIO * size * heaviest if rank else np.inf
        reduced = np.empty(factor.shape)
        reduced[pivots - 1] = factor
        self.loss = LocalLoss(reduced, rows, np.zeros(self.rank), loss.fit_intercept)

    def reduce_penalty(self, penalty: Penalty) -> Penalty | None:
        """None if so weak a penalty would let the Gram matrix's rounding move the optimum."""
        safe = penalty.l2[0] >= self.least_l2
        return Penalty(None, penalty.l2[self.p - self.rank :]) if safe else None

    def reduce(self, coef: np.ndarray) -> np.ndarray:
        scores = self.data.product(coef[:, : self.p].T)[self.basis]
        return np.hstack([lapack.dtrtrs(self.triangle, scores, lower=1)[0].T, coef[:, self.p :]])

    def expand(self, coef: np.ndarray) -> np.ndarray:
        mixture = np.zeros((self.loss.n_rows, len(coef)))
        reduced = coef[:, : self.rank].T
        mixture[self.basis] = lapack.dtrtrs(self.triangle, reduced, lower=1, trans=1)[0]
        return np.concatenate([self.data.T.product(mixture).T, coef[:, self.rank :]], axis=1)
