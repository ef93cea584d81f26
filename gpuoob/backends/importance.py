"""The operations that measure the features of packed trees."""

import numpy as np

from ..core.types import Array
from ..utils.ranges import ceil_div
from .forest import ForestOperations
from .forest_types import CaseLoss, Divergences, Features, ImpurityTerms, PackedTrees, Permutations, Workspace
from .portable import impurity, oob_rows, permutation, permuted_leaves
from .scalar.columns import get_unrolled_columns

PERMUTATION_OPERATIONS_PER_CASE = 200


class ImportanceOperations(ForestOperations):
    def list_oob_rows(self, inbag: Array, weights: Array | None) -> tuple[Array, Array, Array]:
        """Return the `rows` and `oob_starts` of `Permutations`, and each tree's OOB weight. This synchronizes."""
        xp = self._backend.xp
        n_trees, n_cases = inbag.shape
        n_parts = self._count_tree_parts(n_cases)
        work = (n_trees * n_parts, 2 * n_cases // n_parts)
        counts = xp.zeros(n_trees * n_parts + 1, np.int64)
        weight_sums = xp.empty(n_trees * n_parts)
        arguments = (inbag, xp.empty(0) if weights is None else weights, n_parts, counts[1:], weight_sums)
        self._launch_items(oob_rows.count_oob_rows, *work, *arguments, IS_WEIGHTED=weights is not None)
        part_starts = xp.cumsum(counts)
        oob_starts = np.array(part_starts[::n_parts].tolist())
        rows = xp.empty(int(oob_starts[-1]), np.int32)
        self._launch_items(oob_rows.fill_oob_rows, *work, inbag, n_parts, part_starts, rows)
        return rows, oob_starts, weight_sums.reshape(n_trees, n_parts).sum(axis=1)

    def predict_permuted(
        self,
        features: Features,
        trees: PackedTrees,
        permutations: Permutations,
        oob_indices: Array,
        tree_indices: Array,
        group_indices: Array,
    ) -> Array:
        """Return (n_pairs, length): the first leaf value for each pair of a tree and its permuted group, or -1.

        `oob_indices` (n_trees, length) select among each tree's OOB cases. Every array is on this backend.
        """
        predictions = self._backend.xp.empty((len(tree_indices), oob_indices.shape[1]))
        self._backend.launch_portable(
            permuted_leaves.predict_permuted,
            self._backend.count_workers(predictions.size, PERMUTATION_OPERATIONS_PER_CASE),
            *(*features.arrays, *trees.arrays, trees.leaf_values, *permutations),
            *(oob_indices, tree_indices, group_indices, predictions),
            shared_constants={**self._get_forest_primitives(), **trees.constants},
        )
        return predictions

    def sum_permutation_losses(
        self,
        features: Features,
        trees: PackedTrees,
        permutations: Permutations,
        case_loss: CaseLoss,
        memory_bytes: int,
        workspace: Workspace,
        *,
        is_recorded: bool,
        records_equal_losses: bool,
    ) -> tuple[Array, Divergences]:
        """Return (n_trees, n_groups): the weighted increase in each tree's OOB loss when one group is permuted.

        Unless `is_recorded`, the divergences have only their `leaf_values` and `leaves`.
        """
        backend = self._backend
        xp = backend.xp
        n_trees = len(permutations.shifts)
        n_groups = permutations.shifts.shape[1] - 1
        n_oob = len(permutations.rows)
        n_columns = trees.leaf_values.shape[1]
        tile_rows = self._get_permutation_tile_rows(n_groups)
        max_case_divergences = min(n_groups, trees.max_depth + 1)
        max_divergences = tile_rows * max_case_divergences + 1
        worker_bytes = 4 * (permutation.N_SCRATCH_ROWS * max_divergences + (tile_rows + 2) * (n_groups + 3))
        max_parts = max(1, int(np.diff(permutations.oob_starts).max()) // (4 * tile_rows))
        n_operations = PERMUTATION_OPERATIONS_PER_CASE * n_oob // (n_trees * max_parts) + 1
        n_workers = backend.count_workers(n_trees * max_parts, n_operations, max(1, memory_bytes // worker_bytes))
        loss_increases = xp.zeros((n_trees, min(max_parts, ceil_div(n_workers, n_trees)), n_groups))
        divergences = Divergences(
            trees.leaf_values,
            xp.zeros((n_trees, features.shape[0]), np.int32),
            xp.empty((n_trees, features.shape[0] * is_recorded), np.int32),
            xp.zeros(n_oob * is_recorded, np.int32),
            workspace.get_array("divergences", (n_oob * is_recorded, max_case_divergences, 2), np.int32, xp),
        )
        backend.launch_portable(
            permutation.sum_loss_increases,
            n_workers,
            *features.arrays,
            *trees.arrays,
            trees.leaf_values.reshape(-1),
            n_columns,
            *map(backend.asarray, permutations),
            *case_loss.get_arguments(xp),
            tile_rows,
            xp.empty((n_workers, permutation.N_SCRATCH_ROWS, max_divergences), np.int32),
            xp.zeros((n_workers, tile_rows * (n_groups + 1)), np.int32),
            xp.empty((n_workers, tile_rows)),
            loss_increases,
            records_equal_losses,
            *divergences[1:],
            shared_constants={**self._get_forest_primitives(), **trees.constants, **case_loss.constants},
            N_COLUMNS=get_unrolled_columns(n_columns),
            HAS_GROUPS=not np.array_equal(permutations.feature_groups, np.arange(n_groups)),
        )
        return loss_increases.sum(axis=1), divergences

    def sum_impurity_decreases(
        self,
        trees: PackedTrees,
        leaves: Array,
        terms: ImpurityTerms,
        n_features: int,
        memory_bytes: int,
        workspace: Workspace,
    ) -> Array:
        """Return (n_trees, n_features): the OOB-corrected decreases in impurity, weighted by their nodes' draws.

        `leaves` are the OOB leaves. `trees` must have sizes, and are overwritten.
        """
        backend = self._backend
        xp = backend.xp
        n_trees, n_cases = leaves.shape
        n_leaves, n_columns = trees.leaf_values.shape
        n_nodes = len(trees.nodes) // 2
        n_totals = impurity.FIRST_SUM + n_columns
        totals = workspace.get_array("impurity_totals", (n_leaves, n_totals), np.int64, xp)
        totals.fill(0)
        n_parts = self._count_tree_parts(n_cases)
        arguments = (leaves, terms.case_terms, terms.first_columns, n_totals, n_parts, totals.ravel().view(np.uint64))
        self._launch_items(impurity.sum_oob_leaves, n_trees * n_parts, 8 * n_cases // n_parts, *arguments)
        n_parts = min(self._count_tree_parts(n_nodes // n_trees), max(1, memory_bytes // (8 * n_trees * n_features)))
        decreases = xp.zeros((n_trees, n_parts, n_features))
        levels = xp.zeros(n_nodes if n_parts > 1 else 0, np.int32)
        node_starts = backend.asarray(2 * (trees.first_leaves - 1) - np.arange(n_trees + 1))
        n_workers = backend.count_workers(n_trees * n_parts, 16 * n_nodes // (n_trees * n_parts))
        for level in range(1, trees.max_depth + 1 if n_parts > 1 else 2):
            backend.launch_portable(
                impurity.sum_impurity_decreases,
                n_workers,
                *(trees.nodes, node_starts, n_columns, trees.leaf_values, trees.leaf_sizes, totals, terms.scales),
                *(level, levels, decreases),
                shared_constants={**self._get_forest_primitives(), **trees.constants},
                N_COLUMNS=get_unrolled_columns(n_columns),
            )
        root_draws = trees.leaf_sizes[trees.nodes[2 * trees.roots], 1]
        return decreases.sum(axis=1) / root_draws[:, None]
