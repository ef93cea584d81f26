"""Detects in-bag counts that do not match the predictions.

A tree fits its in-bag cases better than its OOB ones; z is the standardized excess of the in-bag losses. A large
positive z is an inverted mask. A z near zero means either wrong bags or learners whose bags hardly matter. Those are
distinguished by the ratio of the OOB loss to the variance among the OOB trees: such learners leave it above 1 unless
averaging halves their error, and predictions that were fitted to a case but count as OOB push it far below.
Weak learners on redundant features do halve it. They are recognized, and not reported, by any of four signs: their
errors are independent, a case's loss falls on very few of them, some pair of them errs on the same cases, or a case's
loss is spread over many of them with no evidence that the others were fitted to it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..core.block import Block
from ..core.finding import Finding
from ..core.sums import BagTotal
from ..core.types import Array
from ..engine.bag_sample import sample_bag_statistics
from ..engine.context import EvaluationContext

MIN_CASES = 30
MIN_INBAG_FRACTION = 0.1  # smaller bags neither show in z nor leak enough to matter
MIN_RELATIVE_LOSS = 1e-6  # of a tree, relative to the variance of y; smaller losses may be rounding error
MAX_RELATIVE_LOSS = 10  # larger in-bag losses come from placeholders
MIN_INVERSION_STATISTIC = 5.0
MIN_LOSS_RATIO = 1.0
MIN_VOTE_LOSS_RATIO = 0.65  # the votes of weak learners are underconfident even when they are OOB
# Normal errors give at least 1/3, and noisy votes around a class boundary 0.29. Wrong bags give about 0.2: the
# fraction of the trees that are truly OOB, times the fraction among those. With small bags or impure leaves they give
# up to 0.4, so a larger fraction indicates weak learners only together with a second sign.
MAX_ERRING_FRACTION = 0.275
MIN_ERRING_FRACTION = 0.08  # less means well-separated classes
MAX_EXACT_FIT_LOSS = 1e-4  # relative to the mean loss
MIN_EXACT_FIT_FRACTION = 0.03  # of a case's trees, weighted by its loss; normal errors give 0.008
MAX_ZERO_LOSS_FRACTION = 0.25  # of the cases
PAIR_SAMPLE_SHAPE = (4096, 128)
MIN_CHANCE_OVERLAP = 0.45  # above the OOB fraction of a bootstrap, since a tree may also err on its in-bag cases
MIN_OVERLAP_Z = 4.5


class EvidenceStandard(NamedTuple):
    min_null_variance: float  # about a quarter of the elements that inform z
    min_inverted_z: float
    max_matching_z: float
    n_standard_errors: float  # by which the loss ratio is below its limit
    min_dependence_z: float
    min_vote_dependence_z: float  # the test is weak for votes, so screening does not rely on it


SCREENING = EvidenceStandard(4, 2.5, -4, 0.5, min_dependence_z=2, min_vote_dependence_z=-math.inf)
CONFIRMATION = EvidenceStandard(40, 5, -3.3, 2.5, min_dependence_z=4, min_vote_dependence_z=3.5)

MISMATCHED_BAGS = Finding(
    "mismatched_bags",
    "The predictions marked in bag fit y no better than those marked OOB, and the OOB error is lower than the "
    "disagreement among the trees allows. So in-bag predictions are counted as OOB, and the metrics are "
    "optimistically biased. Pass the in-bag counts of this fit, with the rows and trees in the order of the "
    "predictions; for a model, pass the rows that it was fitted on, in their order. If the bags are right and hardly "
    "affect the learners, set the in-bag predictions to NaN, which skips this check.",
)
EMPTY_BAGS = Finding(
    "mismatched_bags",
    "inbag is all zero, so every prediction is counted as OOB and the metrics are training errors. Pass the number "
    "of times that each tree drew each case.",
)
INVERTED_MASK = Finding(
    "inverted_mask",
    "The predictions marked OOB fit y better than those marked in bag, so inbag is inverted and the metrics are "
    "training errors. Here 0 and False mean OOB: invert the mask.",
)


def _compute_z(totals: list[float], min_null_variance: float) -> float:
    """Return NaN if the in-bag predictions are too few, or are placeholders such as NaN or a constant."""
    target_variance = totals[BagTotal.TARGET_VARIANCE]
    if (
        totals[BagTotal.N_VARYING] > 0
        and totals[BagTotal.NULL_VARIANCE] >= min_null_variance
        and MIN_RELATIVE_LOSS * target_variance < totals[BagTotal.INBAG_LOSS] < MAX_RELATIVE_LOSS * target_variance
    ):
        return totals[BagTotal.INBAG_EXCESS] / math.sqrt(totals[BagTotal.NULL_VARIANCE])
    return math.nan


def _bound_loss_ratio(totals: list[float], n_standard_errors: float) -> float:
    """Return an upper confidence bound on the OOB loss over the variance among the trees, by the delta method."""
    variance = totals[BagTotal.VARIANCE]
    if totals[BagTotal.N_CASES] < MIN_CASES or not variance > 0:
        return math.inf
    ratio = totals[BagTotal.LOSS] / variance
    squared_residuals = (
        totals[BagTotal.SQUARED_LOSS]
        - 2 * ratio * totals[BagTotal.LOSS_TIMES_VARIANCE]
        + ratio * ratio * totals[BagTotal.SQUARED_VARIANCE]
    )
    return ratio + n_standard_errors * math.sqrt(max(squared_residuals, 0)) / variance


def _compute_dependence_z(totals: list[float], is_votes: bool) -> float:
    """Test whether the trees err on the same cases, as trees fitted to real data do."""
    n_cases = totals[BagTotal.N_CASES]
    observed = totals[BagTotal.LOSS]
    expected = totals[BagTotal.MONTE_CARLO_LOSS]
    if is_votes:  # their errors have a sign, so independent ones do not average to zero, but to the same loss
        observed = totals[BagTotal.SQUARED_TREE_LOSS] - totals[BagTotal.TREE_LOSS] ** 2 / n_cases
        expected = totals[BagTotal.TREE_LOSS_VARIANCE]
    return (observed / (expected or math.nan) - 1) / math.sqrt(2 / n_cases)


def _compute_erring_fraction(totals: list[float]) -> float:
    """Return the effective fraction of a case's trees that have a loss: the squared mean loss over its mean square."""
    n_trees = (totals[BagTotal.N_INBAG] + totals[BagTotal.N_OOB]) / totals[BagTotal.N_CASES]
    squared_means = totals[BagTotal.SQUARED_TREE_LOSS] - totals[BagTotal.TREE_LOSS_VARIANCE]
    return squared_means / (squared_means + n_trees * totals[BagTotal.TREE_LOSS_VARIANCE])


