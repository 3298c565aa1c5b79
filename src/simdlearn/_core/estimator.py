"""What makes a class a stand-in for scikit-learn's class of the same name."""

from abc import ABCMeta
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self

from .versions import UNSET, installed_defaults

# The classes that `patch_sklearn` has put under scikit-learn's names.
patched: set[Any] = set()

# These modules hold the estimator protocol, which we inherit whole.
_PROTOCOL = ("sklearn.base", "sklearn.utils", "sklearn.callback")
# Private names outside them that a subclass may define to the same effect as in scikit-learn.
_HONOURED = {"_get_scorer", "_predict_proba_lr"}


class DropIn(metaclass=ABCMeta):  # noqa: B024 (the metaclass is for __subclasshook__)
    """Comes before scikit-learn's class among the bases of each of ours."""

    _parameter_constraints: ClassVar[dict[str, Any]]
    _original: ClassVar[type]
    _defaults: ClassVar[dict[str, Any]]
    # Of a user's subclass: the private names that it redefines in vain, and the parameters of ours
    # whose names it uses for its own ends, as it may if the installed scikit-learn lacks them.
    _redefined: ClassVar[frozenset[str]] = frozenset()
    _reused: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if _is_from(cls, "simdlearn."):
            for base in cls.__bases__:
                if base.__name__ == cls.__name__:
                    cls._original, cls._defaults = base, installed_defaults(cls)
            return
        earlier = cls.__mro__[: cls.__mro__.index(cls._original)]
        added = [base for base in earlier if not _is_from(base, "simdlearn.", "sklearn.")]
        hooks = {
            name
            for base in cls.__mro__
            if _is_from(base, "simdlearn.", "sklearn.") and not _is_from(base, *_PROTOCOL)
            for name, value in vars(base).items()
            if name[0] == "_" and name[-2:] != "__" and (callable(value) or name.isupper())
        }
        cls._redefined = frozenset((hooks - _HONOURED) & set().union(*map(vars, added)))
        codes = [getattr(vars(base).get("__init__"), "__code__", None) for base in added]
        assigned = {name for code in codes if code for name in code.co_names}
        extra = cls._defaults.keys() - installed_defaults(cls._original).keys()
        cls._reused = frozenset(extra & assigned)
        if cls._reused and "_parameter_constraints" not in vars(cls):
            rules = cls._parameter_constraints
            cls._parameter_constraints = rules | dict.fromkeys(cls._reused, "no_validation")

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """An older pickle, or a subclass's own `__init__`, may not set every parameter."""
        estimator = super().__new__(cls)
        estimator.__dict__.update(cls._defaults)
        return estimator

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """While our class has scikit-learn's name, their models are still instances of the name."""
        return (cls in patched and cls._original in other.__mro__) or NotImplemented

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        tags.input_tags.sparse = True
        return tags


def overrides(estimator: Any, method: Callable) -> bool:
    """Whether a subclass, or an assignment to the estimator, has replaced our method."""
    return getattr(getattr(estimator, method.__name__), "__func__", None) is not method


def refuse_redefined(estimator: Any) -> NoReturn:
    names, original = ", ".join(sorted(estimator._redefined)), estimator._original
    raise TypeError(
        f"{type(estimator).__name__} redefines the private {names}, which simdlearn's "
        f"{original.__name__} does not use as scikit-learn's does. Override a public method, "
        f"rename it, or inherit from {original.__module__}.{original.__name__}."
    )


def is_given(estimator: Any, name: str) -> bool:
    """Whether a parameter has been set to a value of its own."""
    value, default = getattr(estimator, name), estimator._defaults[name]
    if value is default or value is None or name in estimator._reused:
        return False
    return not isinstance(value, str | int | float | tuple) or value not in (default, UNSET)


def refuse_both(estimator: Any, newer: str, older: str) -> None:
    """Of two spellings of one parameter."""
    if is_given(estimator, newer) and is_given(estimator, older):
        raise ValueError(f"You must set either '{newer}' or the older '{older}', but not both.")


def _is_from(cls: type, *packages: str) -> bool:
    return cls.__module__.startswith(packages)
