"""Every fold's optimum at every setting of a grid."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..._core.memory import require_memory
from ..._core.threads import serial_blas
from ..._matrix import NotFiniteError
from .._labelled import LabelledProblem
from .._loss.loss import LocalLoss, Rows
from .._solvers.dual.ascent import Variant, dual_ascents, suits_dual_ascent
from .._solvers.objective import Status, Trace
from .._solvers.problem import Problem
from .._solvers.routes import Solver

# Folds that share a pass. Beyond this, it is bound by arithmetic and not by reading X.
MAX_STACKED = 8


class Paths:
    """Tables have an entry for each fold, L1 ratio and C. `terms` ends with the intercept."""

    def __init__(
        self, whole: LabelledProblem, rows: Rows, trains: list, ratios: np.ndarray, Cs: np.ndarray
    ) -> None:
        self.whole, self.rows, self.trains, self.ratios, self.Cs = whole, rows, trains, ratios, Cs
        grid = (len(trains), len(ratios), len(Cs))
        shape = (*grid, whole.loss.n_scores, whole.columns.width + whole.loss.fit_intercept)
        require_memory(
            8 * math.prod(shape),
            f"coefs_paths_ for {math.prod(grid):,} fits of {whole.columns.width:,} features",
            "Use fewer folds or Cs, or GridSearchCV, which keeps only the scores.",
        )
        self.terms = np.empty(shape)
        self.n_iter = np.zeros(grid, np.int32)
        self.solved = np.zeros(grid, bool)
        self.statuses: set[Status] = set()

    def attributes(self, *place: int) -> tuple[np.ndarray, np.ndarray]:
        """`coef_` and `intercept_` at a place in the tables."""
        terms, loss = self.terms[place], self.whole.loss
        intercept = terms[:, -1].copy() if loss.fit_intercept else np.zeros(len(terms))
        return terms[:, : self.whole.columns.width].copy(), intercept

    def solve_folds(self, advance: Callable[[], None]) -> Iterator[int]:
        """Yield each fold's number once it is solved, and call `advance` after each fit."""
        for r in np.flatnonzero(self.ratios == 0).tolist():
            self._ascend(r, advance)
        n_folds = len(self.trains)
        for folds in np.array_split(np.arange(n_folds), -(-n_folds // MAX_STACKED)):
            self._walk_together(folds, advance)
            for f in folds.tolist():
                if not self.solved[f].all():
                    self._walk(f, advance)
                yield f

    def _ascend(self, r: int, advance: Callable[[], None]) -> None:
        """Solve together whatever the dual method can."""
        whole, local = self.whole, self.whole.solver.local
        if local is None or not whole.settings.max_iter:
            return
        penalties = {c: whole.penalty(float(self.Cs[c]), 0) for c in np.argsort(self.Cs)}
        if not (suited := [c for c in penalties if suits_dual_ascent(local, penalties[c])]):
            return
        rows = [self._fold_rows(f) for f in range(len(self.trains))]
        places = [(f, r, c) for c in suited for f in range(len(rows))]
        variants = [Variant(rows[f], penalties[c]) for f, _, c in places]
        with serial_blas, np.errstate(all="ignore"):
            outcomes = dual_ascents(local, variants, whole.goal)
            for place, outcome in zip(places, outcomes, strict=False):
                if outcome.gap < np.inf:
                    self._keep(place, whole, outcome.coef, 1)
                    advance()

    def _walk_together(self, folds: np.ndarray, advance: Callable[[], None]) -> None:
        """Solve two-class folds as one problem, the sum of theirs, so that they share passes.

        Each has its own proof. Whatever this cannot settle is left for `_walk`.
        """
        whole, solver = self.whole, None
        for r, ratio in enumerate(self.ratios):
            coef = None
            for c, C in enumerate(self.Cs):
                if self.solved[folds, r, c].all():
                    coef = None
                    continue
                penalty = whole.penalty(float(C), float(ratio))
                if not whole.solver.gains_by_stacking(len(folds), penalty):
                    break
                if (solver := solver or self._stacked_solver(folds)) is None:
                    return
                if coef is None and c:
                    starts = [whole.start_from(*self.attributes(f, r, c - 1)) for f in folds]
                    coef = np.concatenate(starts)
                trace = Trace(whole.settings.max_iter)
                try:
                    coef, status, _ = solver.minimise(penalty, coef, whole.goal, trace)
                except NotFiniteError:  # which a fold's own fit will explain
                    return
                if status is not Status.CONVERGED:
                    break
                for f, own in zip(folds, coef, strict=True):
                    if not self.solved[f, r, c]:
                        self._keep((f, r, c), whole, own[None], len(trace.values))
                        advance()

    def _stacked_solver(self, folds: np.ndarray) -> Solver | None:
        loss, rows = self.whole.solver.local, [self._fold_rows(f) for f in folds]
        totals = np.array([part.class_totals for part in rows])
        if (
            loss is None
            or not totals.all()
            or totals.sum(axis=1).min() < totals.sum(axis=1).max() / 2
        ):
            return None
        stack = self.rows.reweighted(np.array([part.weights for part in rows]))
        return Solver(LocalLoss(loss.X, stack, loss.shift, loss.fit_intercept), True)

    def _walk(self, f: int, advance: Callable[[], None]) -> None:
        """Solve what is left of a fold, each C from the optimum of the one before."""
        settings = self.whole.settings
        problem = self.whole.reweighted(self._fold_rows(f))
        for r, ratio in enumerate(self.ratios):
            coef = None
            for c, C in enumerate(self.Cs):
                if self.solved[f, r, c]:
                    coef = None
                    continue
                if coef is None and c:
                    coef = problem.start_from(*self.attributes(f, r, c - 1))
                trace = Trace(settings.max_iter)
                coef, status, _ = problem.solve(C, ratio, coef, trace)
                self._keep((f, r, c), problem, coef, len(trace.values))
                self.statuses.add(status)
                advance()

    def _keep(self, place: tuple, problem: Problem, coef: np.ndarray, n_iter: int) -> None:
        weights, self.terms[place][:, -1] = problem.attributes(coef, np.float64)
        self.terms[place][:, : weights.shape[1]], self.n_iter[place] = weights, n_iter
        self.solved[place] = True

    def _fold_rows(self, f: int) -> Rows:
        """Rows leave a fold by a weight of zero, so that X need not be copied."""
        labels, weights, _ = self.rows
        repeats = np.bincount(self.trains[f], minlength=len(labels)).astype(np.float64)
        rows = self.rows.reweighted(repeats if weights is None else repeats * weights)
        if not rows.class_totals.any():
            raise ValueError("A fold has no training row of positive weight.")
        return rows
