"""Compiles kernels with cupyx.jit, and launches them on the current stream.

A launch calls the compiled function directly: cupyx.jit's own call derives the argument types again each time, which
takes longer than a small evaluation's kernels.
"""

import threading
from functools import lru_cache
from types import FunctionType, MappingProxyType
from typing import Any

import cupy
import numpy as np
from cupy._core import core
from cupyx.jit import _compile, _cuda_typerules, _cuda_types, _interface

from ...core.types import Array
from ..specialize import Constants, Kernel, Specializer
from .intrinsics import StructType, get_struct_type
from .primitives import PRIMITIVES

BLOCK_SIZE = 128
REGISTERS_PER_MULTIPROCESSOR = 1 << 16
_NO_CONSTANTS: Constants = MappingProxyType({})
_MODE = "numpy"  # the default mode would make literals and scalar arguments 32-bit

_specializer = Specializer(PRIMITIVES, lambda function: _interface._JitRawKernel(function, _MODE, device=True))
_functions: dict[tuple[Any, ...], Any] = {}
_compilation_lock = threading.Lock()


def _is_flat(array: Array) -> bool:
    """Return whether to compile `array` as contiguous.

    With several axes it never is: taking a row would then assert C strides on the device, even for an axis of length 1,
    and `array[:, None]` is contiguous with a stride of 0.
    """
    return array.ndim <= 1 and array.flags.c_contiguous


def _get_device_type(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return get_struct_type(type(argument))
    if hasattr(argument, "__dlpack_device__") and not isinstance(argument, np.generic):
        return _cuda_types.CArray(argument.dtype, argument.ndim, _is_flat(argument), index_32_bits=False)
    return _cuda_typerules.get_ctype_from_scalar(_MODE, argument)


def _compile_kernel(function: FunctionType, arguments: tuple[Any, ...], block_size: int, max_registers: int) -> Any:
    attributes = ['extern "C"', "__global__"]
    if max_registers:
        # The bound also permits ptxas to spend that many registers on loads in flight.
        min_blocks = REGISTERS_PER_MULTIPROCESSOR // (max_registers * block_size)
        attributes.append(f"__launch_bounds__({block_size}, {min_blocks})")
    types = [_get_device_type(argument) for argument in arguments]
    result = _compile.transpile(function, attributes, _MODE, types, _cuda_types.void)
    definitions = sorted({device_type.definition for device_type in types if isinstance(device_type, StructType)})
    source = "".join([*definitions, result.code])
    return core.compile_with_cache(source=source, options=result.options).get_function(result.func_name)


@lru_cache(maxsize=256)
def _pack_struct(fields: tuple[int, ...]) -> Array:
    """CuPy passes a host array of one item by value. It would build a description of named fields at every launch."""
    return np.array(fields, np.int64).view(f"V{8 * len(fields)}")


def launch(
    kernel: Kernel,
    n_blocks: int,
    *arguments: Any,
    block_size: int = BLOCK_SIZE,
    max_registers: int = 0,
    shared_constants: Constants = _NO_CONSTANTS,
    **constants: Any,
) -> None:
    """Queue `kernel(*arguments)` on a one-dimensional grid, compiling it on first use.

    An argument is a device array, a number, or a `NamedTuple` of integers. A Python int or float has 64 bits.
    """
    signature: list[Any] = [kernel, cupy.cuda.runtime.getDevice(), block_size, max_registers]
    values = list(arguments)
    for index, argument in enumerate(arguments):
        if isinstance(argument, (int, float, np.generic)):
            signature.append(type(argument))
        elif isinstance(argument, tuple):
            signature.append(type(argument))
            values[index] = _pack_struct(argument)
        else:
            signature.append((argument.dtype, argument.ndim, _is_flat(argument)))
    key = (*signature, *shared_constants.items(), *constants.items())
    function = _functions.get(key)
    if function is None:
        with _compilation_lock:
            if key not in _functions:
                specialized = _specializer.specialize(kernel, constants, shared_constants)
                _functions[key] = _compile_kernel(specialized, arguments, block_size, max_registers)
            function = _functions[key]
    function((n_blocks, 1, 1), (block_size, 1, 1), tuple(values), 0, None, False)
