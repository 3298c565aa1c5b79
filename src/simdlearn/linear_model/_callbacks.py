"""Telling scikit-learn's callbacks about each iteration."""

from typing import Any

import numpy as np

from .._core.versions import CALLBACKS_CAN_STOP
from ._solvers.problem import Problem


class Stopped(Exception):
    """A callback has ended the fit. The argument is the coefficients so far."""


class Tasks:
    """Callbacks see one task for the fit, and within it one for each iteration.

    As in scikit-learn, an iteration's task begins before anyone knows that it is needed, so the
    last one is empty.
    """

    def __init__(self, problem: Problem, X: Any, y: Any, metadata: tuple[Any, Any]) -> None:
        self.problem, self.estimator = problem, problem.settings
        data = {"estimator": self.estimator, "X": X, "y": y}
        self.at_begin, self.at_end = (data | {"metadata": routed} for routed in metadata)
        most = max(self.estimator.max_iter, 1) + 1
        self.fit_task = self.estimator._init_callback_context(max_subtasks=most)
        self.task: Any = None

    def begin(self, coef: np.ndarray) -> None:
        self.fit_task.call_on_fit_task_begin(**self.at_begin)
        self._begin_iteration(coef)

    def end_iteration(self, coef: np.ndarray) -> None:
        task, self.task = self.task, None
        stop = task.call_on_fit_task_end(**self.at_end, **self._state(coef))
        if stop and CALLBACKS_CAN_STOP:
            raise Stopped(coef.copy())
        self._begin_iteration(coef)

    def end(self) -> None:
        if self.task is not None:
            self.task.call_on_fit_task_end(estimator=self.estimator)
        self.fit_task.call_on_fit_task_end(**self.at_end, reconstruction_attributes={})

    def _begin_iteration(self, coef: np.ndarray) -> None:
        self.task = self.fit_task.subcontext(task_name="lbfgs-iter")  # whatever the solver
        self.task.call_on_fit_task_begin(**self.at_begin, **self._state(coef))

    def _state(self, coef: np.ndarray) -> dict[str, Any]:
        def attributes() -> dict[str, np.ndarray]:
            weights, intercept = self.problem.attributes(coef, np.float64)
            return {"coef_": weights, "intercept_": intercept}

        return {"reconstruction_attributes": attributes}
