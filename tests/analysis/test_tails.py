"""The finding heavy_tailed_loss."""

import numpy as np
import pytest
from scipy import stats

from gpuoob.analysis.tails import fit_pareto_shape

from ..datasets import get_finding_codes


@pytest.mark.parametrize("shape", [-0.3, 0.1, 0.5, 1.2])
def test_pareto_shape_matches_maximum_likelihood(shape):
    values = np.sort(stats.genpareto.rvs(shape, scale=1e-8, size=1000, random_state=0))
    assert fit_pareto_shape(values) == pytest.approx(stats.genpareto.fit(values * 1e8, floc=0)[0], abs=0.02)


@pytest.mark.parametrize(
    ("distribution", "is_heavy"),
    [
        (stats.lognorm(1), True),
        (stats.t(2), True),
        (stats.norm(), False),
        (stats.uniform(), False),
        (stats.poisson(2), False),
        (stats.bernoulli(0.5), False),
    ],
)
def test_only_heavy_tailed_residuals_are_reported(backend, distribution, is_heavy):
    y = distribution.rvs(1000, random_state=0) * 1.0
    result = backend.evaluate(None, np.full(1000, distribution.mean()), y, task="regression")
    assert ("heavy_tailed_loss" in get_finding_codes(result)) == is_heavy
