"""A device array over NumPy that accepts no more than CuPy's does."""

import contextlib
import functools
import inspect
import operator
import re

import cupy
import numpy as np

from . import cuda
from .records import Copy, log

# Beyond this size, pages are left untouched where possible, so that tests can afford arrays of several GiB.
MAX_TOUCHED_BYTES = 2**28
# The size of these results depends on the values, so the host has to wait for them.
SYNCHRONIZING = re.compile(r"(flat)?nonzero|argwhere|unique.*|bincount|compress|extract|trim_zeros|\w+1d|histogram.*")
# NumPy answers these with a Python scalar, CuPy with an array.
SCALAR_RESULTS = {"allclose", "array_equal", "array_equiv", "count_nonzero"}
# These launch a kernel although they return no new array.
IN_PLACE = re.compile(r"fill|fill_diagonal|sort|partition|put.*|place|at|copyto")
ALLOCATION_ALIGNMENT = 256

_limits = []


@contextlib.contextmanager
def limit_allocations(nbytes):
    """Make any single device allocation above `nbytes` run out of memory."""
    _limits.append(nbytes)
    try:
        yield
    finally:
        _limits.remove(nbytes)


def wrap_array(host):
    """A device array over the memory of `host`."""
    if host.dtype.char not in "?bBhHiIlLqQefdFD" or not host.dtype.isnative:
        raise ValueError(f"Unsupported dtype {host.dtype}")
    array = object.__new__(ndarray)
    array._host = host
    return array


def wrap_allocation(host):
    """A device array that owns the values of `host`, aligned as CUDA aligns allocations."""
    if _limits and host.nbytes > min(_limits):
        raise cuda.memory.OutOfMemoryError(host.nbytes, 0, min(_limits))
    wrap_array(host)  # checks the dtype
    if host.ctypes.data % ALLOCATION_ALIGNMENT == 0 or not 0 < host.nbytes <= MAX_TOUCHED_BYTES:
        return wrap_array(host)
    buffer = np.empty(host.nbytes + ALLOCATION_ALIGNMENT, np.uint8)
    offset = -buffer.ctypes.data % ALLOCATION_ALIGNMENT
    # The memoryview ends the chain of bases, so that `get_base` returns exactly the allocation.
    allocation = np.frombuffer(memoryview(buffer[offset : offset + host.nbytes]), np.uint8)
    aligned = np.ndarray(host.shape, host.dtype, allocation, strides=np.empty_like(host).strides)
    aligned[...] = host
    return wrap_array(aligned)


def poison(array):
    array._host.ravel("K").view(np.uint8)[:MAX_TOUCHED_BYTES] = 1 if array.dtype == bool else cuda.POISON
    return array


def get_base(host):
    while isinstance(getattr(host, "base", None), np.ndarray | np.lib._stride_tricks_impl.DummyArray):
        host = host.base
    return host


def _unwrap(value, inputs):
    if isinstance(value, ndarray):
        inputs.append(value)
        return value._host
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_unwrap(item, inputs) for item in value)
    if hasattr(value, "__array__") and not isinstance(value, np.generic | type):
        raise TypeError(f"Unsupported type {type(value)}: a host array where a device array is needed")
    return value


def _rewrap(result, inputs, allocations):
    if isinstance(result, list | tuple):
        items = [_rewrap(item, inputs, allocations) for item in result]
        return getattr(result, "_make", type(result))(items)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for array in inputs:
        if result is array._host:
            return array
    is_view = any(get_base(result) is get_base(array._host) for array in inputs)
    if is_view:
        return wrap_array(result)
    allocations.append(wrap_allocation(np.asarray(result)))
    return allocations[-1]


def _is_memcpy(destination, source):
    return (
        isinstance(source, np.ndarray)
        and (destination.dtype, destination.shape) == (source.dtype, source.shape)
        and any(destination.flags[order] and source.flags[order] for order in "CF")
    )


def _record_store(name, destination, source):
    if isinstance(source, int | float | np.generic) and source == 0 and destination.flags.c_contiguous:
        log.memsets.append(name)
    elif destination.size and not _is_memcpy(destination, source):
        log.cupy_launches.append(name)


