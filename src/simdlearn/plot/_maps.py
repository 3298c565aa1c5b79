"""Scatter plots of maps, alone and side by side."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.utils import check_array

from ..decomposition import PCA
from ..manifold import TSNE
from ._colors import RARE, Coloring, color_by
from ._dots import Dots
from ._keys import draw_key, draw_tags, room
from ._labels import checked_labels

# More markers than these are an image in a vector file, and are painted by `Dots`.
MAX_VECTOR_MARKERS, MAX_MARKERS = 5000, 50_000
# Markers' areas, in square points: the largest by default, and the least for a rare class.
LARGEST_AREA, RARE_AREA = 24, 10
# Beyond `MAX_MARKERS`, dots pile up, and show their density by being this opaque.
CROWDED_ALPHA = 0.6
PANEL_INCHES = 3.8


def embedding(
    Y: Any,
    labels: Any = None,
    *,
    kind: str = "auto",
    s: float | None = None,
    alpha: float | None = None,
    cmap: Any = None,
    palette: Any = None,
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """Draw the first two columns of a map, at equal scale.

    Parameters
    ----------
    Y : array-like of shape (n_samples, n_components)
    labels : array-like of shape (n_samples,), optional
        Points whose label is missing are grey.
    kind : {"auto", "classes", "quantity"}, default="auto"
        Classes get a legend, and a quantity a colour bar. By default, strings, categories and
        whole numbers that look like cluster or batch numbers are classes.
    s : float, optional
        The markers' area in square points, as in `scatter`. By default, it shrinks with the number
        of points, and rare classes get larger markers.
    alpha : float, optional
        The markers' opacity, from 0 to 1.
    cmap : str or Colormap, default="viridis"
        The colours of a quantity. It implies `kind="quantity"`.
    palette : list of colours, dict from label to colour, or the name of a colormap, optional
        The colours of the classes. It implies `kind="classes"`.
    ax : Axes, optional
    legend : bool, default=True
        Whether to draw the legend or colour bar.

    Returns
    -------
    Axes
    """
    points = check_array(Y, ensure_min_features=2, input_name="Y")[:, :2].astype(np.float64)
    if s is not None and not (isinstance(s, Real) and 0 < float(s) < np.inf):
        raise ValueError(f"s must be one positive number, but is {s!r}.")
    if alpha is not None and not (isinstance(alpha, Real) and 0 <= float(alpha) <= 1):
        raise ValueError(f"alpha must be one number from 0 to 1, but is {alpha!r}.")
    coloring = color_by(labels, points, kind, cmap, palette)
    if ax is None:
        _, ax = plt.subplots(figsize=(7, 5.5), layout="constrained")
    _draw_map(ax, points, coloring, s, alpha)
    if legend:
        draw_key(ax, coloring, labels)
    return ax


def compare(
    X: Any,
    labels: Any = None,
    *,
    features: tuple[int | str, int | str] = (0, 1),
    kind: str = "auto",
    ax: Sequence[Axes] | None = None,
    **tsne_params: Any,
) -> Any:
    """Draw two original features, PCA and t-SNE side by side.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,), optional
        As in `embedding`.
    features : pair of int or str, default=(0, 1)
        The columns of the first panel, by position or by name.
    kind : {"auto", "classes", "quantity"}, default="auto"
        As in `embedding`.
    ax : sequence of 3 Axes, optional
    **tsne_params
        For `TSNE`. The perplexity is 30, or a third of n_samples if that is less.

    Returns
    -------
    sequence of 3 Axes
    """
    names = [str(name) for name in getattr(X, "columns", ())]
    X = check_array(X, accept_sparse="csr", ensure_min_features=2, input_name="X")
    names = names or [f"feature {column}" for column in range(X.shape[1])]
    first, second = (names.index(f) if isinstance(f, str) else f for f in features)
    original = X[:, [first, second]]
    _check_before_fitting(labels, X.shape[0], kind, ax, 3)
    tsne = TSNE(**{"perplexity": min(30, X.shape[0] / 3), **tsne_params})
    points = _plane(tsne.fit(X).embedding_)
    coloring = color_by(labels, points, kind)
    ax, (left, middle, right) = _panels(ax, 3)

    _draw_points(left, original.toarray() if sparse.issparse(X) else original, coloring)
    left.set_title("Original features")
    left.set_xlabel(names[first], parse_math=False)
    left.set_ylabel(names[second], parse_math=False)

    pca = PCA(2).set_output(transform="default")
    _draw_points(middle, pca.fit_transform(X), coloring)
    shares = [f"({share:.1%} of the variance)" for share in pca.explained_variance_ratio_]
    middle.set(title="PCA", xlabel=f"PC 1 {shares[0]}", ylabel=f"PC 2 {shares[1]}")

    _draw_map(right, points, coloring)
    right.set_title("t-SNE")
    draw_key(right, coloring, labels)
    return ax


def perplexity_sweep(
    X: Any,
    labels: Any = None,
    perplexities: Iterable[float] = (5, 30, 100),
    *,
    kind: str = "auto",
    ax: Sequence[Axes] | None = None,
    **tsne_params: Any,
) -> Any:
    """Draw a t-SNE map at each perplexity, on one neighbour search.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,), optional
        As in `embedding`.
    perplexities : iterable of float, default=(5, 30, 100)
    kind : {"auto", "classes", "quantity"}, default="auto"
        As in `embedding`.
    ax : sequence of Axes, optional
        One for each perplexity.
    **tsne_params
        For `TSNE`.

    Returns
    -------
    sequence of Axes
    """
    perplexities = list(perplexities)
    n_points = X.shape[0] if hasattr(X, "shape") else len(X)
    _check_before_fitting(labels, n_points, kind, ax, len(perplexities))
    models = TSNE(**tsne_params).sweep(X, perplexities)
    coloring = color_by(labels, _plane(models[len(models) // 2].embedding_), kind)
    ax, panels = _panels(ax, len(models))
    for panel, model in zip(panels, models, strict=True):
        _draw_map(panel, _plane(model.embedding_), coloring)
        panel.set_title(f"perplexity {model.perplexity}")
    draw_key(panels[-1], coloring, labels)
    return ax


def _check_before_fitting(labels: Any, n_points: int, kind: str, ax: Any, n_panels: int) -> None:
    if labels is not None:
        checked_labels(labels, n_points, kind)
    if ax is not None:
        _panels(ax, n_panels)


def _plane(Y: np.ndarray) -> np.ndarray:
    if Y.shape[1] < 2:
        raise ValueError("A map needs at least 2 components to be drawn.")
    return Y[:, :2].astype(np.float64)


def _panels(ax: Any, count: int) -> tuple[Any, list[Axes]]:
    """What to return to the caller, and the same as a flat list."""
    if ax is None:
        size = (PANEL_INCHES * count + 1.5, PANEL_INCHES + 0.2)
        ax = plt.figure(figsize=size, layout="constrained").subplots(1, count, squeeze=False)[0]
    if np.size(ax) != count:
        raise ValueError(f"ax must hold {count} Axes, but holds {np.size(ax)}.")
    return ax, list(np.ravel(ax))


def _draw_map(
    ax: Axes,
    points: np.ndarray,
    coloring: Coloring,
    area: float | None = None,
    alpha: float | None = None,
) -> None:
    _draw_points(ax, points, coloring, area, alpha)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xticks=[], yticks=[])


def _draw_points(
    ax: Axes,
    points: np.ndarray,
    coloring: Coloring,
    area: float | None = None,
    alpha: float | None = None,
) -> None:
    points, n = np.asarray(points, np.float64), len(points)
    # Markers shrink more slowly than they multiply, so that a larger map is also fuller.
    usual = min(2 * room(ax).min() * n**-0.62, LARGEST_AREA)
    # In a random order, no class hides another of its layer.
    order = np.random.default_rng(0).permutation(n)
    layers = coloring.layers.astype(np.int8)[coloring.codes][order]
    order, n_rare = order[np.argsort(layers, kind="stable")], np.count_nonzero(layers == RARE)
    common, rare = np.split(order, [n - n_rare])
    for part, size, outline in (common, usual, 0), (rare, max(usual, RARE_AREA), 0.3 * (not area)):
        places, codes = points.take(part, axis=0), coloring.codes[part]
        if len(part) > MAX_MARKERS:
            opacity = CROWDED_ALPHA if alpha is None else alpha
            ax.add_artist(Dots(places, codes, coloring.table, area or size, opacity))
            ax.update_datalim(np.transpose([(axis.min(), axis.max()) for axis in places.T]))
            ax.autoscale_view()
        elif len(part):
            markers = ax.scatter(places[:, 0], places[:, 1], area or size, coloring.table[codes])
            markers.set(alpha=alpha, linewidth=outline, edgecolor="white" if outline else "none")
            markers.set_rasterized(len(part) > MAX_VECTOR_MARKERS)
    draw_tags(ax, points, coloring)
