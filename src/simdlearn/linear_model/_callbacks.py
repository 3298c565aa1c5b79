"""Telling progress bars and scikit-learn's callbacks about each iteration."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.progress import Phase, Progress


class Reporter:
    """Observes a fit. Callbacks see one task for the fit, and within it one for each iteration.

    As in scikit-learn, an iteration's task begins before anyone knows that it is needed, so the
    last one is empty.
    """

    def __init__(
        self,
        estimator: Any,
        data: dict[str, Any],
        attributes: Callable[[np.ndarray], dict[str, np.ndarray]],
        progress: Progress,
        phase: Phase,
        total_weight: float,
    ) -> None:
        self.hook_arguments = {"estimator": estimator, **data}
        self.attributes, self.progress, self.phase = attributes, progress, phase
        self.total_weight, self.n_iter = total_weight, 0
        self.fit_task = estimator._init_callback_context(
            max_subtasks=max(estimator.max_iter, 1) + 1
        )

    def begin(self, coef: np.ndarray) -> None:
        self.fit_task.call_on_fit_task_begin(**self.hook_arguments)
        self._begin_iteration(coef)

    def _begin_iteration(self, coef: np.ndarray) -> None:
        self.task = self.fit_task.subcontext(task_name="solver-iter")
        self.task.call_on_fit_task_begin(
            **self.hook_arguments, reconstruction_attributes=lambda: self.attributes(coef)
        )

    def _end_iteration(self, coef: np.ndarray) -> None:
        self.task.call_on_fit_task_end(
            **self.hook_arguments, reconstruction_attributes=lambda: self.attributes(coef)
        )
        self._begin_iteration(coef)

    def __call__(self, coef: np.ndarray, value: float) -> None:
        self.n_iter += 1
        self.phase.advance(loss=value / self.total_weight)
        self.progress.line(f"iteration {self.n_iter}: loss {value / self.total_weight:.10g}")
        self._end_iteration(coef)

    def end(self, coef: np.ndarray) -> None:
        if self.n_iter == 0:
            self._end_iteration(coef)
        self.task.call_on_fit_task_end(estimator=self.hook_arguments["estimator"])
        self.fit_task.call_on_fit_task_end(**self.hook_arguments, reconstruction_attributes={})
