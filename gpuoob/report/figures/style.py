"""Colors, limits and decorations that the figures share."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..formatting import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

BLUE = "#1f5fa8"
LIGHT_BLUE = "#9dc0e6"
DARK_BLUE = "#081d3d"
ORANGE = "#c2570c"
GRAY = "#77808c"
LINE_COLORS = (BLUE, ORANGE, DARK_BLUE, LIGHT_BLUE, GRAY)
MAX_ROWS = 20  # of a figure that has one row per feature or candidate
# Labels are the user's text, so `$x$` must not be typeset.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def get_rows_height(n_rows: int) -> float:
    """Return the height, in inches, of a figure that has one row per item."""
    return 1.1 + 0.18 * min(n_rows, MAX_ROWS)


def shorten_labels(names: Iterable[object], max_length: int = 20) -> list[str]:
    """Remove the middle of long names, since generated names tend to differ at the end."""
    labels = []
    for name in names:
        text = escape_control_characters(str(name))
        is_wide = any(unicodedata.east_asian_width(character) in "WF" for character in text)
        length = max_length // 2 if is_wide else max_length
        labels.append(text if len(text) <= length else f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}")
    return labels


def add_legend_above(ax: "Axes") -> None:
    """Place the legend outside the frame, where it hides no data."""
    spacing: dict[str, Any] = {"borderaxespad": 0, "columnspacing": 1, "handlelength": 1.2, "handletextpad": 0.4}
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, **spacing)


def add_color_bar(ax: "Axes", image: "AxesImage", label: str, **options: Any) -> None:
    color_bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=label, **options)
    color_bar.minorticks_off()
    color_bar.ax.spines[:].set_visible(False)


def label_rows(ax: "Axes", names: Sequence[object], n_total: int, plural_noun: str) -> None:
    """Name the rows from the top down, and say so if they are only some of `n_total`."""
    ax.set_yticks(range(len(names)), shorten_labels(names), **LITERAL_TEXT)
    axis_label = f"Top {len(names)} of {n_total:,} {plural_noun}" if n_total > len(names) else ""
    ax.set(ylim=(len(names) - 0.4, -0.6), ylabel=axis_label)
    ax.axvline(0, color=GRAY, linewidth=0.8, zorder=1)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=4)
    ax.yaxis.grid(False)
