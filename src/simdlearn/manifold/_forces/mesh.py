"""Repulsion on a 2-D map by convolution on a mesh.

The potential, the sum of the Student-t weights of all points, is the points' density convolved
with that weight. Its values give Z, and its gradient is -(dof + 1) times the repulsion, so one
forward and one inverse transform serve for both.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..._core.runtime import thread_count
from . import mesh_transfer
from .pairs import Layout

# The widest spacing, in units of the weight's own width. The error falls with its third power, and
# the transforms' cost grows with its inverse square.
SPACING = 0.4
# A narrower map is nearly one point: float32 would lose the potential's slope.
MIN_SPAN = 2.0
# Small maps get a finer mesh, since a mesh of this side costs next to nothing.
MIN_SIDE = 32
SPLINE_NODES = 4
# Transforms smaller than this finish before SciPy's threads have woken.
MIN_THREADED_NODES = 100_000


class Grid(NamedTuple):
    origin: np.ndarray
    spacing: float
    shape: tuple[int, int]


class MeshRepulsion:
    """Follows a layout's points."""

    def __init__(self, layout: Layout, max_nodes: float) -> None:
        self.layout, self.max_nodes = layout, max_nodes
        self._spectrum_key: tuple = ()

    def fitting_grid(self) -> Grid | None:
        """A grid over the points, unless the map is too narrow or would need too many nodes."""
        low, high = mesh_transfer.bounds(self.layout.points)
        dof = self.layout.dof
        width = (2 * dof / (dof + 1)) ** 0.5
        span, spacing = high - low, SPACING * width
        if not span.max() >= MIN_SPAN * width:
            return None
        while span.max() < MIN_SIDE * spacing:
            spacing /= 2
        sides = span / spacing + SPLINE_NODES + 1
        if sides.prod() > self.max_nodes:
            return None
        rows, columns = (fft.next_fast_len(int(side), real=True) for side in sides)
        return Grid(low, spacing, (rows, columns))

    def repel(self, grid: Grid) -> float:
        """Fill in the layout's repulsion, and return Z."""
        points, (rows, columns) = self.layout.points, grid.shape
        workers = thread_count() if rows * columns >= MIN_THREADED_NODES else 1
        mass = mesh_transfer.spread(points, *grid)
        # Doubling each side stops the convolution from wrapping round. One axis at a time skips
        # the rows that are all zero going in, and unwanted coming out.
        modes = fft.rfft(mass, 2 * columns, axis=1, workers=workers)
        modes = fft.fft(modes, 2 * rows, axis=0, overwrite_x=True, workers=workers)
        modes.view(np.float32)[:] *= self._spectrum(grid)
        modes = fft.ifft(modes, axis=0, overwrite_x=True, workers=workers)[:rows]
        potential = fft.irfft(modes, axis=1, workers=workers)
        factor = -1 / (self.layout.dof + 1)
        total = mesh_transfer.gather(
            points, grid.origin, grid.spacing, potential, factor, self.layout.repulsion
        )
        return total - len(points)  # less each point's weight with itself

    def _spectrum(self, grid: Grid) -> np.ndarray:
        """The weight's transform, sharpened to undo the splines' blur on the way in and out."""
        if self._spectrum_key != (grid.spacing, grid.shape):
            dof = self.layout.dof
            down, across = (np.arange(side + 1, dtype=np.float32) for side in grid.shape)
            squares = np.add.outer(down**2, across**2) * (grid.spacing**2 / dof)
            # The weight is even along both axes, so a cosine transform of one quarter is enough.
            quarter = fft.dctn((1 + squares) ** (-(dof + 1) / 2), type=1)
            quarter /= np.outer(*(_spline_blur(steps) for steps in (down, across)))
            whole = np.concatenate([quarter, quarter[-2:0:-1]])
            self._cached = np.repeat(whole, 2, axis=1)  # for real and imaginary parts
            self._spectrum_key = (grid.spacing, grid.shape)
        return self._cached


def _spline_blur(steps: np.ndarray) -> np.ndarray:
    return np.sinc(steps / (2 * steps[-1])) ** (2 * SPLINE_NODES)
