"""Precision-recall and calibration curves, with a line per class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...core.types import Array
from .style import GRAY, LINE_COLORS, LITERAL_TEXT, shorten_labels

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

MAX_MARKER_AREA = 120  # in points squared


def _decorate(ax: "Axes", lines: Sequence["Artist"], labels: Sequence[object], x_label: str, y_label: str) -> None:
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel=x_label, ylabel=y_label)
    names = [f"Class {name}" for name in shorten_labels(labels, 12)]
    legend = ax.legend(lines, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    for text in legend.get_texts():
        text.set(**LITERAL_TEXT)


def draw_precision_recall(ax: "Axes", curves: Sequence[tuple[Array, Array, float]], labels: Sequence[object]) -> None:
    """Each curve is precision, recall and prevalence. The area under its steps is the average precision."""
    lines = []
    for (precision, recall, prevalence), color in zip(curves, LINE_COLORS, strict=False):
        lines += ax.step(np.r_[0, recall], np.r_[precision[0], precision], where="pre", color=color)
        ax.axhline(prevalence, color=color, linewidth=0.8, linestyle=":")
    _decorate(ax, lines, labels, "Recall", "Precision")


def draw_calibration(ax: "Axes", curves: Sequence[tuple[Array, Array, Array]], labels: Sequence[object]) -> None:
    """Each curve is the bins' mean probability, observed fraction and weight."""
    lines = []
    for (probability, fraction, weight), color in zip(curves, LINE_COLORS, strict=False):
        lines += ax.plot(probability, fraction, color=color)
        ax.scatter(probability, fraction, s=4 + MAX_MARKER_AREA * weight / weight.sum(), color=color, zorder=3)
    ax.plot([0, 1], [0, 1], color=GRAY, linewidth=0.8, linestyle=":", zorder=1)
    _decorate(ax, lines, labels, "Mean OOB probability", "Observed fraction")
