"""Hands the optimiser its parts, for a map in this process's memory."""

from typing import Any

import numpy as np

from .._forces.pairs import Layout
from .descent import Descent
from .optimizer import Optimizer, Stopping
from .problem import Problem
from .schedule import automatic_schedule, classic_schedule
from .start import INITIAL_SPREAD

# As a share of a coordinate: hundreds of float32 steps, and too little to see.
JITTER = 1e-4
# An axis has collapsed below this spread. So many points are enough to show that it has not.
COLLAPSED_SPREAD, SAMPLE_POINTS = INITIAL_SPREAD / 10, 1000


class ArrayPoints:
    def __init__(self, layout: Layout) -> None:
        self.points, self.dims = layout.points, layout.dims
        noise = np.random.default_rng(0).random(self.points.shape, np.float32)
        self._factors = 1 + JITTER * (noise - 0.5)

    def jitter(self) -> None:
        self.points *= self._factors

    def stretch_collapsed_axes(self) -> None:
        """On unclustered data an axis would vanish in rounding, and never unfold again.

        At such sizes the forces are linear in the axis, so stretching it changes nothing else.
        """
        for axis in self.points.T[: self.dims]:
            if np.ptp(axis[:: 1 + len(axis) // SAMPLE_POINTS]) < COLLAPSED_SPREAD:
                values = axis.astype(np.float64)
                if 0 < (spread := values.std()) < COLLAPSED_SPREAD:
                    axis[:] = (values - values.mean()) * (INITIAL_SPREAD / spread)


def fit_map(problem: Problem, perplexities: list[float], dof: float, model: Any) -> dict[str, Any]:
    """The fitted attributes, for a TSNE model's parameters."""
    automatic = model.learning_rate == "auto"
    early, late = model.early_exaggeration, model.exaggeration
    forces, start = problem.forces_and_start(perplexities, afresh=automatic and early > late)
    layout = Layout(start, dof)
    forces.start(layout)
    if automatic:
        schedule = automatic_schedule(problem.n, dof, early, late, model._most_steps())
        # A hub is held by many edges, and would oscillate at the rate that suits other points.
        step = Descent(layout, mobility=2 / np.maximum(forces.row_sums, 1))
    else:
        schedule = classic_schedule(model.learning_rate, early, late, model._most_steps())
        step = Descent(layout, mobility=1.0)

    def watch(iteration: int, kl: float) -> object:
        return model.callback(iteration, kl, problem.embedding(layout))

    callback = None if model.callback is None else watch
    optimizer = Optimizer(
        points=ArrayPoints(layout),
        forces=forces,
        step=step,
        stopping=Stopping(model.min_grad_norm, model.n_iter_without_progress, callback),
        progress=problem.progress,
    )
    return {
        "kl_divergence_": optimizer.run(schedule),
        "embedding_": problem.embedding(layout),
        "n_iter_": optimizer.iteration,
        "learning_rate_": schedule[0].first.rate,
    }
