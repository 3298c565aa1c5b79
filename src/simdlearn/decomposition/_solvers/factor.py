"""The sturdy route: the SVD of a few rows whose Gram matrix is the scatter.

Rows have the range of the data and not of its squares, so they keep what a Gram matrix rounds away.
"""

import numpy as np
from scipy.linalg import lapack

from ..._linalg.dimension import Wanted
from ..._linalg.residuals import Pairs, above_rounding, deflated, n_proved, orthonormalised
from ..._linalg.symmetric import descending_eigh, matmul
from ..._matrix import DenseMatrix, Matrix
from ..._matrix.scatter import FLOAT64_ROUNDING, Scatter, centred, rotated_gram

# The relative error that a Gram matrix's rounding may give to any variance of its factor.
FACTOR_TOLERANCE = 1e-8
# The share of a column's variance that is wrong after it has been rotated.
ROTATION_ROUNDING = 1e-30


def pivoted_cholesky(G: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Upper triangular rows, down to the rounding of G, and the order of their columns."""
    units = np.sqrt(np.where(noise > 0, noise, 1))
    G = G / units
    G /= units[:, None]
    R, order, rank, _ = lapack.dpstrf(G.T, tol=1, overwrite_a=True)
    R = np.tril(R[:rank].T).T  # in LAPACK's layout throughout
    R *= units[order - 1]
    return R, order - 1


def scatter_factor(scatter: Scatter, X: Matrix, earlier: np.ndarray | None = None) -> np.ndarray:
    """Rows F with F.T @ F = Z.T @ Z in every direction, however small, for X's float64 scatter.

    A Cholesky factor takes the columns that the Gram matrix resolves. The others are nearly
    dependent on those, and two thin passes measure what is left of them, to be factored in turn.
    `earlier` holds further rows of Z, already centred and scaled.
    """
    G, noise, n, d = scatter.matrix, scatter.noise, *X.shape
    more = DenseMatrix(np.zeros((1, d)) if earlier is None else earlier)
    if earlier is not None:
        added = more.gram()[0]
        noise = noise + FLOAT64_ROUNDING * added.diagonal()
        G = np.add(added, G, out=added)
        del added
    Z, sizes = centred(X, scatter.mean, scatter.scale), noise / FLOAT64_ROUNDING
    drift = scatter.recentred().offset * scatter.scale  # Z's own mean, from the rounding of X's
    # Z is (Z @ whitener) @ F, plus Z @ remainders in the columns that are still open.
    F, whitener, remainders, open_ = np.empty((0, d)), np.empty((d, 0)), np.eye(d), np.arange(d)
    while True:
        live = np.flatnonzero(above_rounding(G.diagonal(), remainders, sizes))
        if not len(live):
            return F
        R, order = pivoted_cholesky(G if len(live) == len(G) else G[live][:, live], noise[live])
        del G
        order = live[order]
        inverse = lapack.dtrtri(R[:, : len(R)])[0]
        doubts = np.cumsum(np.einsum("i,ij,ij->j", noise[order[: len(R)]], inverse, inverse))
        rank = max(int(np.count_nonzero(doubts <= FACTOR_TOLERANCE)), 1)
        rows = np.zeros((d, rank))
        rows[open_[order]] = R[:rank].T
        F, open_ = np.vstack([F, rows.T]) if len(F) else rows.T, open_[order[rank:]]
        if not len(open_):
            return F
        new = matmul(remainders[:, order[:rank]], inverse[:rank, :rank])
        whitener = np.hstack([whitener, new])
        remainders = remainders[:, order[rank:]] - matmul(new, R[:rank, rank:])
        images = Z.normal_product(remainders) - n * np.outer(drift, drift @ remainders)
        missed = matmul(whitener.T, images + more.normal_product(remainders))
        F[:, open_] += missed
        remainders -= matmul(whitener, missed)
        G = rotated_gram(Z, remainders, -drift @ remainders)
        G += rotated_gram(more, remainders)
        noise = FLOAT64_ROUNDING * G.diagonal()


def graded_svd(F: np.ndarray, wanted: Wanted) -> Pairs:
    """The wanted eigenpairs of F.T @ F that are not zero, each accurate to its own size.

    Each stage rotates the rows onto the eigenvectors of their Gram matrix, keeps those that their
    residuals prove, and projects them out of the other rows.
    """
    values, vectors, columns = np.empty(0), np.empty((0, F.shape[1])), F.T
    sizes = DenseMatrix(columns).row_squares()
    while columns.any() and len(values) < wanted.among(values):
        G = DenseMatrix(columns).gram()[0]
        squares, rotation = descending_eigh(G)
        k = n_proved(squares, rotation.T, matmul(G, rotation.T), 0)
        if k == 0:
            raise np.linalg.LinAlgError("The eigenvalues did not converge.")
        columns = matmul(columns, rotation.T)
        new = orthonormalised(columns[:, :k] / np.sqrt(squares[:k]))
        real = above_rounding(squares[:k], new.T, sizes)
        values, vectors = np.r_[values, squares[:k][real]], np.vstack([vectors, new[real]])
        columns = deflated(vectors, columns[:, k:])
        # The rounding of a huge column can exceed all that is left of the others.
        spent = DenseMatrix(columns).row_squares() < ROTATION_ROUNDING * sizes
        if spent.any():
            columns[spent] = 0
            columns = deflated(vectors, columns)
    left = np.einsum("ij,ij->j", columns, columns)
    left = left[above_rounding(left, columns / np.sqrt(np.where(left > 0, left, 1)), sizes)]
    return Pairs(values, vectors, left.sum()).first(wanted.among(values))
