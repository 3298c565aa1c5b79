"""Nearest neighbours. The search itself is in _search/, which t-SNE uses too."""

from ._transformer import KNeighborsTransformer

__all__ = ["KNeighborsTransformer"]
