"""Concordance along the trees. Pairs span all the cases, so the risks of a range of trees are collected first."""

from collections.abc import Iterator
from functools import partial

from ...backends import Backend
from ...backends.portable.concordance import BYTES_PER_ELEMENT
from ...core.sums import OOBSums
from ...core.types import Array
from ...engine.context import EvaluationContext
from ...engine.reducers import concatenate_chunks
from ...engine.running_sums import RunningSumReducer
from ...utils.ranges import split_range
from .times import get_time_order

MAX_COLLECTED_BYTES = 1 << 29


def count_sequences_per_call(backend: Backend, length: int, memory_bytes: int) -> int:
    """Return how many sequences of `length` cases to score together."""
    max_elements = min(backend.tile_sizes.scratch_bytes // 16, memory_bytes // BYTES_PER_ELEMENT)
    return max(max_elements // max(length, 1), 1)


def _get_risks(oob_sums: OOBSums) -> Array:
    return oob_sums.sums[..., 0] / oob_sums.counts


def _make_reducer(backend: Backend, trees: slice, is_cumulative: bool, rows: slice) -> RunningSumReducer:
    return RunningSumReducer(backend, _get_risks, trees, is_cumulative=is_cumulative)


def iter_staged_risks(context: EvaluationContext, analysis: str, is_cumulative: bool) -> Iterator[Array]:
    """Yield (n_consecutive_trees, n_cases) risks in the order of time; NaN where a case has no OOB tree yet."""
    source = context.require_source(analysis)
    backend = context.backend
    memory_bytes = source.resources.memory_bytes
    order = get_time_order(context)
    for trees in split_range(source.n_trees, min(memory_bytes // 4, MAX_COLLECTED_BYTES) // (8 * source.n_cases)):
        ranges = context.reduce_source(analysis, partial(_make_reducer, backend, trees, is_cumulative))
        risks = concatenate_chunks(backend, (concatenate_chunks(backend, chunks) for chunks in ranges), axis=1)
        for batch in split_range(len(risks), count_sequences_per_call(backend, source.n_cases, memory_bytes // 2)):
            yield risks[batch].take(order.rows, axis=1)
