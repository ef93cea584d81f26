"""Survival by group of risk, and the Brier score over time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...core.types import Array
from .style import BLUE, LINE_COLORS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_survival(ax: "Axes", curves: Mapping[str, tuple[Array, Array]]) -> None:
    """`curves` maps a name to its times and probabilities."""
    for (name, (times, probabilities)), color in zip(curves.items(), LINE_COLORS, strict=False):
        ax.step(times, probabilities, where="post", color=color, label=name)
    ax.set(xlabel="Time", ylabel="Probability of no event", ylim=(-0.02, 1.02))
    ax.legend(frameon=False)


def draw_brier_scores(ax: "Axes", times: Array, scores: Array, baseline_scores: Array) -> None:
    ax.plot(times, scores, color=BLUE, label="OOB")
    ax.plot(times, baseline_scores, color=BLUE, linestyle=":", label="Kaplan-Meier")
    ax.set(xlabel="Time", ylabel="Brier score", ylim=(0, None))
    ax.legend(frameon=False)
