"""Asynchronous copies of host tiles to the current device."""

import cupy
import numpy as np

from ...core.types import Array
from ...utils.threads import get_thread_count, parallel_map

_CUDA_ERROR_OUT_OF_MEMORY = 2  # in both the runtime API and the driver API
_MIN_PARALLEL_COPY_BYTES = 1 << 22


def is_allocation_failure(error: BaseException) -> bool:
    """CuPy's pool and RMM raise a MemoryError; pinned and unpooled allocations raise CUDA's status code."""
    if isinstance(error, cupy.cuda.runtime.CUDARuntimeError | cupy.cuda.driver.CUDADriverError):
        return bool(error.status == _CUDA_ERROR_OUT_OF_MEMORY)
    return isinstance(error, MemoryError)


def allocate_pinned(n_bytes: int) -> Array:
    """Return a host buffer of uint8: pinned if the system allows it, else pageable, which is only slower."""
    try:
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(n_bytes), np.uint8, n_bytes)
    except Exception as error:
        if not is_allocation_failure(error):
            raise
        return np.empty(n_bytes, np.uint8)


def _copy_on_host(destination: Array, source: Array) -> None:
    if source.nbytes < _MIN_PARALLEL_COPY_BYTES:
        np.copyto(destination, source)
        return
    n_chunks = get_thread_count()  # one thread cannot saturate a PCIe link
    pairs = zip(np.array_split(destination, n_chunks), np.array_split(source, n_chunks), strict=True)
    parallel_map(lambda pair: np.copyto(*pair), pairs)


class StagingBuffer:
    """Pinned and device memory for one tile, and the stream that copies between them."""

    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._memory: dict[int, tuple[Array, cupy.ndarray]] = {}  # (pinned, device), by index in the tile

    def upload(self, arrays: list[Array]) -> list[Array]:
        """Return the arrays on the device, in their memory order. The current stream waits for the copies."""
        self._stream.synchronize()  # the previous copy must have left the pinned memory
        uploaded = [
            self._upload_array(index, array) if isinstance(array, np.ndarray) else cupy.asarray(array)
            for index, array in enumerate(arrays)
        ]
        cupy.cuda.get_current_stream().wait_event(self._stream.record())
        return uploaded

    def release(self) -> None:
        """Let the next upload overwrite the device memory once the work queued so far has finished."""
        self._stream.wait_event(cupy.cuda.get_current_stream().record())

    def close(self) -> None:
        self._stream.synchronize()  # a copy must not outlive its memory

    def _upload_array(self, index: int, array: Array) -> Array:
        dtype = array.dtype.newbyteorder("=")
        if array.size == 0:
            return cupy.empty(array.shape, dtype)
        if index not in self._memory or len(self._memory[index][0]) < array.nbytes:
            self._memory[index] = allocate_pinned(array.nbytes), cupy.empty(array.nbytes, np.uint8)
            self.release()  # the pool may return memory that work queued on the current stream still uses
        axes = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        source = array.transpose(axes)
        pinned_memory, device_memory = self._memory[index]
        pinned = pinned_memory[: array.nbytes].view(dtype).reshape(source.shape)
        device = device_memory[: array.nbytes].view(dtype).reshape(source.shape)
        _copy_on_host(pinned, source)
        device.set(pinned, stream=self._stream)
        return device.transpose([axes.index(axis) for axis in range(array.ndim)])
