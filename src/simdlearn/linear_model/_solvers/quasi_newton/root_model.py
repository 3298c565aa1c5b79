"""Quadratic models known by a square root R of their Hessian.

Two large, nearly equal columns make a valley that R'R loses to rounding, and R does not.
"""

from functools import partial

import numpy as np
from scipy.linalg import qr, solve_triangular

from ..._loss.loss import LogisticLoss
from ..._loss.scored_rows import ScoredRows, joint_root
from .curvature import reciprocal

# Of columns of unit length: what keeps exactly dependent ones apart, and the distance from the
# others below which one may be dependent.
DAMPING, SUSPECT_PIVOT = 1e-15, 1e-11
# A coefficient leaves zero if its gradient passes the L1 strength by this share.
MARGIN = 1e-10


def hessian_root(
    loss: LogisticLoss, coef: np.ndarray, features: np.ndarray, fade: float = 0
) -> np.ndarray:
    """Of the loss in these features and the intercept; see `ScoredRows.root`."""
    return loss.reduce(coef, partial(_root_of_block, features, fade), _root_of_both)


def _root_of_block(features: np.ndarray, fade: float, rows: ScoredRows) -> np.ndarray:
    return rows.of_features(features).root(fade)


def _root_of_both(*roots: np.ndarray) -> np.ndarray:
    return joint_root(roots)


def pivots(root: np.ndarray) -> np.ndarray:
    """Each unit column's distance from the span of those that are more distinct than it."""
    distances = np.zeros(root.shape[1])
    if len(root):
        unit = root * reciprocal(np.linalg.norm(root, axis=0))
        triangle, order = qr(unit, mode="r", pivoting=True)
        distances[order[: len(root)]] = np.abs(triangle.diagonal())
    return distances


class RootModel:
    """g.d + (|R d|^2 + l2.d^2) / 2, for any gradient g.

    A gradient's rounding error is `noise` times its column's length. Along dependent columns,
    following that would throw the coefficients far away.
    """

    def __init__(self, root: np.ndarray, l2: np.ndarray, noise: float, for_steps: bool) -> None:
        self.n_rows, self.noise, self.for_steps = len(root), noise, for_steps
        self.scale = np.sqrt(reciprocal(np.einsum("ij,ij->j", root, root) + l2))
        ridge = np.maximum(np.sqrt(l2) * self.scale, DAMPING)
        self.unit = np.vstack([root * self.scale, np.diag(ridge)])
        self.face: np.ndarray | None = None

    def _newton(self, face: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The minimum over the unit columns in `face`, and those columns times it."""
        if self.for_steps and np.abs(slopes[face]).max() <= self.noise:
            # A factor would mix this noise into the slope of a column whose curvature is all from
            # one huge value, which is real however small it is.
            return -slopes * face, self.unit @ (-slopes * face)
        if self.face is None or not np.array_equal(face, self.face):
            self.factors = qr(self.unit[:, face], mode="economic", pivoting=True)
            self.face = face
        basis, triangle, order = self.factors
        image = -slopes[face][order]
        sure = np.count_nonzero(np.abs(triangle.diagonal()) > SUSPECT_PIVOT)
        image[:sure] = solve_triangular(
            triangle[:sure, :sure], image[:sure], "T", check_finite=False
        )
        for j in range(sure, len(image)):
            left = image[j] - triangle[:j, j] @ image[:j]
            image[j] = left / triangle[j, j] if abs(left) > self.noise else 0
        step = np.zeros(len(face))
        step[np.flatnonzero(face)[order]] = solve_triangular(triangle, image, check_finite=False)
        return step, basis @ image

    def minimise(self, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """d, and R d without the cancellation in that product."""
        step, image = self._newton(np.ones(len(gradient), bool), gradient * self.scale)
        return step * self.scale, image[: self.n_rows]

    def minimise_with_l1(
        self, gradient: np.ndarray, start: np.ndarray, l1: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Likewise, with l1.|start + d| added. Where start + d is zero, d is exactly -start."""
        gradient, l1, w = gradient * self.scale, l1 * self.scale, start * reciprocal(self.scale)
        signs, moved, image = np.sign(w), np.zeros(len(w)), np.zeros(len(self.unit))
        face, visited = (w != 0) | (l1 == 0), set()
        while True:
            slopes = gradient + image @ self.unit + signs * l1
            step, change = self._newton(face, slopes) if face.any() else (0 * w, 0 * image)
            # How far each coefficient can go before it changes sign.
            room = np.where((l1 > 0) & (signs * step < 0), np.abs((w + moved) / step), np.inf)
            length = min(room.min(), 1)
            moved += length * step
            image += length * change
            if length < 1:
                blocked = room <= length
                moved[blocked], face = -w[blocked], face & ~blocked
                continue
            slopes = gradient + image @ self.unit
            joining = ~face & (np.abs(slopes) > (1 + MARGIN) * l1)
            pattern = (signs * face).tobytes()
            if pattern in visited or not joining.any():  # only rounding can lead back
                return np.where(face, moved * self.scale, -start), image[: self.n_rows]
            visited.add(pattern)
            signs[joining], face = -np.sign(slopes[joining]), face | joining


class Rooted:
    """The exact Hessian in some terms, by its root, and its diagonal in the others."""

    damped = False

    def __init__(self, model: RootModel, terms: np.ndarray, diagonal: np.ndarray) -> None:
        self.model, self.terms, self.inverse = model, terms, reciprocal(diagonal)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        result = vectors * self.inverse
        for vector, solution in zip(vectors, result, strict=True):
            step, _ = self.model.minimise(-vector[:, self.terms].ravel())
            solution[:, self.terms] = step.reshape(len(vector), -1)
        return result

    def proximal_step(self, coef: np.ndarray, gradient: np.ndarray, l1: np.ndarray) -> np.ndarray:
        """The other terms stay where they are."""
        terms, step = self.terms, np.zeros(coef.shape)
        parts = gradient[:, terms].ravel(), coef[:, terms].ravel(), np.tile(l1[terms], len(coef))
        step[:, terms] = self.model.minimise_with_l1(*parts)[0].reshape(len(coef), -1)
        if len(coef) > 1:  # nothing holds the intercepts' common level
            step[:, l1 == 0] -= step[:, l1 == 0].mean(axis=0)
        return step
