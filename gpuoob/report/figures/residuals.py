"""Residuals against predictions: as points, or as a two-dimensional histogram."""

from typing import TYPE_CHECKING

import numpy as np

from ...core.types import Array
from ...errors import import_optional
from .style import BLUE, DARK_BLUE, LIGHT_BLUE, ORANGE, add_color_bar

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_residual_points(ax: "Axes", predictions: Array, residuals: Array, x_label: str) -> None:
    ax.plot(predictions, residuals, "o", color=BLUE, alpha=0.5, markersize=3.5, markeredgewidth=0)
    _label_axes(ax, x_label)


def draw_residual_histogram(ax: "Axes", counts: Array, extent: tuple[float, float, float, float], x_label: str) -> None:
    """`counts` has one row per bin of residuals; `extent` is left, right, bottom and top."""
    colors = import_optional("matplotlib.colors", "report")
    # The scale does not start at white, so that a single case stays visible.
    color_map = colors.LinearSegmentedColormap.from_list("cases", [LIGHT_BLUE, BLUE, DARK_BLUE])
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        color_map,
        colors.LogNorm(1, max(counts.max(), 10)),
        aspect="auto",
        interpolation="none",
        origin="lower",
        extent=extent,
        zorder=1,  # above the grid
    )
    add_color_bar(ax, image, "Cases", format="{x:,.0f}")
    _label_axes(ax, x_label)


def _label_axes(ax: "Axes", x_label: str) -> None:
    ax.axhline(0, color=ORANGE, linewidth=1)
    ax.set(xlabel=x_label, ylabel="Residual (y - prediction)")
    ax.locator_params(axis="x", nbins=6)
