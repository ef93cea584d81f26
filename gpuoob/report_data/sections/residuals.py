"""Residuals against predictions, for the first outputs."""

import math
from collections.abc import Iterator
from functools import partial
from numbers import Integral

import numpy as np

from ...analysis.interval import Interval
from ...backends import CPU
from ...core.types import Array
from ...engine.context import EvaluationContext, cache_in_context
from ...errors import InputError
from ...report.data import Figure, Section
from ...report.figures.residuals import draw_residual_histogram, draw_residual_points
from ...tasks.regression import Regression

ORDER = 50
TASK = Regression
MAX_OUTPUTS = 4
MAX_POINTS = 1000  # more cases are binned on the backend, so that outliers still show
HISTOGRAM_SHAPE = (48, 72)


def _assign_bins(values: Array, n_bins: int) -> tuple[Array, tuple[float, float]]:
    """Return each value's bin index, and the bounds of all the bins."""
    minimum = float(values.min())
    maximum = float(values.max())
    margin = max((maximum - minimum) / 50, 1e-9 * abs(maximum)) or 0.5  # separates outliers from the frame
    low = minimum - margin
    high = maximum + margin
    return ((values - low) / (high - low) * n_bins).astype(np.int64).clip(0, n_bins - 1), (low, high)


@cache_in_context
def make_residuals_figure(context: EvaluationContext, output: int) -> Figure:
    n_outputs = context.target.n_outputs
    if not isinstance(output, Integral) or not 0 <= output < n_outputs:
        raise InputError(f"output must be an integer from 0 to {n_outputs - 1}, got {output!r}.")
    is_scored = context.get_case_weights() > 0
    predictions = (context.oob_sums.sums[:, int(output)] / context.oob_sums.counts)[is_scored]
    residuals = context.target.y_true[:, int(output)][is_scored] - predictions
    x_label = "OOB prediction" + (f" of output {output}" if n_outputs > 1 else "")
    if len(residuals) <= MAX_POINTS:
        points = {"predictions": CPU.asarray(predictions), "residuals": CPU.asarray(residuals)}
        return Figure(partial(draw_residual_points, **points, x_label=x_label))
    rows, y_bounds = _assign_bins(residuals, HISTOGRAM_SHAPE[0])
    columns, x_bounds = _assign_bins(predictions, HISTOGRAM_SHAPE[1])
    flat_counts = context.backend.xp.bincount(rows * HISTOGRAM_SHAPE[1] + columns, minlength=math.prod(HISTOGRAM_SHAPE))
    counts = CPU.asarray(flat_counts).reshape(HISTOGRAM_SHAPE)
    return Figure(partial(draw_residual_histogram, counts=counts, extent=(*x_bounds, *y_bounds), x_label=x_label))


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    n_outputs = context.target.n_outputs
    note = "A slope or a bend shows bias; a changing spread shows that the error depends on the prediction."
    if context.target.weights is not None:
        note += " Cases with a positive weight are drawn alike."
    for output in range(min(n_outputs, MAX_OUTPUTS)):
        title = "Residuals" if n_outputs == 1 else f"Residuals of output {output} ({n_outputs:,} outputs)"
        yield Section(title, figures=[make_residuals_figure(context, output)], note=note)
