"""The adapter for each model class."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

from ..core.types import ArrayLike
from ..errors import InputError
from . import adapters
from .imported import ImportedModel, Model

# Takes the fitted model, X after any Pipeline steps, and the user's `inbag` or None.
type Adapter = Callable[[Model, ArrayLike, ArrayLike | None], ImportedModel]

BOOSTING_LIBRARIES = ("lightgbm", "xgboost", "catboost")


class Registration(NamedTuple):
    adapter: Adapter
    description: str


_registrations: dict[str, Registration] = {}


def register_adapter(*class_names: str, description: str) -> Callable[[Adapter], Adapter]:
    """Register an adapter for classes named "package.Class" and their subclasses.

    `description` names the models in the list of those that are supported.
    """

    def register(adapter: Adapter) -> Adapter:
        _registrations.update(dict.fromkeys(class_names, Registration(adapter, description)))
        return adapter

    return register


@cache
def _discover_adapters() -> None:
    for module in pkgutil.iter_modules(adapters.__path__):
        import_module(f"{adapters.__name__}.{module.name}")


def get_class_name(cls: type) -> str:
    """Return "package.Class", which identifies a class without importing its library."""
    return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"


def get_adapter(model: Model) -> Adapter:
    """Return the adapter of the model's nearest registered base class, or raise InputError."""
    _discover_adapters()
    class_names = [get_class_name(cls) for cls in type(model).__mro__]
    for class_name in class_names:
        if class_name in _registrations:
            return _registrations[class_name].adapter
    name = type(model).__name__
    if any("Boost" in class_name or class_name.partition(".")[0] in BOOSTING_LIBRARIES for class_name in class_names):
        raise InputError(
            f"model must be a bagged ensemble, got {name}, a boosted model: each tree depends on earlier ones, which "
            "saw every case, so no case is out of bag. XGBoost's forest mode does not expose its bags. "
            "Use cross-validation."
        )
    supported = "; ".join(sorted({registration.description for registration in _registrations.values()}))
    raise InputError(f"{name} is not a supported bagged ensemble. model must be one of: {supported}.")
