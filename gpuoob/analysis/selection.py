"""The error of a candidate that was selected for having the lowest error.

Bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis 2018): resample the cases, select on those drawn,
score the selection on the rest, and average. For means of losses that is two matrix products.
"""

from typing import NamedTuple

import numpy as np

from ..backends import CPU, Backend
from ..backends.portable.poisson import draw_poisson_weights
from ..core.types import Array
from ..engine.context import EvaluationContext

N_RESAMPLES = 1000
MAX_BATCHES = 2048


class BatchLosses(NamedTuple):
    """Weighted losses, summed by batch. A case's should be of order 1, since the products are in float32."""

    selection_losses: Array  # (n_candidates, n_batches)
    scoring_losses: Array  # (n_candidates, n_batches)
    weights: Array  # (n_batches,)


def assign_batches(context: EvaluationContext, seed: int) -> tuple[Array, int]:
    """Return each case's batch, and their number. A batch is a random set of clusters, which is resampled as one.

    Sums over batches have the variance of sums over clusters, so the cost of resampling need not grow with the cases.
    """
    target = context.target
    n_clusters = target.n_cases if target.groups is None else target.n_groups
    batches = np.arange(n_clusters) % MAX_BATCHES
    if n_clusters > MAX_BATCHES:
        np.random.default_rng(seed).shuffle(batches)
    batches = context.backend.asarray(batches)
    return batches if target.groups is None else batches[target.groups], min(n_clusters, MAX_BATCHES)


def estimate_held_out_loss(backend: Backend, batch_losses: BatchLosses, seed: int) -> float:
    """Return the mean loss of the best candidate on the batches that did not select it."""
    xp = backend.xp
    selection_losses, scoring_losses, weights = batch_losses
    resample_weights, is_held_out = xp.empty((2, len(weights), N_RESAMPLES), np.float32)
    draw_poisson_weights(backend, seed, resample_weights.ravel(), is_held_out.ravel())
    best_candidates = CPU.asarray((selection_losses.astype(np.float32) @ resample_weights).argmin(axis=0))
    scoring_rows = xp.concatenate([scoring_losses, weights[None]]).astype(np.float32)
    totals = CPU.asarray(scoring_rows @ is_held_out).astype(np.float64)
    resamples = np.flatnonzero(totals[-1] > 0)
    return float(np.mean(totals[best_candidates[resamples], resamples] / totals[-1, resamples]))
