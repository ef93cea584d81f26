"""How much the predictions of each case's OOB trees vary."""

from typing import Self

from ..backends import Backend
from ..core.block import Block
from ..core.sums import OOBSums
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.reducers import SumReducer, concatenate_chunks, split_squares
from ..sources.base import BlockReducer


class VarianceReducer(BlockReducer[tuple[OOBSums, Array]]):
    """Sums of squared deviations of each case's OOB predictions from their mean."""

    is_mergeable = True

    def __init__(self, backend: Backend, means: Array) -> None:
        self._reducer = SumReducer(backend, centers=means)

    def update(self, block: Block) -> None:
        self._reducer.update(block)

    def merge(self, other: Self) -> None:
        self._reducer.merge(other._reducer)

    def finalize(self) -> tuple[OOBSums, Array]:
        oob_sums, squares = split_squares(self._reducer.finalize().oob_sums)
        return OOBSums(oob_sums.sums.copy(), oob_sums.counts), squares.copy()


def recenter_squares(backend: Backend, oob_sums: OOBSums, squares: Array, centers: Array | float) -> Array:
    """Convert sums of squared deviations from `centers` to sums of squared deviations from the OOB means."""
    counts = oob_sums.counts[:, None]
    deviations = oob_sums.sums - counts * centers
    return backend.xp.maximum(squares - deviations * deviations / backend.xp.maximum(counts, 1), 0)


def sum_squared_deviations(context: EvaluationContext, analysis: str) -> Array:
    """Return (n_cases, n_columns) sums of squared deviations of the OOB predictions; zero where there is none."""
    backend = context.backend
    if context.squared_deviations is not None:
        return context.squared_deviations
    if context.prediction_format.is_votes:
        return recenter_squares(backend, context.oob_sums, context.oob_sums.sums, 0.0)  # a vote equals its square
    means = context.compute_means()
    bytes_per_case = 48 * context.prediction_format.n_columns
    chunks = context.reduce_source(analysis, lambda rows: VarianceReducer(backend, means[rows]), bytes_per_case)
    return concatenate_chunks(backend, chunks)
