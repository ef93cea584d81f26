"""Traversal of packed trees, and the device's versions of the functions that `scalar.splits` declares.

CuPy compiles with subnormal float32 values flushed to zero, so X is held as bits, which are compared as integers.
"""

import numpy as np
from cupyx import jit

from ....core.types import Array, Scalar
from ...scalar.splits import get_child, get_feature_value, get_split_feature, is_missing
from ...specialize import declare_constant
from .collectives import WARP_SIZE

ROWS_PER_THREAD = declare_constant("ROWS_PER_THREAD")  # at most 32


def get_float_bits(value: Scalar) -> Scalar:
    return value


def get_ordered_key(bits: Scalar) -> Scalar:
    magnitude = np.int32(bits & 0x7FFFFFFF)
    return -magnitude if bits < 0 else magnitude


def exceeds_threshold(value: Scalar, key: Scalar) -> Scalar:
    return (get_ordered_key(value) > get_ordered_key(key)) & (not is_missing(value))


def skip_prefetch(array: Array, index: Scalar, n_elements: Scalar) -> None:
    """Other warps hide the latency."""


def add_to_element(array: Array, index: Scalar, value: Scalar) -> None:
    jit.atomic_add(array, index, value)


FOREST_PRIMITIVES = {
    "get_float_bits": get_float_bits,
    "exceeds_threshold": exceeds_threshold,
    "prefetch_elements": skip_prefetch,
    "add_to_element": add_to_element,
    "HAS_PARTS": True,
}


def apply_trees(
    values: Array,
    indices: Array,
    row_starts: Array,
    nodes: Array,
    roots: Array,
    category_words: Array,
    inbag: Array,
    inbag_stride: int,
    selects_inbag: bool,
    first_row: int,
    n_rows: int,
    n_warps: int,
    leaves: Array,
) -> None:
    """A warp takes 32 * ROWS_PER_THREAD cases of one tree. `inbag` and `leaves` are flat.

    A thread starts its next selected case as soon as one reaches its leaf, so few lanes wait for the deepest path.
    """
    thread = np.int64(jit.grid(1))
    warp = thread >> 5
    if warp < n_warps:
        n_tiles = n_warps // np.int64(len(roots))
        tree = warp // n_tiles
        row = (warp - tree * n_tiles) * (WARP_SIZE * ROWS_PER_THREAD) + (thread & (WARP_SIZE - 1))
        pending_bits = np.uint32(0)
        for step in jit.range(ROWS_PER_THREAD, unroll=True):
            candidate = row + WARP_SIZE * step
            count = inbag[tree * inbag_stride + first_row + min(candidate, n_rows - 1)]
            is_selected = ((count != 0) == selects_inbag) & (candidate < n_rows)
            pending_bits |= np.uint32(is_selected) << np.uint32(step)
            if candidate < n_rows:
                leaves[tree * n_rows + candidate] = 0
        root = roots[tree]
        node = root
        while pending_bits != 0:
            while (pending_bits & np.uint32(1)) == 0:
                pending_bits >>= np.uint32(1)
                row += WARP_SIZE
            key = nodes[2 * node]
            link = nodes[2 * node + 1]
            if link >= 0:
                value = get_feature_value(values, indices, row_starts, first_row + row, get_split_feature(link))
                node = root + get_child(key, link, value, category_words)
            else:
                leaves[tree * n_rows + row] = key
                pending_bits ^= np.uint32(1)
                node = root
