"""The confusion matrix."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.types import Array
from ...errors import import_optional
from ...utils.ranges import ceil_div
from ..formatting import format_number
from .style import LITERAL_TEXT, MAX_ROWS, add_color_bar, shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ANNOTATED_CLASSES = 10
MAX_TICKS = 30


def draw_confusion(ax: "Axes", matrix: Array, labels: Sequence[object], classes_per_cell: int = 1) -> None:
    """Shade each cell by its fraction of its row. `labels` names the first class of each row and column."""
    row_totals = matrix.sum(axis=1, keepdims=True)
    fractions = np.divide(matrix, row_totals, out=np.full(matrix.shape, np.nan), where=row_totals > 0)
    # On a linear scale the diagonal would leave every error white.
    norm = import_optional("matplotlib.colors", "report").PowerNorm(0.5, vmin=0, vmax=1)
    image = ax.imshow(fractions, cmap="Blues", norm=norm, interpolation="none")
    if len(matrix) <= MAX_ANNOTATED_CLASSES:
        _annotate_cells(ax, matrix, fractions)
    else:
        add_color_bar(ax, image, "Fraction of the true class", ticks=[0, 0.05, 0.25, 0.5, 1], format="{x:.0%}")
    _label_classes(ax, labels)
    suffix = f", in bins of {classes_per_cell}" if classes_per_cell > 1 else ""
    ax.set(xlabel=f"OOB label{suffix}", ylabel=f"True class{suffix}")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(False)


def _annotate_cells(ax: "Axes", matrix: Array, fractions: Array) -> None:
    texts = [f"{value:,}" if isinstance(value, int) else format_number(value) for value in matrix.ravel().tolist()]
    font_size = min(12, 250 / (len(matrix) * max(map(len, texts))))
    for (row, column), text in zip(np.ndindex(matrix.shape), texts, strict=True):
        color = "white" if fractions[row, column] > 0.4 else "black"
        ax.text(column, row, text, ha="center", va="center", color=color, fontsize=font_size)


def _label_classes(ax: "Axes", labels: Sequence[object]) -> None:
    ticks = range(0, len(labels), 1 if len(labels) <= MAX_TICKS else ceil_div(len(labels), MAX_ROWS))
    tick_labels = shorten_labels([labels[tick] for tick in ticks], 14)
    style: dict[str, Any] = LITERAL_TEXT | ({"fontsize": 7} if len(ticks) > 16 else {})
    rotation: dict[str, Any] = {"rotation": 90, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    would_overlap = len(ticks) * max(map(len, tick_labels)) > 30
    ax.set_xticks(ticks, tick_labels, **style, **(rotation if would_overlap else {}))
    ax.set_yticks(ticks, tick_labels, **style)
