"""Numbers and users' text as they appear in reports."""

import math


def escape_control_characters(text: str) -> str:
    """Return `text` with escape sequences for unprintable characters, so that a label cannot control a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def format_number(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e12 else f"{value:.4g}"


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
