"""Emulates the `cupy` module: NumPy's functions, under the names and keywords that CuPy has."""

import types

import cupy as real
import numpy as np
from cupyx.jit import _compile
from cupyx.jit._internal_types import BuiltinFunc

from . import cuda
from .arrays import (
    MAX_TOUCHED_BYTES,
    apply_numpy,
    check_operands,
    emulate_function,
    ndarray,
    poison,
    wrap_allocation,
    wrap_array,
)
from .records import Copy, log

# The ufuncs for which CuPy implements each method.
_METHODS = {
    "reduce": {"add", "multiply", "maximum", "minimum"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
    "at": {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
}


class Ufunc(BuiltinFunc):
    """NumPy's ufunc on arrays, and CuPy's inside a kernel."""

    def __init__(self, name):
        self.__name__ = name
        self._host = getattr(np, name)

    def call(self, env, *args):
        return _compile._call_ufunc(getattr(real, self.__name__), args, None, env)

    def __call__(self, *args, **kwargs):
        if unknown := kwargs.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong arguments {unknown}")
        check_operands(args[: self._host.nin])
        return apply_numpy(self.__name__, self._host, *args, **kwargs)

    def __getattr__(self, method):
        if method != "outer" and self.__name__ not in _METHODS.get(method, ()):
            raise AttributeError(f"CuPy has no {self.__name__}.{method}")
        return emulate_function(method, getattr(real.ufunc, method), getattr(self._host, method))


class EmulatedModule(types.ModuleType):
    def __init__(self, real_module, host_module, **members):
        super().__init__(real_module.__name__)
        vars(self).update(members, _real=real_module, _host=host_module)

    def __getattr__(self, name):
        if name.startswith("_") or name in ("random", "testing"):
            raise AttributeError(f"the emulator has no {self.__name__}.{name}")
        real_member = getattr(self._real, name)
        host = getattr(self._host, name)
        if real_member is host:
            member = host
        elif isinstance(real_member, types.ModuleType):
            member = EmulatedModule(real_member, host)
        elif isinstance(real_member, real.ufunc) and isinstance(host, np.ufunc):
            member = Ufunc(name)
        elif callable(real_member) and not isinstance(real_member, type):
            member = emulate_function(name, real_member, host)
        else:
            raise AttributeError(f"the emulator has no {self.__name__}.{name}")
        setattr(self, name, member)
        return member


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    host = prototype._host if isinstance(prototype, ndarray) else prototype
    return poison(wrap_allocation(np.empty_like(host, dtype, order, shape=shape)))


def _wrap_interface(interface, owner):
    pointer = interface["data"][0]
    if not pointer:
        return wrap_array(np.empty(interface["shape"], interface["typestr"]))
    layout = {key: interface.get(key) for key in ("shape", "typestr", "strides")}
    layout |= {"data": (pointer, False), "version": 3}
    holder = type("ArrayView", (), {"__array_interface__": layout, "owner": owner})
    return wrap_array(np.asarray(holder()))


def _upload(source, dtype, order):
    host = np.asarray(source, dtype)
    native = host.dtype.newbyteorder("=")
    if host.nbytes > MAX_TOUCHED_BYTES and host.flags.c_contiguous and order != "F":
        copy = np.zeros(host.shape, native)
        for start in range(0, host.size, 2**20):
            chunk = host.reshape(-1)[start : start + 2**20]
            if chunk.view(np.uint8).max():
                copy.reshape(-1)[start : start + 2**20] = chunk
    else:
        copy = np.array(host, native, order=order)
    array = wrap_allocation(copy)
    log.uploads.append(Copy(copy.nbytes, cuda.get_current_stream()))
    return array


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = _wrap_interface(obj.__cuda_array_interface__, obj)
    elif isinstance(obj, list | tuple) and obj and all(isinstance(item, ndarray) for item in obj):
        obj = apply_numpy("stack", np.stack, obj)
    elif not isinstance(obj, ndarray):
        if copy is False:
            raise ValueError("a host array cannot reach the device without a copy")
        obj = _upload(obj, dtype, order or "K")
        copy = None
    return apply_numpy("array", np.array, obj, dtype, copy=copy, order=order or "K", ndmin=ndmin)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    if hasattr(a, "__cuda_array_interface__"):
        return asarray(a).get(stream, order, out, blocking)
    return np.asarray(a, order=order)


def from_dlpack(array, *, device=None, copy=None):
    if array.__dlpack_device__()[0] not in (2, 13):  # CUDA, CUDA managed
        raise BufferError("from_dlpack needs an array that is on a CUDA device")
    host = np.from_dlpack(array)
    return asarray(_wrap_interface(host.__array_interface__, host), copy=copy or None)


def bincount(x, weights=None, minlength=None):
    if weights is not None:
        raise TypeError("a weighted bincount adds with float atomics, so its result does not repeat")
    return emulate_function("bincount", real.bincount, lambda x: np.bincount(x, minlength=minlength or 0))(x)


cupy = EmulatedModule(
    real,
    np,
    __version__=real.__version__,
    ndarray=ndarray,
    cuda=cuda,
    array=array,
    asarray=asarray,
    asanyarray=asarray,
    asnumpy=asnumpy,
    from_dlpack=from_dlpack,
    empty=empty,
    empty_like=empty_like,
    bincount=bincount,
    is_available=lambda: True,
    get_default_memory_pool=lambda: cuda.default_pool,
    get_default_pinned_memory_pool=lambda: types.SimpleNamespace(free_all_blocks=lambda: None),
    get_array_module=lambda *args: cupy if any(isinstance(a, ndarray) for a in args) else np,
)
