"""One CUDA device: its availability, memory and context. Every public call passes here, so each step is cheap."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from types import ModuleType

import cupy
import numpy as np

from ...core.types import Array, ArrayLike
from . import transfer

FREE_MEMORY_TTL_SECONDS = 1.0  # cudaMemGetInfo takes longer than a small evaluation
_MIN_FREE_FRACTION = 1 / 16  # assumed of an allocator that reports nothing


def get_device_count() -> int:
    return int(cupy.cuda.runtime.getDeviceCount())


def get_current_device_id() -> int:
    return int(cupy.cuda.runtime.getDevice())


def get_unavailable_reason() -> str | None:
    """Return why kernels cannot run on the current device, or None if they can."""
    try:
        if get_device_count() == 0:
            return "CuPy found no CUDA device"
        capability = int(cupy.cuda.Device().compute_capability)
    except Exception as error:  # the type depends on which part of the driver is missing
        return f"CuPy found no usable CUDA device ({error})"
    try:
        major, minor = cupy.cuda.nvrtc.getVersion()
        min_capability = min(cupy.cuda.nvrtc.getSupportedArchs())
    except Exception as error:  # the type depends on how CuPy searched for the library
        return f"CuPy cannot load NVRTC ({error}); gpuoob's 'cuda12' or 'cuda13' extra installs it"
    if capability < min_capability:
        advice = "; gpuoob's 'cuda12' extra supports older GPUs than 'cuda13'" if major >= 13 else ""
        return (
            f"the GPU has compute capability {capability / 10:.1f}, but NVRTC {major}.{minor} "
            f"requires {min_capability / 10:.1f} or higher{advice}"
        )
    return None


def as_cupy_array(array: ArrayLike) -> Array:
    """Return another library's device array as a CuPy array, without a copy."""
    if isinstance(array, cupy.ndarray):
        return array
    if not hasattr(array, "__dlpack__"):
        return cupy.asarray(array)
    # DLPack is preferred because it orders the two libraries' streams, which requires the array's device.
    with cupy.cuda.Device(array.__dlpack_device__()[1]):
        return cupy.from_dlpack(array)


class _DeviceContext:
    """A class, since a generator-based context manager would double the cost."""

    __slots__ = ("_device", "_errstate")

    def __init__(self, device_id: int) -> None:
        self._device = cupy.cuda.Device(device_id)
        self._errstate = np.errstate(divide="ignore", invalid="ignore", over="ignore")

    def __enter__(self) -> None:
        self._device.__enter__()
        self._errstate.__enter__()

    def __exit__(self, *exception_info: object) -> None:
        self._errstate.__exit__(None, None, None)
        self._device.__exit__(None, None, None)


class CudaDevice:
    """The operations of the `cupy` backend that launch no kernel. `Backend` documents them."""

    def __init__(self, device_id: int) -> None:
        self.device_id = device_id
        self._free_bytes = 0
        self._free_bytes_expiry = -math.inf

    @property
    def xp(self) -> ModuleType:
        return cupy

    @cached_property
    def n_multiprocessors(self) -> int:
        return int(cupy.cuda.Device(self.device_id).attributes["MultiProcessorCount"])

    def describe(self) -> str:
        properties = cupy.cuda.runtime.getDeviceProperties(self.device_id)
        gibibytes = properties["totalGlobalMem"] / 2**30
        return f"{properties['name'].decode()}, {gibibytes:.0f} GiB; CuPy {cupy.__version__}, NumPy {np.__version__}"

    def device_context(self) -> AbstractContextManager[object]:
        return _DeviceContext(self.device_id)

    def synchronize(self) -> None:
        with cupy.cuda.Device(self.device_id):
            cupy.cuda.get_current_stream().synchronize()

    def get_free_memory(self) -> int:
        now = time.monotonic()
        if now >= self._free_bytes_expiry:
            self._free_bytes = self._query_free_memory()
            self._free_bytes_expiry = now + FREE_MEMORY_TTL_SECONDS
        return self._free_bytes

    def _query_free_memory(self) -> int:
        with cupy.cuda.Device(self.device_id) as device:
            free_bytes, total_bytes = device.mem_info
            pool = getattr(cupy.cuda.get_allocator(), "__self__", None)
            if pool is None or not hasattr(pool, "get_limit"):
                # RMM's pool may have reserved the whole device. An overestimate is retried with smaller tiles.
                return int(max(free_bytes, total_bytes * _MIN_FREE_FRACTION))
            free_bytes += pool.free_bytes()
            if limit := pool.get_limit():
                free_bytes = min(free_bytes, max(0, limit - pool.used_bytes()))
            return int(free_bytes)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return transfer.is_allocation_failure(error)

    def asarray(self, array: Array) -> Array:
        if isinstance(array, cupy.ndarray) and array.data.device_id == self.device_id:
            return array
        with cupy.cuda.Device(self.device_id):
            return cupy.asarray(array)

    def transfer_tiles[Tag](self, tiles: Iterable[tuple[Tag, list[Array]]]) -> Iterator[tuple[Tag, list[Array]]]:
        """Alternate two staging buffers, so that host copies, transfers and kernels all overlap."""
        buffers: list[transfer.StagingBuffer] = []
        try:
            for tile_index, (tag, arrays) in enumerate(tiles):
                if not any(isinstance(array, np.ndarray) for array in arrays):
                    yield tag, [self.asarray(array) for array in arrays]
                    continue
                buffers = buffers or [transfer.StagingBuffer(), transfer.StagingBuffer()]
                buffer = buffers[tile_index % 2]
                yield tag, buffer.upload(arrays)
                buffer.release()
        finally:
            for buffer in buffers:
                buffer.close()
