"""Explicit specialization of a kernel for one device and one set of compile-time constants.

A kernel is a Python function. It refers to constants and device primitives through module-level placeholders, which
have no default: a placeholder left unbound, or a constant that the kernel does not use, is an error.
"""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any

type Kernel = Callable[..., None]
type Constants = Mapping[str, Any]


@dataclass(frozen=True)
class Placeholder:
    name: str
    is_primitive: bool


def declare_constant(name: str) -> Any:
    """Declare a compile-time constant: a number, a Boolean, a NumPy scalar type or a scalar function."""
    return Placeholder(name, is_primitive=False)


def declare_primitive(name: str) -> Any:
    """Declare a function that each device implements in its own way."""
    return Placeholder(name, is_primitive=True)


@cache
def _get_references(function: FunctionType) -> dict[str, Any]:
    """Return the module-level objects that a function names."""
    return {name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__}


class Specializer:
    """Binds a kernel, and the device functions that it calls, to one device's primitives."""

    def __init__(self, primitives: Constants, compile_device_function: Callable[[FunctionType], Any]) -> None:
        self._primitives = primitives
        self._compile_device_function = compile_device_function
        self._device_functions: dict[tuple[Any, ...], Any] = {}

    def specialize(self, kernel: Kernel, constants: Constants, shared_constants: Constants) -> FunctionType:
        """Return a copy of `kernel` with every placeholder bound.

        The kernel must use each of `constants`. `shared_constants` describe an input that several kernels read, so
        it may ignore some of those.
        """
        available = {**shared_constants, **constants}
        unknown = constants.keys() - self.select_constants(kernel, available).keys()
        if unknown:
            raise TypeError(f"{kernel.__name__} does not use the constants {sorted(unknown)}")
        return self._bind(kernel, available)

    def select_constants(self, function: Any, constants: Constants) -> dict[str, Any]:
        """Return the constants that `function` or its callees use, sorted by name."""
        names = {
            reference.name
            for callee in self._list_callees(function, constants)
            for reference in _get_references(callee).values()
            if isinstance(reference, Placeholder) and not reference.is_primitive
        }
        return {name: constants[name] for name in sorted(names)}

    def hash_source(self, kernel: Kernel, constants: Constants) -> str:
        """Hash what the compiled kernel depends on: its callees' source files and the numbers that they name."""
        parts = []
        for callee in self._list_callees(kernel, constants):
            parts.append(f"{callee.__qualname__} {_hash_file(callee.__code__.co_filename, callee)}")
            for name, reference in _get_references(callee).items():
                value = self._resolve(reference, constants)
                function = getattr(value, "__wrapped__", value)  # a compiler intrinsic wraps its definition
                if isinstance(function, FunctionType):
                    parts.append(
                        f"{name} {function.__qualname__} {_hash_file(function.__code__.co_filename, function)}"
                    )
                elif not inspect.ismodule(value):
                    parts.append(f"{name} {value!r}")
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()

    def _resolve(self, reference: Any, constants: Constants) -> Any:
        if not isinstance(reference, Placeholder):
            return reference
        values = self._primitives if reference.is_primitive else constants
        if reference.name not in values:
            raise TypeError(f"no value was given for {reference.name}; got {sorted(values)}")
        return values[reference.name]

    def _list_callees(self, function: Any, constants: Constants) -> list[FunctionType]:
        """Return `function` and every function that it calls, directly or not."""
        functions = [function]
        for caller in functions:
            for reference in _get_references(caller).values():
                callee = self._resolve(reference, constants)
                if isinstance(callee, FunctionType) and callee not in functions:
                    functions.append(callee)
        return functions

    def _bind(self, function: Any, constants: Constants) -> FunctionType:
        namespace = dict(function.__globals__)
        for name, reference in _get_references(function).items():
            value = self._resolve(reference, constants)
            namespace[name] = self._get_device_function(value, constants) if isinstance(value, FunctionType) else value
        return FunctionType(function.__code__, namespace)

    def _get_device_function(self, function: FunctionType, constants: Constants) -> Any:
        # repr tells 1 from True and 1.0, which are equal as keys.
        key = (
            function,
            *((name, value, repr(value)) for name, value in self.select_constants(function, constants).items()),
        )
        if key not in self._device_functions:
            self._device_functions[key] = self._compile_device_function(self._bind(function, constants))
        return self._device_functions[key]


_file_hashes: dict[str, str] = {}


def _hash_file(path: str, function: FunctionType) -> str:
    if path not in _file_hashes:
        _file_hashes[path] = hashlib.sha256("".join(inspect.findsource(function)[0]).encode()).hexdigest()
    return _file_hashes[path]
