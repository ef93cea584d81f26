"""Results along the trees: the error curve, each tree's error, and selected cases' running predictions."""

from functools import reduce

import numpy as np

from ..backends import CPU, Backend
from ..backends.base import StagedLoss
from ..backends.portable.cases import accumulate_running_means
from ..core.block import Block
from ..core.sums import OOBSums
from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.reducers import concatenate_chunks
from ..sources.base import BlockReducer, SourceView
from ..validation.rows import check_rows


class StagedLossReducer(BlockReducer[tuple[OOBSums, Array]]):
    """Sums of losses and of weights after every tree: (n_trees, n_totals, 2), on the host."""

    def __init__(self, backend: Backend, staged_loss: StagedLoss) -> None:
        self._backend = backend
        self._staged_loss = staged_loss
        self._oob_sums: OOBSums | None = None
        self._totals: list[Array] = []

    def update(self, block: Block) -> None:
        self._oob_sums, totals = self._backend.sum_staged_losses(block, self._staged_loss, self._oob_sums)
        self._totals.append(totals)

    def finalize(self) -> tuple[OOBSums, Array]:
        assert self._oob_sums is not None  # every range has a block
        return self._oob_sums, CPU.asarray(concatenate_chunks(self._backend, self._totals))


@cache_in_context
def compute_curve(context: EvaluationContext, name: str | None, is_cumulative: bool) -> Array:
    """Return a metric after trees 1..t, or for each tree alone; NaN where no case is covered."""
    analysis = "curve" if is_cumulative else "tree_errors"
    context = context.get_view(SourceView.RUNNING if is_cumulative else SourceView.SINGLE)
    task = context.task
    target = context.target
    per_class_metric = task.per_class_curves.get(name) if isinstance(name, str) else None
    metric = task.find_metric(
        context,
        per_class_metric or name,
        analysis,
        lambda metric: metric.supports_curve,
        must_be_defined=False,
        accepts_statistic=True,
    )
    if metric.statistic is not None:
        return metric.statistic.compute_curve(context, analysis, is_cumulative)
    n_classes = target.n_classes if per_class_metric or metric.is_class_balanced else 0

    def make_reducer(rows: slice) -> StagedLossReducer:
        staged_loss = StagedLoss(
            loss=metric.require_loss().function,
            y_true=target.y_true[rows],
            weights=None if target.weights is None else target.weights[rows],
            decision_threshold=context.decision_threshold,
            n_classes=n_classes,
            is_cumulative=is_cumulative,
        )
        return StagedLossReducer(context.backend, staged_loss)

    totals = reduce(np.add, context.reduce_source(analysis, make_reducer))
    values = metric.aggregator.to_value(metric, totals[:, :, 0] / totals[:, :, 1])
    if per_class_metric:
        return values
    if n_classes:
        values = values[:, [n_cases > 0 for _, n_cases in task.get_class_coverage(context).values()]]
    return values.mean(axis=1)


class ContributionReducer(BlockReducer[list[OOBSums]]):
    """What each tree adds to the sums of some cases: per block, (n_rows, n_trees, n_columns) and (n_rows, n_trees)."""

    def __init__(self, backend: Backend, rows: Array) -> None:
        self._backend = backend
        self._rows = rows
        self._contributions: list[OOBSums] = []

    def update(self, block: Block) -> None:
        if not len(self._rows):
            return
        xp = self._backend.xp
        rows = self._backend.asarray(self._rows)
        inbag = xp.ascontiguousarray(block.inbag[rows])
        # Each element is accumulated as a case with one tree.
        elements = Block(
            block.prediction_format,
            first_tree=0,
            inbag=inbag.reshape(-1, 1),
            predictions=xp.ascontiguousarray(block.predictions[rows]).reshape(inbag.size, 1, -1),
            is_tree_major=True,
            is_masked=block.is_masked,
            memory_bytes=block.memory_bytes,
            leaf_values=block.leaf_values,
        )
        oob_sums, _ = self._backend.accumulate(elements)
        self._contributions.append(
            OOBSums(oob_sums.sums.reshape(*inbag.shape, -1), oob_sums.counts.reshape(inbag.shape))
        )

    def finalize(self) -> list[OOBSums]:
        return self._contributions


def _concatenate_sums(backend: Backend, chunks: list[OOBSums], axis: int) -> OOBSums:
    return OOBSums(
        concatenate_chunks(backend, (chunk.sums for chunk in chunks), axis),
        concatenate_chunks(backend, (chunk.counts for chunk in chunks), axis),
    )


def compute_running_predictions(context: EvaluationContext, rows: ArrayLike) -> Array:
    """Return (n_rows, n_trees, n_columns)."""
    context = context.get_view(SourceView.RUNNING)
    source = context.require_source("running_predictions")
    backend = context.backend
    requested_rows = check_rows(rows, source.n_cases)
    if isinstance(requested_rows, slice):
        requested_rows = np.arange(*requested_rows.indices(source.n_cases))
    unique_rows, inverse = np.unique(requested_rows, return_inverse=True)

    def make_reducer(rows: slice) -> ContributionReducer:
        start, stop = np.searchsorted(unique_rows, [rows.start, rows.stop])
        return ContributionReducer(backend, unique_rows[start:stop] - rows.start)

    ranges = [_concatenate_sums(backend, blocks, axis=1) for _, blocks in source.reduce(make_reducer) if blocks]
    means, totals = accumulate_running_means(backend, _concatenate_sums(backend, ranges, axis=0))
    context.check_inputs_unchanged(totals, backend.asarray(unique_rows))
    return means if np.array_equal(unique_rows, requested_rows) else means[backend.asarray(inverse)]
