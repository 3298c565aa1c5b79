"""Fast, accurate drop-in replacements for scikit-learn's LogisticRegression, PCA and TSNE."""

from ._core.config import show_config
from ._core.dot import dot
from .decomposition import PCA, IncrementalPCA
from .linear_model import LogisticRegression, LogisticRegressionCV
from .manifold import TSNE

__all__ = [
    "PCA",
    "TSNE",
    "IncrementalPCA",
    "LogisticRegression",
    "LogisticRegressionCV",
    "dot",
    "show_config",
]
