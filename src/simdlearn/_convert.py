"""Copying models between simdlearn's classes and scikit-learn's."""

import io
import pickle
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ._core.estimator import is_given
from ._core.versions import UNSET, installed_defaults
from ._patch import CLASSES
from .decomposition import IncrementalPCA
from .linear_model import LogisticRegression, LogisticRegressionCV
from .linear_model._multi_class import is_one_vs_rest
from .linear_model._parameters import L1_RATIO_OF, ratio_grid, strength_grid
from .manifold import TSNE
from .neighbors._stored import stored_rows

State = dict[str, Any]

# What `set_output`, `set_fit_request` and `set_callbacks` keep.
CONFIGURATION = {"_sklearn_output_config", "_metadata_request", "_skl_callbacks"}
# A refit means the same without these, so nobody needs to hear that they were left behind.
ONLY_HOW = {"solver", "algorithm", "n_jobs", "learning_rate", "method", "neighbors", "store_rows"}
# What scikit-learn's KNeighborsTransformer searches with.
SEARCH_STATE = ("_fit_X", "_fit_method", "_tree", "_n_features_out")
# scikit-learn's solvers that refuse an L1 term.
SMOOTH_ONLY = {"lbfgs", "newton-cg", "newton-cholesky", "sag"}


def to_sklearn(model: Any) -> Any:
    """A copy of `model` in which scikit-learn's classes stand for simdlearn's.

    Parameters
    ----------
    model : object
        An estimator, fitted or not, or anything that holds some, such as a pipeline or a search.

    Returns
    -------
    object
        It gives the same answers, and its pickle opens without simdlearn. Parameters are spelled
        as the installed scikit-learn needs, with a warning for any that it has no way to say.
    """
    return _Copier({ours: ours._original for ours in CLASSES}, _state_for_sklearn).copy(model)


def from_sklearn(model: Any) -> Any:
    """A copy of `model` in which simdlearn's classes stand for scikit-learn's.

    Parameters
    ----------
    model : object
        An estimator, fitted or not, or anything that holds some, such as a pipeline or a search.

    Returns
    -------
    object
        It gives the same answers. Other classes, subclasses among them, are copied as they are.
    """
    return _Copier({ours._original: ours for ours in CLASSES}, _state_for_simdlearn).copy(model)


class _Copier(pickle.Pickler):
    """A deep copy that exchanges classes. Pickling finds an estimator wherever it is held."""

    def __init__(self, exchange: dict[type, type], state_of: Callable[[Any], State]) -> None:
        self.file, self.exchange, self.state_of = io.BytesIO(), exchange, state_of
        self.shared: dict[int, Any] = {}
        super().__init__(self.file, pickle.HIGHEST_PROTOCOL)

    def copy(self, model: Any) -> Any:
        self.dump(model)
        self.file.seek(0)
        shared = self.shared

        class Loader(pickle.Unpickler):
            def persistent_load(self, key: int) -> Any:
                return shared[key]

        return Loader(self.file).load()

    def persistent_id(self, item: Any) -> int | None:
        """Functions and classes are shared, as by `deepcopy`: a local one has no name to go by."""
        if not isinstance(item, type | FunctionType):
            return None
        self.shared[id(item)] = item
        return id(item)

    def reducer_override(self, item: Any) -> Any:
        if (target := self.exchange.get(type(item))) is not None:
            return target, (), self.state_of(item), None, None, _update
        if (CLASSES.keys() & self.exchange.keys()).intersection(type(item).__mro__):
            raise TypeError(
                f"{type(item).__name__} is a subclass of one of simdlearn's estimators, and "
                "scikit-learn has no class with its methods."
            )
        return NotImplemented


def _update(estimator: Any, state: State) -> None:
    vars(estimator).update(state)


def _fitted_state(model: Any) -> State:
    """scikit-learn keeps an attribute that it has deprecated under a leading underscore."""
    state = {name.lstrip("_"): value for name, value in vars(model).items() if name[-1] == "_"}
    return state | {name: vars(model)[name] for name in CONFIGURATION & vars(model).keys()}


def _state_for_simdlearn(model: Any) -> State:
    state = model.get_params(deep=False) | _fitted_state(model)
    if hasattr(model, "_fit_X"):
        state |= {"_rows": stored_rows(model._fit_X), "_n_features_out": model.n_samples_fit_}
    return state


