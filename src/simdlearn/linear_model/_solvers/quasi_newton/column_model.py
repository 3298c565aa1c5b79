"""The quadratic model of the loss in a few coefficients, minimised on X's own columns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from ..._loss.loss import LocalLoss
from ..._loss.scored_rows import ScoredRows
from ..l1.columns import ColumnProduct, Columns
from ..l1.lasso import Effort, search_model
from ..l1.slopes import least_slopes
from ..objective import Penalty, Point
from .curvature import factorise, reciprocal

# Curvature can change e-fold as a score moves by one, so a coefficient's own slope may move scores
# by about this much. That damping vanishes at the optimum.
SCORE_MOVE = 3
# Of the diagonal: what keeps the model bounded along dependent columns, and a preconditioner tame.
DAMPING, BLOCK_DAMPING = 1e-6, 1e-4


class Precision(NamedTuple):
    effort: Effort
    # A class keeps the rows that have this share of its usual curvature.
    kept_share: float
    # The most entries in the classes' dense Hessians, which speed up conjugate gradients.
    block_room: float


class ByColumns(NamedTuple):
    data: np.ndarray
    indices: np.ndarray | None
    indptr: np.ndarray


class ColumnModel:
    """`free` holds increasing places in `coef.ravel()`, among them every intercept's."""

    damped, n_products = False, 0

    def __init__(
        self,
        loss: LocalLoss,
        penalty: Penalty,
        point: Point,
        free: np.ndarray,
        precision: Precision,
    ) -> None:
        self.free, self.effort, self.centred = free, precision.effort, penalty.frees_intercept(loss)
        self.classes, self.terms = np.divmod(free, loss.n_terms)
        self.bounds = np.searchsorted(self.classes, np.arange(loss.n_scores + 1))
        features = np.unique(self.terms[self.terms < loss.n_features])
        places = np.where(self.terms < loss.n_features, features.searchsorted(self.terms), -1)
        [rows] = loss.scored(point.coef, point.rough)
        rows = rows.of_features(features)
        X, curvatures = _by_columns(rows), _curvatures(rows)
        slots = _slots(rows, curvatures, precision.kept_share)
        self.columns = Columns(X, self.classes, places, curvatures, slots, self.centred)
        self.means = np.asarray(self.columns.means)

        sizes = np.maximum.reduceat(np.append(np.abs(X.data), 1), X.indptr)[places]
        errors = least_slopes(point, penalty).ravel()[free] * reciprocal(sizes)
        ridge = (errors + np.median(errors)) * sizes**2 / SCORE_MOVE + penalty.l2[self.terms]
        self.ridge = ridge + self.columns.outside + DAMPING * np.asarray(self.columns.within)
        self.blocks = []
        if (np.diff(self.bounds) ** 2).sum() <= precision.block_room:
            for k, own in enumerate(map(slice, self.bounds, self.bounds[1:])):
                block = np.empty((len(places[own]),) * 2)
                rows.of_features(places[own][places[own] >= 0]).gram(None, curvatures[k], block)
                self.blocks.append(self._centred(block, self.means[own], ridge[own]))

    def _centred(self, block: np.ndarray, means: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        if self.centred:
            block -= np.outer(means, block[-1])
            block -= np.outer(block[:, -1], means)
        block[np.diag_indices(len(block))] += ridge + BLOCK_DAMPING * block.diagonal()
        return block

    def _preconditioner(self, face: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """For these of the free coefficients, the inverse of each class's own Hessian."""
        edges, factors = np.searchsorted(face, self.bounds), []
        for block, first, part in zip(
            self.blocks, self.bounds, map(slice, edges, edges[1:]), strict=False
        ):
            if len(own := face[part] - first):
                scale = np.sqrt(reciprocal(block.diagonal()[own]))
                unit = block.take(own, 0).take(own, 1)
                unit *= scale
                unit *= scale[:, None]
                np.fill_diagonal(unit, 1)
                factors.append((part, scale, factorise(unit)[0]))

        def solve(vector: np.ndarray) -> np.ndarray:
            result = np.empty(len(vector))
            for part, scale, factor in factors:
                half = blas.dtrsv(factor, scale * vector[part], lower=1)
                result[part] = scale * blas.dtrsv(factor, half, lower=1, trans=1)
            return result

        return solve

    def proximal_step(self, coef: np.ndarray, gradient: np.ndarray, l1: np.ndarray) -> np.ndarray:
        """The search runs on centred columns, and the intercepts then make up for their means."""
        slopes = gradient.ravel()[self.free] - self.means * gradient[self.classes, -1]
        products = [ColumnProduct(self.columns, self.ridge) for _ in range(2)]
        model = slopes, coef.ravel()[self.free], l1[self.terms]
        preconditioner = self._preconditioner if self.blocks else None
        moves, _, self.n_products = search_model(products, model, self.effort, preconditioner)
        step = np.zeros(coef.shape)
        step.ravel()[self.free] = moves
        step[:, -1] -= np.bincount(self.classes, self.means * moves, len(coef))
        return step


def _by_columns(rows: ScoredRows) -> ByColumns:
    if isinstance(rows.X, np.ndarray):
        values = np.subtract(rows.X.T, rows.shift[:, None], order="C")
        return ByColumns(values.ravel(), None, np.arange(len(values) + 1) * len(rows.X))
    X = rows.X.tocsc()
    data, indices = np.asarray(X.data, np.float64), np.asarray(X.indices, np.int32)
    return ByColumns(data, indices, X.indptr.astype(np.intp))


def _curvatures(rows: ScoredRows) -> np.ndarray:
    sizes = np.abs(rows.errors)
    sizes *= np.abs(1 - sizes)
    return sizes if rows.weights is None else np.multiply(sizes, rows.weights, out=sizes)


def _slots(rows: ScoredRows, curvatures: np.ndarray, kept_share: float) -> tuple[np.ndarray, ...]:
    """The class, row and root of the odds of each slot."""
    usual = np.einsum("ki,ki->k", curvatures, curvatures) * reciprocal(curvatures.sum(axis=1))
    classes, kept = np.nonzero(curvatures > kept_share * usual[:, None])
    sizes = np.abs(rows.errors[classes, kept])
    odds = np.abs(sizes / (1 - sizes)) ** np.where(rows.labels[kept] == classes, -0.5, 0.5)
    return classes, kept, odds if len(curvatures) > 1 else np.zeros(len(odds))
