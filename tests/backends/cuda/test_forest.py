"""X reaches the device as the bits of float32, in chunks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

pytest.importorskip("cupy")

from gpuoob.backends.cuda import forest


@pytest.mark.parametrize("chunk_size", [3, 20, 1000])
@pytest.mark.parametrize("is_on_host", [True, False])
def test_load_features_rounds_like_numpy_in_every_chunk(cuda_backend, monkeypatch, chunk_size, is_on_host):
    monkeypatch.setattr(forest, "FEATURE_CHUNK_SIZE", chunk_size)
    X = np.random.default_rng(0).normal(size=(11, 5))
    X[::2] *= 1e-41  # subnormal in float32
    features = cuda_backend.backend.load_features(X if is_on_host else cuda_backend.to_backend(X), None, 0)
    assert_array_equal(features.values.get(), X.astype(np.float32).view(np.int32))
