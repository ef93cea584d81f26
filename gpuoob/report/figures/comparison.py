"""Candidates' differences from the best, with one paired standard error."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .style import BLUE, GRAY, MAX_ROWS, ORANGE, add_legend_above, label_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CandidateStatus(StrEnum):
    BEST = "best"
    NOT_SIGNIFICANT = "not significant"
    WORSE = "worse"


class Difference(NamedTuple):
    name: object
    value: float
    standard_error: float
    status: CandidateStatus


STATUS_STYLES = {
    CandidateStatus.BEST: (ORANGE, "D"),
    CandidateStatus.NOT_SIGNIFICANT: (BLUE, "o"),
    CandidateStatus.WORSE: (GRAY, "s"),
}


def draw_differences(ax: "Axes", differences: Sequence[Difference], metric_name: str) -> None:
    """`differences` are sorted, best first."""
    displayed = differences[:MAX_ROWS]
    values, standard_errors = np.transpose([(each.value, each.standard_error) for each in displayed])
    for status, (color, marker) in STATUS_STYLES.items():
        if rows := [row for row, difference in enumerate(displayed) if difference.status is status]:
            ax.hlines(rows, (values - standard_errors)[rows], (values + standard_errors)[rows], color=color)
            ax.plot(values[rows], rows, marker, color=color, markersize=5, label=status.capitalize())
    label_rows(ax, [difference.name for difference in displayed], len(differences), "candidates")
    ax.set_xlabel(f"Difference in {metric_name}, ± 1 SE")
    add_legend_above(ax)
