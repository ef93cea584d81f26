"""Blocks for the tests of backend operations, and a NumPy reference that shares no code with the kernels."""

from dataclasses import replace

import numpy as np

from gpuoob.core.block import MAX_UNROLLED_COLUMNS, Block
from gpuoob.core.prediction_format import PredictionFormat, PredictionKind

NUMBERS, PROBABILITIES, LABELS, HARD = PredictionKind
SPARSE_LABELS = (7, 2, 200, 0, 128, 5, 255, 1)


def make_block(
    kind,
    n_columns,
    is_tree_major,
    shape=(77, 45),
    count_dtype=np.uint8,
    dtype=None,
    *,
    is_planar=False,
    is_masked=False,
):
    """Return a host block. Its in-bag predictions are invalid, so that a kernel which uses them fails."""
    rng = np.random.default_rng(0)
    inbag = rng.poisson(1, shape).astype(count_dtype)
    inbag[shape[0] // 2] += shape[0] > 2  # an uncovered case
    labels = ()
    if kind is LABELS:
        labels = SPARSE_LABELS[:n_columns] if n_columns <= MAX_UNROLLED_COLUMNS else tuple(range(3, 3 + n_columns))
        predictions = rng.choice(labels, (*shape, 1)).astype(dtype or np.uint8)
    elif kind is NUMBERS:
        predictions = rng.normal(50, 10, (*shape, n_columns)).astype(dtype or np.float32)
    else:
        scores = rng.integers(1, 5, (*shape, max(n_columns, 2)))  # small integers give ties
        predictions = (scores / scores.sum(axis=2, keepdims=True))[:, :, :n_columns].astype(dtype or np.float32)
    predictions[inbag > 0] = np.nan if predictions.dtype.kind == "f" else 120
    axes = [1, 0] if is_tree_major else [0, 1]
    predictions = copy_in_order(predictions, [2, *axes] if is_planar else [*axes, 2])
    inbag = predictions[:, :, 0] if is_masked else copy_in_order(inbag, axes)
    return Block(PredictionFormat(kind, n_columns, labels), 0, inbag, predictions, is_tree_major, is_masked, 1 << 26)


def make_leaf_block(n_columns, shape=(77, 45)):
    rng = np.random.default_rng(0)
    inbag = rng.poisson(1, shape[::-1]).astype(np.uint8).T
    leaves = np.asfortranarray(np.where(inbag == 0, rng.integers(1, 30, shape), 0), np.int32)
    leaf_values = rng.normal(size=(30, n_columns))
    leaf_values[0] = 0
    return Block(PredictionFormat(NUMBERS, n_columns), 0, inbag, leaves[:, :, None], True, False, 1 << 26, leaf_values)


def copy_in_order(array, axes):
    """Copy `array` so that its strides decrease along `axes`."""
    return array.transpose(axes).copy().transpose(np.argsort(axes))


def move_block(backend, block):
    predictions = backend.to_backend(block.predictions)
    inbag = predictions[:, :, 0] if block.is_masked else backend.to_backend(block.inbag)
    return replace(block, inbag=inbag, predictions=predictions, leaf_values=backend.to_backend(block.leaf_values))


def compute_contributions(block, centers=None):
    """Return each element's OOB flag (n_cases, n_trees) and its addend (n_cases, n_trees, n_columns)."""
    kind, n_columns, labels = block.prediction_format
    is_oob = ~np.isnan(block.inbag) if block.is_masked else block.inbag == 0
    values = block.predictions
    if block.leaf_values is not None:
        values = block.leaf_values[values[:, :, 0]]
    elif kind is LABELS:
        values = values == np.array(labels)
    elif kind is HARD:
        values = values > 0.5 if n_columns == 1 else values.argmax(axis=2)[:, :, None] == np.arange(n_columns)
    values = values.astype(np.float64)
    if centers is not None:
        values = np.concatenate([values, (values - centers[:, None]) ** 2], axis=2)
    return is_oob, np.where(is_oob[:, :, None], values, 0)


def compute_losses(name, sums, counts, y, threshold=0.5):
    """Return a loss per output, (..., n_outputs), of `sums` (..., n_columns). It is 0 for an uncovered case."""
    n_columns = sums.shape[-1]
    means = sums / np.maximum(counts, 1)[..., None]
    probabilities = np.concatenate([1 - means, means], axis=-1) if n_columns == 1 else means
    is_true_class = y == np.arange(probabilities.shape[-1]) if name in ("brier", "log") else None
    if name in ("squared", "absolute"):
        losses = np.abs(means - y) ** (2 if name == "squared" else 1)
    elif name == "zero_one":
        is_tied = sums >= threshold * sums.max(axis=-1, keepdims=True)
        losses = (means[..., -1] > threshold if n_columns <= 2 else is_tied.argmax(axis=-1))[..., None] != y
    elif name == "brier":
        squares = (probabilities - is_true_class) ** 2
        losses = squares[..., -1:] if n_columns <= 2 else squares.sum(axis=-1, keepdims=True)
    else:
        epsilon = np.finfo(float).eps
        losses = -np.log((probabilities * is_true_class).sum(axis=-1, keepdims=True).clip(epsilon, 1 - epsilon))
    return np.where(counts[..., None] > 0, losses, 0.0)
