"""The most important features: with one standard error, and by class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...core.types import Array
from .style import BLUE, LIGHT_BLUE, LITERAL_TEXT, MAX_ROWS, add_color_bar, label_rows, shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_importance(ax: "Axes", names: Sequence[object], means: Array, standard_errors: Array, x_label: str) -> None:
    top_indices = np.argsort(-means, kind="stable")[:MAX_ROWS]
    rows = np.arange(len(top_indices))
    ax.barh(rows, means[top_indices], height=0.7, color=LIGHT_BLUE)
    ax.hlines(rows, (means - standard_errors)[top_indices], (means + standard_errors)[top_indices], color=BLUE)
    label_rows(ax, [names[index] for index in top_indices], len(means), "features")
    ax.set_xlabel(f"{x_label}, ± 1 SE")


def draw_class_importance(
    ax: "Axes", names: Sequence[object], means: Array, classes: Sequence[object], per_class: Array, label: str
) -> None:
    """`per_class` is (n_classes, n_features)."""
    top_indices = np.argsort(-means, kind="stable")[:MAX_ROWS]
    values = per_class[:MAX_ROWS, top_indices].T
    limit = np.nan_to_num(abs(values)).max() or 1.0
    add_color_bar(ax, ax.imshow(values, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto"), label)
    ax.set_yticks(range(len(values)), shorten_labels(names[index] for index in top_indices), **LITERAL_TEXT)
    ax.set_xticks(range(values.shape[1]), shorten_labels(classes[:MAX_ROWS], 12), rotation=90, **LITERAL_TEXT)
    ax.set_xlabel("Class" if len(classes) <= MAX_ROWS else f"First {MAX_ROWS} of {len(classes):,} classes")
    ax.grid(False)
