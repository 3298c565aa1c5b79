"""Gradient descent on the KL divergence, stage by stage.

The optimiser touches no array. It is handed the three parts below, which may be on any device.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ..._core.progress import Phase, Progress
from .schedule import Stage

STEPS_PER_CHECK = 50
STEPS_PER_CALLBACK = 10
STEPS_PER_STRETCH = 10


class Points(Protocol):
    def jitter(self) -> None:
        """Part equal points, which feel equal forces. On one spot, they would shrink the rest."""

    def stretch_collapsed_axes(self) -> None:
        """Stretch any axis that exaggeration is shrinking towards nothing."""


class Forces(Protocol):
    def update(self) -> tuple[float, float]:
        """Find the attraction and the repulsion, and return their factors in the gradient."""

    def kl_divergence(self) -> float: ...


class Step(Protocol):
    def advance(
        self, pull: float, push: float, rate: float, momentum: float, max_move: float
    ) -> float:
        """Move the points against pull * attraction - push * repulsion, and return its norm."""

    def restart(self) -> None: ...


class Stopping(NamedTuple):
    min_grad_norm: float
    patience: int
    # Takes the iteration and the KL divergence, and returns whether to stop.
    callback: Callable[[int, float], object] | None


@dataclass(kw_only=True)
class Optimizer:
    points: Points
    forces: Forces
    step: Step
    stopping: Stopping
    progress: Progress
    iteration: int = -1
    # The lowest and the latest KL divergence, each with its iteration.
    _lowest: tuple[float, int] = (float("inf"), 0)
    _latest: tuple[float, int] | None = None

    def run(self, schedule: list[Stage]) -> float:
        """Return the final KL divergence."""
        early, *later = schedule
        with self.progress.phase("early exaggeration", early.steps) as phase:
            going = self._run_stage(early, phase, may_converge=False)
        self._report(" with early exaggeration")
        with self.progress.phase("descent", sum(stage.steps for stage in later)) as phase:
            for stage in later:
                if going and stage.steps:
                    self.points.jitter()
                    going = self._run_stage(stage, phase, may_converge=stage is later[-1])
            phase.advance(0, KL=self._kl())
        self._report("")
        return self._kl()

    def _run_stage(self, stage: Stage, phase: Phase, may_converge: bool) -> bool:
        """Return whether to go on."""
        callback = self.stopping.callback
        if stage.restarts:
            self.step.restart()
        for number in range(stage.steps):
            move = stage.move(number)
            if move.exaggeration > 1 and number % STEPS_PER_STRETCH == 0 and number:
                self.points.stretch_collapsed_axes()
            pull, push = self.forces.update()
            pull *= move.exaggeration
            norm = self.step.advance(pull, push, move.rate, move.momentum, move.limit)
            self.iteration += 1
            phase.advance()
            done = self.iteration + 1
            if done % STEPS_PER_CHECK == 0 or (may_converge and number == stage.steps - 1):
                self._show(phase, norm)
                if may_converge and self._has_converged(norm, stage.steps):
                    return False
            if callback and done % STEPS_PER_CALLBACK == 0 and callback(self.iteration, self._kl()):
                return False
        return True

    def _kl(self) -> float:
        if self._latest is None or self._latest[1] != self.iteration:
            self._latest = (self.forces.kl_divergence(), self.iteration)
        return self._latest[0]

    def _has_converged(self, norm: float, stage_steps: int) -> bool:
        patience = self.stopping.patience
        if patience < stage_steps:  # otherwise it cannot run out, and the measuring is saved
            self._lowest = min(self._lowest, (self._kl(), self.iteration))
            if self.iteration - self._lowest[1] > max(patience, 0):
                self._say(
                    f"did not make any progress during the last {patience} episodes. Finished."
                )
                return True
        if norm <= self.stopping.min_grad_norm:
            self._say(f"gradient norm {norm:f}. Finished.")
            return True
        return False

    def _report(self, stage: str) -> None:
        if self.progress.verbose:
            when = f"after {self.iteration + 1} iterations{stage}"
            self.progress.line(f"[t-SNE] KL divergence {when}: {self._kl():f}")

    def _show(self, phase: Phase, norm: float) -> None:
        if self.progress.bars:
            phase.advance(0, KL=self._kl())
        elif self.progress.verbose >= 2:
            self._say(f"error = {self._kl():.7f}, gradient norm = {norm:.7f}")

    def _say(self, text: str) -> None:
        self.progress.line(f"[t-SNE] Iteration {self.iteration + 1}: {text}", level=2)
