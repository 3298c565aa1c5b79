"""Gradient descent on the KL divergence, stage by stage."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core.progress import Phase, Progress
from .._forces.choice import Forces
from .descent import Descent
from .schedule import Schedule, Stage
from .start import INITIAL_SPREAD

STEPS_PER_CHECK = 50
STEPS_PER_CALLBACK = 10
STEPS_PER_REVIVAL = 10
REVIVAL_SAMPLE = 1000
# As a share of a coordinate: hundreds of float32 steps, and too little to see.
JITTER = 1e-4
# The furthest that a coordinate moves in a step: under the automatic schedule, little enough that
# no point overshoots its cluster; otherwise, only enough to keep squared distances finite.
AUTOMATIC_MAX_MOVE = 2.0
CLASSIC_MAX_MOVE = 1e6
# Repulsion is the stiffer the less weight a point has around it. From this Z / n, it is smooth
# enough to serve for two steps.
MIN_CROWDING_FOR_REUSE = 12


class Stopping(NamedTuple):
    min_grad_norm: float
    patience: int
    # Takes the iteration and the KL divergence, and returns whether to stop.
    callback: Callable[[int, float], object] | None


class Optimizer:
    """Moves the points of the forces' layout."""

    def __init__(
        self, forces: Forces, schedule: Schedule, stopping: Stopping, progress: Progress
    ) -> None:
        self.forces, self.schedule = forces, schedule
        self.stopping, self.progress = stopping, progress
        # A hub is held by many edges, and would oscillate at the rate that suits other points.
        mobility = 2 / np.maximum(forces.row_sums, 1) if schedule.automatic else 1.0
        self.descent = Descent(forces.layout, mobility)
        self.iteration = -1
        noise = np.random.default_rng(0).random(forces.layout.points.shape, np.float32)
        self._jitter = 1 + JITTER * (noise - 0.5)
        self._best = (np.inf, 0)
        self._measured = (-2, 0.0)

    def run(self) -> float:
        """Return the final KL divergence."""
        early, *later = self.schedule.stages
        with self.progress.phase("early exaggeration", early.steps) as phase:
            going = self._run_stage(early, phase, may_converge=False)
        if self.progress.verbose:
            self._report("with early exaggeration: ")
        if not self.schedule.automatic:
            self.descent.restart()
        with self.progress.phase("descent", sum(stage.steps for stage in later)) as phase:
            for stage in later:
                if going:
                    # Equal rows feel equal forces. On one spot, they swell Z and shrink the rest.
                    self.forces.layout.points[:] *= self._jitter
                    going = self._run_stage(stage, phase, may_converge=stage is later[-1])
            kl = self.kl_divergence()
            phase.advance(0, KL=kl)
        self._report("")
        return kl

    def kl_divergence(self) -> float:
        if self._measured[0] != self.iteration:
            self._measured = (self.iteration, self.forces.kl_divergence())
        return self._measured[1]

    def _report(self, stage: str) -> None:
        heading = f"[t-SNE] KL divergence after {self.iteration + 1} iterations"
        self.progress.line(f"{heading}{' ' + stage if stage else ': '}{self.kl_divergence():f}")

    def _run_stage(self, stage: Stage, phase: Phase, may_converge: bool) -> bool:
        """Return whether to go on."""
        forces, automatic = self.forces, self.schedule.automatic
        first, last = stage.exaggeration
        max_move = AUTOMATIC_MAX_MOVE if automatic else CLASSIC_MAX_MOVE
        smooth_Z = MIN_CROWDING_FOR_REUSE * len(forces.row_sums) if automatic else np.inf
        callback = self.stopping.callback
        for step in range(stage.steps):
            exaggeration = first * (last / first) ** (step / stage.steps)
            if exaggeration > 1 and step % STEPS_PER_REVIVAL == 0 and step:
                self._revive_collapsed_axes()
            forces.update(repel=step % 2 == 0 or smooth_Z > forces.Z)
            pull, push = forces.factors()
            rate = stage.rate / exaggeration if automatic else stage.rate
            norm = self.descent.advance(pull * exaggeration, push, rate, stage.momentum, max_move)
            self.iteration += 1
            phase.advance()
            done = self.iteration + 1
            if done % STEPS_PER_CHECK == 0 or (may_converge and step == stage.steps - 1):
                self._show(phase, norm)
                if may_converge and self._has_converged(norm, stage.steps):
                    return False
            is_watched = callback is not None and done % STEPS_PER_CALLBACK == 0
            if is_watched and callback(self.iteration, self.kl_divergence()):  # type: ignore[misc]
                return False
        return True

    def _show(self, phase: Phase, norm: float) -> None:
        if self.progress.bars:
            phase.advance(0, KL=self.kl_divergence())
        elif self.progress.verbose >= 2:
            self._say(f"error = {self.kl_divergence():.7f}, gradient norm = {norm:.7f}")

    def _say(self, text: str) -> None:
        self.progress.line(f"[t-SNE] Iteration {self.iteration + 1}: {text}", level=2)

    def _has_converged(self, norm: float, stage_steps: int) -> bool:
        patience = self.stopping.patience
        if patience < stage_steps:  # otherwise it cannot run out, and the measuring is saved
            self._best = min(self._best, (self.kl_divergence(), self.iteration))
            if self.iteration - self._best[1] > max(patience, 0):
                self._say(
                    f"did not make any progress during the last {patience} episodes. Finished."
                )
                return True
        if norm <= self.stopping.min_grad_norm:
            self._say(f"gradient norm {norm:f}. Finished.")
            return True
        return False

    def _revive_collapsed_axes(self) -> None:
        """Stretch any axis that exaggeration is shrinking towards nothing.

        On unclustered data it would vanish in rounding, and never unfold again. At such sizes the
        forces are linear in the axis, so stretching it changes nothing else.
        """
        points = self.forces.layout.points
        sample = points[:: 1 + len(points) // REVIVAL_SAMPLE]
        for axis in range(self.forces.layout.dims):
            if np.ptp(sample[:, axis]) >= INITIAL_SPREAD / 10:
                continue
            values = points[:, axis].astype(np.float64)
            if 0 < (spread := values.std()) < INITIAL_SPREAD / 10:
                points[:, axis] = (values - values.mean()) * (INITIAL_SPREAD / spread)
