"""Rules for one node of a packed tree.

A packed node is a key and a link, and siblings are adjacent. A branch's link holds, from the high bits down: the offset
of its left child from the root, whether NaN goes right, whether the split is categorical (only if HAS_CATEGORIES), and
its feature. Its key is the bits of its float32 threshold, or an offset into the category words. A leaf's link is
negative with its low bits clear, and its key is its row in the table of leaf values.
"""

import numpy as np

from ...core.types import Array, Scalar
from ..specialize import declare_constant

FEATURE_BITS = declare_constant("FEATURE_BITS")
HAS_CATEGORIES = declare_constant("HAS_CATEGORIES")
HAS_MISSING = declare_constant("HAS_MISSING")  # X may hold NaN
IS_SPARSE = declare_constant("IS_SPARSE")

# Functions that each device supplies in `ForestOperations._get_forest_primitives`.
# (an element of `Features.values`) -> int32, its bits as a float32.
get_float_bits = declare_constant("get_float_bits")
# (an element of `Features.values`, key) -> whether it is above the threshold; False for NaN.
exceeds_threshold = declare_constant("exceeds_threshold")
# (array, flat index, n_elements): a cache hint, for which the index may be out of range.
prefetch_elements = declare_constant("prefetch_elements")

MAX_PREFETCHED_FEATURES = 128  # beyond this, a path reads few of a row's cache lines
UINT32_MASK = 0xFFFFFFFF


def get_feature_value(values: Array, indices: Array, row_starts: Array, row: Scalar, feature: Scalar) -> Scalar:
    if IS_SPARSE:
        low = np.int64(row_starts[row])
        high = np.int64(row_starts[row + 1])
        while low < high:
            middle = (low + high) >> 1
            if indices[middle] == feature:
                return values[0, middle]
            if indices[middle] < feature:
                low = middle + 1
            else:
                high = middle
        return values[0, values.shape[1] - 1]  # the values end with a zero
    else:
        return values[np.uint64(row), np.uint64(feature)]


def prefetch_row(values: Array, row: Scalar) -> None:
    if not IS_SPARSE:
        n_features = np.int64(values.shape[1])
        if n_features <= MAX_PREFETCHED_FEATURES:
            prefetch_elements(values, np.int64(row) * n_features, n_features + 15)


def prefetch_feature(values: Array, row: Scalar, feature: Scalar) -> None:
    if not IS_SPARSE:
        prefetch_elements(values, np.int64(row) * np.int64(values.shape[1]) + feature, np.int64(1))


def get_split_feature(link: Scalar) -> Scalar:
    return np.int64(link) & ((1 << FEATURE_BITS) - 1)


def get_left_child(link: Scalar) -> Scalar:
    if HAS_CATEGORIES:
        return np.int64(link) >> (FEATURE_BITS + 2)
    else:
        return np.int64(link) >> (FEATURE_BITS + 1)


def is_missing(value: Scalar) -> Scalar:
    return (get_float_bits(value) & 0x7FFFFFFF) > 0x7F800000


def get_category(value: Scalar) -> Scalar:
    """Truncate a feature value toward zero. The result is negative unless it is in [0, 2**31)."""
    bits = np.int64(get_float_bits(value))
    exponent = ((bits >> 23) & 0xFF) - 127
    if exponent < 0:
        return np.int64(0)
    if (bits < 0) | (exponent > 30):
        return np.int64(-1)
    return (((bits & 0x7FFFFF) | 0x800000) << exponent) >> 23


def mix_category(bits: Scalar) -> Scalar:
    """Wellons' lowbias32 hash (public domain), which scikit-learn uses, on a uint64 below 2**32."""
    bits = ((bits ^ (bits >> np.uint64(16))) * np.uint64(0x7FEB352D)) & np.uint64(UINT32_MASK)
    bits = ((bits ^ (bits >> np.uint64(15))) * np.uint64(0x846CA68B)) & np.uint64(UINT32_MASK)
    return bits ^ (bits >> np.uint64(16))


def is_left_category(category_words: Array, offset: Scalar, category: Scalar) -> Scalar:
    n_words = np.int64(category_words[offset])
    if n_words == 0:
        seed = np.int64(category_words[offset + 1])
        return np.int64(mix_category(np.uint64((seed ^ category) & UINT32_MASK)) & np.uint64(1))
    if (category < 0) | (category >= 32 * n_words):
        return np.int64(0)
    return (np.int64(category_words[offset + 1 + (category >> 5)]) >> (category & 31)) & 1


def get_child(key: Scalar, link: Scalar, value: Scalar, category_words: Array) -> Scalar:
    """Return the offset from the root of the child that `value` goes to. For a leaf the result is meaningless."""
    fields = np.int64(link) >> FEATURE_BITS
    goes_right = np.int64(exceeds_threshold(value, key))
    if HAS_CATEGORIES:
        if (fields & 1) != 0:
            is_left = is_left_category(category_words, np.int64(key), get_category(value))
            goes_right = 1 - (is_left | np.int64(is_missing(value)))
        fields >>= 1
    if HAS_MISSING:
        goes_right |= np.int64(is_missing(value)) & fields
    return (fields >> 1) + goes_right


def make_link(first_child: Scalar, missing_goes_right: Scalar, is_categorical: Scalar, feature: Scalar) -> Scalar:
    fields = 2 * first_child + missing_goes_right
    if HAS_CATEGORIES:
        fields = 2 * fields + is_categorical
    return (fields << FEATURE_BITS) | feature
