"""Principal component analysis. docs/pca.md explains the routes."""

from ._incremental_pca import IncrementalPCA
from ._pca import PCA

__all__ = ["PCA", "IncrementalPCA"]
