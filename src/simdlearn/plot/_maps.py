"""Scatter plots of maps, alone and side by side."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import sparse
from sklearn.utils import check_array

from ..decomposition import PCA
from ..manifold import TSNE
from ._colors import Coloring, color_by

# More points than this become pixels, which are quicker and show density where markers pile up.
MAX_MARKERS = 50_000
MAX_PIXELS_A_SIDE = 600
# With more classes than this, colour alone is too little, and each also has a tag on the map.
MAX_UNTAGGED_CLASSES = 10
TAG_CELLS_A_SIDE = 16  # a cell is about as large as a tag
MAX_LEGEND_CLASSES = 60
LEGEND_ROWS = 20
PANEL_INCHES = 3.8


def embedding(Y: Any, labels: Any = None, *, ax: Axes | None = None, legend: bool = True) -> Axes:
    """Draw the first two columns of a map, at equal scale.

    Parameters
    ----------
    Y : array-like of shape (n_samples, n_components)
    labels : array-like of shape (n_samples,), optional
        Strings, categories and up to 40 distinct whole numbers are classes, and get a legend.
        Other numbers get a colour bar. Points whose label is missing are grey.
    ax : Axes, optional
    legend : bool, default=True
        Whether to draw the legend or colour bar.

    Returns
    -------
    Axes
    """
    Y = check_array(Y, ensure_min_features=2, input_name="Y")
    coloring = color_by(labels, len(Y))
    if ax is None:
        _, ax = plt.subplots(figsize=(7, 5.5), layout="constrained")
    _draw_map(ax, Y, coloring)
    if legend:
        _draw_key(ax, coloring, labels)
    return ax


def compare(
    X: Any,
    labels: Any = None,
    *,
    features: tuple[int | str, int | str] = (0, 1),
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
    coloring = color_by(labels, X.shape[0])
    ax, (left, middle, right) = _panels(ax, 3)

    _draw_points(left, original.toarray() if sparse.issparse(X) else original, coloring)
    left.set_title("Original features")
    left.set_xlabel(names[first], parse_math=False)
    left.set_ylabel(names[second], parse_math=False)

    pca = PCA(2).set_output(transform="default")
    _draw_points(middle, pca.fit_transform(X), coloring)
    shares = [f"({share:.1%} of the variance)" for share in pca.explained_variance_ratio_]
    middle.set(title="PCA", xlabel=f"PC 1 {shares[0]}", ylabel=f"PC 2 {shares[1]}")

    tsne = TSNE(**{"perplexity": min(30, X.shape[0] / 3), **tsne_params})
    _draw_map(right, tsne.fit(X).embedding_, coloring)
    right.set_title("t-SNE")
    _draw_key(right, coloring, labels)
    return ax


def perplexity_sweep(
    X: Any,
    labels: Any = None,
    perplexities: Iterable[float] = (5, 30, 100),
    *,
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
    ax : sequence of Axes, optional
        One for each perplexity.
    **tsne_params
        For `TSNE`.

    Returns
    -------
    sequence of Axes
    """
    perplexities = list(perplexities)
    coloring = color_by(labels, X.shape[0] if hasattr(X, "shape") else len(X))
    if ax is not None:  # refuse the wrong number before the work
        _panels(ax, len(perplexities))
    models = TSNE(**tsne_params).sweep(X, perplexities)
    ax, panels = _panels(ax, len(models))
    for panel, model in zip(panels, models, strict=True):
        _draw_map(panel, model.embedding_, coloring)
        panel.set_title(f"perplexity {model.perplexity}")
    _draw_key(panels[-1], coloring, labels)
    return ax


def _panels(ax: Any, count: int) -> tuple[Any, list[Axes]]:
    """What to return to the caller, and the same as a flat list."""
    if ax is None:
        size = (PANEL_INCHES * count + 1.5, PANEL_INCHES + 0.2)
        ax = plt.figure(figsize=size, layout="constrained").subplots(1, count, squeeze=False)[0]
    if np.size(ax) != count:
        raise ValueError(f"ax must hold {count} Axes, but holds {np.size(ax)}.")
    return ax, list(np.ravel(ax))


def _draw_map(ax: Axes, Y: np.ndarray, coloring: Coloring) -> None:
    if Y.shape[1] < 2:
        raise ValueError("A map needs at least 2 components to be drawn.")
    _draw_points(ax, Y, coloring)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xticks=[], yticks=[])


