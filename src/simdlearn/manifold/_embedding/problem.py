"""From checked data to the forces and the starting map, at one perplexity or several."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._core.memory import require_memory
from ..._core.progress import Progress
from ...neighbors._search import Neighbors, Units, make_space
from .._affinity import calibrate
from .._forces.choice import DenseForces, Forces, neighbor_forces
from .._forces.pairs import Layout
from .start import given_layout, principal_layout, spectral_layout

# At the peak: distances, p(j|i) and P for a pair; for a neighbour, its entry and 1.5 edges.
BYTES_PER_PAIR = 12
BYTES_PER_NEIGHBOR = 20


class Settings(NamedTuple):
    metric: str | Callable
    metric_params: dict[str, Any] | None
    method: str
    neighbors: str
    angle: float


@dataclass(frozen=True)
class Affinities:
    """Tells the search what a missed neighbour costs."""

    perplexities: tuple[float, ...]

    def __call__(self, distances: np.ndarray, units: Units) -> np.ndarray:
        p = distances.copy()
        calibrate(p, self.perplexities, units.needs_squaring)
        return p


def neighbor_count(perplexities: list[float], n_candidates: int) -> int:
    return min(int(3 * max(perplexities) + 1), n_candidates)


class Problem:
    """Searches once, for the largest perplexity. Keeps the rows in the search's order."""

    def __init__(
        self,
        X: Any,
        settings: Settings,
        scales: list[list[float]],
        dims: int,
        start: np.ndarray | str,
        progress: Progress,
    ) -> None:
        self.n = n = X.shape[0]
        self.settings, self.dims, self.progress = settings, dims, progress
        self._uses_left, self._start_is_given = len(scales), not isinstance(start, str)
        widest = max(scales, key=max)
        k = neighbor_count(widest, n - 1)
        if settings.method == "exact":
            require_memory(
                BYTES_PER_PAIR * n * n, f"Exact t-SNE of {n:,} rows", "Use method='auto'."
            )
        else:
            job = f"t-SNE of {n:,} rows with {k:,} neighbours each"
            advice = "Lower the perplexity, or fit a sample and transform the rest."
            require_memory(BYTES_PER_NEIGHBOR * n * k, job, advice)

        with progress.phase("preparing rows") as phase:
            space = make_space(X, settings.metric, settings.metric_params)
            if isinstance(start, str) and start == "pca" and space.has_coordinates:
                start = principal_layout(space.rows, dims)
        with progress.phase("neighbours", n) as search:
            space.report = search.advance if progress.bars else None
            if settings.method == "exact":
                progress.line("[t-SNE] Computing pairwise distances...")
                distances = np.concatenate([block for _, block in space.blocks()])
                self._found: Neighbors | None = Neighbors(np.empty(0), distances)
            else:
                progress.line(f"[t-SNE] Computing {k} nearest neighbors...")
                progress.line(f"[t-SNE] Indexed {n} samples in {phase.seconds:.3f}s...")
                weigh = Affinities(tuple(widest)) if settings.neighbors == "auto" else None
                self._found = space.nearest(k, None, weigh)
        progress.line(f"[t-SNE] Computed neighbors for {n} samples in {search.seconds:.3f}s...")
        self.order, self._units = self._found.order, space.units
        # Each row's distance to its nearest other, ascending.
        self.spacings = space.units.metric(np.sort(self._found.distances.min(axis=1)))
        self._start = start if isinstance(start, str) or self.order is None else start[self.order]

    def forces_and_start(
        self, perplexities: list[float], afresh: bool
    ) -> tuple[Forces, np.ndarray]:
        """If `afresh`, the descent forms the clusters anew, and a given start only orders them."""
        with self.progress.phase("affinities"):
            found = self._neighbors(perplexities)
            betas = calibrate(found.distances, perplexities, self._units.needs_squaring)
            if self.settings.method == "exact":
                forces: Forces = DenseForces(found.distances)
            else:
                forces = neighbor_forces(*found[:2], self.settings.method, self.settings.angle)
            del found
        if self.progress.verbose:
            n = self.n
            self.progress.line(f"[t-SNE] Computed conditional probabilities for sample {n} / {n}")
            sigma = self._units.metric_of_squared(1 / betas.mean()) if betas.any() else np.inf
            self.progress.line(f"[t-SNE] Mean sigma: {sigma:f}")
        if isinstance(self._start, str):
            with self.progress.phase("spectral layout"):
                P, rough = forces.matrix(), self._start == "pca"
                return forces, spectral_layout(P, forces.row_sums, self.dims, rough)
        if self._start_is_given:
            return forces, given_layout(self._start, forces.matrix(), forces.row_sums, afresh)
        return forces, self._start

    def _neighbors(self, perplexities: list[float]) -> Neighbors:
        """Neighbours to overwrite. The last use gets the originals, which saves their memory."""
        found = self._found
        assert found is not None
        self._uses_left -= 1
        if not self._uses_left:
            self._found = None
        if self.settings.method == "exact":
            return found._replace(distances=found.distances.copy()) if self._uses_left else found
        k = neighbor_count(perplexities, self.n - 1)
        if self._uses_left or k < found.labels.shape[1]:
            found = found.closest(k)
        found.share_out_copies()
        return found

    def embedding(self, layout: Layout) -> np.ndarray:
        """A copy of the map, with the rows in the caller's order."""
        embedding = np.empty((self.n, self.dims), dtype=np.float32)
        embedding[slice(None) if self.order is None else self.order] = layout.points[:, : self.dims]
        return embedding
