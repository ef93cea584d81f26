"""Queues the comparison of in-bag and OOB losses on a sample of a source's elements."""

from ..backends.portable.bags import sum_bag_statistics
from ..core.sums import OOBSums
from ..core.types import Array, PartialSums
from ..sources.base import CONFIRMATION_SHAPE, Source

# The screening sample is a fixed fraction of the input between these limits, so that it adds little to any call.
MIN_SCREENING_ROWS = 128
MAX_SCREENING_ROWS = 512
SCREENING_TREES = 16
ELEMENTS_PER_SAMPLED_ROW = 2048


def sample_bag_statistics(
    source: Source, y: Array, oob_sums: OOBSums, *, is_confirmation: bool = False
) -> PartialSums | None:
    """Return partial sums of `BagTotal`, or None if the source gives no sample."""
    n_rows = source.n_cases * source.n_trees // ELEMENTS_PER_SAMPLED_ROW
    screening_shape = (min(max(n_rows, MIN_SCREENING_ROWS), MAX_SCREENING_ROWS), SCREENING_TREES)
    sample = source.sample_elements(*(CONFIRMATION_SHAPE if is_confirmation else screening_shape))
    if sample is None:
        return None
    rows, block = sample
    return sum_bag_statistics(source.resources.backend, block, y[rows], oob_sums.select(rows))
