"""Conversions of one tile, for arrays whose dtype or layout does not make a `Block` as it is."""

import numpy as np

from ..backends import Backend, get_array_backend
from ..core.block import MAX_UNROLLED_COLUMNS
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.types import Array
from ..validation.arrays import NUMERIC_KINDS, as_native_numbers, has_native_dtype, is_masked_array, is_missing
from ..validation.labels import encode_labels, infer_label_dtype


def is_tree_major(array: Array) -> bool:
    shape = array.shape
    if shape[0] == 1 or shape[1] == 1:
        return bool(shape[1] == 1)
    strides = array.strides
    return bool(abs(strides[0]) < abs(strides[1]))


def needs_label_encoding(predictions: Array, prediction_format: PredictionFormat) -> bool:
    """Return whether labels must become class indices before the kernels can count them."""
    if prediction_format.kind != PredictionKind.LABELS:
        return False
    labels = np.array(prediction_format.labels)
    if labels.dtype.kind not in NUMERIC_KINDS or not has_native_dtype(predictions):
        return True
    cast = labels.astype(predictions.dtype).tolist()
    is_exact = len(set(cast)) == len(cast) if predictions.dtype.kind == "f" else cast == labels.tolist()
    return not is_exact or (len(labels) > MAX_UNROLLED_COLUMNS and not _are_consecutive_integers(labels))


def _are_consecutive_integers(labels: Array) -> bool:
    return bool((labels == np.floor(float(labels[0])) + np.arange(len(labels))).all())


def encode_label_tile(tile: Array, prediction_format: PredictionFormat) -> Array:
    """Return labels as int32 class indices in the tile's memory order, with -1 for anything else."""
    axes = (1, 0, 2) if is_tree_major(tile) else (0, 1, 2)  # `encode_labels` works in C order
    tile = tile.transpose(axes)
    classes = infer_label_dtype(np.array(prediction_format.labels, object))
    if is_masked_array(tile):
        indices = np.where(np.ma.getmaskarray(tile), -1, encode_labels(np.ma.getdata(tile), classes))
    else:
        indices = encode_labels(tile, classes)
    return indices.astype(np.int32, copy=False).transpose(axes)


def find_missing_elements(tile: Array) -> Array:
    """Return uint8 in-bag flags for (n_cases, n_trees, K) predictions that mark them with NaN or a mask."""
    missing = is_missing(tile)
    return (missing[:, :, 0] if tile.shape[2] == 1 else missing.all(axis=2)).view(np.uint8)


def has_block_layout(array: Array, tree_major: bool) -> bool:
    """Return whether a (n_cases, n_trees[, K]) array has the strides that `Block` requires."""
    flags = array.flags
    if not getattr(flags, "aligned", True):
        return False
    if flags.c_contiguous and not tree_major:
        return True
    itemsize = array.itemsize
    strides = array.strides
    for stride in strides:
        if stride < 0 or stride % itemsize:
            return False
    fast_axis = int(not tree_major)
    n_adjacent_columns = array.shape[2] if array.ndim == 3 and strides[2] == itemsize else 1
    return bool(array.shape[fast_axis] == 1 or strides[fast_axis] == itemsize * n_adjacent_columns)


def to_block_layout(array: Array, tree_major: bool, backend: Backend) -> Array:
    if has_block_layout(array, tree_major):
        return array
    if tree_major:
        return backend.copy_contiguous(array.swapaxes(0, 1)).swapaxes(0, 1)
    return backend.copy_contiguous(array)


def mask_groups(inbag: Array, groups: Array, n_groups: int) -> Array:
    """For all cases and some trees, return 1 where the tree drew any row of the case's group."""
    backend = get_array_backend(inbag)
    tree_major = is_tree_major(inbag)
    inbag = to_block_layout(as_native_numbers(inbag, "inbag"), tree_major, backend)
    return backend.mask_groups(inbag, tree_major, backend.asarray(groups), n_groups)
