"""The next step: the minimum of an approximate Hessian, corrected by recent gradients (L-BFGS)."""

import numpy as np
from scipy.linalg import blas

from ..l1.lasso import minimise_lasso_model
from ..objective import Point
from .column_model import ColumnModel
from .curvature import Blocks, Diagonal
from .root_model import Rooted

Curvature = Diagonal | Blocks | Rooted | ColumnModel

# Pairs remembered: more save passes on hard problems, and cost time and memory in every step.
MAX_PAIRS, MIN_PAIRS, MEMORY_ENTRIES = 20, 4, 2**19


class Secants:
    """Recent moves s and the changes y in the gradient that they made, scaled so that s.y = 1."""

    def __init__(self, size: int) -> None:
        self.capacity = min(max(MEMORY_ENTRIES // size, MIN_PAIRS), MAX_PAIRS)
        self._moves = np.empty((self.capacity, size))
        self._changes = np.empty((self.capacity, size))
        self._products = np.zeros((self.capacity, self.capacity))
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def clear(self) -> None:
        self._added = 0

    def add(self, before: Point, after: Point) -> None:
        move, change = (
            (after.coef - before.coef).ravel(),
            (after.gradient - before.gradient).ravel(),
        )
        curvature = move @ change
        if not 1e-300 < curvature < np.inf:
            return
        self.newest = slot = self._added % self.capacity
        np.multiply(move, curvature**-0.5, out=self._moves[slot])
        np.multiply(change, curvature**-0.5, out=self._changes[slot])
        self._added += 1
        self.moves, self.changes = self._moves[: len(self)], self._changes[: len(self)]
        self._products[: len(self), slot] = self.moves @ self.changes[slot]

    def by_age(self) -> tuple[np.ndarray, np.ndarray]:
        """The slots, oldest first, and in that order a matrix whose upper triangle is s_i.y_j."""
        order = np.arange(self._added - len(self), self._added) % self.capacity
        return order, self._products[order[:, None], order]


def smooth_step(
    point: Point, curvature: Curvature, secants: Secants, softmax: bool
) -> tuple[np.ndarray, float]:
    """The quasi-Newton step, and the objective's slope along it."""
    assert not isinstance(curvature, ColumnModel)
    shape = point.coef.shape

    def solve(*vectors: np.ndarray) -> np.ndarray:
        result = curvature.solve(np.reshape(vectors, (-1, *shape)))
        if softmax:  # the optimum sums to zero over classes, and blocks do not know that
            result -= result.sum(axis=1, keepdims=True) / shape[0]
        return result.reshape(len(vectors), -1)

    gradient = point.gradient.ravel()
    if not secants:
        step = -solve(gradient)[0]
    else:  # each loop of the two-loop recursion is a triangular solve
        moves, changes = secants.moves, secants.changes
        order, products = secants.by_age()
        first, second = np.empty((2, len(order)))
        first[order] = blas.dtrsv(products, (moves @ gradient)[order], diag=1)
        step, response = solve(first @ changes - gradient, changes[secants.newest])
        step /= changes[secants.newest] @ response
        second[order] = blas.dtrsv(products, (first + changes @ step)[order], trans=1, diag=1)
        step -= second @ moves
    return step.reshape(shape), float(gradient @ step)


def proximal_step(
    point: Point, l1: np.ndarray, curvature: Curvature, secants: Secants
) -> tuple[np.ndarray, float]:
    """The step to the minimum of the quadratic model plus the L1 term, and a bound on its slope."""
    if isinstance(curvature, Rooted | ColumnModel):
        step = curvature.proximal_step(point.coef, point.gradient, l1)
    else:
        step = _lasso_step(point, l1, curvature, secants)
    # Subtracting two sizes would lose a step that is tiny beside its coefficient.
    signs = np.sign(point.coef)
    crossing = np.sign(point.coef + step) != signs
    growth = np.where(crossing, np.abs(point.coef + step) - np.abs(point.coef), signs * step)
    return step, float(np.vdot(point.gradient, step) + (growth @ l1).sum())


def _lasso_step(
    point: Point, l1: np.ndarray, curvature: Diagonal | Blocks, secants: Secants
) -> np.ndarray:
    blocks, coef, gradient = curvature.blocks, point.coef.ravel(), point.gradient.ravel()
    l1 = np.tile(l1, len(point.coef))
    free = np.flatnonzero((coef != 0) | (np.abs(gradient) >= l1))
    diagonal = isinstance(curvature, Diagonal)
    factors = curvature.factors() if isinstance(curvature, Diagonal) else np.empty((0, len(coef)))
    # The model is scale * blocks + left @ right.T.
    scale = 1.0
    left = right = np.ascontiguousarray(factors.T[free])
    if secants:  # the compact form of BFGS
        order, _ = secants.by_age()
        moves, changes, n = secants.moves, secants.changes, len(order)
        if diagonal:
            pushed = moves * blocks.ravel() + moves @ factors.T @ factors
        else:
            pushed = moves.reshape(n, len(blocks), -1).swapaxes(0, 1) @ blocks
            pushed = pushed.swapaxes(0, 1).reshape(n, -1)
        inner = pushed @ moves.T
        scale = 1 / inner[secants.newest, secants.newest]
        age = np.argsort(order)
        later = (moves @ changes.T) * (age[:, None] > age)
        # Eliminating the changes leaves a positive definite system in the moves.
        mixed = (scale * pushed + later @ changes).T[free]
        inverse = np.linalg.pinv(scale * inner + later @ later.T, hermitian=True)
        right = np.hstack([scale * left, changes.T[free], mixed @ -inverse])
        left = np.hstack([left, changes.T[free], mixed])
    step = np.zeros(len(coef))
    step[free] = minimise_lasso_model(
        blocks, scale, free, left, right, gradient[free], coef[free], l1[free], curvature.exact
    )
    return step.reshape(point.coef.shape)
