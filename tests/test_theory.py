"""Closed-form bootstrap results against worked examples."""

import pytest

from gpuoob import InputError, theory


def test_oob_probability_matches_worked_examples():
    assert theory.oob_probability(10**6) == pytest.approx(0.368, abs=5e-4)
    assert theory.oob_probability(10, draws=3) == pytest.approx(0.9**3)
    assert theory.oob_probability(1) == 0
    assert theory.expected_oob_trees(10**6, 5) == pytest.approx(1.84, abs=5e-3)
    assert theory.uncovered_probability(10**6, 5) == pytest.approx(0.101, abs=5e-4)


def test_expected_minimum_matches_worked_examples():
    assert theory.expected_minimum([0.16, 0.24], [0.5, 0.5], 2) == pytest.approx(0.18)
    assert theory.expected_minimum([0.18, 0.12], [0.5, 0.5], 2) == pytest.approx(0.135)


def test_trees_for_coverage_is_the_smallest_sufficient_count():
    n_trees = theory.trees_for_coverage(500)
    assert 500 * theory.uncovered_probability(500, n_trees) <= 0.01
    assert 500 * theory.uncovered_probability(500, n_trees - 1) > 0.01


@pytest.mark.parametrize(
    ("function", "arguments", "expected_message"),
    [
        (theory.oob_probability, (0,), "n must"),
        (theory.oob_probability, (5, "3"), "draws must"),
        (theory.expected_minimum, ([1], [0.5], 2), "sum to 1"),
        (theory.expected_minimum, ([float("nan"), 1], [0.5, 0.5], 2), "values must be finite"),
        (theory.expected_minimum, ([1], ["1"], 2), "probabilities must be finite"),
    ],
)
def test_theory_rejects_invalid_arguments(function, arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        function(*arguments)
