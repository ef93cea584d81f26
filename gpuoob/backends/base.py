"""The operations that the rest of gpuoob may ask of a backend.

Operations are queued: only `fetch_totals`, `summarize_values`, `synchronize` and copies to the host wait for the
device. Every result repeats bit for bit on the same device, because no operation adds floats in an unspecified order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple

from ..core.block import Block
from ..core.sums import OOBSums, ValueSummary
from ..core.types import Array, PartialSums
from .importance import ImportanceOperations
from .specialize import Kernel


class TileSizes(NamedTuple):
    """Preferred sizes, in bytes."""

    view_bytes: int  # input that is read in place
    copy_bytes: int  # working memory for input that is converted or transferred
    scratch_bytes: int  # temporary arrays of one step of an array expression


class StagedLoss(NamedTuple):
    """What `sum_staged_losses` adds up after each tree."""

    loss: Callable[..., Any]  # a scalar function with the signature of those in `scalar.losses`
    y_true: Array  # float64, C-contiguous, (n_cases, n_outputs); one column of class indices for classification
    weights: Array | None  # float64, (n_cases,)
    decision_threshold: float
    n_classes: int  # if positive, there is a total per true class; else a total per output
    is_cumulative: bool  # score the mean of the trees so far, not each tree alone


class Backend(ImportanceOperations, ABC):
    """A device on which arrays reside and operations run."""

    name: str
    tile_sizes: TileSizes
    # Input up to this size is read so fast that a pass which may be discarded costs less than waiting for the device.
    max_speculative_bytes = 0

    @property
    @abstractmethod
    def xp(self) -> ModuleType:
        """The array module: NumPy or CuPy."""

    @abstractmethod
    def describe(self) -> str:
        """Return the hardware and the library versions, in one line."""

    @abstractmethod
    def device_context(self) -> AbstractContextManager[object]:
        """Direct new arrays and launches to this device, and silence NumPy's floating-point warnings."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def get_free_memory(self) -> int:
        """Return the bytes that may be allocated. The figure may be up to a second old, since every call reads it."""

    @abstractmethod
    def is_out_of_memory(self, error: BaseException) -> bool:
        """Return whether a retry with smaller tiles may avoid `error`."""

    @abstractmethod
    def asarray(self, array: Array) -> Array:
        """Return the array on this backend; it is copied only if it resides elsewhere."""

    @abstractmethod
    def transfer_tiles[Tag](self, tiles: Iterable[tuple[Tag, list[Array]]]) -> Iterator[tuple[Tag, list[Array]]]:
        """Bring each tile's arrays here, in their memory order. A tile is valid until the next is requested."""

    @abstractmethod
    def copy_contiguous(self, array: Array) -> Array:
        """Return a C-contiguous copy of an array of two or three axes that may be transposed."""

    @abstractmethod
    def copy_target(self, y: Array) -> Array:
        """Return a private C-contiguous copy of numeric `y` from any backend, in a dtype that the metrics read."""

    @abstractmethod
    def fetch_totals(self, *partial_sums: PartialSums) -> list[Array]:
        """Sum each array over its first axis, and return the host arrays after a single synchronization."""

    @abstractmethod
    def launch_portable(self, kernel: Kernel, n_workers: int, *arguments: Any, **constants: Any) -> None:
        """Run `kernel(worker_id, n_workers, *arguments)`, which takes its items from `get_worker_range`.

        Only `backends.portable` calls this. `n_workers` comes from `count_workers`.
        """

    @abstractmethod
    def count_workers(self, n_items: int, operations_per_item: int = 1, max_workers: int | None = None) -> int:
        """Return how many threads share `n_items` work items: from 1 to `max_workers`."""

    @abstractmethod
    def summarize_values(self, values: Array) -> ValueSummary:
        """Scan a non-empty array of any numeric dtype, with one synchronization."""

    @abstractmethod
    def accumulate(
        self, block: Block, into: OOBSums | None = None, centers: Array | None = None
    ) -> tuple[OOBSums, PartialSums]:
        """Add the OOB elements of a block to `into`, or to new sums. Return the sums and the `InputStatus`.

        A non-finite prediction makes its sum non-finite, and a label that is not a class adds to the count alone;
        neither needs to appear in the status. With `centers` (n_cases, n_columns), the sums have as many columns
        again, for the squared deviations from them; votes take no `centers`.
        """

    def accumulate_layers(self, block: Block, tree_bounds: list[int], layers: OOBSums) -> None:
        """Add each range of a block's trees to its own layer of C-contiguous sums, (n_ranges, n_cases, n_columns).

        `tree_bounds` increases strictly from 0 to the block's number of trees. The block is not validated.
        """
        for index, (start, stop) in enumerate(pairwise(tree_bounds)):
            self.accumulate(block.select_trees(start, stop), layers.select(index))

    @abstractmethod
    def combine_layers(self, layers: OOBSums, masks: Array) -> OOBSums:
        """Return a layer for each row of the host Boolean `masks` (n_unions, n_layers): the sum of those it selects.

        Each of `layers` is C-contiguous, but they may be any distance apart.
        """

    @abstractmethod
    def reduce_regression_metrics(
        self, oob_sums: OOBSums, y: Array, weights: Array | None, centers: Array | None = None
    ) -> PartialSums:
        """Return (n_workers, len(RegressionTotal), n_outputs). `y` is from `copy_target`; `centers` default to 0."""

    @abstractmethod
    def reduce_classification_metrics(
        self, oob_sums: OOBSums, y: Array, weights: Array | None, n_classes: int, decision_threshold: float
    ) -> PartialSums:
        """Return (n_workers, len(ClassTotal), n_classes). `y` is from `copy_target`, and is validated here."""

    @abstractmethod
    def sum_staged_losses(
        self, block: Block, staged_loss: StagedLoss, into: OOBSums | None = None
    ) -> tuple[OOBSums, Array]:
        """Accumulate a block tree by tree, starting from `into`, the sums of the earlier trees.

        Return the sums including this block, and a backend array (n_trees, n_totals, 2): after each tree, the weighted
        loss and the weight of the covered cases. The block is not validated, but invalid elements must be harmless.
        """

    @abstractmethod
    def mask_groups(self, inbag: Array, is_tree_major: bool, groups: Array, n_groups: int) -> Array:
        """Return uint8 (n_cases, n_trees) in the layout of a `Block.inbag`: 1 where the tree drew from the group."""

    @abstractmethod
    def average_subsets(self, values: Array, masks: Array, scales: Array, means: Array) -> None:
        """Fill `means` (n_rows, n_subsets) with each subset's sum of `values` (n_rows, n_trees), times its scale.

        Tree t is in subset i if bit `t % 64` of the int64 `masks[t // 64, i]` is set.
        """

    @abstractmethod
    def select_order_statistic(self, values: Array, shifts: Array, ranks: Array, weights: Array) -> Array:
        """Return, at [k, row], the smallest of `values[row] + shifts[k]` whose cumulative weight exceeds `ranks[k]`.

        With unit `weights` (n_columns,), that is the value of that zero-based rank. The arrays are float64 and
        C-contiguous.
        """
