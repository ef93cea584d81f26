"""The highest outlier scores."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...core.types import Array
from .style import LIGHT_BLUE, label_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_outliers(ax: "Axes", names: Sequence[str], scores: Array, n_cases: int) -> None:
    ax.barh(range(len(scores)), scores, height=0.7, color=LIGHT_BLUE)
    label_rows(ax, names or ["No score"], n_cases, "cases")
    ax.set_xlabel("Outlier score, in robust standard deviations")
