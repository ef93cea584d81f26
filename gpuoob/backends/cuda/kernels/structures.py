"""Integer arguments that kernels receive by value."""

from typing import NamedTuple


class Layout(NamedTuple):
    """The shape of a `Block`, and its strides in items. The stride of an axis of length 1 is 0."""

    n_cases: int
    n_trees: int
    n_columns: int
    inbag_case_stride: int
    inbag_tree_stride: int
    value_case_stride: int
    value_tree_stride: int
    column_stride: int
    inbag_phase: int  # the address of the first item, modulo 16
    value_phase: int


class Schedule(NamedTuple):
    """How a grid of `n_splits * n_tile_workers` thread blocks shares tiles of cases and splits of the trees."""

    group_shift: int  # 2 ** group_shift threads share a case
    cases_per_tile: int
    n_tiles: int
    n_tile_workers: int
    n_splits: int
    trees_per_split: int
    is_added: int  # 1 if the output holds the sums of earlier trees, 0 if it is uninitialized


class ColumnSchedule(NamedTuple):
    """How thread blocks share the columns of the metrics: the outputs or the true classes."""

    n_column_blocks: int
    columns_per_block: int
    threads_per_column: int
