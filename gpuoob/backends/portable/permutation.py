"""The kernel of permutation importance.

A permuted group affects a case only from the first node on its path where the donor's value goes the other way. Each
such divergence is queued and traversed from there; the other groups cost nothing. Both loops advance a queue one
level at a time without branches, so that many loads are in flight.
"""

import numpy as np

from ...core.types import Array, Scalar
from ..scalar.columns import get_n_columns
from ..scalar.losses import LOSS, get_weight
from ..scalar.primitives import get_worker_index, get_worker_range
from ..scalar.splits import (
    get_child,
    get_feature_value,
    get_split_feature,
    prefetch_elements,
    prefetch_feature,
    prefetch_row,
)
from ..specialize import declare_constant

HAS_GROUPS = declare_constant("HAS_GROUPS")  # if not, each feature is the group of its own index
IS_CLASSIFIER = declare_constant("IS_CLASSIFIER")

# The rows of a worker's scratch. A divergence's PATH is the index, in the tile, of the case that it came from.
ROW, GROUP, DONOR, PATH, LEAF = range(5)  # per divergence
QUEUED_DIVERGENCE, QUEUED_NODE = 5, 6
QUEUED_PATH, QUEUED_PATH_NODE, QUEUED_DONOR, PATH_LEAF = range(7, 11)
N_SCRATCH_ROWS = 11


def get_group(feature_groups: Array, feature: Scalar) -> Scalar:
    if HAS_GROUPS:
        return np.int64(feature_groups[np.uint64(feature)])
    else:
        return feature


def enqueue_divergences(
    values: Array,
    indices: Array,
    row_starts: Array,
    nodes: Array,
    root: Scalar,
    category_words: Array,
    rows: Array,
    donors: Array,
    shifts: Array,
    feature_groups: Array,
    first_oob: Scalar,
    n_oob: Scalar,
    start: Scalar,
    n_active: Scalar,
    scratch: Array,
    markers: Array,
) -> Scalar:
    """Traverse `n_active` of a tree's OOB cases from `start`, store their leaves, and return the divergence count."""
    n_groups = np.int64(len(shifts)) - 1
    marker = np.int32(first_oob + start + 1)  # unique to this tile, so `markers` is never cleared
    n_divergences = np.int64(0)
    for index in range(n_active):
        scratch[QUEUED_PATH, index] = index
        scratch[QUEUED_PATH_NODE, index] = 0
        prefetch_row(values, rows[first_oob + start + index])
    while n_active > 0:
        for index in range(n_active):  # a donor is a random row, so its value is requested a loop ahead
            feature = get_split_feature(nodes[np.uint64(2 * (root + scratch[QUEUED_PATH_NODE, np.uint64(index)]) + 1)])
            shifted = (
                start + scratch[QUEUED_PATH, np.uint64(index)] + shifts[np.uint64(get_group(feature_groups, feature))]
            )
            shifted -= n_oob & ((n_oob - 1 - shifted) >> 63)  # modulo n_oob
            donor = donors[np.uint64(first_oob + shifted)]
            scratch[QUEUED_DONOR, np.uint64(index)] = donor
            prefetch_feature(values, donor, feature)
        n_remaining = np.int64(0)
        for index in range(n_active):
            path = np.int64(scratch[QUEUED_PATH, np.uint64(index)])
            node = root + scratch[QUEUED_PATH_NODE, np.uint64(index)]
            key = nodes[np.uint64(2 * node)]
            link = nodes[np.uint64(2 * node + 1)]
            feature = get_split_feature(link)
            row = rows[np.uint64(first_oob + start + path)]
            donor = scratch[QUEUED_DONOR, np.uint64(index)]
            child = get_child(key, link, get_feature_value(values, indices, row_starts, row, feature), category_words)
            donor_value = get_feature_value(values, indices, row_starts, donor, feature)
            donor_child = get_child(key, link, donor_value, category_words)
            prefetch_elements(nodes, 2 * (root + child), np.int64(1))
            group = get_group(feature_groups, feature)
            marker_index = np.uint64(path * (n_groups + 1) + group)
            previous_marker = markers[marker_index]
            is_divergence = np.int32((link >= 0) & (child != donor_child) & (previous_marker != marker))
            if HAS_GROUPS:
                is_divergence &= np.int32(group < n_groups)
            markers[marker_index] = previous_marker + is_divergence * (marker - previous_marker)
            slot = np.uint64(n_divergences)
            scratch[QUEUED_NODE, slot] = donor_child
            scratch[PATH, slot] = path
            scratch[GROUP, slot] = group
            scratch[DONOR, slot] = donor
            n_divergences += is_divergence
            scratch[PATH_LEAF, np.uint64(path)] = key
            scratch[QUEUED_PATH, np.uint64(n_remaining)] = path
            scratch[QUEUED_PATH_NODE, np.uint64(n_remaining)] = child
            n_remaining += np.int64(link >= 0)
        n_active = n_remaining
    for index in range(n_divergences):
        scratch[ROW, index] = rows[np.uint64(first_oob + start + scratch[PATH, index])]
    return n_divergences


