"""The errors and the warning that gpuoob raises."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The input cannot be evaluated. The message names the parameter, the expected value and the actual value."""


class BackendError(RuntimeError):
    """A backend or an optional library that the call needs is not available."""


class FindingWarning(UserWarning):
    """A finding that changes the meaning of the primary metric."""


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional library, or raise a BackendError that names the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise BackendError(
            f"This needs {module.partition('.')[0]}, which gpuoob's '{extra}' extra installs: "
            f'run pip install ".[{extra}]" in the gpuoob checkout.'
        ) from error
