"""Comparisons of an `Evaluation` with the reference implementation."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from . import reference


def assert_matches_reference(backend, result, dataset, inbag=None, rtol=1e-12):
    inbag = dataset.inbag if inbag is None else inbag
    expected = reference.compute_oob_means(inbag, dataset.contributions)
    assert_allclose(backend.to_host(result.predictions).reshape(expected.shape), expected, rtol=rtol, atol=1e-14)
    assert_array_equal(backend.to_host(result.counts), (inbag == 0).sum(axis=1))
    expected_error = reference.compute_error(dataset.loss, inbag, dataset.contributions, dataset.y)
    assert result.metrics[dataset.loss] == pytest.approx(expected_error, rel=rtol * 10)
    if dataset.loss == "error_rate":
        is_covered = (inbag == 0).any(axis=1)
        assert_array_equal(result.labels.mask, ~is_covered)
        assert_array_equal(result.labels.compressed(), reference.predict_classes(expected[is_covered]))
