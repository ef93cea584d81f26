"""The per-case table: how each case's OOB trees vary and vote, and the cases that they fit worst."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from ..backends import CPU, Backend
from ..core.block import Block
from ..core.prediction_format import PredictionKind
from ..core.sums import OOBSums, TreeStatistics
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.reducers import SumReducer, concatenate_chunks
from ..engine.subset import select_cases
from ..sources.base import BlockReducer, SourceView
from ..utils.ranges import split_range
from .tree_variance import VarianceReducer, recenter_squares, sum_squared_deviations

ANALYSIS = "The per-case table"
MAX_SUSPECT_CASES = 10
SCRATCH_BYTES_PER_VALUE = 64


def _convert_to_votes(backend: Backend, y_proba: Array, column_bounds: list[int]) -> Array:
    """Return Boolean indicators of each output's most probable class. Ties are assigned to the first."""
    votes = y_proba > 0.5
    for start, stop in pairwise(column_bounds):
        if stop - start > 1:
            top_columns = y_proba[..., start:stop].argmax(axis=-1)
            votes[..., start:stop] = top_columns[..., None] == backend.xp.arange(stop - start)
    return votes


class VoteReducer(BlockReducer[tuple[OOBSums, tuple[Array, Array]]]):
    """The squared deviations and the hard votes of trees that predict probabilities, in one pass."""

    is_mergeable = True

    def __init__(self, backend: Backend, means: Array, column_bounds: list[int]) -> None:
        self._backend = backend
        self._column_bounds = column_bounds
        self._variances = VarianceReducer(backend, means)
        self._votes = SumReducer(backend)

    def update(self, block: Block) -> None:
        self._variances.update(block)
        if block.leaf_values is not None:
            votes = _convert_to_votes(self._backend, block.leaf_values, self._column_bounds).astype(np.float64)
            votes[0] = 0  # the row of in-bag elements
            self._votes.update(replace(block, leaf_values=votes))
        elif block.prediction_format.kind == PredictionKind.PROBABILITIES:
            hard_format = block.prediction_format._replace(kind=PredictionKind.HARD)
            self._votes.update(replace(block, prediction_format=hard_format))
        else:  # several outputs, which the kernels read as numbers
            scratch_bytes = min(block.memory_bytes, self._backend.tile_sizes.copy_bytes)
            for trees in split_range(block.n_trees, scratch_bytes // (16 * block.predictions[:, 0].size)):
                self._update_outputs(block.select_trees(trees.start, trees.stop))

    def _update_outputs(self, block: Block) -> None:
        axes = (1, 0, 2) if block.is_tree_major else (0, 1, 2)
        votes = _convert_to_votes(self._backend, block.predictions.transpose(axes), self._column_bounds)
        self._votes.update(replace(block, predictions=votes.astype(np.float32, order="C").transpose(axes)))

    def merge(self, other: Self) -> None:
        self._variances.merge(other._variances)
        self._votes.merge(other._votes)

    def finalize(self) -> tuple[OOBSums, tuple[Array, Array]]:
        oob_sums, squared_deviations = self._variances.finalize()
        return oob_sums, (squared_deviations, self._votes.finalize().oob_sums.sums)


@cache_in_context
def _sum_deviations_and_votes(context: EvaluationContext) -> tuple[Array | None, Array | None]:
    backend = context.backend
    if context.source is None:
        return context.squared_deviations, None
    column_bounds = context.task.get_vote_bounds(context)
    if column_bounds is None:
        return sum_squared_deviations(context, ANALYSIS), None
    means = context.compute_means()
    bytes_per_case = 64 * context.prediction_format.n_columns
    chunks = context.reduce_source(
        ANALYSIS, lambda rows: VoteReducer(backend, means[rows], column_bounds), bytes_per_case
    )
    squared_deviations, votes = (concatenate_chunks(backend, arrays) for arrays in zip(*chunks, strict=True))
    return squared_deviations, votes


def _compute_tree_statistics(context: EvaluationContext, rows: slice) -> TreeStatistics:
    xp = context.backend.xp
    context = context.get_view(SourceView.SINGLE)
    oob_sums = context.oob_sums.select(rows)
    if context.n_trees is None:
        squared_deviations, votes = None, None
    elif context.prediction_format.is_votes:  # a vote equals its square
        squared_deviations, votes = recenter_squares(context.backend, oob_sums, oob_sums.sums, 0.0), oob_sums.sums
    else:
        squared_deviations, votes = (
            each if each is None else each[rows] for each in _sum_deviations_and_votes(context)
        )
    if squared_deviations is None:
        return TreeStatistics(None, None, None)
    counts = xp.where(oob_sums.counts > 0, oob_sums.counts, np.nan)[:, None]
    variances = squared_deviations / counts
    standard_errors = xp.sqrt(variances / xp.where(counts > 1, counts - 1, np.nan))
    return TreeStatistics(variances, standard_errors, None if votes is None else votes / counts)


def _make_columns(context: EvaluationContext, statistics: TreeStatistics) -> dict[str, Array]:
    columns = {} if context.n_trees is None else {"oob_trees": context.oob_sums.counts}
    return columns | context.task.make_case_columns(context, statistics)


def build_case_columns(context: EvaluationContext) -> dict[str, Array]:
    """Return (n_cases,) host arrays, which callers must not modify. Predicted labels are masked arrays."""
    columns = _make_columns(context, _compute_tree_statistics(context, slice(None)))
    return {name: column if isinstance(column, np.ndarray) else CPU.asarray(column) for name, column in columns.items()}


def select_case_columns(context: EvaluationContext, names: Sequence[str]) -> dict[str, Array]:
    """Return those of `names` that exist, without masks. It takes no further memory per case and class."""
    backend = context.backend
    scratch_bytes = min(backend.tile_sizes.scratch_bytes, context.options.get_memory_bytes(backend))
    max_rows = scratch_bytes // (SCRATCH_BYTES_PER_VALUE * context.prediction_format.n_columns)
    chunks = []
    for rows in split_range(context.target.n_cases, max_rows):
        subset = select_cases(context, backend.xp.arange(rows.start, rows.stop))
        columns = _make_columns(subset, _compute_tree_statistics(context, rows))
        chunks.append({name: np.array(CPU.asarray(columns[name])) for name in names if name in columns})
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def find_suspect_cases(context: EvaluationContext, columns: dict[str, Array]) -> Array:
    """Return the indices of the cases whose y is most likely wrong, lowest data value first.

    A rare class has low values throughout, so each class contributes its lowest case before any contributes another.
    """
    data_values = columns["data_value"]
    is_candidate = (CPU.asarray(context.get_case_weights()) > 0) & (columns.get("margin", data_values) < 0)
    rows = np.flatnonzero(is_candidate)
    # Rounding keeps the order of ties the same on every backend. More trees are stronger evidence.
    rows = rows[np.lexsort((-columns["oob_trees"][rows], data_values[rows].astype(np.float32)))]
    if context.target.n_classes:
        class_indices = CPU.asarray(context.target.values)[rows, 0]
        order = np.argsort(class_indices, kind="stable")
        class_ranks = np.empty(len(rows), np.int64)
        class_ranks[order] = np.arange(len(rows)) - np.searchsorted(class_indices[order], class_indices[order])
        rows = rows[np.sort(np.argsort(class_ranks, kind="stable")[:MAX_SUSPECT_CASES])]
    return rows[:MAX_SUSPECT_CASES]
