"""Many round markers as one image, made afresh for each resolution and zoom."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist

# Dots narrower than this many pixels are drawn at twice the resolution and averaged, to look round,
# unless the image is already this large.
SMOOTH_PIXELS, MAX_DOUBLED_PIXELS = 4, 3e6


class Dots(Artist):
    """As `scatter`, in a small part of its time. A pixel has the colour of the last dot that covers
    it, so that no colour is a blend of two classes, and the opacity of all of them."""

    zorder = 1

    def __init__(
        self, points: np.ndarray, codes: np.ndarray, table: np.ndarray, area: float, alpha: float
    ) -> None:
        super().__init__()
        self.points, self.codes, self.table, self.area = points, codes, table, area
        self._view: tuple | None = None
        self.set(alpha=alpha, in_layout=False)

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        zoom = renderer.get_image_magnification()  # vector formats count in points
        box = ax.bbox.extents * zoom
        corner = np.floor(box[:2])
        width, height = np.ceil(box[2:] - corner).astype(int)
        if not self.get_visible() or min(width, height) < 1:
            return
        diameter = renderer.points_to_pixels(math.sqrt(self.area)) * zoom
        # Saving draws twice, first for the layout.
        limits = ax.viewLim.bounds, ax.get_xscale(), ax.get_yscale()
        if (view := (*box.round(2), limits, diameter, self.get_alpha())) != self._view:
            pixels = self.get_transform().transform(self.points) * zoom - corner
            self._image, self._view = self._paint(pixels, width, height, diameter), view
        context = renderer.new_gc()
        context.set_clip_rectangle(ax.bbox)
        renderer.draw_image(context, *corner / zoom, self._image)
        context.restore()
        self.stale = False

    def _paint(self, pixels: np.ndarray, width: int, height: int, diameter: float) -> np.ndarray:
        """RGBA bytes, from the bottom row up."""
        fine = 2 if diameter < SMOOTH_PIXELS and width * height < MAX_DOUBLED_PIXELS else 1
        area = math.pi * (fine * diameter / 2) ** 2
        disc = _disc(area)
        last, count = _covering(fine * pixels, fine * width, fine * height, disc)
        # What one dot hides of a cell, so that it has the same ink at any resolution.
        ink = float(area / disc.sum() * (self.get_alpha() or 0))
        opacities = 1 - (1 - ink) ** np.arange(count.max() + 1, dtype=np.float32)
        colors = self.table.astype(np.float32)
        colors[:, :3] *= colors[:, 3:]
        total = np.full((height * width, 4), 1e-6, np.float32)  # white, as viewers blur it in
        for i, j in np.ndindex(fine, fine):
            counts = count[i::fine, j::fine].ravel()
            covered = np.flatnonzero(counts)
            codes = self.codes[last[i::fine, j::fine].ravel()[covered]]
            total[covered] += colors.take(codes, axis=0) * opacities[counts[covered], None]
        total[:, :3] /= total[:, 3:]
        total[:, 3] /= fine**2
        return (255 * total + 0.5).astype(np.uint8).reshape(height, width, 4)


def _disc(area: float) -> np.ndarray:
    """A square of cells, true in the smallest disc that has at least this area."""
    reach = int(math.sqrt(area / math.pi)) + 1
    squares = np.arange(-reach, reach + 1) ** 2
    distances = squares + squares[:, None]
    return distances <= np.sort(distances, axis=None)[int(area)]


def _covering(places: np.ndarray, width: int, height: int, disc: np.ndarray) -> tuple:
    """For each cell, the last dot that covers it, and how many do."""
    margin = len(disc) // 2
    shape = height + 2 * margin, width + 2 * margin
    x, y = places.T + margin
    seen = np.flatnonzero((x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0]))
    cells = y[seen].astype(np.intp) * shape[1] + x[seen].astype(np.intp)
    last, count = np.zeros((2, *shape), np.int32)  # of the dots that are centred in each cell
    np.maximum.at(last.ravel(), cells, seen.astype(np.int32))
    np.add.at(count.ravel(), cells, np.int32(1))
    return _over_disc(np.maximum, last, disc), _over_disc(np.add, count, disc)


def _over_disc(combine: np.ufunc, cells: np.ndarray, disc: np.ndarray) -> np.ndarray:
    """Combine each cell's surroundings, and drop the margin. The disc's rows share their work."""
    margin, lengths = len(disc) // 2, disc.sum(axis=1)
    height, width = np.subtract(cells.shape, 2 * margin)
    result, runs = np.zeros((height, width), cells.dtype), cells[:, margin:-margin].copy()
    for reach in range(lengths.max() // 2 + 1):
        for j in (margin - reach, margin + reach) if reach else ():
            combine(runs, cells[:, j : j + width], out=runs)
        for i in np.flatnonzero(lengths == 2 * reach + 1):
            combine(result, runs[i : i + height], out=result)
    return result
