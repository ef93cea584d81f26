"""Redirects `cupyx.jit` launches to the host, whether through the kernel object or its compiled function."""

import contextlib
import ctypes
import functools
import math
import operator
import re
import threading
import types
from unittest import mock

import cupy
import numpy as np
from cupyx.jit import _cuda_types
from cupyx.jit._interface import _JitRawKernel

from . import arrays, compilers, cuda
from .records import AccessTotals, Launch, builds, log

MAX_BLOCK_SIZE = 1024
MAX_REGISTERS_PER_BLOCK = 2**16
MAX_REGISTERS_PER_THREAD = 255
MIN_INLINED_ELEMENTS = 1 << 25  # in one argument, from which the longer compilation saves time

_real_call = _JitRawKernel.__call__
_patches = contextlib.ExitStack()
_depth = 0
_is_measuring = False
_patch_lock = threading.Lock()
_build_lock = threading.Lock()
_run_lock = threading.Lock()


class KernelError(Exception):
    """A launch that a GPU would reject, or whose result there would be undefined."""


@contextlib.contextmanager
def redirect_launches():
    global _depth
    with _patch_lock:
        if _depth == 0:
            for owner, name, value in [
                (_JitRawKernel, "__call__", _call_jit_kernel),
                (cupy._core.core, "compile_with_cache", _compile_module),
                # Kernels are cached by device id: one that no GPU has keeps host builds away from real launches.
                (cupy.cuda, "get_device_id", cuda.get_device_id),
                (cupy._core, "_full_mask", lambda: 0xFFFFFFFF),
                (cupy._core, "_get_warpsize", lambda: 32),
            ]:
                _patches.enter_context(mock.patch.object(owner, name, value))
        _depth += 1
    try:
        yield
    finally:
        with _patch_lock:
            _depth -= 1
            if _depth == 0:
                _patches.close()


def measure_coalescing():
    """Return a context in which each `Launch` in the log gets its `accesses`."""
    return mock.patch(f"{__name__}._is_measuring", True)


def _call_jit_kernel(kernel, grid, block, args, shared_mem=0, stream=None):
    args = tuple(_to_real_array(value._host) if isinstance(value, arrays.ndarray) else value for value in args)
    _real_call(kernel, grid, block, args, shared_mem, stream)


