"""The CPU's operations on fitted trees. Numba is imported at the first launch."""

__lazy_modules__ = [
    "gpuoob.backends.cpu.compiler",
    "gpuoob.backends.cpu.forest_intrinsics",
    "gpuoob.backends.cpu.kernels",
    "gpuoob.backends.cpu.leaf_bitsets",
    "gpuoob.backends.cpu.trees",
]

from collections.abc import Sequence

import numpy as np

from ...core.ensemble import BaseLearner
from ...core.inbag import InbagProvider, SeededBootstrap
from ...core.prediction_format import PredictionFormat
from ...core.tree import Tree
from ...core.types import Array
from ...utils.ranges import ceil_div, get_even_size, split_range
from ...utils.threads import parallel_map
from ..forest import ForestOperations
from ..forest_types import Features, PackedTrees, Workspace
from ..scalar.mersenne import STATE_SIZE, get_rejection_mask
from ..scalar.splits import MAX_PREFETCHED_FEATURES
from ..specialize import Constants
from .compiler import launch
from .forest_intrinsics import FOREST_PRIMITIVES
from .kernels import bootstrap, traversal
from .leaf_bitsets import count_leaf_cases
from .trees import apply_records, pack_trees, read_roots
from .workers import count_workers

CONVERSION_CHUNK_SIZE = 1 << 18
MIN_THREADED_BAG_SIZE = 20_000  # below this the time goes to Python, for which threads would only contend
MIN_TILE_BYTES = 256 << 10
MIN_TILE_ROWS = 256
MAX_TILE_ROWS = 1 << 17
OPERATIONS_PER_DRAW = 8
OPERATIONS_PER_LEVEL = 4


