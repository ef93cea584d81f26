"""Labels of any type as indices into an array of classes."""

__lazy_modules__ = ["decimal", "pandas"]

from decimal import Decimal

import numpy as np
import pandas as pd

from ..backends import CPU, get_array_backend
from ..backends.portable.text import search_strings
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..utils.ranges import split_range
from .arrays import NUMERIC_KINDS, as_case_array, check_elements, is_missing

MAX_TABLE_SIZE = 1 << 16  # integers within this range are counted in a table, which is much faster than a sort
SAMPLE_SIZE = 4096
ADDRESS_TABLE_SIZE = 1 << 16
ADDRESS_CHUNK_SIZE = 1 << 14  # the temporary arrays of a chunk stay in the CPU cache


def _get_category_accessor(labels: ArrayLike) -> ArrayLike:
    return getattr(labels, "cat", labels)  # a Series has one, and a Categorical is its own


def is_categorical(labels: ArrayLike) -> bool:
    return hasattr(_get_category_accessor(labels), "categories")


def get_category_codes(categorical: ArrayLike, name: str) -> Array:
    """Return each case's int64 index into the categories. Raise InputError for a missing value."""
    codes = as_case_array(_get_category_accessor(categorical).codes, name).astype(np.int64)
    missing = np.broadcast_to(np.nan, codes.shape)
    check_elements(missing, name, invalid_mask=codes < 0, requirement="free of missing values")
    return codes


def encode_labels(labels: Array, classes: Array) -> Array:
    """Return each label's index in the host array `classes`, or -1."""
    backend = get_array_backend(labels)
    xp = backend.xp
    if labels.dtype.kind in "OST" or classes.dtype.kind in "OST":
        indices = _encode_objects(CPU.asarray(labels).astype(object, copy=False).ravel(), classes)
        return backend.asarray(indices.reshape(labels.shape))
    if (labels.dtype.kind == "U") != (classes.dtype.kind == "U"):
        return xp.full(labels.shape, -1)
    order = np.argsort(classes)
    if labels.dtype.kind == "U":
        ranks = search_strings(CPU, labels, classes[order])
        return ranks if (np.diff(order) > 0).all() else np.append(order, -1).astype(np.int32)[ranks]
    sorted_classes = xp.asarray(classes[order])
    indices = xp.minimum(xp.searchsorted(sorted_classes, labels), len(classes) - 1)
    return xp.where(sorted_classes[indices] == labels, xp.asarray(order)[indices], -1)


def _look_up_objects(labels: Array, classes: Array) -> Array:
    try:
        return pd.Index(classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))
    except TypeError as error:
        raise InputError(f"Labels must be numbers or text, got an {error}.") from error


def _hash_addresses(addresses: Array) -> Array:
    return (addresses >> 4) & (ADDRESS_TABLE_SIZE - 1)  # objects are aligned to 16 bytes


def _encode_objects(labels: Array, classes: Array) -> Array:
    """Labels are mostly references to a few objects, and addresses are much faster to look up than values.

    A direct-mapped table holds the addresses of a sample. Labels that it lacks are looked up by value.
    """
    if len(labels) <= SAMPLE_SIZE:
        return _look_up_objects(labels, classes)
    addresses = np.frombuffer(labels, np.intp)
    stride = len(labels) // SAMPLE_SIZE
    slots, first_indices = np.unique(_hash_addresses(addresses[::stride]), return_index=True)
    if 2 * len(slots) > SAMPLE_SIZE:
        return _look_up_objects(labels, classes)
    table_addresses = np.zeros(ADDRESS_TABLE_SIZE, np.intp)
    table_indices = np.zeros(ADDRESS_TABLE_SIZE, np.int32)
    table_addresses[slots] = addresses[first_indices * stride]
    table_indices[slots] = _look_up_objects(labels[first_indices * stride], classes)
    indices = np.empty(len(labels), np.int32)
    is_absent = np.empty(len(labels), bool)
    for chunk in split_range(len(labels), ADDRESS_CHUNK_SIZE):
        slots = _hash_addresses(addresses[chunk])
        indices[chunk] = table_indices.take(slots)
        is_absent[chunk] = table_addresses.take(slots) != addresses[chunk]
    absent_indices = np.flatnonzero(is_absent)
    indices[absent_indices] = _look_up_objects(labels[absent_indices], classes)
    return indices


def factorize(labels: ArrayLike, name: str) -> tuple[Array, Array]:
    """Return the distinct labels, sorted or in a categorical's order, and each case's int64 index among them."""
    if is_categorical(labels):
        categories = as_case_array(_get_category_accessor(labels).categories, name)
        return infer_label_dtype(categories), get_category_codes(labels, name)
    array = as_case_array(labels, name).reshape(-1)
    if array.dtype.kind in "OST":
        return _factorize_objects(array.astype(object, copy=False), name)
    xp = get_array_backend(array).xp
    if array.dtype.kind == "f":
        check_elements(array, name, invalid_mask=~xp.isfinite(array), requirement="finite")
    if array.dtype.kind in NUMERIC_KINDS:
        if factors := _factorize_small_integers(array):
            return factors
    else:
        sampled = np.unique(array[:: max(1, len(array) // SAMPLE_SIZE)])  # usually every class, without a full sort
        codes = encode_labels(array, sampled)
        if codes.min() >= 0:
            return sampled, codes.astype(np.int64)
    distinct, codes = xp.unique(array, return_inverse=True)
    return CPU.asarray(distinct), codes.astype(np.int64, copy=False)


def _factorize_small_integers(array: Array) -> tuple[Array, Array] | None:
    xp = get_array_backend(array).xp
    low = int(array.min())
    high = int(array.max())
    if high - low >= MAX_TABLE_SIZE or max(-low, high) >= 2**53:
        return None
    offsets = array.astype(np.int64)
    if array.dtype.kind == "f" and not (offsets == array).all():
        return None
    offsets -= low
    is_present = CPU.asarray(xp.bincount(offsets)) > 0
    codes = offsets if is_present.all() else xp.asarray(np.cumsum(is_present) - 1)[offsets]
    return (np.flatnonzero(is_present) + low).astype(array.dtype), codes


def _factorize_objects(array: Array, name: str) -> tuple[Array, Array]:
    try:
        codes, distinct = pd.factorize(array)
        order = np.argsort(distinct)
    except TypeError as error:
        raise InputError(f"{name} must hold labels that can be sorted, got mixed types: {error}.") from error
    if codes.min() < 0:
        check_elements(array, name, invalid_mask=is_missing(array), requirement="free of missing values")
    return infer_label_dtype(distinct[order]), np.argsort(order)[codes]


def infer_label_dtype(labels: Array) -> Array:
    """Convert an object array to a text or numeric dtype if all its labels are of one kind."""
    if labels.dtype.kind in "OT":
        items = labels.tolist()
        if all(isinstance(item, Decimal) for item in items):  # as database drivers return numbers
            return labels.astype(np.float64)
        if any(all(isinstance(item, kind) for item in items) for kind in (str, (int, float, np.number, np.bool_))):
            return np.array(items)
    return labels
