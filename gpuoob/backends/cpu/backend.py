"""The CPU's implementation of every operation. Numba is imported at the first launch."""

__lazy_modules__ = [
    "gpuoob.backends.cpu.accumulate",
    "gpuoob.backends.cpu.compiler",
    "gpuoob.backends.cpu.groups",
    "gpuoob.backends.cpu.layers",
    "gpuoob.backends.cpu.reductions",
    "gpuoob.backends.cpu.selection",
    "gpuoob.backends.cpu.staged",
    "gpuoob.utils.memory",
    "importlib.metadata",
    "platform",
]

import platform
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from importlib.metadata import version
from itertools import product
from types import ModuleType
from typing import Any

import numpy as np

from ...core.block import MAX_UNROLLED_COLUMNS, Block
from ...core.sums import OOBSums, ValueSummary
from ...core.types import Array, PartialSums
from ...utils.memory import get_free_host_memory
from ...utils.ranges import split_range
from ...utils.threads import get_thread_count, parallel_map
from ..base import Backend, StagedLoss, TileSizes
from ..specialize import Kernel
from .accumulate import accumulate_block
from .compiler import launch
from .forest import CpuForestOperations
from .groups import mask_groups
from .layers import accumulate_case_major_layers, sum_layers
from .reductions import reduce_classification_metrics, reduce_regression_metrics, summarize_values
from .selection import average_subsets, select_order_statistic
from .staged import sum_staged_losses
from .workers import count_workers

COPY_TILE_SIDE = 512  # keeps a transposition within the cache


class CpuBackend(CpuForestOperations, Backend):
    name = "numpy"
    tile_sizes = TileSizes(view_bytes=1 << 30, copy_bytes=128 << 20, scratch_bytes=4 << 20)

    def __reduce__(self) -> str:
        return "CPU"

    @property
    def xp(self) -> ModuleType:
        return np

    def describe(self) -> str:
        versions = f"NumPy {np.__version__}, Numba {version('numba')}"
        return f"{_get_processor_name()}, {get_thread_count()} threads; {versions}"

    def device_context(self) -> AbstractContextManager[object]:
        # An uncovered case gets its NaN from 0/0, about which CuPy is silent too.
        return np.errstate(divide="ignore", invalid="ignore", over="ignore")

    def synchronize(self) -> None:
        """Do nothing: a kernel has finished when its launch returns."""

    def get_free_memory(self) -> int:
        return get_free_host_memory()

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError)

    def asarray(self, array: Array) -> Array:
        device_array: Any = array
        return device_array.get(order="A") if hasattr(array, "__cuda_array_interface__") else np.asarray(array)

    def transfer_tiles[Tag](self, tiles: Iterable[tuple[Tag, list[Array]]]) -> Iterator[tuple[Tag, list[Array]]]:
        for tag, arrays in tiles:
            yield tag, [self.asarray(array) for array in arrays]

    def copy_contiguous(self, array: Array) -> Array:
        copy = np.empty(array.shape, array.dtype)
        if array.size > 0:
            tiles = product(*(split_range(length, COPY_TILE_SIDE) for length in array.shape[:2]))
            parallel_map(lambda tile: np.copyto(copy[tile], array[tile]), tiles, count_workers(array.size))
        return copy

    def copy_target(self, y: Array) -> Array:
        return self.asarray(y).astype(np.float64, order="C")

    def fetch_totals(self, *partial_sums: PartialSums) -> list[Array]:
        return [array[0] if len(array) == 1 else array.sum(axis=0) for array in partial_sums]

    def launch_portable(self, kernel: Kernel, n_workers: int, *arguments: Any, **constants: Any) -> None:
        launch(kernel, n_workers, *arguments, **constants)

    def count_workers(self, n_items: int, operations_per_item: int = 1, max_workers: int | None = None) -> int:
        return count_workers(n_items, operations_per_item, max_workers)

    def summarize_values(self, values: Array) -> ValueSummary:
        return summarize_values(values)

    def accumulate(
        self, block: Block, into: OOBSums | None = None, centers: Array | None = None
    ) -> tuple[OOBSums, PartialSums]:
        return accumulate_block(block, into, centers)

    def accumulate_layers(self, block: Block, tree_bounds: list[int], layers: OOBSums) -> None:
        if block.is_tree_major or block.prediction_format.n_columns > MAX_UNROLLED_COLUMNS:
            super().accumulate_layers(block, tree_bounds, layers)
        else:
            accumulate_case_major_layers(block, tree_bounds, layers)

    def combine_layers(self, layers: OOBSums, masks: Array) -> OOBSums:
        return OOBSums(sum_layers(layers.sums, masks), sum_layers(layers.counts, masks))

    def reduce_regression_metrics(
        self, oob_sums: OOBSums, y: Array, weights: Array | None, centers: Array | None = None
    ) -> PartialSums:
        return reduce_regression_metrics(oob_sums, y, weights, centers)

    def reduce_classification_metrics(
        self, oob_sums: OOBSums, y: Array, weights: Array | None, n_classes: int, decision_threshold: float
    ) -> PartialSums:
        return reduce_classification_metrics(oob_sums, y, weights, n_classes, decision_threshold)

    def sum_staged_losses(
        self, block: Block, staged_loss: StagedLoss, into: OOBSums | None = None
    ) -> tuple[OOBSums, Array]:
        return sum_staged_losses(block, staged_loss, into)

    def mask_groups(self, inbag: Array, is_tree_major: bool, groups: Array, n_groups: int) -> Array:
        return mask_groups(inbag, is_tree_major, groups, n_groups)

    def average_subsets(self, values: Array, masks: Array, scales: Array, means: Array) -> None:
        average_subsets(values, masks, scales, means)

    def select_order_statistic(self, values: Array, shifts: Array, ranks: Array, weights: Array) -> Array:
        return select_order_statistic(values, shifts, ranks, weights)


def _get_processor_name() -> str:
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


CPU = CpuBackend()
