"""Fast, accurate drop-in replacements for scikit-learn's LogisticRegression, PCA and TSNE."""

from ._core.config import show_config
from ._core.dot import dot

__all__ = [
    "dot",
    "show_config",
]