def convert_features(values: Array, destination: Array) -> None:
    """Round `values` into a float32 array, on several threads."""
    row_ranges = split_range(len(values), CONVERSION_CHUNK_SIZE // values.shape[1])
    parallel_map(lambda rows: np.copyto(destination[rows], values[rows], casting="unsafe"), row_ranges)


def fill_inbag(provider: InbagProvider, estimator_indices: Sequence[int], inbag: Array) -> None:
    n_threads = None if inbag.shape[1] >= MIN_THREADED_BAG_SIZE else 1
    parallel_map(lambda index: provider(estimator_indices[index], inbag[index]), range(len(inbag)), n_threads)


def _is_readable_in_place(values: Array) -> bool:
    dtype = values.dtype
    return dtype.isnative and values.flags.aligned and (dtype.kind in "iu" or dtype in (np.float32, np.float64))


class CpuForestOperations(ForestOperations):
    forest_batch_bytes = 16 << 20  # a batch stays in the last-level cache
    forest_memory_factor = 1.2
    max_bitset_leaves = 1024

    def _get_forest_primitives(self) -> Constants:
        return FOREST_PRIMITIVES

    def _count_tree_parts(self, n_items: int) -> int:
        return 1

    def _get_permutation_tile_rows(self, n_features: int) -> int:
        return min(max(16, 65536 // n_features), 256)

    def load_features(self, values: Array, csr_arrays: tuple[Array, Array] | None, memory_bytes: int) -> Features:
        loaded = self._backend.asarray(values)
        is_float32 = loaded.dtype == np.float32 and loaded.flags.c_contiguous and loaded.flags.aligned
        if not is_float32 and (4 * loaded.size <= memory_bytes or not _is_readable_in_place(loaded)):
            converted = np.empty(loaded.shape, np.float32)
            convert_features(loaded, converted)
            loaded = converted
        is_sparse = csr_arrays is not None
        is_shared = not is_sparse and isinstance(values, np.ndarray) and np.may_share_memory(loaded, values)
        loaded = loaded.view()
        loaded.flags.writeable = False  # so that read-only input needs no other compilation
        # Ruling out NaN shortens every traversal step, which outweighs a scan of X unless X is wide.
        may_have_missing = loaded.shape[1] > MAX_PREFETCHED_FEATURES or bool(np.isnan(loaded.min(initial=0)))
        indices, row_starts = csr_arrays or (np.empty(0, np.int32),) * 2
        host_copy_bytes = 0 if is_shared else loaded.nbytes
        return Features(loaded.shape, loaded, indices, row_starts, is_sparse, may_have_missing, host_copy_bytes)

    def pack_trees(
        self,
        learners: Sequence[BaseLearner],
        features: Features,
        prediction_format: PredictionFormat,
        workspace: Workspace | None = None,
        with_sizes: bool = False,
    ) -> PackedTrees:
        return pack_trees(learners, features, prediction_format, with_sizes, (workspace or Workspace()).get_array)

    def read_roots(self, learners: Sequence[BaseLearner], n_features: int, n_columns: int) -> tuple[Array, Array]:
        """Return each root's stored sample count and weight (n_trees, 2), and its value (n_trees, n_columns)."""
        return read_roots(learners, n_features, n_columns)

    def apply_records(self, learners: Sequence[BaseLearner], features: Features, n_columns: int) -> tuple[Array, Array]:
        """Return the leaf node indices (n_trees, n_rows) and values (n_trees, n_rows, n_columns) without packing."""
        return apply_records(learners, features, n_columns)

    def count_leaf_cases(self, X: Array, trees: Sequence[Tree], bags: Array) -> Array | None:
        """Return the number of in-bag cases in the leaves of each tree in turn, or None with too many thresholds.

        The thresholds and dense float32 `X` are integers, or NaN in X. `bags` has a row of little-endian bits per tree.
        """
        return count_leaf_cases(X, trees, bags)

    def count_inbag(
        self,
        provider: InbagProvider,
        estimator_indices: Sequence[int],
        n_cases: int,
        workspace: Workspace | None = None,
    ) -> Array:
        inbag = (workspace or Workspace()).get_array("inbag", (len(estimator_indices), n_cases), np.int32)
        if not isinstance(provider, SeededBootstrap):
            fill_inbag(provider, estimator_indices, inbag)
            return inbag
        seeds = np.array([provider.seeds[index] for index in estimator_indices], np.uint32)
        n_draws = int(provider.n_draws)
        n_workers = count_workers(len(seeds), OPERATIONS_PER_DRAW * (n_draws + STATE_SIZE))
        scratch = np.empty((2, n_workers, STATE_SIZE + 16), np.uint32)  # padded against false sharing
        launch(bootstrap.count_bootstrap_draws, n_workers, seeds, n_draws, get_rejection_mask(n_cases), *scratch, inbag)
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
        workspace = workspace or Workspace()
        n_trees = len(trees.roots)
        n_rows = rows.stop - rows.start
        leaves = workspace.get_array("leaves", (n_trees, n_rows), np.int32)
        # A tile of X fits the core's cache, unless reading a tree into that cache for each tile would cost more.
        tile_bytes = max(MIN_TILE_BYTES, 4 * trees.nodes.nbytes // n_trees)
        row_bytes = ceil_div(features.values.nbytes, features.shape[0])
        tile_rows = get_even_size(n_rows, min(max(tile_bytes // row_bytes, MIN_TILE_ROWS), MAX_TILE_ROWS))
        n_operations = OPERATIONS_PER_LEVEL * tile_rows * (trees.max_depth + 1)
        n_workers = count_workers(n_trees * ceil_div(n_rows, tile_rows), n_operations)
        launch(
            traversal.apply_trees,
            n_workers,
            *features.arrays,
            *trees.arrays,
            np.zeros((1, rows.stop), np.int32) if inbag is None else inbag,
            selects_inbag,
            rows.start,
            tile_rows,
            workspace.get_array("selections", (n_workers, tile_rows + traversal.PREFETCH_ROWS), np.uint32),
            np.empty((n_workers, traversal.SLOT_WORDS + 16), np.uint32),
            leaves,
            shared_constants={**FOREST_PRIMITIVES, **trees.constants},
        )
        return leaves
