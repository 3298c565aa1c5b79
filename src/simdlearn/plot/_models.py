"""Plots of a fitted model's own figures."""

from typing import Any
from weakref import WeakSet

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.utils.validation import check_is_fitted

from ._colors import PALETTE
from ._keys import plain_legend

BLUE, VERMILION = PALETTE[0], PALETTE[5]
# Longer series are drawn without a separate mark for each value.
MAX_MARKED = 50
MAX_INCHES = 100
# These stay in a legend even if their names start with "_", which matplotlib takes for no name.
_named_curves: WeakSet[Line2D] = WeakSet()


def explained_variance(pca: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each component's share of the variance, and the running total.

    Parameters
    ----------
    pca : fitted PCA or IncrementalPCA
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    check_is_fitted(pca, "explained_variance_ratio_")
    shares = pca.explained_variance_ratio_
    ax = _axes(ax)
    if len(shares) <= MAX_MARKED:
        ax.bar(np.arange(len(shares)) + 1, shares, color=BLUE, label="each")
    else:
        ax.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True, color=BLUE, label="each")
    _draw_series(ax, shares.cumsum(), color=VERMILION, label="cumulative")
    ax.set(xlabel="component", ylabel="share of the variance", ylim=(0, None))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    return ax


def loss_curve(model: Any, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """Draw `loss_curve_` by iteration.

    Parameters
    ----------
    model : fitted LogisticRegression
    ax : Axes, optional
        Curves drawn on the same Axes get different colours.
    label : str, optional
        The curve's name in the legend.

    Returns
    -------
    Axes
    """
    check_is_fitted(model)
    losses = model.loss_curve_
    ax = _axes(ax)
    _draw_series(ax, losses, color=PALETTE[len(ax.lines) % len(PALETTE)], label=label)
    ax.set(xlabel="iteration", ylabel="loss")
    if label is not None:
        _named_curves.add(ax.lines[-1])
        handles: list = [line for line in ax.lines if line in _named_curves]
        handles += [other for other in ax.get_legend_handles_labels()[0] if other not in handles]
        plain_legend(ax, handles, [str(handle.get_label()) for handle in handles])
    return ax


def coefficients(summary: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each coefficient with its interval. It is filled if that leaves out zero.

    Parameters
    ----------
    summary : what `LogisticRegression.summary` returned, or its `marginal_effects`
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    rows, (low, high) = np.arange(len(summary.names)), summary.conf_int.T
    ax = _axes(ax, height=min(1.2 + 0.25 * len(rows), MAX_INCHES))
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=1)
    ax.hlines(rows, low, high, color=BLUE)
    faces = np.where((low > 0) | (high < 0), BLUE, "white")
    ax.scatter(summary.coef, rows, s=22, facecolors=faces, edgecolors=BLUE, zorder=3)
    ax.set_yticks(rows, summary.names, parse_math=False)
    ax.set(ylim=(len(rows) - 0.4, -0.6))
    quantity = "coefficient" if hasattr(summary, "odds_ratio") else "marginal effect"
    ax.set_xlabel(f"{quantity}, with its {100 * summary.level:g}% interval")
    return ax


def _axes(ax: Axes | None, height: float = 4) -> Axes:
    return plt.subplots(figsize=(6.4, height), layout="constrained")[1] if ax is None else ax


def _draw_series(ax: Axes, values: np.ndarray, **style: Any) -> None:
    marker = "." if len(values) <= MAX_MARKED else None
    ax.plot(np.arange(len(values)) + 1, values, marker=marker, **style)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
