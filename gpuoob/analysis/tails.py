"""Whether the losses are so heavy-tailed that the sample may lack the cases that decide their mean."""

import math
from collections.abc import Iterator

import numpy as np

from ..backends import CPU
from ..core.finding import Finding
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.metric import compute_losses

MAX_SHAPE = 0.5  # above this, a generalized Pareto distribution has no variance
MIN_TAIL_SIZE = 20  # with fewer, normal residuals would often exceed `MAX_SHAPE` by chance
N_GRID_POINTS = 40


def fit_pareto_shape(exceedances: Array) -> float:
    """Return Zhang and Stephens's (2009) generalized Pareto shape, for ascending positive values on the host."""
    exceedances = exceedances / exceedances[-1]
    first_quartile = exceedances[int(len(exceedances) / 4 + 0.5) - 1]
    thetas = 1 + (1 - np.sqrt(N_GRID_POINTS / (np.arange(N_GRID_POINTS) + 0.5))) / (3 * first_quartile)
    shapes = np.log1p(-thetas[:, None] * exceedances).mean(axis=1)
    log_likelihoods = len(exceedances) * (np.log(-thetas / shapes) - shapes - 1)
    posterior = np.nan_to_num(np.exp(log_likelihoods - np.nanmax(log_likelihoods)))
    return float(np.log1p(-np.average(thetas, weights=posterior) * exceedances).mean())


def detect_heavy_tail(context: EvaluationContext) -> Iterator[Finding]:
    metric = context.task.metrics[context.task.primary_metric]
    if metric.loss is None or metric.get_loss_range(context)[1] < math.inf:
        return
    xp = context.backend.xp
    aggregator = metric.make_aggregator(context)
    losses = aggregator.combine_outputs(compute_losses(context, metric.loss))[aggregator.case_weights > 0]
    tail_size = int(min(len(losses) / 5, 3 * math.sqrt(len(losses))))
    if tail_size < MIN_TAIL_SIZE:
        return
    cutoff_index = len(losses) - tail_size - 1
    tail = np.sort(CPU.asarray(xp.partition(losses, cutoff_index)[cutoff_index:]))
    exceedances = tail[tail > tail[0] * (1 + 1e-9)] - tail[0]  # losses within rounding error are ties
    if len(exceedances) < MIN_TAIL_SIZE // 2 or not (shape := fit_pareto_shape(exceedances)) > MAX_SHAPE:
        return
    yield Finding(
        "heavy_tailed_loss",
        f"A few cases dominate {metric.name}: the largest losses have a Pareto shape of {shape:.2f}, above "
        f"{MAX_SHAPE}. New cases may hold larger errors than any seen here, so the interval's upper bound may be too "
        "low. Use a metric that is less sensitive to outliers, or transform y.",
    )
