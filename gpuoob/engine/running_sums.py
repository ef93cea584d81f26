"""The OOB sums after each tree, for curves of metrics that no per-output loss describes."""

from collections.abc import Callable

import numpy as np

from ..backends import Backend
from ..core.block import Block
from ..core.sums import OOBSums
from ..core.types import Array
from ..sources.base import BlockReducer
from ..utils.ranges import split_range
from .reducers import SumReducer, make_zero_sums


class RunningSumReducer(BlockReducer[tuple[OOBSums, list[Array]]]):
    """Applies `function` to the sums after each of `trees`, which have a leading axis of consecutive trees.

    Unless `is_cumulative`, they are the sums of each tree alone. `function` must be picklable.
    """

    def __init__(
        self, backend: Backend, function: Callable[[OOBSums], Array], trees: slice, *, is_cumulative: bool
    ) -> None:
        self._backend = backend
        self._function = function
        self._trees = trees
        self._is_cumulative = is_cumulative
        self._checksum = SumReducer(backend)
        self._running: OOBSums | None = None
        self._results: list[Array] = []

    def update(self, block: Block) -> None:
        self._checksum.update(block)
        n_columns = block.prediction_format.n_columns
        start = 0 if self._is_cumulative else max(self._trees.start - block.first_tree, 0)
        stop = min(self._trees.stop - block.first_tree, block.n_trees)
        scratch_bytes = min(self._backend.tile_sizes.scratch_bytes, block.memory_bytes // 4)
        if start >= stop:
            return
        for trees in split_range(stop - start, scratch_bytes // (8 * block.n_cases * n_columns)):
            part = block.select_trees(start + trees.start, start + trees.stop)
            oob_sums = self._sum_trees(part.gather_leaf_values())
            n_skipped = max(self._trees.start - part.first_tree, 0)
            if n_skipped < part.n_trees:
                self._results.append(self._function(oob_sums.select(slice(n_skipped, None))))

    def _sum_trees(self, block: Block) -> OOBSums:
        xp = self._backend.xp
        is_oob = block.get_oob_mask().T
        sums = xp.where(is_oob[:, :, None], block.predictions.swapaxes(0, 1), 0).astype(np.float64, order="C")
        counts = is_oob.astype(np.int32, order="C")
        if not self._is_cumulative:
            return OOBSums(sums, counts)
        previous = self._running or make_zero_sums(self._backend, *sums.shape[1:])
        sums[0] += previous.sums
        counts[0] += previous.counts
        oob_sums = OOBSums(xp.cumsum(sums, axis=0), xp.cumsum(counts, axis=0, dtype=np.int32))
        self._running = OOBSums(oob_sums.sums[-1], oob_sums.counts[-1])
        return oob_sums

    def finalize(self) -> tuple[OOBSums, list[Array]]:
        return self._checksum.finalize().oob_sums, self._results
