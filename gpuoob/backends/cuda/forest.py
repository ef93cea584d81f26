"""The GPU's operations on fitted trees. None of them waits for a kernel."""

import math
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from ...core.ensemble import BaseLearner
from ...core.inbag import InbagProvider, SeededBootstrap
from ...core.prediction_format import PredictionFormat
from ...core.types import Array
from ...utils.ranges import ceil_div, split_range
from ..cpu.forest import convert_features, fill_inbag
from ..cpu.trees import pack_trees
from ..forest import ForestOperations
from ..forest_types import Features, PackedTrees, Workspace
from ..scalar.mersenne import get_rejection_mask
from ..specialize import Constants
from .compiler import BLOCK_SIZE, launch
from .kernels import bootstrap, traversal
from .kernels.collectives import WARP_SIZE
from .transfer import allocate_pinned

SMALLEST_NORMAL = 2.0**-126
FEATURE_CHUNK_SIZE = 1 << 24
ITEMS_PER_PART = 32
MAX_TREE_PARTS = 4096
ROWS_PER_THREAD = 8


def _allocate_host(shape: tuple[int, ...], dtype: Any) -> Array:
    """CuPy pools pinned memory, uploads from it asynchronously, and keeps it until the upload has finished."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, allocate_pinned(max(n_bytes, 1)))


def _pin_float_bits(values: Array) -> Array:
    converted = _allocate_host(values.shape, np.float32)
    convert_features(values, converted)
    return converted.view(np.int32)


def _upload_float_bits(values: Array) -> Array:
    if values.size <= FEATURE_CHUNK_SIZE:
        return cupy.asarray(_pin_float_bits(values))
    bits = cupy.empty(values.shape, np.int32)
    for rows in split_range(len(values), FEATURE_CHUNK_SIZE // values.shape[1]):
        pinned_bits = _pin_float_bits(values[rows])
        cupy.cuda.get_current_stream().synchronize()  # bounds the pinned memory to two chunks
        bits[rows] = cupy.asarray(pinned_bits)
    return bits


def _convert_to_float_bits(values: Array) -> Array:
    bits = cupy.ascontiguousarray(values, np.float32).view(np.int32)
    if values.dtype == np.float64:  # the conversion flushes subnormal results to zero, so those are rounded here
        for rows in split_range(len(values), FEATURE_CHUNK_SIZE // values.shape[1]):
            magnitudes = abs(values[rows])
            subnormal_bits = cupy.rint(cupy.minimum(magnitudes, SMALLEST_NORMAL) * 2.0**149).astype(np.int32)
            sign_bits = bits[rows] & np.int32(-(2**31))
            bits[rows] = cupy.where(magnitudes < SMALLEST_NORMAL, subnormal_bits | sign_bits, bits[rows])
    return bits


class CudaForestOperations(ForestOperations):
    forest_batch_bytes = 256 << 20
    forest_memory_factor = 3.0  # the host packs one batch while the device holds the previous one

    def _get_forest_primitives(self) -> Constants:
        return traversal.FOREST_PRIMITIVES

    def _count_tree_parts(self, n_items: int) -> int:
        return min(ceil_div(n_items, ITEMS_PER_PART), MAX_TREE_PARTS)

    def _get_permutation_tile_rows(self, n_features: int) -> int:
        return 1

    def load_features(self, values: Array, csr_arrays: tuple[Array, Array] | None, memory_bytes: int) -> Features:
        is_on_host = isinstance(values, np.ndarray)
        bits = _upload_float_bits(values) if is_on_host else _convert_to_float_bits(self._backend.asarray(values))
        indices, row_starts = map(cupy.asarray, csr_arrays) if csr_arrays else (cupy.empty(0, np.int32),) * 2
        return Features(bits.shape, bits, indices, row_starts, csr_arrays is not None, True, 0)

    def pack_trees(
        self,
        learners: Sequence[BaseLearner],
        features: Features,
        prediction_format: PredictionFormat,
        workspace: Workspace | None = None,
        with_sizes: bool = False,
    ) -> PackedTrees:
        packed = pack_trees(
            learners, features, prediction_format, with_sizes, lambda _, shape, dtype: _allocate_host(shape, dtype)
        )
        if workspace is not None and workspace.upload_event is not None:
            workspace.upload_event.synchronize()  # bounds the pinned memory to two batches
        uploaded = packed._replace(
            nodes=cupy.asarray(packed.nodes),
            roots=cupy.asarray(packed.roots),
            category_words=cupy.asarray(packed.category_words),
            leaf_values=cupy.asarray(packed.leaf_values),
            leaf_sizes=cupy.asarray(packed.leaf_sizes) if with_sizes else packed.leaf_sizes,
        )
        if workspace is not None:
            workspace.upload_event = cupy.cuda.get_current_stream().record()
        return uploaded

    def count_inbag(
        self,
        provider: InbagProvider,
        estimator_indices: Sequence[int],
        n_cases: int,
        workspace: Workspace | None = None,
    ) -> Array:
        shape = (len(estimator_indices), n_cases)
        if not isinstance(provider, SeededBootstrap):
            host_inbag = _allocate_host(shape, np.int32)
            fill_inbag(provider, estimator_indices, host_inbag)
            return cupy.asarray(host_inbag)
        inbag = cupy.zeros(shape, np.int32)
        launch(
            bootstrap.count_bootstrap_draws,
            len(estimator_indices),
            cupy.asarray(np.array([provider.seeds[index] for index in estimator_indices], np.uint32)),
            int(provider.n_draws),
            n_cases,
            get_rejection_mask(n_cases),
            inbag.reshape(-1),
            block_size=bootstrap.BOOTSTRAP_BLOCK_SIZE,
        )
        return inbag

    def apply_trees(
        self,
        features: Features,
        trees: PackedTrees,
        rows: slice,
        inbag: Array | None = None,
        workspace: Workspace | None = None,
        selects_inbag: bool = False,
    ) -> Array:
        n_rows = rows.stop - rows.start
        leaves = cupy.empty((len(trees.roots), n_rows), np.int32)
        n_warps = len(leaves) * ceil_div(n_rows, WARP_SIZE * ROWS_PER_THREAD)
        launch(
            traversal.apply_trees,
            ceil_div(WARP_SIZE * n_warps, BLOCK_SIZE),
            *features.arrays,
            *trees.arrays,
            cupy.zeros(rows.stop, np.int32) if inbag is None else inbag.reshape(-1),
            0 if inbag is None else inbag.shape[1],
            selects_inbag,
            rows.start,
            n_rows,
            n_warps,
            leaves.reshape(-1),
            shared_constants={**traversal.FOREST_PRIMITIVES, **trees.constants},
            ROWS_PER_THREAD=ROWS_PER_THREAD,
        )
        return leaves
