"""Any array-like as a NumPy, CuPy or Dask array, without a copy where a view exists."""

__lazy_modules__ = ["pandas"]

import numpy as np
import pandas as pd

from ..backends import as_cupy_array, get_array_backend, is_device_array
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..utils.formatting import to_python_scalar

NUMERIC_KINDS = "biuf"
DATE_KINDS = "Mm"  # dates and durations


def is_dask(array: ArrayLike) -> bool:
    return hasattr(array, "__dask_graph__")


def is_masked_array(array: ArrayLike) -> bool:
    return type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray)  # np.ma loads on first use


def as_array(value: ArrayLike, name: str, *, allow_dates: bool = False) -> Array:
    """Return `value` as an array of at least one axis. Masked and Dask arrays stay as they are."""
    if type(value) is not np.ndarray:
        if is_masked_array(value) or (is_dask(value) and hasattr(value, "chunks")):
            return value
        value = _to_supported_tensor(value)
        if not hasattr(value, "iloc") and is_device_array(value):
            return as_cupy_array(value)
    array = _as_numpy_array(value, name)
    if array.ndim == 0:
        raise InputError(f"{name} must be an array, got {type(value).__name__}.")
    if array.dtype.kind not in NUMERIC_KINDS + "OUST" and not (allow_dates and array.dtype.kind in DATE_KINDS):
        raise InputError(f"{name} must hold real numbers or text, got dtype {array.dtype}.")
    return array


def _to_supported_tensor(value: ArrayLike) -> ArrayLike:
    """Neither NumPy nor DLPack takes a tensor that requires gradients, and the kernels do not read bfloat16."""
    if getattr(value, "requires_grad", False) is True:
        value = value.detach()
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "itemsize", None) == 2 and "bfloat16" in str(dtype):
        return value.astype(np.float32) if hasattr(value, "astype") else value.float()
    return value


def _as_numpy_array(value: ArrayLike, name: str) -> Array:
    if type(value) is np.ndarray:
        return value.astype(np.float32) if value.dtype.kind == "V" and value.dtype.name == "bfloat16" else value
    try:
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        array = np.asarray(value.to_numpy() if hasattr(value, "iloc") else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be a rectangular array: {error}") from error
    if array.dtype.kind == "U" and isinstance(value, list | tuple) and (array == "nan").any():
        return np.array(value, object)  # NumPy converts a NaN among strings to the string "nan"
    return array


def compute_if_dask(array: ArrayLike) -> ArrayLike:
    return array.compute() if is_dask(array) else array


def as_case_array(value: ArrayLike, name: str, *, allow_dates: bool = False) -> Array:
    """Return an in-memory array with an entry per case, none of them masked."""
    array = as_array(compute_if_dask(value), name, allow_dates=allow_dates)
    if is_masked_array(array):
        check_elements(array, name, invalid_mask=np.ma.getmaskarray(array), requirement="free of masked entries")
        return np.ma.getdata(array)
    return array


def as_numbers(array: Array, name: str) -> Array:
    """Return the array itself if it is numeric; objects become floats, with NaN for missing values."""
    if array.dtype.kind in NUMERIC_KINDS:
        return array
    if array.dtype.kind == "O":
        try:
            return np.where(is_missing(array), np.nan, array).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold numbers: {error}.") from error
    raise InputError(f"{name} must hold numbers, got text such as {str(array.flat[0])!r}.")


def has_native_dtype(array: Array) -> bool:
    """Return whether kernels read the array's elements without a conversion."""
    dtype = array.dtype
    return (dtype.kind in "biu" or dtype.char in "fd") and dtype.isnative and not is_masked_array(array)


def as_native_numbers(array: Array, name: str) -> Array:
    """Return the array in a dtype that kernels read, with NaN for masked entries and uint8 for Booleans."""
    if not has_native_dtype(array):
        if is_masked_array(array):
            array = np.where(np.ma.getmaskarray(array), np.nan, as_numbers(np.ma.getdata(array), name))
        array = as_numbers(array, name)
        float_dtype = np.float32 if array.itemsize <= 4 else np.float64
        array = array.astype(float_dtype if array.dtype.kind == "f" else array.dtype.newbyteorder("="), copy=False)
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def is_missing(array: Array) -> Array:
    """Return where an array is masked, NaN or None."""
    if is_masked_array(array):
        return np.ma.getmaskarray(array) | is_missing(np.ma.getdata(array))
    if array.dtype.kind == "O":
        return pd.isna(array)
    return array != array if array.dtype.kind in NUMERIC_KINDS else np.zeros_like(array, bool)


def find_first_true(mask: Array) -> tuple[int, ...] | None:
    return tuple(map(int, np.unravel_index(int(mask.argmax()), mask.shape))) if mask.any() else None


def check_elements(array: Array, name: str, *, invalid_mask: Array, requirement: str) -> None:
    """Raise InputError for the first element of `array` where `invalid_mask` is True."""
    index = find_first_true(invalid_mask)
    if index is not None:
        value = to_python_scalar(array[index])
        raise InputError(f"{name} must be {requirement}, got {value!r} at case {index[0]} (counting from 0).")


def check_finite(array: Array, name: str) -> None:
    check_elements(array, name, invalid_mask=~get_array_backend(array).xp.isfinite(array), requirement="finite")