def _compute_element_losses(context: EvaluationContext, rows: slice, sample: Block) -> Array:
    """Return host (n_trees, n_rows) squared errors, of the in-bag elements too."""
    backend = context.backend
    xp = backend.xp
    y = context.target.values[rows]
    n_columns = sample.prediction_format.n_columns
    expected = y == xp.arange(n_columns) if n_columns > y.shape[1] else y
    all_oob = xp.zeros((sample.n_cases, 1), np.int32)
    losses = xp.empty((sample.n_trees, sample.n_cases))
    for tree in range(sample.n_trees):
        predictions = sample.predictions[:, tree : tree + 1].copy()
        oob_sums, _ = backend.accumulate(Block(sample.prediction_format, 0, all_oob, predictions, True, False, 0))
        losses[tree] = ((oob_sums.sums - expected) ** 2).sum(axis=1)
    return CPU.asarray(losses)


def _has_similar_trees(losses: Array, oob_fraction: float) -> bool:
    """Return whether some tree errs on more of another's errors than trees that fit their own bags could.

    Such trees err only where they are OOB. Their bags are independent, so the overlap is at most the OOB fraction.
    """
    is_error = (losses > losses.mean(axis=0) * (1 + MIN_RELATIVE_LOSS)).astype(np.float32)
    n_shared = is_error @ is_error.T
    np.fill_diagonal(n_shared, 0)
    n_errors = is_error.sum(axis=1)
    probability = max(oob_fraction, MIN_CHANCE_OVERLAP)
    max_shared = probability * n_errors + MIN_OVERLAP_Z * np.sqrt(n_errors * probability * (1 - probability))
    return bool((n_shared > max_shared).any())