def apply_numpy(name, function, /, *args, **kwargs):
    """Apply a NumPy function to device arrays, and log the kernel that CuPy would launch for operation `name`."""
    inputs = []
    allocations = []
    args = _unwrap(args, inputs)
    kwargs = {key: _unwrap(value, inputs) for key, value in kwargs.items()}
    with np.errstate(all="ignore"):
        result = _rewrap(function(*args, **kwargs), inputs, allocations)
    is_elementwise = isinstance(function, np.ufunc) or name.startswith("__")
    is_in_place = is_elementwise or "out" in kwargs or IN_PLACE.fullmatch(name)
    if name in ("zeros", "zeros_like"):
        log.memsets.append(name)
    elif name in ("fill", "copyto") and len(args) == 2 and "where" not in kwargs:
        _record_store(name, *args)
    elif any(array.size for array in allocations + (inputs if is_in_place or name in SCALAR_RESULTS else [])):
        log.cupy_launches.append(name)
    return result


@functools.cache
def _get_signature(real):
    with contextlib.suppress(ValueError, TypeError):
        return inspect.signature(real)


def _check_call(name, real, args, kwargs):
    """Reject arguments that CuPy's own `real` would not take."""
    if signature := _get_signature(real):
        signature.bind(*args, **kwargs)
    elif documented := re.match(r"[\w.]+\((.*)\)", real.__doc__ or ""):  # Cython's signatures are in the docstring
        for key in kwargs:
            if "**" not in documented[1] and not re.search(rf"\b{key}\b", documented[1]):
                raise TypeError(f"{name}() got an unexpected keyword argument {key!r}")


def emulate_function(name, real, function):
    """NumPy's `function`, limited to the calls that CuPy's `real` takes."""

    def call(*args, **kwargs):
        _check_call(name, real, args, kwargs)
        first = next(iter(signature.parameters), "") if (signature := _get_signature(real)) else ""
        if args and first in ("a", "ar", "ary", "x", "condition") and isinstance(args[0], list | tuple):
            raise TypeError(f"{name}() needs a device array, not a {type(args[0]).__name__}")
        if name in ("sort", "argsort") and len(args) < 3:
            if kwargs.get("kind") not in (None, "stable"):
                raise ValueError("kind can only be None or 'stable'")
            kwargs["kind"] = "stable"
        if SYNCHRONIZING.fullmatch(name) or (name == "where" and len(args) == 1):
            log.syncs.append(name)
        if name == "repeat" and any(isinstance(a, ndarray) for a in (*args[1:], *kwargs.values())):
            log.syncs.append(name)
        result = apply_numpy(name, function, *args, **kwargs)
        return wrap_array(np.array(result)) if name in SCALAR_RESULTS and not isinstance(result, ndarray) else result

    call.__name__ = name
    return call


def _is_operand(value):
    return isinstance(value, ndarray | np.generic | int | float | complex)


def check_operands(values):
    for value in values:
        if not _is_operand(value):
            raise TypeError(f"Unsupported type {type(value)}: neither a device array nor a scalar")


