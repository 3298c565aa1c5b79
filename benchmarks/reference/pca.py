"""PCA in plain NumPy: the singular value decomposition of the centred data."""

import numpy as np


def pca(X: np.ndarray, n_components: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The principal axes as rows, the variance along each, and every row's scores."""
    centred = X - X.mean(axis=0)
    if len(X) >= X.shape[1]:
        # The axes are the covariance's eigenvectors; for tall data that is the small problem.
        variances, columns = np.linalg.eigh(centred.T @ centred / (len(X) - 1))
        variances, axes = variances[::-1], columns.T[::-1]
    else:
        _, singular_values, axes = np.linalg.svd(centred, full_matrices=False)
        variances = singular_values**2 / (len(X) - 1)
    axes = axes[:n_components]
    # An axis has no sign of its own: make its largest entry positive.
    axes = axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    return axes, variances[:n_components], centred @ axes.T