def _draw_points(ax: Axes, Y: np.ndarray, coloring: Coloring) -> None:
    # In a random order no class hides another, and unlabelled points go beneath the rest.
    order = np.random.default_rng(0).permutation(len(Y))
    order = order[np.argsort(coloring.codes[order] >= 0, kind="stable")]
    points, codes = Y[order, :2].astype(np.float64), coloring.codes[order]
    if len(Y) > MAX_MARKERS:
        _draw_pixels(ax, points, codes, coloring.table)
    else:
        area = np.clip(12_000 / len(Y), 1, 24)
        x, y = points.T
        ax.scatter(x, y, s=area, c=coloring.table[codes], linewidths=0, rasterized=len(Y) > 5000)
    if MAX_UNTAGGED_CLASSES < len(coloring.classes) <= MAX_LEGEND_CLASSES:
        _draw_tags(ax, points, codes, _tags(coloring.classes))


def _cells(points: np.ndarray, side: int) -> tuple[np.ndarray, tuple[float, float, float, float]]:
    """Each point's cell in a grid a little larger than the map, and the grid's extent."""
    indices, extent = [], []
    for values in points.T:
        margin = 0.03 * np.ptp(values) or 0.5 + abs(values[0]) / 100
        low, high = values.min() - margin, values.max() + margin
        indices.append(((values - low) * (side / (high - low))).astype(np.intp).clip(0, side - 1))
        extent.append((low, high))
    return indices[1] * side + indices[0], (*extent[0], *extent[1])


def _draw_pixels(ax: Axes, points: np.ndarray, codes: np.ndarray, table: np.ndarray) -> None:
    """A pixel has the colour of its last point, and is the more opaque the more points it has."""
    side = min(int(1.2 * len(points) ** 0.5), MAX_PIXELS_A_SIDE)
    cells, extent = _cells(points, side)
    image = np.zeros((side * side, 4))
    image[cells] = table[codes]
    density = np.log1p(np.bincount(cells, minlength=side * side))
    full = np.quantile(density[density > 0], 0.9)
    image[:, 3] *= np.minimum(0.35 + 0.65 * density / full, 1)
    ax.imshow(image.reshape(side, side, 4), origin="lower", extent=extent, aspect="auto")


def _tags(classes: list[str]) -> list[str]:
    """Short names are their own tags, and long ones are numbered."""
    short = max(map(len, classes)) <= 3
    return classes if short else [str(number + 1) for number in range(len(classes))]


def _draw_tags(ax: Axes, points: np.ndarray, codes: np.ndarray, tags: list[str]) -> None:
    """Tag each class where it is densest: its mean may lie between its clusters."""
    cells, _ = _cells(points, TAG_CELLS_A_SIDE)
    vacancy = np.ones(TAG_CELLS_A_SIDE**2)
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": "small", "color": "black"}
    for code, tag in enumerate(tags):
        members = np.flatnonzero(codes == code)
        cell = (np.bincount(cells[members], minlength=len(vacancy)) * vacancy).argmax()
        vacancy[cell] /= 10  # so that tags seldom cover one another
        x, y = np.median(points[members[cells[members] == cell]], axis=0)
        ax.text(x, y, tag, bbox=box, parse_math=False, **style)


def _draw_key(ax: Axes, coloring: Coloring, labels: Any) -> None:
    name = getattr(labels, "name", None)
    title, names = "" if name is None else str(name), coloring.classes
    if coloring.scale is not None:
        ax.figure.colorbar(coloring.scale, ax=ax).set_label(title, parse_math=False)
    if not 0 < len(names) <= MAX_LEGEND_CLASSES:
        return
    if len(names) > MAX_UNTAGGED_CLASSES and _tags(names) != names:
        names = [f"{tag}  {name}" for tag, name in zip(_tags(names), names, strict=True)]
    if coloring.codes.min() < 0:
        names = [*names, "no label"]
    legend = ax.legend(
        [Line2D([], [], color=c, marker="o", linestyle="") for c in coloring.table[: len(names)]],
        [" "] * len(names),  # set below, since matplotlib drops names that start with "_"
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=-(-len(coloring.classes) // LEGEND_ROWS),
        fontsize="small" if len(names) > MAX_UNTAGGED_CLASSES else None,
        labelspacing=0.3,
        handletextpad=0.1,
        frameon=False,
        title=title,
    )
    for text, name in zip([legend.get_title(), *legend.get_texts()], [title, *names], strict=True):
        text.set(text=name, parse_math=False)
