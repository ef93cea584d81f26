"""A figure as inline SVG: the same bytes on every run, whatever the user's Matplotlib settings."""

import io
import re
import threading
import warnings

from ..errors import import_optional
from .data import Figure

FIGURE_WIDTH_INCHES = 4.6  # the text is then legible both on a phone and in half of a desktop page
STYLE = {
    "svg.fonttype": "none",  # text stays text, so the browser renders any script
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab2bd",
    "axes.labelcolor": "#3d4653",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf0",
    "xtick.color": "#aab2bd",
    "ytick.color": "#aab2bd",
    "xtick.labelcolor": "#3d4653",
    "ytick.labelcolor": "#3d4653",
}
# Matplotlib's settings and the warning filters are global, so figures are drawn one at a time.
_DRAWING_LOCK = threading.Lock()


def render_svg_body(figure: Figure, id_salt: str) -> str:
    """Return the children of the `svg` element. `id_salt` must be unique within a page, so that element IDs are."""
    figure_module = import_optional("matplotlib.figure", "report")
    style_module = import_optional("matplotlib.style", "report")
    file = io.StringIO()
    with _DRAWING_LOCK, style_module.context(["default", STYLE | {"svg.hashsalt": id_salt}]), warnings.catch_warnings():
        # Matplotlib's font only measures the text here.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        canvas = figure_module.Figure((FIGURE_WIDTH_INCHES, figure.height_inches), layout="constrained")
        figure.draw(canvas.add_subplot())
        canvas.savefig(file, format="svg")
    # The header has the date, and a style sheet that would apply to a whole notebook.
    body = file.getvalue().partition("</defs>")[2]
    return re.sub(r"\n\s*<", "<", re.sub(r'<g id="[^"]*"', "<g", body)).strip().removesuffix("</svg>")
