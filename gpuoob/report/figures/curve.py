"""A metric against the number of trees."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.types import Array
from .style import BLUE, LITERAL_TEXT, shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MARKERS = 12
MAX_LEGEND_ENTRIES = 10


def draw_curve(ax: "Axes", values: Array, metric_name: str, line_names: Sequence[object] = ()) -> None:
    """`values` is (n_trees,), or (n_trees, len(line_names))."""
    tree_counts = np.arange(1, len(values) + 1)
    style: dict[str, Any] = {"marker": "o" if len(values) <= MAX_MARKERS else "", "markersize": 3}
    if values.ndim == 1:
        ax.plot(tree_counts, values, color=BLUE, **style)
    else:
        lines = ax.plot(tree_counts, values, linewidth=1, **style)
        if len(lines) <= MAX_LEGEND_ENTRIES:
            # Entries are named afterwards, since a legend drops labels that begin with an underscore.
            legend = ax.legend(lines, ["line"] * len(lines), frameon=False)
            for entry, label in zip(legend.get_texts(), shorten_labels(line_names), strict=True):
                entry.set(text=label, **LITERAL_TEXT)
    ax.set(xlabel="Trees", ylabel=f"OOB {metric_name}")
    ax.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
