"""Fast, accurate drop-in replacements for scikit-learn's LogisticRegression, PCA and TSNE."""

from importlib import import_module
from types import ModuleType

from ._convert import from_sklearn, to_sklearn
from ._core.config import show_config
from ._matrix.dot import dot
from ._patch import patch_sklearn, unpatch_sklearn
from .decomposition import PCA, IncrementalPCA, TruncatedSVD
from .linear_model import LogisticRegression, LogisticRegressionCV
from .manifold import TSNE
from .neighbors import KNeighborsTransformer

__all__ = [
    "PCA",
    "TSNE",
    "IncrementalPCA",
    "KNeighborsTransformer",
    "LogisticRegression",
    "LogisticRegressionCV",
    "TruncatedSVD",
    "dot",
    "from_sklearn",
    "patch_sklearn",
    "show_config",
    "to_sklearn",
    "unpatch_sklearn",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # on first use, since matplotlib is optional and slow to import
        return import_module(".plot", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
