"""t-SNE. docs/tsne.md explains the method.

A fit runs through neighbors/_search/, _affinity and _embedding/, which asks _forces/ for its
gradients.
"""

from ._trustworthiness import trustworthiness
from ._tsne import TSNE

__all__ = ["TSNE", "trustworthiness"]
