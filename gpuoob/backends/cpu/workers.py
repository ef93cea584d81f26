"""How many threads share a launch."""

from ...utils.threads import get_thread_count

MIN_OPERATIONS_PER_THREAD = 400_000  # less work than this finishes before another thread would wake


def count_workers(n_items: int, operations_per_item: int = 1, max_workers: int | None = None) -> int:
    """See `Backend.count_workers`."""
    n_workers = min(n_items, n_items * operations_per_item // MIN_OPERATIONS_PER_THREAD)
    if max_workers is not None:
        n_workers = min(n_workers, max_workers)
    return min(n_workers, get_thread_count()) if n_workers > 1 else 1
