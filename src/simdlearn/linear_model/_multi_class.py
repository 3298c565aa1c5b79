"""scikit-learn 1.6's `multi_class`, which can ask for one model for each class against the rest."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from .._core.versions import UNSET
from ._labelled import LabelledProblem, LocalProblem

# The default beside releases that lack the parameter: as "auto", but liblinear takes two classes.
REMOVED = "removed"


def is_one_vs_rest(model: Any) -> bool:
    """With three or more classes."""
    choice = model.__dict__["multi_class"]
    return choice == "ovr" or (choice in ("auto", UNSET) and model.solver == "liblinear")


def needs_splitting(model: Any, n_classes: int) -> bool:
    """Whether the fit is one against the rest. Refuses a softmax that liblinear cannot mean."""
    if n_classes > 2 and is_one_vs_rest(model):
        return True
    if model.solver == "liblinear" and model.__dict__["multi_class"] == "multinomial":
        raise ValueError("Solver liblinear does not support a multinomial backend.")
    if model.solver == "liblinear" and n_classes > 2:
        raise ValueError(
            "The 'liblinear' solver does not support multiclass classification "
            "(n_classes >= 3). Use another solver, or OneVsRestClassifier."
        )
    return False


def binary_problems(whole: LabelledProblem, data: tuple, for_folds: bool) -> Iterator[LocalProblem]:
    """Each class, as 1, against the rest, as -1. Each has a copy of the model as its `settings`.

    `data` is the X, y and weights that `whole` was made of. As in scikit-learn, what `class_weight`
    does depends on the solver and on the estimator.
    """
    model = whole.settings
    if not isinstance(whole, LocalProblem):
        X, y, weights = data
        whole = LocalProblem(model, X, y, weights, reset=False)
    X, rows, sample_weight = whole.table()
    for k in range(len(whole.classes)):
        part, weights = copy(model), sample_weight
        if for_folds or (model.solver != "liblinear" and model.class_weight != "balanced"):
            part.class_weight, weights = None, rows.weights
        elif model.solver == "liblinear" and model.class_weight is not None:
            part.class_weight = {-1: 1.0, 1: whole.class_factors[k]}
        yield LocalProblem(part, X, np.where(rows.labels == k, 1, -1), weights, reset=True)


def joined(parts: list, *names: str) -> dict[str, Any]:
    """The fitted attributes of the binary models as those of one, with others of these names."""
    names = ("coef_", "intercept_", "n_iter_", *names)
    attributes = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return attributes | {"optimality_gap_": max(part.optimality_gap_ for part in parts)}
