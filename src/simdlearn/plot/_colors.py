"""From labels to colours: one a class, or a scale for a quantity."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize, to_rgba_array
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from ._labels import Classes, read_labels

# Six of Okabe and Ito's colours, then 14 that were searched for to lie as far as possible from
# all the others, in normal vision and in each of the three dichromacies.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000088"),
    *("#77ee55", "#550011", "#9977ff", "#990055", "#bbddbb", "#444400", "#6600aa"),
    *("#eeccff", "#995544", "#005577", "#88bb88", "#440055", "#6644dd"),
)
MISSING_COLOR = "#b0b0b0"
# More colours than this could not be told apart, so they repeat.
MAX_COLORS = 128
# Added colours keep within this range of Oklab's lightness, to show on white and beside black text.
LIGHTNESS = 0.35, 0.87
# At about this distance in Oklab, two colours are plainly different.
DISTINCT = 0.13
# Classes are neighbours if they come within a few cells, on a grid of this many a side.
CELLS_A_SIDE, BLUR_CELLS = 32, 1.5
# A class is rare below this share of the points and of the average class, and up to this many.
RARE_OF_ALL, RARE_OF_AVERAGE, MAX_RARE_POINTS = 0.005, 0.1, 1000
# The share of a quantity's values that may lie beyond each end of its scale.
TAIL = 0.01
BENEATH, COMMON, RARE = range(3)


class Coloring(NamedTuple):
    """Point i has the colour `table[codes[i]]`. The last colour, code -1, is for no label."""

    codes: np.ndarray
    table: np.ndarray
    layers: np.ndarray  # for each colour: BENEATH, COMMON or RARE
    classes: list[str]
    scale: ScalarMappable | None = None
    cut: str = "neither"  # the ends of the scale that some values lie beyond


def color_by(
    labels: Any, points: np.ndarray, kind: str = "auto", cmap: Any = None, palette: Any = None
) -> Coloring:
    implied = {"quantity"} if cmap is not None else set()
    implied |= ({"classes"} if palette is not None else set()) | ({kind} - {"auto"})
    if len(implied) > 1:
        raise ValueError("cmap is for kind='quantity', and palette is for kind='classes'.")
    if labels is None:
        unnamed = Classes(np.zeros(len(points), np.intp), [None])
        return _by_class(unnamed, points, palette)._replace(classes=[])
    found = read_labels(labels, points, implied.pop() if implied else kind)
    if isinstance(found, Classes):
        return _by_class(found, points, palette)
    return _by_quantity(found, "viridis" if cmap is None else cmap)


def _by_quantity(values: np.ndarray, cmap: Any) -> Coloring:
    known = np.isfinite(values)
    finite = values[known] if known.any() else np.zeros(1)
    least, most = finite.min(), finite.max()
    raised = finite[finite > least]
    has_floor = 0 < 2 * len(raised) < len(finite)  # such as a gene's zeros
    low, high = np.quantile(raised if has_floor else finite, [TAIL, 1 - TAIL], method="nearest")
    # A tail that would take most of the colours gets only the last.
    low = least if has_floor or not 0 < high - low < low - least else low
    high = high if 0 < high - low < most - high else most
    scale = ScalarMappable(Normalize(low, high if high > low else low + 1), cmap)
    n_levels = scale.cmap.N
    levels = np.clip(np.ma.getdata(scale.norm(values)) * n_levels, 0, n_levels - 1)
    layers = np.full(n_levels + 1, COMMON)
    if has_floor:
        layers[:], layers[0] = _layers(np.array(len(raised)), len(values), 1), BENEATH
    layers[-1] = BENEATH
    table = np.vstack([scale.cmap(np.arange(n_levels)), to_rgba_array(MISSING_COLOR)])
    cut = ("neither", "min", "max", "both")[int(low > least) + 2 * int(high < most)]
    return Coloring(np.where(known, levels, -1).astype(np.intp), table, layers, [], scale, cut)


def _by_class(classes: Classes, points: np.ndarray, palette: Any) -> Coloring:
    codes, values, ordered = classes
    sizes = np.bincount(codes + 1, minlength=len(values) + 1)
    if palette is not None:
        colors = _given_colors(palette, values, sizes[1:])
    else:
        colors = _own_colors(len(values))
        if len(PALETTE) < len(values) <= MAX_COLORS and not ordered:
            colors = _kept_apart(colors, class_densities(points, codes, len(values)))
    layers = np.append(_layers(sizes[1:], len(codes), np.count_nonzero(sizes)), BENEATH)
    names = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values]
    return Coloring(codes, np.vstack([colors, to_rgba_array(MISSING_COLOR)]), layers, names)


def _layers(sizes: np.ndarray, n_points: int, n_groups: Any) -> np.ndarray:
    limit = min(n_points * min(RARE_OF_ALL, RARE_OF_AVERAGE / n_groups), MAX_RARE_POINTS)
    return np.where(sizes <= limit, RARE, COMMON)


def _given_colors(palette: Any, values: list, sizes: np.ndarray) -> np.ndarray:
    if isinstance(palette, Mapping):
        if lacking := [values[i] for i in np.flatnonzero(sizes) if values[i] not in palette]:
            raise ValueError(f"palette has no colour for {lacking[:5]}.")
        return to_rgba_array([palette.get(value, MISSING_COLOR) for value in values])
    if isinstance(palette, Colormap) or (isinstance(palette, str) and palette in mpl.colormaps):
        cmap = mpl.colormaps.get_cmap(palette)
        if cmap.N > MAX_COLORS:  # a smooth one, and not a list such as "tab10"
            return cmap(np.linspace(0, 1, len(values)))
        palette = cmap(np.arange(cmap.N))
    if not len(colors := to_rgba_array(palette)):
        raise ValueError("palette has no colours.")
    return np.resize(colors, (len(values), 4))


def oklab(colors: np.ndarray) -> np.ndarray:
    """Coordinates in which distance is roughly how different two colours look."""
    to_cones = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]]
    to_oklab = [[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
    return (to_oklab @ np.cbrt(to_cones @ colors[:, :3].T ** 2.2)).T


def _own_colors(n_classes: int) -> np.ndarray:
    """The palette, and then each time the colour furthest from all so far, and from grey."""
    colors = to_rgba_array([MISSING_COLOR, *PALETTE])
    grid = to_rgba_array(np.indices((12, 12, 12)).reshape(3, -1).T / 11)
    grid = grid[(LIGHTNESS[0] < oklab(grid)[:, 0]) & (oklab(grid)[:, 0] < LIGHTNESS[1])]
    places = oklab(grid)
    while len(colors) <= min(n_classes, MAX_COLORS):
        colors = np.vstack([colors, grid[cdist(places, oklab(colors)).min(axis=1).argmax()]])
    return np.resize(colors[1:], (n_classes, 4))


def grid_cells(points: np.ndarray) -> np.ndarray:
    """Each point's cell in a grid over the map."""
    x, y = (
        ((values - values.min()) * (CELLS_A_SIDE - 1e-6) / (np.ptp(values) or 1)).astype(np.intp)
        for values in points.T
    )
    return y * CELLS_A_SIDE + x


