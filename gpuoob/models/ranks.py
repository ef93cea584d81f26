"""Exact routing for libraries that compare in float64.

The kernels compare float32. Thresholds and feature values are therefore replaced by their ranks among the thresholds of
their feature, which float32 holds exactly. Ranks count from that of zero, so that sparse X stays sparse.
"""

from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..backends.portable.ranks import rank_values
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..sources.features import is_sparse
from ..utils.threads import parallel_map
from .features import as_host_matrix

MAX_THRESHOLDS = 1 << 24
ZERO_TOLERANCE = float(np.float32(1e-35))  # LightGBM reads smaller magnitudes as zero


class RankEncoder(NamedTuple):
    thresholds: Array  # feature f has the ascending `thresholds[starts[f]:starts[f + 1]]`
    starts: Array
    origins: Array  # (n_features,): the index in `thresholds` that has rank 0
    categorical_features: Array = np.empty(0, np.int64)  # their values are truncated, not ranked
    zero_missing_features: Array = np.empty(0, np.int64)  # their zeros become NaN

    def encode(self, X: ArrayLike) -> ArrayLike:
        """Return float32 on the host, from a numeric array or a CSR matrix on any device."""
        X = as_host_matrix(X)
        if is_sparse(X) and not len(self.zero_missing_features):
            return self._encode_sparse(X)
        X = X.toarray() if is_sparse(X) else X
        X = X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)
        ranks = rank_values(CPU, X, self.thresholds, self.starts, self.origins)
        for feature in self.categorical_features:
            ranks[:, feature] = np.trunc(X[:, feature]).clip(-1, MAX_THRESHOLDS)
        for feature in self.zero_missing_features:
            ranks[abs(X[:, feature]) <= ZERO_TOLERANCE, feature] = np.nan
        return ranks

    def _encode_sparse(self, X: ArrayLike) -> ArrayLike:
        columns = X.tocsc().astype(np.float64)
        columns.sum_duplicates()
        ranks = np.where(np.isnan(columns.data), np.nan, 0)
        for feature in np.flatnonzero(np.diff(self.starts)):
            start, stop = self.starts[feature : feature + 2]
            elements = slice(*columns.indptr[feature : feature + 2])
            indices = np.searchsorted(self.thresholds[start:stop], columns.data[elements])
            ranks[elements] += indices + (start - self.origins[feature])
        for feature in self.categorical_features:
            elements = slice(*columns.indptr[feature : feature + 2])
            ranks[elements] = np.trunc(columns.data[elements]).clip(-1, MAX_THRESHOLDS)
        columns.data = ranks.astype(np.float32)
        return columns.tocsr()


def rank_thresholds(features: Array, thresholds: Array, n_features: int) -> tuple[Array, RankEncoder]:
    """Take the feature and the threshold of every numeric split. Return their ranks, and the encoder of X."""
    order = np.argsort(features.astype(np.min_scalar_type(n_features)), kind="stable")
    bounds = np.cumsum([0, *np.bincount(features, minlength=n_features)])
    ranks = np.empty(len(thresholds))

    def rank_feature(feature: int) -> tuple[Array, int]:
        splits = order[bounds[feature] : bounds[feature + 1]]
        values, indices = np.unique(thresholds[splits], return_inverse=True)
        n_negative = int(np.searchsorted(values, 0))
        ranks[splits] = indices - n_negative
        return values, n_negative

    used_features = np.flatnonzero(np.diff(bounds))
    tables = parallel_map(rank_feature, used_features.tolist())
    sizes, n_negative = np.zeros((2, n_features), np.int64)
    sizes[used_features] = [len(values) for values, _ in tables]
    n_negative[used_features] = [count for _, count in tables]
    if sizes.max() >= MAX_THRESHOLDS:
        raise InputError(f"model must have fewer than {MAX_THRESHOLDS:,} thresholds per feature, got {sizes.max():,}.")
    starts = np.cumsum([0, *sizes])
    all_values = np.concatenate([np.empty(0), *(values for values, _ in tables)])
    return ranks, RankEncoder(all_values, starts, starts[:-1] + n_negative)
