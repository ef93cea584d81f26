"""Parts of the per-case table that several tasks share."""

from collections.abc import Iterable

import numpy as np

from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.metric import compute_metric_losses


def split_columns(name: str, matrix: Array, suffixes: Iterable[object] | None) -> dict[str, Array]:
    """Name the columns of (n_cases, n_columns) `name_suffix`; without `suffixes`, there is one, named `name`."""
    if suffixes is None:
        return {name: matrix[:, 0]}
    return {f"{name}_{suffix}": matrix[:, column] for column, suffix in enumerate(suffixes)}


def compute_primary_losses(context: EvaluationContext) -> Array:
    """Return each case's loss under the primary metric, averaged over the outputs; NaN where no tree is OOB."""
    metric = context.task.metrics[context.task.primary_metric]
    losses = compute_metric_losses(context, metric, context.get_case_weights()).mean(axis=1)
    return context.backend.xp.where(context.oob_sums.counts > 0, losses, np.nan)


def select_true_class(context: EvaluationContext, matrix: Array, class_indices: Array) -> Array:
    """Return each case's entry of (n_cases, n_classes) for its class. A single column serves both of two classes."""
    if matrix.shape[1] == 1:
        return matrix[:, 0]
    return matrix.ravel()[context.backend.xp.arange(0, matrix.size, matrix.shape[1]) + class_indices]


def score_votes(context: EvaluationContext, vote_fractions: Array, class_indices: Array) -> tuple[Array, Array]:
    """Return the margins and data values of one output. A single column of `vote_fractions` is the second class's."""
    xp = context.backend.xp
    data_values = select_true_class(context, vote_fractions, class_indices)
    n_columns = vote_fractions.shape[1]
    if n_columns == 1:
        data_values = xp.where(class_indices == 1, data_values, 1 - data_values)
    if n_columns <= 2:
        return 2 * data_values - 1, data_values
    other_fractions = xp.where(
        class_indices == xp.arange(n_columns)[:, None], 0, xp.ascontiguousarray(vote_fractions.T)
    )
    return data_values - other_fractions.max(axis=0), data_values
