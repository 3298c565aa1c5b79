"""t-SNE. docs/tsne.md explains the method.

A fit runs through neighbors/, affinity, initial, then the optimizer, which follows a schedule and
asks forces for the gradient: pair_forces for attraction, and quadtree or mesh for repulsion.
"""

from ._trustworthiness import trustworthiness
from ._tsne import TSNE

__all__ = ["TSNE", "trustworthiness"]
