"""How the cases and the trees of a block are divided among thread blocks."""

from typing import NamedTuple

from ...utils.ranges import ceil_div, get_even_size
from .kernels.structures import Layout, Schedule

MAX_REGISTERS = 64
RESIDENT_THREADS = 1024  # per multiprocessor, at MAX_REGISTERS
SPLIT_ALIGNMENT = 32  # trees; keeps the vectors of every split aligned
MAX_SPLITS = 512  # one thread adds them up


class Resources(NamedTuple):
    n_multiprocessors: int
    memory_bytes: int


def floor_power_of_two(value: int) -> int:
    return 1 << (max(value, 1).bit_length() - 1)


def ceil_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def count_resident_blocks(n_multiprocessors: int, block_size: int) -> int:
    return n_multiprocessors * RESIDENT_THREADS // block_size


def get_split_size(layout: Layout, resources: Resources, n_blocks: int, block_size: int, min_trees: int) -> int:
    """Return the trees per split with which a grid of `n_blocks` per split fills the device, or all of them."""
    split_bytes = layout.n_cases * (8 * layout.n_columns + 4)
    n_resident_blocks = count_resident_blocks(resources.n_multiprocessors, block_size)
    max_splits = min(layout.n_trees // min_trees, resources.memory_bytes // (4 * split_bytes), MAX_SPLITS)
    n_splits = min(n_resident_blocks // n_blocks, max_splits)
    if n_splits <= 1:
        return layout.n_trees
    return ceil_div(layout.n_trees, n_splits * SPLIT_ALIGNMENT) * SPLIT_ALIGNMENT


def build_schedule(
    layout: Layout, group_size: int, cases_per_tile: int, trees_per_split: int, max_tile_workers: int, is_added: bool
) -> Schedule:
    n_tiles = ceil_div(layout.n_cases, cases_per_tile)
    return Schedule(
        group_shift=group_size.bit_length() - 1,
        cases_per_tile=cases_per_tile,
        n_tiles=n_tiles,
        n_tile_workers=get_even_size(n_tiles, max_tile_workers),
        n_splits=ceil_div(layout.n_trees, trees_per_split),
        trees_per_split=trees_per_split,
        is_added=int(is_added),
    )
