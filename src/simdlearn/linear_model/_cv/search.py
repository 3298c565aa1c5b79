"""Scoring a grid of penalties on folds, choosing the best, and laying out the results."""

from typing import Any, NamedTuple

import numpy as np

from ..._core.progress import Progress
from .._labelled import LabelledProblem, Table
from .._parameters import lists_ratios, ratio_grid, strength_grid
from .._solvers.objective import Solution, Status, Trace
from .fold_scores import fold_scorer
from .paths import Paths


class Grid(NamedTuple):
    Cs: np.ndarray
    alphas: np.ndarray
    by_alpha: bool  # which of those two the user gave, and so which is averaged
    ratios: np.ndarray

    @classmethod
    def of(cls, model: Any) -> "Grid":
        return cls(*strength_grid(model), ratio_grid(model))


class Search(NamedTuple):
    grid: Grid
    folds: list
    scoring: Any
    for_scorer: dict
    candidate: Any  # a LogisticRegression, to hold each fit while it is scored

    def run(self, whole: LabelledProblem, table: Table) -> set[Status]:
        """Set the fitted attributes of `whole.settings`, in the newer layout."""
        model, (Cs, alphas, by_alpha, ratios) = whole.settings, self.grid
        paths, scores = self._scored_paths(whole, table)
        # Among equal scores, the first C wins before the first ratio.
        by_C = scores.swapaxes(1, 2)
        candidates = by_C.sum(axis=0)[None] if model.refit else by_C
        best = np.nan_to_num(candidates, nan=-np.inf).reshape(len(candidates), -1).argmax(axis=1)
        best_C, best_ratio = np.divmod(best, len(ratios))
        chosen, l1_ratio = (alphas if by_alpha else Cs)[best_C].mean(), ratios[best_ratio].mean()
        inverse = 1 / float(chosen) if chosen else np.inf
        C, alpha = (inverse, chosen) if by_alpha else (chosen, inverse)
        model.C_, model.alpha_, model.l1_ratio_ = float(C), float(alpha), float(l1_ratio)
        if model.refit:  # afresh, so that it is exactly LogisticRegression's answer
            solution = whole.solve(C, l1_ratio, None, Trace(model.max_iter))
        else:
            terms = paths.terms[np.arange(len(self.folds)), best_ratio, best_C].mean(axis=0)
            coef = whole.start_from(terms[:, : model.n_features_in_], terms[:, -1])
            solution = Solution(coef, Status.CONVERGED, np.inf)
        attributes, status = whole.stored(solution, C, l1_ratio, np.float64)
        model.__dict__.update(attributes)
        model.coefs_paths_, model.scores_, model.n_iter_ = paths.terms, scores, paths.n_iter
        # An average of the folds' optima is not meant to be the whole's.
        return paths.statuses | {status} if model.refit else paths.statuses

    def _scored_paths(self, whole: LabelledProblem, table: Table) -> tuple[Paths, np.ndarray]:
        (X, rows, _), (Cs, _, _, ratios), model = table, self.grid, self.candidate
        folds = [[np.arange(len(rows.labels))[part] for part in fold] for fold in self.folds]
        paths = Paths(whole, rows, [train for train, _ in folds], ratios, Cs)
        scores, progress = np.empty(paths.n_iter.shape), Progress(whole.settings.verbose)
        model.classes_, model.n_features_in_ = whole.classes, X.shape[1]
        with progress.phase("cross-validate", scores.size) as phase:
            for f in paths.solve_folds(phase.advance):
                score = fold_scorer(
                    self.scoring, X, rows.labels, whole.classes, folds[f][1], self.for_scorer
                )
                for r, c in np.ndindex(scores.shape[1:]):
                    model.C, model.l1_ratio = Cs[c], ratios[r]
                    model.coef_, model.intercept_ = paths.attributes(f, r, c)
                    scores[f, r, c] = score(model)
                phase.advance(0, score=scores[f].max())
                progress.line(f"fold {f + 1} of {len(folds)}: best score {scores[f].max():.6g}")
        return paths, scores


def use_legacy_layout(model: Any, classes: np.ndarray) -> None:
    """Dictionaries by class, C before l1_ratio, and no axis for ratios that were not given."""

    def arranged(table: np.ndarray) -> np.ndarray:
        return table.swapaxes(1, 2) if lists_ratios(model) else table[:, 0]

    paths = np.moveaxis(arranged(model.coefs_paths_), -2, 0)
    model.coefs_paths_ = dict(zip(classes, paths, strict=True))
    model.scores_ = {label: arranged(model.scores_).copy() for label in classes}
    model.n_iter_ = arranged(model.n_iter_)[None]
    if model.l1_ratios_[0] is None and model.refit:
        model.l1_ratio_ = None
    for name in "C_", "alpha_", "l1_ratio_":
        setattr(model, name, np.full(len(classes), getattr(model, name)))
