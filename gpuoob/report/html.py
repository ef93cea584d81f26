"""Reports as one self-contained page with no scripts, from templates that escape every value."""

__lazy_modules__ = ["gpuoob.io.output", "jinja2", "markupsafe"]

from functools import cache
from os import PathLike

import jinja2
import markupsafe

from ..errors import BackendError, import_optional
from ..io.output import open_atomic
from ..utils.version import __version__
from .data import Figure, PageData, Section
from .formatting import escape_control_characters
from .svg import FIGURE_WIDTH_INCHES, render_svg_body

POINTS_PER_INCH = 72


def _finalize_value(value: object) -> object:
    return value if isinstance(value, markupsafe.Markup) else escape_control_characters(str(value))


def _render_figure(figure: Figure, id_salt: str) -> "markupsafe.Markup":
    return markupsafe.Markup(render_svg_body(figure, id_salt))  # Matplotlib escapes the text


@cache
def _get_environment() -> "jinja2.Environment":
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_finalize_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        render_figure=_render_figure,
        figure_width_inches=FIGURE_WIDTH_INCHES,
        points_per_inch=POINTS_PER_INCH,
        version=__version__,
    )
    return environment


def render_page(data: PageData) -> str:
    """Return a whole HTML document. Raise BackendError if Matplotlib is not installed."""
    return _get_environment().get_template("page.html").render(data=data, sections=data.sections)


def render_fragment(data: PageData) -> str:
    """Return the report for a notebook cell. Without Matplotlib, a note replaces the sections that have figures."""
    sections = list(data.sections)
    try:
        import_optional("matplotlib.figure", "report")
    except BackendError as error:
        sections = [*(section for section in sections if not section.figures), Section("Plots", note=str(error))]
    return _get_environment().get_template("fragment.html").render(data=data, sections=sections)


def save_page(page: str, path: str | PathLike[str] | None) -> str:
    """Write `page` to `path`, unless that is None, and return it."""
    if path is not None:
        with open_atomic(path) as file:
            file.write(page.encode())
    return page
