"""The GPU's implementation of every operation, and one backend per device."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from ...core.block import Block
from ...core.sums import OOBSums, ValueSummary
from ...core.types import Array, PartialSums
from ...utils.ranges import ceil_div
from ..base import Backend, StagedLoss, TileSizes
from ..specialize import Kernel
from .accumulate import accumulate_splits
from .compiler import BLOCK_SIZE, launch
from .device import CudaDevice, as_cupy_array, get_current_device_id, get_device_count, get_unavailable_reason
from .forest import CudaForestOperations
from .kernels.groups import mark_groups
from .reductions import reduce_classification_metrics, reduce_regression_metrics, summarize_values
from .schedule import RESIDENT_THREADS
from .selection import average_subsets, select_order_statistic
from .staged import sum_staged_losses
from .transfer import allocate_pinned

__all__ = [
    "CudaBackend",
    "as_cupy_array",
    "get_backend",
    "get_current_backend",
    "get_unavailable_reason",
    "list_backends",
]


class CudaBackend(CudaDevice, CudaForestOperations, Backend):
    name = "cupy"
    tile_sizes = TileSizes(view_bytes=1 << 40, copy_bytes=1 << 30, scratch_bytes=256 << 20)
    max_speculative_bytes = 1 << 30

    def __reduce__(self) -> tuple[Any, ...]:
        return get_current_backend, ()  # a device number means nothing in another process

    def copy_contiguous(self, array: Array) -> Array:
        return array.copy(order="C")

    def copy_target(self, y: Array) -> Array:
        if isinstance(y, np.ndarray):
            return self.asarray(np.ascontiguousarray(y, np.float64))
        source: Any = self.asarray(y)
        if not source.flags.c_contiguous or source.dtype == np.float16:
            return source.astype(np.float64, order="C")
        copy = cupy.empty(source.shape, source.dtype)
        copy.data.copy_from_device_async(source.data, source.nbytes)
        return copy

    def fetch_totals(self, *partial_sums: Any) -> list[Array]:
        # Only a copy to pinned memory is asynchronous.
        buffers = [allocate_pinned(array.nbytes).view(array.dtype).reshape(array.shape) for array in partial_sums]
        for array, buffer in zip(partial_sums, buffers, strict=True):
            array.get(out=buffer, blocking=False)
        cupy.cuda.get_current_stream().synchronize()
        # `sum` is several times slower over short rows.
        return [np.einsum("i...->...", buffer) for buffer in buffers]

    def launch_portable(self, kernel: Kernel, n_workers: int, *arguments: Any, **constants: Any) -> None:
        block_size = min(n_workers, BLOCK_SIZE)
        if n_workers % block_size:
            raise ValueError(f"n_workers must come from count_workers, got {n_workers}.")
        launch(kernel, n_workers // block_size, 0, n_workers, *arguments, block_size=block_size, **constants)

    def count_workers(self, n_items: int, operations_per_item: int = 1, max_workers: int | None = None) -> int:
        n_workers = min(ceil_div(n_items, BLOCK_SIZE) * BLOCK_SIZE, 2 * self.n_multiprocessors * RESIDENT_THREADS)
        if max_workers is not None:
            n_workers = min(n_workers, max_workers)
        return n_workers - n_workers % BLOCK_SIZE or max(n_workers, 1)

    def summarize_values(self, values: Array) -> ValueSummary:
        return summarize_values(values, self.n_multiprocessors)

    def accumulate(
        self, block: Block, into: OOBSums | None = None, centers: Array | None = None
    ) -> tuple[OOBSums, PartialSums]:
        if centers is None:
            return accumulate_splits(block, into, None, self.n_multiprocessors)[:2]
        # Two launches, since a thread has too few registers for both kinds of sum.
        oob_sums, status, _ = accumulate_splits(block, None, None, self.n_multiprocessors)
        squares = accumulate_splits(block, None, centers, self.n_multiprocessors)[0].sums
        oob_sums.sums = cupy.concatenate([oob_sums.sums, squares], axis=1)
        if into is not None:
            into.add(oob_sums)
        return into or oob_sums, status

    def combine_layers(self, layers: OOBSums, masks: Array) -> OOBSums:
        weights = cupy.asarray(masks.astype(np.float64))
        sums = weights @ layers.sums.reshape(masks.shape[1], -1)
        counts = weights @ layers.counts.astype(np.float64)
        return OOBSums(sums.reshape(len(masks), *layers.sums.shape[1:]), counts.astype(np.int32))

    def reduce_regression_metrics(
        self, oob_sums: OOBSums, y: Array, weights: Array | None, centers: Array | None = None
    ) -> PartialSums:
        return reduce_regression_metrics(oob_sums, y, weights, centers, self.n_multiprocessors)

    def reduce_classification_metrics(
        self, oob_sums: OOBSums, y: Array, weights: Array | None, n_classes: int, decision_threshold: float
    ) -> PartialSums:
        return reduce_classification_metrics(
            oob_sums, y, weights, n_classes, decision_threshold, self.n_multiprocessors
        )

    def sum_staged_losses(
        self, block: Block, staged_loss: StagedLoss, into: OOBSums | None = None
    ) -> tuple[OOBSums, Array]:
        return sum_staged_losses(block, staged_loss, into, self.n_multiprocessors)

    def mask_groups(self, inbag: Array, is_tree_major: bool, groups: Array, n_groups: int) -> Array:
        n_trees = inbag.shape[1]
        is_drawn = cupy.zeros((n_groups, n_trees), np.uint8, order="F" if is_tree_major else "C")
        n_blocks = self.count_workers(inbag.size) // BLOCK_SIZE
        launch(
            mark_groups,
            n_blocks,
            inbag.T if is_tree_major else inbag,
            groups,
            bool(is_tree_major),
            is_drawn,
            IS_MASKED=False,
        )
        return is_drawn.T.take(groups, axis=1).T if is_tree_major else is_drawn.take(groups, axis=0)

    def average_subsets(self, values: Array, masks: Array, scales: Array, means: Array) -> None:
        average_subsets(values, masks, scales, means)

    def select_order_statistic(self, values: Array, shifts: Array, ranks: Array, weights: Array) -> Array:
        return select_order_statistic(values, shifts, ranks, weights)


get_backend = cache(CudaBackend)


def get_current_backend() -> CudaBackend:
    return get_backend(get_current_device_id())


def list_backends() -> list[Backend]:
    return [get_backend(device_id) for device_id in range(get_device_count())]