def _unwrap_index(key):
    """CuPy takes host arrays as indices, and copies them over."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | np.ndarray):
            part = np.asarray(part) if np.size(part) else np.asarray(part, np.intp)
            log.uploads.append(Copy(part.nbytes, cuda.get_current_stream()))
        elif isinstance(part, ndarray):
            part = part._host
        if isinstance(part, np.ndarray) and part.dtype == bool:
            log.syncs.append("boolean mask")
        parts.append(part)
    # With an ellipsis, a single element is a 0-d view, as it is in CuPy.
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...)


class ndarray:
    __slots__ = ("__weakref__", "_host")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        if memptr is None:
            self._host = poison(wrap_allocation(np.empty(shape, dtype, order)))._host
        else:
            memory = memptr.view_bytes(memptr.mem.ptr + memptr.mem.size - memptr.ptr)
            self._host = wrap_array(np.ndarray(shape, dtype, memory, strides=strides, order=order))._host

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed; use .get()")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        from .namespace import cupy as module

        # NumPy turns the scalar of `scalar < array` into a 0-d array before it gets here.
        if ufunc.__name__.endswith(("equal", "less", "greater")):
            inputs = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        if not hasattr(module, ufunc.__name__) or not all(_is_operand(x) or isinstance(x, np.ndarray) for x in inputs):
            return NotImplemented
        return getattr(getattr(module, ufunc.__name__), method)(*inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        from .namespace import cupy as module

        try:
            emulated = functools.reduce(getattr, [*function.__module__.split(".")[1:], function.__name__], module)
        except AttributeError:
            return NotImplemented
        if emulated is function or not all(issubclass(t, ndarray | np.ndarray) for t in types):
            return NotImplemented
        return emulated(*args, **kwargs)

    @property
    def __cuda_array_interface__(self):
        interface = {key: self._host.__array_interface__[key] for key in ("shape", "typestr", "descr", "strides")}
        return interface | {"data": (self.data.ptr, False), "stream": cuda.get_current_stream().ptr or 1, "version": 3}

    def __dlpack_device__(self):
        return 2, 0  # CUDA, device 0

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return self._host.__dlpack__(max_version=max_version, copy=copy)

    @property
    def device(self):
        return cuda.Device(0)

    @property
    def data(self):
        if not self.size:
            return cuda.MemoryPointer(cuda.UnownedMemory(0, 0, None), 0)
        low, high = np.lib.array_utils.byte_bounds(get_base(self._host))
        return cuda.MemoryPointer(cuda.UnownedMemory(low, high - low, self._host), self._host.ctypes.data - low)

    @property
    def _c_contiguous(self):
        return self._host.flags.c_contiguous

    @property
    def _f_contiguous(self):
        return self._host.flags.f_contiguous

    @property
    def _index_32_bits(self):
        return get_base(self._host).nbytes <= 2**31  # a view keeps the index width of its allocation

    @property
    def base(self):
        return None if self.flags.owndata else wrap_array(get_base(self._host))

    @property
    def flags(self):
        flags = self._host.flags
        return cupy._core.flags.Flags(
            flags.c_contiguous, flags.f_contiguous, self.nbytes == get_base(self._host).nbytes
        )

    def _download(self, operation, destination, stream=None, is_blocking=True):
        if self.size and not _is_memcpy(destination, self._host):
            log.cupy_launches.append(operation)  # CuPy first makes a contiguous copy
        cuda.download(operation, destination, self._host, stream, is_blocking)
        return destination

    def get(self, stream=None, order="C", out=None, blocking=True):
        if out is None:
            out = np.empty_like(self._host, order=order)
        self._check_host_array(out)
        if not out.flags.forc:
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        return self._download("get", out, stream, blocking)

    def set(self, arr, stream=None):
        self._check_host_array(arr)
        if not self.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        log.uploads.append(Copy(self.nbytes, stream or cuda.get_current_stream()))
        self._host[...] = arr

    def _check_host_array(self, host):
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"expected a NumPy array of {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch: {host.shape} on the host, {self.shape} on the device")

    def __getitem__(self, key):
        index = _unwrap_index(key)
        return apply_numpy("getitem", lambda host: host[index], self)

    def __setitem__(self, key, value):
        check_operands([value])
        index = _unwrap_index(key)
        value = _unwrap(value, [])
        with np.errstate(all="ignore"):
            self._host[index] = value
        if any(isinstance(part, np.ndarray) for part in index):
            log.cupy_launches.append("setitem")
        else:
            _record_store("setitem", self._host[index], value)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, memo):
        return self.copy()

    def __reduce__(self):
        return _unpickle, (self.get(order="A"),)

    def __repr__(self):
        return f"device {self._host!r}"


def _unpickle(host):
    log.uploads.append(Copy(host.nbytes, cuda.get_current_stream()))
    return wrap_allocation(np.array(host))


def _make_reader(name):
    def read(self, *args):
        return getattr(self._download(name.strip("_"), np.empty(self.shape, self.dtype)), name)(*args)

    return read


def _make_operator(name):
    def apply(self, *others):
        if not all(_is_operand(x) or isinstance(x, np.ndarray | list | tuple) for x in others):
            return NotImplemented  # lets a dask array take over
        check_operands(others)
        return apply_numpy(name, getattr(np.ndarray, name), self, *others)

    return apply


def _add_common_members():
    """Add the rest of what CuPy's array and NumPy's have in common."""
    for name in ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes"):
        setattr(ndarray, name, property(operator.attrgetter(f"_host.{name}")))
    for name in ("T", "mT", "real", "imag"):
        setattr(ndarray, name, property(functools.partial(apply_numpy, name, operator.attrgetter(name))))
    for name in ("__bool__", "__int__", "__float__", "__complex__", "__format__", "item", "tolist", "tobytes"):
        setattr(ndarray, name, _make_reader(name))
    binary = "add|sub|mul|matmul|truediv|floordiv|mod|divmod|pow|lshift|rshift|and|or|xor"
    operators = re.compile(rf"__([ri]?({binary})|eq|ne|lt|le|gt|ge|neg|pos|abs|invert)__")
    for name in set(dir(cupy.ndarray)) & set(dir(np.ndarray)) - set(vars(ndarray)):
        if operators.fullmatch(name):
            setattr(ndarray, name, _make_operator(name))
        elif not name.startswith("_") and callable(getattr(np.ndarray, name)):
            setattr(ndarray, name, emulate_function(name, getattr(cupy.ndarray, name), getattr(np.ndarray, name)))


_add_common_members()
