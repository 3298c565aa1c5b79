"""The problem that a user's X, y and weights pose, wherever X is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.memory import require_memory
from .._core.storage import backend_for
from .._core.validation import check_matrix, result_dtype
from .._matrix.sparse.used import Columns, without_empty_columns
from ._loss.loss import Rows, readable
from ._solvers.problem import Problem, local_loss
from ._solvers.repeats import merged_repeats
from ._targets import check_sample_weight, encode_targets, weigh

Strength = tuple[float, float]  # C and l1_ratio


class Table(NamedTuple):
    """The data row by row, for splitting it. All but X is in this process."""

    X: Any  # `X[numbers]` picks rows
    rows: Rows
    sample_weight: np.ndarray | None  # without the classes' factors, which `rows` includes


class LabelledProblem(Problem, ABC):
    classes: np.ndarray
    class_factors: np.ndarray  # on the rows' weights, if there is a `class_weight`
    start: np.ndarray | None = None

    @abstractmethod
    def table(self) -> Table: ...

    @abstractmethod
    def reweighted(self, rows: Rows) -> Problem:
        """The same X under the table's labels and other weights, for a path of penalties."""

    @abstractmethod
    def reduce_beside(self, vector: Any, of_block: Callable, combine: Callable) -> Any:
        """Combine `of_block(loss, part)` for each block's `LocalLoss` and its part of `vector`."""


class LocalProblem(LabelledProblem):
    def __init__(
        self, model: Any, X: Any, y: Any, sample_weight: Any, reset: bool, merge: bool = False
    ) -> None:
        """If it may `merge` repeated rows, the loss can have fewer rows than the table."""
        X = check_matrix(X, model, reset=reset)
        self.classes, rows = encode_targets(y, X.shape[0], type(model).__name__)
        weights = check_sample_weight(sample_weight, X.shape[0])
        rows, self.class_factors = weigh(rows, self.classes, weights, model.class_weight)
        self._table = Table(readable(X), rows, weights)
        self._narrow, columns = self._table.X, Columns(X.shape[1])
        # An empty column's optimum is zero. But `summary` has a line for each column, and a warm
        # start's coefficient stays with no iterations, and only decays under the textbook method.
        if reset and model.max_iter and model.solver != "gd":
            self._narrow, columns = without_empty_columns(self._narrow)
        if columns.kept is not None:
            n_scores = len(self.classes) if len(self.classes) > 2 else 1
            size = n_scores * columns.width * np.dtype(result_dtype(X)).itemsize
            require_memory(size, f"coef_ for {columns.width:,} features", "Use fewer of them.")
        data = merged_repeats(self._narrow, rows) if merge else (self._narrow, rows)
        super().__init__(model, X, local_loss(model, *data), columns=columns)

    def table(self) -> Table:
        return self._table

    def reweighted(self, rows: Rows) -> Problem:
        loss = local_loss(self.settings, self._narrow, rows)
        return Problem(self.settings, self.X, loss, path=True, columns=self.columns)

    def reduce_beside(self, vector: Any, of_block: Callable, combine: Callable) -> Any:
        return of_block(self.loss, np.asarray(vector) if backend_for(vector) else vector)


def labelled_problem(
    model: Any, X: Any, y: Any, sample_weight: Any, reset: bool, strength: Strength | None = None
) -> LabelledProblem:
    """If told the `strength` that will be solved for, a back end may find a `start` on its way."""
    if backend := backend_for(X):
        return backend.logistic_problem(model, X, (y, sample_weight), reset, strength)
    return LocalProblem(model, X, y, sample_weight, reset, merge=strength is not None)
