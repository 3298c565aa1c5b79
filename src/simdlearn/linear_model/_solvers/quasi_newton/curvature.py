"""Approximations of the objective's Hessian."""

import numpy as np
from scipy.linalg import blas, lapack

from ..._loss.loss import LogisticLoss
from ..objective import Penalty, Point

# A sampled diagonal entry that is off by more than this factor is not just noise.
GROSS_ERROR = 1.5
# A pivot of the unit-diagonal Hessian below this is rounding error.
SMALLEST_PIVOT = 1e-13
# From this size, one call for several vectors loses more by packing the factor than it saves.
PACKED_SIZE = 300


class Diagonal:
    """Each feature's curvature about its own weighted mean, which uncouples the intercept."""

    exact = damped = False

    def __init__(self, loss: LogisticLoss, penalty: Penalty, point: Point) -> None:
        first, second = point.sums.first_moment, point.sums.second_moment
        self.diagonal = second + penalty.l2
        self.means = None
        variances = self.diagonal
        if loss.fit_intercept:
            self.means = first / np.maximum(self.diagonal[:, -1:], np.finfo(float).tiny)
            self.means[:, -1] = 0
            variances = np.maximum(variances - self.means * first, SMALLEST_PIVOT * variances)
        self.inverse = reciprocal(variances)
        self.blocks = variances.reshape(-1, 1, 1)
        if self.means is not None:  # the intercept's curvature is all in `factors`
            variances[:, -1] *= SMALLEST_PIVOT

    def factors(self) -> np.ndarray:
        """The rows F, one a score, for which this approximation is `blocks` + F'F."""
        n_scores, n_terms = self.diagonal.shape
        if self.means is None:
            return np.empty((0, n_scores * n_terms))
        rows = np.zeros((n_scores, n_scores, n_terms))
        own = np.einsum("kkj->kj", rows)
        own[:] = self.means
        own[:, -1] = 1
        own *= np.sqrt(self.diagonal[:, -1:])
        return rows.reshape(n_scores, -1)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """The inverse times each of `vectors`, of shape (any, n_scores, n_terms)."""
        if self.means is None:
            return self._divided(vectors)
        result = self.means * -vectors[:, :, -1:]
        result += vectors
        result = self._divided(result)
        result[:, :, -1] -= np.einsum("...j,...j", self.means, result)
        return result

    def _divided(self, vectors: np.ndarray) -> np.ndarray:
        return vectors * self.inverse


class Blocks:
    """A dense Hessian for each score, or one for all, from a sample of rows."""

    damped = False  # if so, it overstates the curvature of the flattest directions

    def __init__(
        self, blocks: np.ndarray, true_diagonal: np.ndarray, penalty: Penalty, exact: bool
    ) -> None:
        self.blocks, self.diagonal, self.exact = blocks, true_diagonal + penalty.l2, exact
        diagonals = np.einsum("kii->ki", blocks)
        known = self.diagonal.reshape(diagonals.shape)
        diagonals += np.resize(penalty.l2, diagonals.shape)
        scale = np.ones(diagonals.shape)
        if not exact:
            # The true diagonal shows where the sample missed rare values or overweighted them. Only
            # gross errors are mended, since any change blurs the directions of least curvature.
            scale = np.maximum(diagonals * reciprocal(known) / GROSS_ERROR, 1) ** -0.5
            np.maximum(diagonals, known / GROSS_ERROR, out=diagonals)
        if penalty.l1 is None:
            self.scale = np.sqrt(reciprocal(known))
            scale *= self.scale
        blocks *= scale[:, :, None]
        blocks *= scale[:, None, :]
        if penalty.l1 is not None:
            return
        diagonals[self.scale == 0] = 1
        if len(blocks) < len(true_diagonal):
            self._stiffen_common_shift(blocks[0])
        self.triangles, dampings = zip(*map(factorise, blocks), strict=True)
        self.damped = any(dampings)

    def _stiffen_common_shift(self, block: np.ndarray) -> None:
        """The loss ignores a shift common to all classes, and no step takes one."""
        n_scores, n_terms = self.diagonal.shape
        roots = np.sqrt(self.diagonal.min(axis=0) / n_scores) * self.scale.reshape(n_scores, -1)
        same_term = np.einsum("kjlj->klj", block.reshape(n_scores, n_terms, n_scores, n_terms))
        same_term += roots[:, None] * roots

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        parts = vectors.reshape(-1, *self.scale.shape) * self.scale
        for k, factor in enumerate(self.triangles):
            if len(factor) < PACKED_SIZE:
                parts[:, k] = lapack.dpotrs(factor, parts[:, k].T, 1)[0].T
                continue
            for part in parts[:, k]:
                part[:] = blas.dtrsv(factor, blas.dtrsv(factor, part, lower=1), lower=1, trans=1)
        parts *= self.scale
        return parts.reshape(vectors.shape)


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and zero for a term that has no curvature."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 1e-300)


def factorise(block: np.ndarray) -> tuple[np.ndarray, float]:
    """The Cholesky factor, in place, and the least damping of the diagonal that it took."""
    diagonal, damping = block.diagonal().copy(), 0.0
    while True:
        factor, failed = lapack.dpotrf(block.T, lower=1, overwrite_a=1, clean=0)
        if not failed and factor.diagonal().min() ** 2 > SMALLEST_PIVOT:
            return factor, damping
        damping = 30 * (damping or SMALLEST_PIVOT)
        if damping > 1e6:
            raise ValueError("Input X contains a value too large to compute with.")
        block[:] = np.tril(block, -1) + np.tril(block, -1).T  # LAPACK left this triangle alone
        np.fill_diagonal(block, diagonal + damping)
