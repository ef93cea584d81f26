"""The histogram of OOB trees per case, against the binomial distribution."""

__lazy_modules__ = ["scipy.special"]

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import bdtr

from ...core.types import Array
from ...utils.ranges import ceil_div
from .style import LIGHT_BLUE, ORANGE, add_legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BINS = 100
MAX_MARKERS = 30


def draw_coverage(ax: "Axes", histogram: Sequence[int] | Array, n_trees: int, oob_probability: float) -> None:
    """`histogram` holds the number of cases that have 0, 1, 2, ... OOB trees."""
    observed_counts = np.flatnonzero(histogram)
    mean = n_trees * oob_probability
    margin = 4 * math.sqrt(mean * (1 - oob_probability))
    min_count = max(min(int(observed_counts[0]), math.floor(mean - margin)), 0)
    max_count = min(max(int(observed_counts[-1]), math.ceil(mean + margin)), n_trees)
    bin_width = ceil_div(max_count + 1 - min_count, MAX_BINS)
    # A bin holds the counts from its bound up to, but not including, the next.
    bounds = np.arange(min_count, max_count + 1 + bin_width, bin_width)
    observed = np.diff(np.append(0, np.cumsum(histogram))[bounds.clip(max=len(histogram))])
    # Differences of the binomial CDF give each bin's mass; scipy.special imports much faster than scipy.stats.
    cdf = np.where(bounds > 0, bdtr((bounds - 1).clip(0, n_trees), n_trees, oob_probability), 0)
    expected = np.sum(histogram) * np.diff(cdf)
    edges = bounds - 0.5
    ax.stairs(observed, edges, fill=True, color=LIGHT_BLUE, label="Observed")
    marker = "o" if len(observed) <= MAX_MARKERS else ""
    ax.plot(edges[1:] - bin_width / 2, expected, color=ORANGE, marker=marker, markersize=3, label="Binomial")
    ax.set(xlabel="OOB trees per case" + (f", in bins of {bin_width}" if bin_width > 1 else ""), ylabel="Cases")
    ax.locator_params(integer=True, nbins=6, min_n_ticks=1)
    ax.yaxis.set_major_formatter("{x:,.0f}")
    add_legend_above(ax)
