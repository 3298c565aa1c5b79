"""The objective near a fit, as a function of each class's difference from the first."""

from operator import add

import numpy as np
from scipy import linalg

from ..._linalg.symmetric import descending_eigh, matmul
from ..._matrix import NotFiniteError
from .._loss.loss import LogisticLoss
from .._loss.scored_rows import ScoredRows
from .._solvers.quasi_newton.root_model import hessian_root

# An eigenvalue of a unit-diagonal Hessian is rounding error below the first, and has too few digits
# for a variance below the second.
NULL_EIGENVALUE, ROUGH_EIGENVALUE = 1e-13, 1e-9


class Contrasts:
    """A vector of contrasts has the solver's terms, for each class but the first in turn."""

    def __init__(self, loss: LogisticLoss, l2: np.ndarray, reference: int) -> None:
        self.loss = loss
        self.count = len(loss.class_totals) - 1
        self.size = self.count * loss.n_terms
        # The penalised coefficients are the contrasts less their mean over all classes.
        self._centring = np.eye(self.count) - (1 / loss.n_scores if loss.softmax else 0)
        self._l2, self.is_penalised = l2, bool(l2.any())
        self.prior = np.zeros((self.size, self.size))
        if self.is_penalised:
            self.prior = np.kron(self._centring, np.diag(l2))
        classes = np.eye(self.count + 1)[:, 1:]
        self._against_reference = (classes - classes[reference])[
            np.arange(len(classes)) != reference
        ]

    def of(self, coef: np.ndarray, sign: int = -1) -> np.ndarray:
        """From the solver's coefficients, or columns of them. A `sign` of 1 adds error bounds."""
        by_score = coef.reshape(self.loss.n_scores, self.loss.n_terms, -1)
        by_score = by_score[1:] + sign * by_score[0] if self.loss.softmax else by_score
        return by_score.reshape(self.size, -1)

    def coef(self, contrasts: np.ndarray) -> np.ndarray:
        coef = np.zeros((self.loss.n_scores, self.loss.n_terms))
        coef.ravel()[-self.size :] = contrasts
        return coef

    def reported(self, columns: np.ndarray, sign: int = -1) -> np.ndarray:
        """As in the table: against the reference, for unshifted data, and the intercept first."""
        mixing, shift = self._against_reference, -self.loss.shift
        if sign > 0:
            mixing, shift = np.abs(mixing), np.abs(shift)
        terms = (mixing @ columns.reshape(self.count, -1)).reshape(
            self.count, self.loss.n_terms, -1
        )
        if self.loss.fit_intercept:
            terms[:, -1] += shift @ terms[:, :-1]
            terms = terms[:, np.arange(-1, self.loss.n_features)]
        return terms.reshape(columns.shape)

    def loss_and_gradient(self, contrasts: np.ndarray) -> tuple[float, np.ndarray]:
        """The cross-entropy, and the gradient of the whole objective."""
        sums = self.loss.evaluate(self.coef(contrasts), False)
        if not np.isfinite(sums.gradient).all():
            raise NotFiniteError
        return sums.loss, sums.gradient.ravel()[-self.size :] + self.prior @ contrasts

    def hessian(self, contrasts: np.ndarray) -> np.ndarray:
        whole = self.loss.reduce(self.coef(contrasts), _hessian, add)
        return whole[-self.size :, -self.size :] + self.prior

    def inverse_root_by_rows(self, contrasts: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """As `inverse_root` of the kept contrasts' Hessian, but with twice its digits."""
        root = hessian_root(self.loss, self.coef(contrasts), np.arange(self.loss.n_features))
        prior_root = np.kron(np.linalg.cholesky(self._centring).T, np.diag(np.sqrt(self._l2)))
        root = np.vstack([root[:, -self.size :], prior_root])[:, kept]
        scale = unit_scale(np.einsum("ij,ij->j", root, root))
        _, values, vectors = linalg.svd(root * scale, full_matrices=False)
        return vectors.T * scale[:, None] / np.maximum(values, np.finfo(float).eps)


def inverse_root(hessian: np.ndarray) -> tuple[np.ndarray, bool]:
    """D with D D' the inverse, but for null directions; and whether it is accurate in all."""
    scale = unit_scale(hessian.diagonal())
    values, vectors = descending_eigh(hessian * scale * scale[:, None])
    shares = values / max(values[0], 1)
    real = shares > NULL_EIGENVALUE
    return vectors[real].T * scale[:, None] / np.sqrt(values[real]), shares[-1] > ROUGH_EIGENVALUE


def unit_scale(squares: np.ndarray) -> np.ndarray:
    return np.where(squares > 0, squares, 1) ** -0.5


def congruent(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    return matmul(matmul(outer, inner), outer.T)


def _hessian(rows: ScoredRows) -> np.ndarray:
    return rows.hessian(len(rows.labels))