def class_densities(points: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """How many points each class has in each cell."""
    n_cells = CELLS_A_SIDE**2
    places = (codes + 1) * n_cells + grid_cells(points)
    counts = np.bincount(places, minlength=(n_classes + 1) * n_cells)[n_cells:]
    return counts.reshape(n_classes, CELLS_A_SIDE, CELLS_A_SIDE).astype(float)


def _kept_apart(colors: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """Swap colours while that lessens the sum, over all pairs, of nearness times likeness."""
    reach = gaussian_filter(densities, (0, BLUR_CELLS, BLUR_CELLS)).reshape(len(colors), -1)
    reach /= np.linalg.norm(reach, axis=1, keepdims=True).clip(1e-9)
    nearness = np.sqrt(reach @ reach.T)
    np.fill_diagonal(nearness, 0)
    for _ in range(2 * len(colors)):
        likeness = np.exp(-((cdist(*2 * [oklab(colors)]) / DISTINCT) ** 2))
        costs = nearness @ likeness  # of class i in the colour of class j
        changes = costs - costs.diagonal()[:, None] - nearness * (1 - likeness)
        i, j = np.unravel_index((changes + changes.T).argmin(), changes.shape)
        if changes[i, j] + changes[j, i] > -1e-6:
            break
        colors[[i, j]] = colors[[j, i]]
    return colors
