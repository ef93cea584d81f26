"""The two backends, and the choice between them. No code outside this package tests the device."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from ..core.types import Array
from ..errors import BackendError
from .base import Backend
from .cpu.backend import CPU

__all__ = [
    "BACKEND_NAMES",
    "CPU",
    "Backend",
    "as_cupy_array",
    "get_array_backend",
    "get_gpu_backend",
    "get_gpu_unavailable_reason",
    "is_device_array",
    "list_gpu_backends",
    "select_backend",
]

BACKEND_NAMES = ("auto", "numpy", "cupy")
_CUDA_DEVICE_TYPES = (2, 13)  # DLPack's codes for CUDA and for managed memory


@cache
def _import_cuda_backend() -> ModuleType:
    return import_module(".cuda.backend", __name__)


@cache
def get_gpu_unavailable_reason() -> str | None:
    """Return why the `cupy` backend cannot run, or None if it can."""
    try:
        cuda = _import_cuda_backend()
    except Exception as error:  # a broken CUDA installation can raise anything, and must not stop the CPU backend
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return "CuPy is not installed; gpuoob's 'cuda12' or 'cuda13' extra installs it"
        return f"CuPy failed to import ({error!r}); with conda, activate its environment"
    return cuda.get_unavailable_reason()


def _require_cuda_backend() -> ModuleType:
    if reason := get_gpu_unavailable_reason():
        raise BackendError(f"The cupy backend is not available: {reason}. The numpy backend runs on the CPU.")
    return _import_cuda_backend()


def get_gpu_backend() -> Backend:
    """Return the backend of the current device."""
    return _require_cuda_backend().get_current_backend()


def list_gpu_backends() -> list[Backend]:
    return _require_cuda_backend().list_backends()


def is_device_array(array: Any) -> bool:
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES:
        return True
    return hasattr(array, "__cuda_array_interface__")  # the class of a host tensor has this property too


def as_cupy_array(array: Any) -> Array:
    """Return any library's device array as a CuPy array, without a copy."""
    return _require_cuda_backend().as_cupy_array(array)


def get_array_backend(*arrays: Any) -> Backend:
    """Return the backend of the first CuPy array among `arrays`, else the CPU."""
    for array in arrays:
        if hasattr(type(array), "__cuda_array_interface__"):
            return _require_cuda_backend().get_backend(array.device.id)
    return CPU


def select_backend(name: str, input_backend: Backend, prefer_gpu: bool = False) -> Backend:
    """Return the backend for inputs on `input_backend`. `prefer_gpu` says that the work outweighs their transfer."""
    if name == "numpy":
        return CPU
    if input_backend is CPU and (name == "cupy" or (prefer_gpu and get_gpu_unavailable_reason() is None)):
        return get_gpu_backend()
    return input_backend
