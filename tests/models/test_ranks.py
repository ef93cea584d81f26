import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpuoob.models.ranks import rank_thresholds


@pytest.mark.parametrize("seed", range(5))
def test_ranks_compare_like_float64(seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=40) * 10.0 ** generator.integers(-300, 300, 40)
    values = np.concatenate([values, np.nextafter(values, np.inf), [0, -0.0, np.inf, -np.inf]])
    features = generator.integers(1, 4, generator.integers(1, 200))  # features 0 and 4 have no split
    thresholds = generator.choice(values, len(features))
    X = generator.choice([*values, np.nan, *[0] * 20], (300, 5))
    ranks, encoder = rank_thresholds(features, thresholds, 5)
    encoded = encoder.encode(X)
    assert encoded.dtype == np.float32
    assert_array_equal(encoded[:, features] <= ranks, X[:, features] <= thresholds)
    assert_array_equal(np.isnan(encoded), np.isnan(X))
    assert_array_equal(encoder.encode(scipy.sparse.csr_array(X)).toarray(), encoded)
