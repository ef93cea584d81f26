"""Integer arithmetic for tiles."""


def ceil_div(numerator: int, denominator: int) -> int:
    return (numerator + denominator - 1) // denominator


def get_even_size(n_items: int, max_size: int) -> int:
    """Return the size that divides `n_items` most evenly into the fewest chunks of at most `max_size`, or 1."""
    return ceil_div(n_items, ceil_div(n_items, max(max_size, 1)))


def sample_range(n_items: int, max_size: int) -> slice:
    """Return a slice of at most `max_size` evenly spaced items."""
    step = max(n_items // max_size, 1)
    return slice(0, min(n_items, step * max_size), step)


def split_range(n_items: int, max_size: int) -> list[slice]:
    """Split `range(n_items)` into nearly equal slices of at most `max_size` items, or of one item."""
    size = get_even_size(n_items, max_size)
    return [slice(start, min(start + size, n_items)) for start in range(0, n_items, size)]
