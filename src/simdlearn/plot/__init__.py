"""Pictures of maps and models. Each function takes `ax=` and returns it; see docs/plots.md.

Needs matplotlib: ``pip install ".[plot]"``.
"""

from ._maps import compare, embedding, perplexity_sweep
from ._models import coefficients, explained_variance, loss_curve

__all__ = [
    "coefficients",
    "compare",
    "embedding",
    "explained_variance",
    "loss_curve",
    "perplexity_sweep",
]
