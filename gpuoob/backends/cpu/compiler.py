"""Compiles kernels with Numba, caches them on disk, and runs them on the thread pool."""

from contextlib import suppress
from types import FunctionType, MappingProxyType
from typing import Any

import numba
import numpy as np

from ...utils.threads import parallel_map
from ..specialize import Constants, Kernel, Specializer
from .cache import KernelCache
from .intrinsics import DistinctArrays
from .primitives import PRIMITIVES

NO_CONSTANTS: Constants = MappingProxyType({})


def _jit(function: FunctionType, **options: Any) -> Any:
    # Only `reassoc`: full fastmath would discard the NaN checks. Kernels allocate nothing, so they need no runtime.
    options |= {"nogil": True, "fastmath": {"reassoc"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    return numba.njit(**options)(function)


_specializer = Specializer(PRIMITIVES, lambda function: _jit(function, forceinline=True, no_cpython_wrapper=True))
_dispatchers: dict[tuple[Any, ...], Any] = {}
_compiled_signatures: set[tuple[Any, ...]] = set()


def _make_dispatcher(kernel: Kernel, constants: Constants, shared_constants: Constants) -> Any:
    function = _specializer.specialize(kernel, constants, shared_constants)
    # Numba's disk cache sees neither constants nor edits to callees, so their hash goes in the name.
    source_hash = _specializer.hash_source(kernel, {**shared_constants, **constants})
    function.__name__ = f"{kernel.__name__}_{source_hash[:20]}"
    function.__qualname__ = function.__name__
    dispatcher = _jit(function, pipeline_class=DistinctArrays)
    with suppress(RuntimeError):  # no directory is writable, so every process compiles
        dispatcher._cache = KernelCache(function)
    return dispatcher


def _describe_type(argument: Any) -> Any:
    """Return a key for the argument's Numba type, several times faster than `numba.typeof`."""
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.num
    return tuple(map(_describe_type, argument)) if isinstance(argument, tuple) else type(argument)


def launch(
    kernel: Kernel, n_workers: int, *arguments: Any, shared_constants: Constants = NO_CONSTANTS, **constants: Any
) -> None:
    """Run `kernel(worker_id, n_workers, *arguments)` for each worker. An array that it writes must overlap no other."""
    key = (kernel, *shared_constants, *shared_constants.values(), *constants, *constants.values())
    dispatcher = _dispatchers.get(key)
    if dispatcher is None:
        dispatcher = _dispatchers.setdefault(key, _make_dispatcher(kernel, constants, shared_constants))
    if n_workers == 1:
        dispatcher(0, 1, *arguments)
        return
    signature = (dispatcher, _describe_type(arguments))
    if signature not in _compiled_signatures:
        # Compile on the calling thread, where Ctrl-C can interrupt it.
        dispatcher.compile(tuple(map(numba.typeof, (0, n_workers, *arguments))))
        _compiled_signatures.add(signature)
    parallel_map(lambda worker_id: dispatcher(worker_id, n_workers, *arguments), range(n_workers))