def traverse_divergences(
    values: Array,
    indices: Array,
    row_starts: Array,
    nodes: Array,
    root: Scalar,
    category_words: Array,
    feature_groups: Array,
    n_active: Scalar,
    scratch: Array,
) -> None:
    for index in range(n_active):
        scratch[QUEUED_DIVERGENCE, index] = index
    while n_active > 0:
        n_remaining = np.int64(0)
        for index in range(n_active):
            divergence = scratch[QUEUED_DIVERGENCE, np.uint64(index)]
            node = root + scratch[QUEUED_NODE, np.uint64(index)]
            key = nodes[np.uint64(2 * node)]
            link = nodes[np.uint64(2 * node + 1)]
            feature = get_split_feature(link)
            is_permuted = np.int64(get_group(feature_groups, feature) == scratch[GROUP, np.uint64(divergence)])
            row = scratch[np.uint64(ROW + is_permuted * (DONOR - ROW)), np.uint64(divergence)]
            child = get_child(key, link, get_feature_value(values, indices, row_starts, row, feature), category_words)
            prefetch_elements(nodes, 2 * (root + child), np.int64(1))
            scratch[LEAF, np.uint64(divergence)] = key
            scratch[QUEUED_DIVERGENCE, np.uint64(n_remaining)] = divergence
            scratch[QUEUED_NODE, np.uint64(n_remaining)] = child
            n_remaining += 1 + (np.int64(link) >> 63)
        n_active = n_remaining


def get_leaf_loss(
    leaf_values: Array, leaf: Scalar, n_columns: Scalar, y_true: Array, row: Scalar, threshold: Scalar
) -> Scalar:
    n_unrolled = get_n_columns(n_columns)
    if IS_CLASSIFIER:
        return LOSS(leaf_values, leaf * n_unrolled, n_unrolled, np.int64(1), y_true[np.uint64(row)], threshold)
    else:
        total = np.float64(0)
        for output in range(n_unrolled):
            y_value = y_true[np.uint64(row * n_unrolled + output)]
            total += LOSS(leaf_values, leaf * n_unrolled + output, n_unrolled, np.int64(1), y_value, threshold)
        return total / n_unrolled


def sum_loss_increases(
    worker_id: int,
    n_workers: int,
    values: Array,
    indices: Array,
    row_starts: Array,
    nodes: Array,
    roots: Array,
    category_words: Array,
    leaf_values: Array,
    n_columns: int,
    rows: Array,
    donors: Array,
    oob_starts: Array,
    shifts: Array,
    feature_groups: Array,
    y_true: Array,
    weights: Array,
    threshold: float,
    tile_rows: int,
    scratches: Array,
    markers: Array,
    path_losses: Array,
    loss_increases: Array,
    records_equal_losses: bool,
    leaves: Array,
    elements: Array,
    counts: Array,
    records: Array,
) -> None:
    """Add to `loss_increases[tree, part, group]`. The last four arrays are those of `Divergences`, or empty."""
    worker = get_worker_index(worker_id)
    n_parts = np.int64(loss_increases.shape[1])
    first_item, stop_item, step = get_worker_range(worker_id, n_workers, np.int64(loss_increases.shape[0]) * n_parts)
    for work_item in range(first_item, stop_item, step):
        scratch = scratches[worker]
        tree = work_item // n_parts
        part = work_item - tree * n_parts
        root = roots[tree]
        first_oob = oob_starts[tree]
        n_oob = oob_starts[tree + 1] - first_oob
        for start in range(part * tile_rows, n_oob, n_parts * tile_rows):
            n_paths = tile_rows if start + tile_rows < n_oob else n_oob - start
            n_divergences = enqueue_divergences(
                values, indices, row_starts, nodes, root, category_words,
                rows, donors, shifts[tree], feature_groups, first_oob, n_oob, start, n_paths, scratch, markers[worker],
            )  # fmt: skip
            for index in range(n_paths):
                row = np.int64(rows[first_oob + start + index])
                leaf = np.int64(scratch[PATH_LEAF, index])
                leaves[tree, row] = leaf
                if len(counts) > 0:
                    elements[tree, row] = first_oob + start + index
                path_losses[worker, index] = get_leaf_loss(leaf_values, leaf, n_columns, y_true, row, threshold)
            traverse_divergences(
                values, indices, row_starts, nodes, root, category_words, feature_groups, n_divergences, scratch
            )
            for index in range(n_divergences):
                row = np.int64(scratch[ROW, index])
                increase = get_leaf_loss(leaf_values, np.int64(scratch[LEAF, index]), n_columns, y_true, row, threshold)
                increase -= path_losses[worker, np.uint64(scratch[PATH, index])]
                loss_increases[tree, part, np.uint64(scratch[GROUP, index])] += get_weight(weights, row) * increase
                if len(counts) > 0:
                    element = np.uint64(first_oob + start + scratch[PATH, index])
                    count = counts[element]
                    records[element, np.uint64(count), 0] = scratch[GROUP, index]
                    records[element, np.uint64(count), 1] = scratch[LEAF, index]
                    counts[element] = count + np.int32((increase != 0) | records_equal_losses)