def _has_memorized_cases(losses: Array) -> bool:
    """Return whether predictions concentrate at y because the trees were fitted to the cases.

    The votes of weak learners concentrate there too, but err only near the class boundary, so many cases have no loss.
    """
    mean_losses = losses.mean(axis=0)
    exact_fractions = (losses < MAX_EXACT_FIT_LOSS * mean_losses).mean(axis=0)
    return bool(
        (exact_fractions * mean_losses).sum() > MIN_EXACT_FIT_FRACTION * mean_losses.sum()
        and (mean_losses < MAX_EXACT_FIT_LOSS * mean_losses.mean()).mean() < MAX_ZERO_LOSS_FRACTION
    )


def _has_weak_learners(context: EvaluationContext, totals: list[float]) -> bool:
    erring_fraction = _compute_erring_fraction(totals)
    if erring_fraction < MIN_ERRING_FRACTION:
        return True
    has_spread_loss = erring_fraction > MAX_ERRING_FRACTION
    source = context.source
    if source is None or (sample := source.sample_elements(*PAIR_SAMPLE_SHAPE)) is None:
        return has_spread_loss
    losses = _compute_element_losses(context, *sample)
    if has_spread_loss and not _has_memorized_cases(losses):
        return True
    return _has_similar_trees(losses, context.summary.n_oob / (source.n_cases * source.n_trees))


def _classify_bags(context: EvaluationContext, totals: list[float], standard: EvidenceStandard) -> Finding | None:
    z = _compute_z(totals, standard.min_null_variance)
    if z > standard.min_inverted_z:
        return INVERTED_MASK
    n_inbag = totals[BagTotal.N_INBAG]
    if z > standard.max_matching_z and n_inbag > MIN_INBAG_FRACTION * (n_inbag + totals[BagTotal.N_OOB]):
        is_votes = context.prediction_format.is_votes
        min_ratio = MIN_VOTE_LOSS_RATIO if is_votes else MIN_LOSS_RATIO
        has_low_loss = _bound_loss_ratio(totals, standard.n_standard_errors) < min_ratio
        min_dependence_z = standard.min_vote_dependence_z if is_votes else standard.min_dependence_z
        if has_low_loss and _compute_dependence_z(totals, is_votes) > min_dependence_z:
            return MISMATCHED_BAGS
    return None


def detect_mismatched_bags(context: EvaluationContext, *, has_draws: bool) -> Iterator[Finding]:
    """Screen the first pass's small sample, and confirm any finding on a larger one."""
    if context.bag_totals is None:
        if not context.task.predicts_y and not has_draws and (context.n_trees or 1) > 1:
            yield EMPTY_BAGS
        elif context.task.compute_inversion_statistic(context) > MIN_INVERSION_STATISTIC:
            yield INVERTED_MASK
        return
    totals = context.bag_totals.tolist()
    if not has_draws and _has_tree_variance(totals):
        yield EMPTY_BAGS
    elif _classify_bags(context, totals, SCREENING):
        totals = _get_confirmation_totals(context, totals)
        finding = _classify_bags(context, totals, CONFIRMATION)
        if finding and not (finding is MISMATCHED_BAGS and _has_weak_learners(context, totals)):
            yield finding


def _has_tree_variance(totals: list[float]) -> bool:
    """Columns that are all equal are a way to pass aggregated predictions."""
    return _bound_loss_ratio(totals, 0) < 1 / MIN_RELATIVE_LOSS


def _get_confirmation_totals(context: EvaluationContext, screening_totals: list[float]) -> list[float]:
    if context.source is None:
        return screening_totals
    partial_sums = sample_bag_statistics(context.source, context.target.values, context.oob_sums, is_confirmation=True)
    return screening_totals if partial_sums is None else context.backend.fetch_totals(partial_sums)[0].tolist()


def detect_inverted_flags(context: EvaluationContext, n_draws: int, n_oob: int, n_elements: int) -> Iterator[Finding]:
    """For blocks of single trees, which give no z: 0s and 1s that leave out 63%, where a bootstrap leaves out 37%."""
    if n_draws != n_elements - n_oob or abs(n_oob / n_elements - 0.632) >= 0.04:
        return
    if context.bag_totals is not None:
        totals = context.bag_totals.tolist()
        oob_loss = (totals[BagTotal.LOSS] + totals[BagTotal.VARIANCE]) / max(totals[BagTotal.N_CASES], 1)
        has_z = totals[BagTotal.NULL_VARIANCE] >= CONFIRMATION.min_null_variance
        if has_z or totals[BagTotal.INBAG_LOSS] <= oob_loss * totals[BagTotal.N_INBAG]:
            return
    yield INVERTED_MASK
