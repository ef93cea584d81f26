"""Each OOB case's leaf value with one group permuted, for scores of a tree that are not sums over its cases."""

import numpy as np

from ...core.types import Array
from ..scalar.primitives import get_worker_range
from ..scalar.splits import get_child, get_feature_value, get_split_feature


def predict_permuted(
    worker_id: int,
    n_workers: int,
    values: Array,
    indices: Array,
    row_starts: Array,
    nodes: Array,
    roots: Array,
    category_words: Array,
    leaf_values: Array,
    rows: Array,
    donors: Array,
    oob_starts: Array,
    shifts: Array,
    feature_groups: Array,
    oob_indices: Array,
    tree_indices: Array,
    group_indices: Array,
    predictions: Array,
) -> None:
    """See `ImportanceOperations.predict_permuted`."""
    length = np.int64(oob_indices.shape[1])
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(len(tree_indices)) * length)
    for item in range(start, stop, step):
        sequence = item // length
        element = item - sequence * length
        tree = tree_indices[sequence]
        permuted_group = group_indices[sequence]
        first_oob = oob_starts[tree]
        oob_index = oob_indices[tree, element]
        row = rows[first_oob + oob_index]
        donor = row
        if permuted_group >= 0:
            donor = donors[first_oob + (oob_index + shifts[tree, permuted_group]) % (oob_starts[tree + 1] - first_oob)]
        root = roots[tree]
        key = nodes[np.uint64(2 * root)]
        link = nodes[np.uint64(2 * root + 1)]
        while link >= 0:
            feature = get_split_feature(link)
            value = get_feature_value(
                values, indices, row_starts, donor if feature_groups[feature] == permuted_group else row, feature
            )
            node = root + get_child(key, link, value, category_words)
            key = nodes[np.uint64(2 * node)]
            link = nodes[np.uint64(2 * node + 1)]
        predictions[sequence, element] = leaf_values[np.int64(key), 0]
