"""What says which colour is which: legends, colour bars, and tags on the map."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from scipy.ndimage import uniform_filter

from ._colors import CELLS_A_SIDE, RARE, Coloring, class_densities, grid_cells

# With more classes than this, colour alone is too little, and each also has a tag on the map.
MAX_UNTAGGED_CLASSES = 10
MAX_LEGEND_CLASSES = 60
# A legend's text shrinks, down to this size, until it takes at most this share of the width.
LEAST_FONT_SIZE, LEGEND_SHARE = 5, 0.3
# In font sizes: the space between a legend's rows, and the height of one with that space.
ROW_SPACE, ROW_HEIGHT = 0.25, 1.33


def plain_legend(
    ax: Axes, handles: list, names: list[str], title: str = "", **style: Any
) -> Legend:
    """With the names as typed: matplotlib would drop "_a", and read "$a$" as mathematics."""
    legend = ax.legend(handles, [" "] * len(names), frameon=False, title=title, **style)
    for text, name in zip([legend.get_title(), *legend.get_texts()], [title, *names], strict=True):
        text.set(text=name, parse_math=False)
    return legend


def room(ax: Axes) -> np.ndarray:
    """The width and height, in points, that the Axes and its legend will share once laid out."""
    figure: Any = ax.figure
    size, cell = ax.bbox.size, ax.get_subplotspec()
    if cell is not None and figure.figure.get_layout_engine() is not None:
        n_rows, n_columns = cell.get_gridspec().get_geometry()
        size = figure.bbox.size * [len(cell.colspan) / n_columns, len(cell.rowspan) / n_rows]
    return 72 * size / figure.dpi


def _shown(coloring: Coloring) -> tuple[np.ndarray, list[str]]:
    """The classes that have points, unless there are too many to list, and any tags for them."""
    names = coloring.classes
    present = np.flatnonzero(np.bincount(coloring.codes + 1)[1:]) if names else np.arange(0)
    if not MAX_UNTAGGED_CLASSES < len(present) <= MAX_LEGEND_CLASSES:
        return present[: len(present) * (len(present) <= MAX_LEGEND_CLASSES)], []
    short = max(map(len, names)) <= 3  # short names are their own tags, and long ones are numbered
    return present, [names[code] if short else str(code + 1) for code in present]


def draw_tags(ax: Axes, points: np.ndarray, coloring: Coloring) -> None:
    """Tag each class where it is densest: its mean may lie between its clusters."""
    present, tags = _shown(coloring)
    if not tags:
        return
    codes, cells = coloring.codes, grid_cells(points)
    counts = class_densities(points, codes, len(coloring.classes))
    densities = uniform_filter(counts, (0, 3, 3), mode="constant") * (counts > 0)
    vacancy = np.ones((CELLS_A_SIDE, CELLS_A_SIDE))
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    size = np.clip(0.13 * room(ax).min() / len(tags) ** 0.5, LEAST_FONT_SIZE, 8)
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": size, "color": "black"}
    for code, tag in sorted(
        zip(present, tags, strict=True), key=lambda pair: counts[pair[0]].sum()
    ):
        row, column = divmod(cell := (densities[code] * vacancy).argmax(), CELLS_A_SIDE)
        vacancy[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] /= 10  # to keep apart
        place = np.median(points[(cells == cell) & (codes == code)], axis=0)
        above = 0, 9 * (coloring.layers[code] == RARE)  # or it would hide the whole class
        ax.annotate(
            tag,
            tuple(place),
            above,
            textcoords="offset points",
            bbox=box,
            parse_math=False,
            **style,
        )


def draw_key(ax: Axes, coloring: Coloring, labels: Any) -> None:
    name = getattr(labels, "name", None)
    title = "" if name is None else str(name)
    if coloring.scale is not None:
        bar = ax.figure.colorbar(coloring.scale, ax=ax, extend=coloring.cut)
        bar.set_label(title, parse_math=False)
    present, tags = _shown(coloring)
    if not len(present):
        return
    names = [coloring.classes[code] for code in present]
    if tags and tags != names:
        names = [f"{tag}  {name}" for tag, name in zip(tags, names, strict=True)]
    if coloring.codes.min() < 0:
        present, names = np.append(present, -1), [*names, "no label"]
    size = FontProperties(size=mpl.rcParams["legend.fontsize"]).get_size_in_points()
    width, height = room(ax)
    while True:
        dot: dict[str, Any] = {"marker": "o", "markersize": 0.6 * size, "linestyle": ""}
        legend = plain_legend(
            ax,
            [Line2D([], [], color=color, **dot) for color in coloring.table[present]],
            names,
            title,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            ncols=-(-len(names) // max(int(height / (ROW_HEIGHT * size)) - bool(title), 1)),
            fontsize=size,
            labelspacing=ROW_SPACE,
            handlelength=1,
            handletextpad=0.4,
            columnspacing=1,
        )
        narrow = 72 * legend.get_window_extent().width / ax.figure.dpi <= LEGEND_SHARE * width
        if narrow or len(names) <= MAX_UNTAGGED_CLASSES or size <= LEAST_FONT_SIZE:
            return
        size = max(size - 1, LEAST_FONT_SIZE)
