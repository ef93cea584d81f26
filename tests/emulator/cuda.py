"""Emulates `cupy.cuda`: one H100 on which all work finishes at once, except asynchronous copies to the host."""

import ctypes
import threading
import weakref
from types import SimpleNamespace

import cupy
import numpy as np
from cupy_backends.cuda.libs import nvrtc as nvrtc

from .records import Copy, log

TOTAL_BYTES = 80 * 2**30
POISON = 0x7B  # huge and finite in every type; NaN would pass for a result that is meant to be missing
_INVALID_DEVICE = 101

_streams = weakref.WeakSet()
_pinned_buffers = weakref.WeakValueDictionary()  # by address
_lock = threading.RLock()


def _check_device(device_id):
    if device_id != 0:
        raise runtime.CUDARuntimeError(_INVALID_DEVICE)


def get_device_id():
    """The key under which CuPy caches compiled kernels."""
    return -1


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = 0 if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __enter__(self):
        return self.use()

    def __exit__(self, *_):
        pass

    def use(self):
        _check_device(self.id)
        return self

    def synchronize(self):
        _check_device(self.id)
        log.syncs.append("Device.synchronize")
        for stream in list(_streams):
            stream.finish_downloads()

    @property
    def mem_info(self):
        _check_device(self.id)
        return TOTAL_BYTES, TOTAL_BYTES

    @property
    def attributes(self):
        _check_device(self.id)
        return {"MultiProcessorCount": 132, "MaxThreadsPerMultiProcessor": 2048, "WarpSize": 32}


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._stream = None

    def record(self, stream=None):
        self._stream = stream or get_current_stream()

    def synchronize(self):
        log.syncs.append("Event.synchronize")
        if self._stream:
            self._stream.finish_downloads()


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr = 0 if null else id(self)
        self.is_non_blocking = non_blocking
        self._pending_downloads = []
        _streams.add(self)

    def __enter__(self):
        _current.streams.append(self)
        return self

    def __exit__(self, *_):
        _current.streams.pop()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        if not isinstance(event, Event):
            raise TypeError(f"event must be an Event, got {type(event).__name__}")

    def synchronize(self):
        log.syncs.append("Stream.synchronize")
        self.finish_downloads()

    def finish_downloads(self):
        with _lock:
            for destination, source in self._pending_downloads:
                destination[...] = source
            self._pending_downloads.clear()


class _CurrentStreams(threading.local):
    def __init__(self):
        self.streams = [Stream.null]


Stream.null = Stream(null=True)
_current = _CurrentStreams()


def get_current_stream(device_id=-1):
    return _current.streams[-1]


def download(operation, destination, source, stream=None, is_blocking=True):
    """Copy to the host. A non-blocking copy to pinned memory arrives at the stream's next synchronization."""
    stream = stream or get_current_stream()
    log.downloads.append(Copy(source.nbytes, stream))
    if is_blocking or not _is_pinned(destination):  # CUDA waits for a copy to pageable memory
        log.syncs.append(operation)
        stream.finish_downloads()
        destination[...] = source
        return
    with _lock:
        stream._pending_downloads.append((destination, source.copy()))
        destination.ravel("K").view(np.uint8)[:] = POISON


class PinnedMemoryPointer(bytearray):
    @property
    def ptr(self):
        return np.frombuffer(self, np.uint8).ctypes.data


def alloc_pinned_memory(size):
    # CuPy's pool rounds up to a power of two, so np.frombuffer needs its `count`.
    buffer = PinnedMemoryPointer(bytes([POISON]) * (size and max(512, 1 << (int(size) - 1).bit_length())))
    with _lock:
        _pinned_buffers[buffer.ptr] = buffer
    return buffer


def _is_pinned(host):
    with _lock:
        return any(0 <= host.ctypes.data - address < len(buffer) for address, buffer in _pinned_buffers.items())


def _view_bytes(address, n_bytes):
    address = getattr(address, "value", address)  # CuPy also takes a ctypes.c_void_p
    return np.frombuffer((ctypes.c_ubyte * n_bytes).from_address(address), np.uint8)


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr = ptr
        self.size = size
        self._owner = owner


class MemoryPointer:
    device_id = 0

    def __init__(self, mem, offset):
        self.mem = mem
        self.ptr = mem.ptr + offset

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def view_bytes(self, n_bytes):
        """Return the memory as a NumPy array that keeps it alive. CuPy has no such method."""
        if self.ptr + n_bytes > self.mem.ptr + self.mem.size:
            raise ValueError(f"{n_bytes} bytes at offset {self.ptr - self.mem.ptr} exceed {self.mem.size} bytes")
        buffer = (ctypes.c_ubyte * n_bytes).from_address(self.ptr)
        buffer.memory = self.mem
        return np.frombuffer(buffer, np.uint8)

    def copy_to_host(self, mem, size):
        download("copy_to_host", _view_bytes(mem, size), self.view_bytes(size))

    def copy_to_host_async(self, mem, size, stream=None):
        download("copy_to_host_async", _view_bytes(mem, size), self.view_bytes(size), stream, is_blocking=False)

    def copy_from_host_async(self, mem, size, stream=None):
        log.uploads.append(Copy(size, stream or get_current_stream()))
        self.view_bytes(size)[:] = _view_bytes(mem, size)

    def copy_from_device_async(self, src, size, stream=None):
        self.view_bytes(size)[:] = src.view_bytes(size)

    def memset_async(self, value, size, stream=None):
        log.memsets.append("memset_async")
        self.view_bytes(size)[:] = value


class MemoryPool:
    def malloc(self, size):
        raise NotImplementedError("the emulator allocates through cupy.empty and cupy.ndarray")

    def free_bytes(self):
        return 0

    def used_bytes(self):
        return 0

    def get_limit(self):
        return 0

    def free_all_blocks(self, stream=None):
        pass


default_pool = MemoryPool()


def get_allocator():
    return default_pool.malloc


def _get_device_properties(device_id):
    _check_device(device_id)
    return {"name": b"Emulated GPU", "major": 9, "minor": 0, "totalGlobalMem": TOTAL_BYTES, "multiProcessorCount": 132}


memory = SimpleNamespace(OutOfMemoryError=cupy.cuda.memory.OutOfMemoryError)
driver = SimpleNamespace(CUDADriverError=cupy.cuda.driver.CUDADriverError)
runtime = SimpleNamespace(
    CUDARuntimeError=cupy.cuda.runtime.CUDARuntimeError,
    getDeviceCount=lambda: 1,
    getDevice=lambda: 0,
    getDeviceProperties=_get_device_properties,
    runtimeGetVersion=lambda: 13000,
    driverGetVersion=lambda: 13000,
    memGetInfo=lambda: Device().mem_info,
    deviceSynchronize=lambda: Device().synchronize(),
    is_hip=False,
)
