"""The KL divergence of a map and its forces, by whichever route is quickest.

P is held as p(j|i) + p(i|j), and divided by its `total` where it is used.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from .._affinity import negative_entropy, symmetrize
from .mesh import MeshRepulsion
from .pairs import AllPairs, EdgeForces, Layout, padded_length
from .quadtree import QuadTree

# Up to here, one fused sweep over all pairs beats edges and a tree.
MAX_ROWS_FOR_ALL_PAIRS = 700
# The tree's time for a point, in the mesh's time for a node.
NODES_PER_POINT = 2.5
# Below this, the mesh's fixed costs outweigh the tree's whole work.
MIN_ROWS_FOR_MESH = 8000
# Even a forced mesh gives way to the tree here, so that a stray point cannot exhaust memory.
MAX_FORCED_NODES = 2**20
# Z / n, the weight around a typical point, is the map's crowding. The more crowded it is, the less
# the repulsion and the weak edges' pull vary as points move. From here, they serve for two steps.
MIN_CROWDING_FOR_REUSE = 12
# On a mesh a point repels itself a little, which only this much crowding drowns out.
MIN_CROWDING_FOR_MESH = 3
# The reported divergence deserves a tighter tree than a step does.
MEASURING_ANGLE = 0.3
SMALLEST_Z = 1e-30


class Forces(ABC):
    layout: Layout
    # Each row's sum of P.
    row_sums: np.ndarray
    _entries: np.ndarray
    # The sum of all weights, as of the last repulsion.
    Z = 1.0

    @abstractmethod
    def matrix(self) -> Any:
        """P, as an array or a sparse matrix."""

    @abstractmethod
    def _fill_in(self) -> None:
        """Bring the layout's forces, and Z, up to date."""

    @abstractmethod
    def _cost_and_Z(self) -> tuple[float, float]:
        """The sum of -P log w, and the sum of w."""

    def start(self, layout: Layout) -> None:
        """Follow a map. P may be used up, so this comes after any call of `matrix`."""
        self.layout = layout
        self.total = float(self.row_sums.sum(dtype=np.float64))
        self._negative_entropy = negative_entropy(self._entries.ravel())

    def update(self) -> tuple[float, float]:
        """The gradient is the first times the attraction, less the second times the repulsion."""
        self._fill_in()
        scale = 2 * (self.layout.dof + 1)
        return scale / self.total, scale / max(self.Z, SMALLEST_Z)

    def kl_divergence(self) -> float:
        cost, Z = self._cost_and_Z()
        kl = (self._negative_entropy + cost) / self.total + np.log(max(Z, SMALLEST_Z) / self.total)
        return max(float(kl), 0.0)  # rounding can take a perfect map below zero


class DenseForces(Forces):
    """Exact forces, from the square matrix of p(j|i)."""

    def __init__(self, conditional: np.ndarray) -> None:
        n = len(conditional)
        self._entries = np.zeros((n, padded_length(n)), dtype=np.float32)
        self.row_sums = np.add(conditional, conditional.T, out=self.matrix()).sum(axis=1)

    def matrix(self) -> np.ndarray:
        return self._entries[:, : len(self._entries)]

    def start(self, layout: Layout) -> None:
        super().start(layout)
        self._pairs = AllPairs(layout, self._entries)

    def _fill_in(self) -> None:
        self.Z = self._pairs.update()

    def _cost_and_Z(self) -> tuple[float, float]:
        self._fill_in()
        return self._pairs.cost(), self.Z


class SparseForces(Forces):
    """Attraction along P's edges, and repulsion from the tree or the mesh."""

    def __init__(self, labels: np.ndarray, conditional: np.ndarray, method: str, angle: float):
        self.method, self.angle = method, angle
        self.row_start, self.column, self._entries = symmetrize(labels, conditional)
        self.row_sums = np.add.reduceat(self._entries, self.row_start[:-1])

    def matrix(self) -> sparse.csr_array:
        n, stored = len(self.row_sums), slice(self.row_start[-1])
        start = self.row_start.astype(np.int32 if stored.stop < 2**31 else np.int64)
        return sparse.csr_array((self._entries[stored], self.column[stored], start), shape=(n, n))

    def start(self, layout: Layout) -> None:
        super().start(layout)
        n = len(layout.points)
        self._edges = EdgeForces(layout, self.row_start, self.column, self._entries)
        self._tree = QuadTree(layout, self.angle)
        self._tree_is_stale, self._may_reuse = True, False
        self._mesh = None
        if self.method == "fft":
            self._mesh = MeshRepulsion(layout, max(MAX_FORCED_NODES, NODES_PER_POINT * n))
        elif self.method == "auto" and layout.dims == 2 and n >= MIN_ROWS_FOR_MESH:
            self._mesh = MeshRepulsion(layout, NODES_PER_POINT * n)

    def _fill_in(self) -> None:
        afresh = not self._may_reuse
        self._edges.attract(weak_too=afresh)
        if afresh:
            self._repel()
        self._may_reuse = afresh and MIN_CROWDING_FOR_REUSE * len(self.row_sums) <= self.Z

    def _repel(self) -> None:
        crowded = MIN_CROWDING_FOR_MESH * len(self.row_sums)
        if self._mesh and crowded <= self.Z and (grid := self._mesh.fitting_grid()):
            self.Z, self._tree_is_stale = self._mesh.repel(grid), True
            if crowded <= self.Z:
                return
        self.Z, self._tree_is_stale = self._tree.repel(self._tree_is_stale), False

    def _cost_and_Z(self) -> tuple[float, float]:
        # On a layout of its own, so that measuring does not change the descent.
        copy = Layout(self.layout.points[:, : self.layout.dims], self.layout.dof)
        return self._edges.cost(), QuadTree(copy, min(self.angle, MEASURING_ANGLE)).repel()


def neighbor_forces(
    labels: np.ndarray, conditional: np.ndarray, method: str, angle: float
) -> Forces:
    """The forces for each row's p(j|i) over its neighbours. Both arrays are used up."""
    n = len(labels)
    if labels.min() < 0:
        np.copyto(labels, np.arange(n, dtype=np.int32)[:, None], where=labels < 0)
    if method != "auto" or n > MAX_ROWS_FOR_ALL_PAIRS:
        return SparseForces(labels, conditional, method, angle)
    square = np.zeros((n, n), dtype=np.float32)
    square[np.arange(n)[:, None], labels] = conditional
    return DenseForces(square)
