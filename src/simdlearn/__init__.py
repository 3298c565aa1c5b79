"""Fast, accurate drop-in replacements for scikit-learn's LogisticRegression, PCA and TSNE."""

from ._core.config import show_config
from ._core.dot import dot
from .linear_model import LogisticRegression

__all__ = [
    "LogisticRegression",
from .decomposition import PCA, IncrementalPCA

__all__ = [
    "PCA",
    "IncrementalPCA",
    "dot",
    "show_config",
]
