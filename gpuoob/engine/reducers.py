"""The reducer that every pass builds on: it accumulates the OOB sums."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from ..backends import Backend
from ..core.block import Block
from ..core.sums import InputStatus, OOBSums
from ..core.types import Array, PartialSums
from ..sources.base import BlockReducer, Source


class Accumulation(NamedTuple):
    """A pass that may still be running on the device."""

    oob_sums: OOBSums
    statuses: list[PartialSums]  # of `InputStatus`


def make_zero_sums(backend: Backend, *shape: int) -> OOBSums:
    """`shape` ends with the number of cases and the number of columns."""
    return OOBSums(backend.xp.zeros(shape), backend.xp.zeros(shape[:-1], np.int32))


def split_squares(oob_sums: OOBSums) -> tuple[OOBSums, Array]:
    """Return the sums and the squared deviations of a pass with centers, as views that are not contiguous."""
    n_columns = oob_sums.sums.shape[1] // 2
    return OOBSums(oob_sums.sums[:, :n_columns], oob_sums.counts), oob_sums.sums[:, n_columns:]


def concatenate_chunks(backend: Backend, chunks: Iterable[Array], axis: int = 0) -> Array:
    arrays = list(chunks)
    return arrays[0] if len(arrays) == 1 else backend.xp.concatenate(arrays, axis=axis)


def sum_statuses(statuses: list[Array]) -> InputStatus:
    """Add up statuses that `fetch_totals` returned."""
    return InputStatus(*(statuses[0] if len(statuses) == 1 else np.sum(statuses, axis=0)).tolist())


class SumReducer(BlockReducer[Accumulation]):
    """With `centers`, it also sums the squared deviations from them; see `split_squares`."""

    is_mergeable = True

    def __init__(self, backend: Backend, centers: Array | None = None) -> None:
        self.backend = backend
        self._centers = centers
        self._oob_sums: OOBSums | None = None
        self._statuses: list[PartialSums] = []

    def update(self, block: Block) -> None:
        self._oob_sums, status = self.backend.accumulate(block, self._oob_sums, self._centers)
        self._statuses.append(status)

    def merge(self, other: Self) -> None:
        self.finalize().oob_sums.add(other.finalize().oob_sums)
        self._statuses += other._statuses

    def finalize(self) -> Accumulation:
        assert self._oob_sums is not None  # every range has a block
        return Accumulation(self._oob_sums, self._statuses)


class ChecksumReducer(BlockReducer[tuple[OOBSums, None]]):
    """For a pass that only shows whether the inputs have changed."""

    is_mergeable = True

    def __init__(self, backend: Backend) -> None:
        self._reducer = SumReducer(backend)

    def update(self, block: Block) -> None:
        self._reducer.update(block)

    def merge(self, other: Self) -> None:
        self._reducer.merge(other._reducer)

    def finalize(self) -> tuple[OOBSums, None]:
        return self._reducer.finalize().oob_sums, None


def accumulate_source(source: Source, centers: Array | None = None) -> Accumulation:
    """Queue the first pass over a source. Nothing is validated until the statuses are fetched."""
    backend = source.resources.backend
    oob_sums = None
    statuses = []
    for rows, accumulation in source.reduce(
        lambda rows: SumReducer(backend, None if centers is None else centers[rows])
    ):
        statuses += accumulation.statuses
        if rows.stop - rows.start == source.n_cases:
            oob_sums = accumulation.oob_sums
            continue
        oob_sums = oob_sums or make_zero_sums(backend, source.n_cases, accumulation.oob_sums.sums.shape[1])
        oob_sums.sums[rows] = accumulation.oob_sums.sums
        oob_sums.counts[rows] = accumulation.oob_sums.counts
    assert oob_sums is not None  # a source has at least one case
    return Accumulation(oob_sums, statuses)
