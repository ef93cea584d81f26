"""Whether in-bag counts are inverted. A tree orders the cases that it was fitted on better than the others."""

import math

import numpy as np

from ...backends import CPU
from ...engine.context import EvaluationContext
from .concordance import score_sequences
from .times import sort_by_time

SAMPLE_SHAPE = (512, 16)
MIN_TREES = 5


def compute_inversion_statistic(context: EvaluationContext) -> float:
    """Return the paired t statistic of the trees' OOB concordance minus their in-bag concordance, on a sample.

    It is NaN if the in-bag predictions are placeholders, such as NaN or a constant.
    """
    sample = context.source.sample_elements(*SAMPLE_SHAPE) if context.source else None
    if sample is None:
        return math.nan
    rows, block = sample
    order = sort_by_time(CPU, CPU.asarray(context.target.y_true[rows]))
    is_oob = CPU.asarray(block.get_oob_mask())[order.rows].T
    risks = CPU.asarray(block.predictions)[order.rows, :, 0].T.astype(np.float64)
    inbag_ranges = np.max(risks, 1, where=~is_oob, initial=-np.inf) - np.min(risks, 1, where=~is_oob, initial=np.inf)
    is_usable = np.isfinite(risks).all(axis=1) & (inbag_ranges > 0)
    if is_usable.sum() < MIN_TREES:
        return math.nan
    weights = np.concatenate([is_oob[is_usable], ~is_oob[is_usable]]).astype(np.float64)
    with CPU.device_context():
        scores = score_sequences(
            CPU, np.tile(risks[is_usable], (2, 1)), weights, order.events[None], order.first_later[None]
        )
        differences = np.subtract(*scores.reshape(2, -1))
        return float(differences.mean() / differences.std(ddof=1) * math.sqrt(len(differences)))