def _to_real_array(host):
    """Return a `cupy.ndarray` over host memory, so that CuPy itself decides the kernel's argument types."""
    low, high = np.lib.array_utils.byte_bounds(arrays.get_base(host))
    memory = cupy.cuda.UnownedMemory(low, high - low, host, 0)
    pointer = cupy.cuda.MemoryPointer(memory, host.ctypes.data - low)
    # A view keeps the index width of the allocation that it came from, so start from one of that size.
    array = cupy.ndarray(((high - low) // host.itemsize,), host.dtype, pointer)
    array._set_shape_and_strides(host.shape, host.strides, True, True)
    return array


def _compile_module(source, options=(), **_):
    def get_function(name):
        with _build_lock:
            return _load_function(name, source, tuple(options))

    return types.SimpleNamespace(get_function=get_function)


@functools.cache
def _load_function(name, source, options):
    build = compilers.build_kernel(name, source, options)
    builds.append(build)
    return Function(build)


class Function:
    """Emulates `cupy.cuda.Function`. That passes any arguments as raw bytes; this checks them against the signature."""

    def __init__(self, build):
        self._build = build
        self._runtime = compilers.load_runtime()
        self._entry = ctypes.CDLL(str(build.library)).emulator_entry
        signature = re.search(rf"void (?:__\w+\(.*?\) )?{build.name}\((.*)\)", build.source)[1]
        self._parameters = re.findall(r"(CArray<.*?>|\w[\w ]*) (\w+)(?:, |$)", signature)
        has_warp_barriers = re.search(r"__syncwarp|__\w+_sync\b", build.source) is not None
        self._barrier_scope = 2 if "__syncthreads" in build.source else int(has_warp_barriers)

    def __call__(self, grid, block, args, shared_mem=0, stream=None, enable_cooperative_groups=False):
        build = self._build
        dimensions = (ctypes.c_uint * 6)(*self._check_configuration(grid, block, shared_mem))
        if len(args) != len(self._parameters):
            raise KernelError(f"{build.name}: expected {len(self._parameters)} arguments, got {len(args)}")
        values = [self._pack_argument(index, value) for index, value in enumerate(args)]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        totals = np.zeros((len(args), len(AccessTotals._fields)), np.int64)
        totals_pointer = ctypes.c_void_p(totals.ctypes.data if _is_measuring else None)
        line = ctypes.c_int()
        entry = self._entry
        if any(getattr(value, "size", 1) >= MIN_INLINED_ELEMENTS for value in args):
            entry = ctypes.CDLL(str(compilers.build_inlined_library(build))).emulator_entry
        with _run_lock:
            error = self._runtime.emulator_run(
                entry, pointers, dimensions, shared_mem, self._barrier_scope, totals_pointer, ctypes.byref(line)
            )
        accesses = {
            name: AccessTotals(*row) for (_, name), row in zip(self._parameters, totals.tolist(), strict=True) if row[0]
        }
        log.launches.append(Launch(build.name, grid, block, stream or cuda.get_current_stream(), build, accesses))
        if error:
            raise KernelError(f"{build.name}: {error.decode()}\n{build.source.splitlines()[line.value - 1].strip()}")

    def _check_configuration(self, grid, block, shared_bytes):
        """Return the grid's three sizes, then the block's."""
        build = self._build
        if not isinstance(grid, tuple) or not isinstance(block, tuple):
            raise TypeError(f"grid and block must be tuples, got {grid!r} and {block!r}")
        grid_sizes, block_sizes = ([*map(operator.index, sizes), 1, 1][:3] for sizes in (grid, block))
        n_threads = math.prod(block_sizes)
        is_too_large = n_threads > MAX_BLOCK_SIZE or grid_sizes[0] >= 2**31 or max(grid_sizes[1:]) >= 2**16
        if is_too_large or min(grid_sizes + block_sizes) < 1 or shared_bytes > compilers.MAX_SHARED_BYTES:
            raise KernelError(f"{build.name}: CUDA rejects grid {grid}, block {block}, {shared_bytes} shared bytes")
        may_exceed = n_threads * MAX_REGISTERS_PER_THREAD > MAX_REGISTERS_PER_BLOCK
        if may_exceed and n_threads * build.registers > MAX_REGISTERS_PER_BLOCK:
            raise KernelError(f"{build.name}: {n_threads} threads of {build.registers} registers exceed a block")
        return grid_sizes + block_sizes

    def _check_struct(self, description, expected_type, value):
        """CuPy passes a NumPy array of one item by value. Structures are emulated only with int64 fields."""
        if value.size != 1 or value.dtype.kind != "V":
            raise TypeError(f"{description} must be a device array, a scalar or one record, got a NumPy array")
        definition = re.search(rf"struct {re.escape(expected_type)} {{ long long (.*?); }}", self._build.source)
        if not definition or value.itemsize != 8 * len(definition[1].split(",")):
            raise KernelError(f"{description} was compiled as {expected_type}, got {value.dtype}")
        return value

    def _pack_argument(self, index, value):
        expected_type, name = self._parameters[index]
        description = f"{self._build.name}: {name}"
        if isinstance(value, np.ndarray):
            return self._check_struct(description, expected_type, value)
        is_array = isinstance(value, cupy.ndarray | arrays.ndarray)
        if is_array:
            # Code for strided arrays, or for 64-bit indices, is also valid for the special case.
            valid_types = [
                _format_array_type(value.dtype, value.ndim, is_contiguous, has_32_bit_indices)
                for is_contiguous in (value._c_contiguous, False)
                for has_32_bit_indices in (value._index_32_bits, False)
            ]
        else:
            value = np.array(value)
            valid_types = [_format_scalar_type(value.dtype)]
        if expected_type not in valid_types:
            raise KernelError(f"{description} was compiled as {expected_type}, got {valid_types[0]}")
        if not is_array:
            return value
        if value.size and any(n_bytes % value.itemsize for n_bytes in (value.data.ptr, *value.strides)):
            raise KernelError(f"{description} is a misaligned {value.dtype} array")
        return np.array([value.data.ptr, index, *value.shape, *value.strides], np.int64)  # the CArray of memory.h


@functools.cache
def _format_array_type(*properties):
    return str(_cuda_types.CArray(*properties))


@functools.cache
def _format_scalar_type(dtype):
    return str(_cuda_types.Scalar(dtype))