def _state_for_sklearn(model: Any) -> State:
    original, params = model._original, model.get_params(deep=False)
    if prepare := PREPARE.get(type(model)):
        prepare(model, params)
    if params.get("metric") == "tanimoto":
        params["metric"] = "jaccard"
    kept = {name: value for name, value in params.items() if _takes(original, name, value)}
    if lost := [name for name in params.keys() - kept.keys() - ONLY_HOW if _matters(model, name)]:
        warnings.warn(
            f"scikit-learn's {original.__name__} cannot take this model's {', '.join(sorted(lost))}"
            ", so a refit of the copy would differ.",
            stacklevel=5,
        )
    if hasattr(model, "_fit_X"):
        kept |= {name: getattr(model, name) for name in SEARCH_STATE}
    hidden = {name for name, value in vars(original).items() if isinstance(value, property)}
    fitted = _fitted_state(model).items()
    return kept | {"_" + name if name in hidden else name: value for name, value in fitted}


def _takes(original: Any, name: str, value: Any) -> bool:
    if name not in installed_defaults(original):
        return False
    try:
        original(**{name: value})._validate_params()
    except ValueError:
        return False
    return True


def _matters(model: Any, name: str) -> bool:
    return hasattr(model, name) and is_given(model, name) and str(getattr(model, name)) != "warn"


def _respell_penalty(model: Any, params: State, ratios: np.ndarray, ratio_name: str) -> None:
    """For both logistic classes. `ratios` are the L1 shares that apply."""
    original, penalty = model._original, params["penalty"]
    if not _takes(original, "penalty", penalty):
        del params["penalty"]
        params[ratio_name] = (
            float(ratios[0]) if ratio_name == "l1_ratio" else tuple(ratios.tolist())
        )
        if _takes(original, "penalty", "l2"):  # which is then the only way to name a penalty
            named = [name for name, ratio in L1_RATIO_OF.items() if ratios.tolist() == [ratio]]
            params["penalty"] = named[0] if named else "elasticnet"
            params[ratio_name] = None if named else params[ratio_name]
    if ratios.any() and (
        model.solver in SMOOTH_ONLY or not _takes(original, "solver", model.solver)
    ):
        params["solver"] = "saga"  # which fits any penalty in every release

    choice, n_classes = params.pop("multi_class"), len(getattr(model, "classes_", ()))
    if _takes(original, "multi_class", choice):
        params["multi_class"] = choice
    elif {0: choice == "ovr", 2: choice == "multinomial"}.get(n_classes, is_one_vs_rest(model)):
        raise ValueError(
            f"This scikit-learn has no multi_class, so its {original.__name__} would give other "
            "probabilities. Leave multi_class out, and use OneVsRestClassifier if it was 'ovr'."
        )


def _prepare_logistic(model: LogisticRegression, params: State) -> None:
    original, (C, l1_ratio) = model._original, model._strength()
    _respell_penalty(model, params, np.array([l1_ratio]), "l1_ratio")
    if not _takes(original, "alpha", 1.0):
        del params["alpha"]
        params["C"] = C if model.penalty is not None else 1.0
    elif model.penalty is None:
        params["alpha"], params["C"] = 0.0, UNSET
    elif is_given(model, "alpha"):
        params["C"] = UNSET


def _prepare_logistic_cv(model: LogisticRegressionCV, params: State) -> None:
    (Cs, _, by_alpha), original = strength_grid(model), model._original
    _respell_penalty(model, params, ratio_grid(model), "l1_ratios")
    if not _takes(original, "alphas", 1):
        alphas = params.pop("alphas")
        if by_alpha:
            params["Cs"] = Cs if np.ndim(alphas) else alphas
    legacy = params["use_legacy_attributes"] in (True, "warn")
    if not _takes(original, "use_legacy_attributes", params["use_legacy_attributes"]):
        params["use_legacy_attributes"] = legacy
        if legacy and not _takes(original, "use_legacy_attributes", True):
            del params["use_legacy_attributes"]


def _prepare_incremental_pca(model: IncrementalPCA, params: State) -> None:
    hasattr(model, "components_")  # which solves for the attributes that wait


def _prepare_tsne(model: TSNE, params: State) -> None:
    if not _takes(model._original, "n_iter", params["n_iter"]):
        del params["n_iter"]
        params["max_iter"] = model._most_steps()


# What a class needs before its parameters and public attributes are copied, if anything.
PREPARE: dict[type, Callable[[Any, State], None]] = {
    LogisticRegression: _prepare_logistic,
    LogisticRegressionCV: _prepare_logistic_cv,
    IncrementalPCA: _prepare_incremental_pca,
    TSNE: _prepare_tsne,
}
