"""Confidence intervals and the number of trees needed. bench/calibrate.py checks both by simulation."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import gpuoob
from gpuoob import InputError
from gpuoob.analysis.interval import STANDARD_ERROR_INFLATION, compute_weighted_interval, has_interval

from .. import reference
from ..datasets import get_finding_codes, make_dataset


def compute_corrected_losses(dataset, metric):
    """Return each covered case's squared loss, with the variance of its OOB trees replaced by that of all trees."""
    means = reference.compute_oob_means(dataset.inbag, dataset.contributions)
    losses = []
    for row in np.flatnonzero((dataset.inbag == 0).any(axis=1)):
        oob_values = dataset.contributions[row, dataset.inbag[row] == 0]
        variance = oob_values.var(axis=0, ddof=1).sum() / (oob_values.shape[1] if metric == "mse" else 1)
        loss = reference.compute_losses(metric, means[[row]], dataset.y[[row]])[0]
        losses.append(loss - variance / len(oob_values) + variance / dataset.inbag.shape[1])
    return np.array(losses)


def assert_matches_hall_interval(interval, losses, level):
    """At each bound, Hall's transformation of the studentized mean equals Student's quantile."""
    assert interval.estimate == pytest.approx(losses.mean())
    t = (losses.mean() - np.array([interval.low, interval.high])) / (STANDARD_ERROR_INFLATION * stats.sem(losses))
    skewness = stats.skew(losses) / np.sqrt(len(losses))
    transformed = t + skewness * t**2 / 3 + skewness**2 * t**3 / 27 + skewness / 6
    assert transformed == pytest.approx(stats.t.ppf([(1 + level) / 2, (1 - level) / 2], len(losses) - 1))


@pytest.mark.parametrize(
    ("prediction_format", "metric"),
    [("regression", "mse"), ("multioutput", "mse"), ("binary", "brier"), ("votes", "brier"), ("proba_many", "brier")],
)
def test_squared_loss_interval_has_finite_ensemble_correction(backend, prediction_format, metric):
    dataset = make_dataset(prediction_format, 3000, 40, "tree_major")  # too many cases for unobserved events to matter
    interval = dataset.evaluate(backend, memory_limit=450_000).interval(metric)
    assert_matches_hall_interval(interval, compute_corrected_losses(dataset, metric), 0.9)


@pytest.mark.parametrize("degrees_of_freedom", [4, 10, 1000])
def test_interval_uses_student_t_quantile(backend, degrees_of_freedom):
    dataset = make_dataset("regression", degrees_of_freedom + 2, 40)  # one case is never OOB
    dataset.y = dataset.y + 3  # keeps every corrected loss far from zero
    interval = dataset.evaluate(backend).interval(level=0.99)
    assert_matches_hall_interval(interval, compute_corrected_losses(dataset, "mse"), 0.99)


@pytest.mark.parametrize("prediction_format", ["binary", "votes", "votes_many"])
def test_error_rate_interval_extrapolates_from_half_forests(backend, prediction_format):
    dataset = make_dataset(prediction_format, 200, 18)
    is_covered = (dataset.inbag == 0).any(axis=1)
    half_forest_losses = []
    for tree_blocks in combinations(range(6), 3):
        trees = np.isin(np.arange(18) // 3, tree_blocks)
        means = reference.compute_oob_means(dataset.inbag[:, trees], dataset.contributions[:, trees])
        losses = np.where(np.isnan(means[:, 0]), np.nan, reference.compute_losses("error_rate", means, dataset.y))
        half_forest_losses.append(losses[is_covered])
    result = dataset.evaluate(backend, memory_limit=40_000)
    uncorrected = result.metrics["error_rate"]
    inbag_fraction = (dataset.inbag[is_covered] != 0).mean()
    bias = inbag_fraction * (np.nanmean(half_forest_losses, axis=0).mean() - uncorrected)
    interval = result.interval()
    assert interval.estimate == pytest.approx(uncorrected - bias)
    accuracy = result.interval("accuracy")
    assert (1 - accuracy.high, 1 - accuracy.low) == pytest.approx((interval.low, interval.high))
    assert result.interval(level=0.99).low < interval.low < interval.estimate < interval.high


def test_rmse_and_r2_intervals_derive_from_mse(backend):
    dataset = make_dataset("regression", 200, 40)
    result = dataset.evaluate(backend)
    mse, rmse, r2 = (result.interval(metric) for metric in ("mse", "rmse", "r2"))
    assert (rmse.low, rmse.estimate, rmse.high) == pytest.approx(np.sqrt([mse.low, mse.estimate, mse.high]))
    assert r2.estimate == pytest.approx(1 - mse.estimate / np.delete(dataset.y, 1).var())
    assert r2.low < r2.estimate < r2.high


def test_analyses_reject_unsupported_arguments(backend):
    result = make_dataset("regression", 200, 40).evaluate(backend)
    for analysis, match in [
        (lambda: result.interval("error_rate"), "no method for 'error_rate'"),
        (lambda: result.interval(level=90), "level"),
        (lambda: result.trees_needed(0), "tolerance"),
        (result.tune_threshold, "two classes"),
        (result.importance, "evaluate_model"),
        (make_dataset("regression", 4).evaluate(backend).interval, "at least 5"),
    ]:
        with pytest.raises(InputError, match=match):
            analysis()


def test_interval_has_positive_width_at_zero_error_rate(backend):
    dataset = make_dataset("binary", 60, 30)
    interval = backend.evaluate(dataset.inbag, np.tile(dataset.y * 1.0, (30, 1)).T, dataset.y).interval()
    assert (interval.low, interval.estimate) == pytest.approx((0, 0))
    assert 0.03 < interval.high < 0.08


def test_interval_counts_a_group_or_weighted_case_as_one_cluster(backend):
    dataset = make_dataset("regression", 80, 40)
    expected = dataset.evaluate(backend).interval()
    repeated_inputs = [array.repeat(3, axis=0) for array in (dataset.inbag, dataset.predictions, dataset.y)]
    for interval in (
        backend.evaluate(*repeated_inputs, groups=np.arange(240) // 3).interval(),
        dataset.evaluate(backend, sample_weight=np.full(80, 3)).interval(),
    ):
        assert (interval.low, interval.high) == pytest.approx((expected.low, expected.high))


def test_error_rate_interval_is_wilsons_without_tree_variance(backend):
    is_error = np.arange(200) < 14
    y = np.arange(200) % 2
    predictions = np.c_[np.tile(np.where(is_error, 1.0 - y, y), (12, 1)).T, np.full(200, np.nan)]
    interval = backend.evaluate(None, predictions, y).interval()
    z = stats.t.ppf(0.95, 199) * STANDARD_ERROR_INFLATION * np.sqrt(200 / 199)
    expected = stats.binomtest(14, 200).proportion_ci(2 * stats.norm.cdf(z) - 1, "wilson")
    assert (interval.low, interval.high) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
        ("f1", lambda y, y_proba: metrics.f1_score(y, y_proba >= 0.5)),
        ("mcc", lambda y, y_proba: metrics.matthews_corrcoef(y, y_proba >= 0.5)),
    ],
)
def test_statistics_extrapolate_from_half_forests(backend, name, score):
    dataset = make_dataset("binary", 200, 16)
    is_covered = (dataset.inbag == 0).any(axis=1)
    y = dataset.y[is_covered]
    y_proba = reference.compute_oob_means(dataset.inbag, dataset.contributions)[is_covered, -1]
    half_forest_values = []
    for tree_blocks in combinations(range(4), 2):
        trees = np.isin(np.arange(16) // 4, tree_blocks)
        means = reference.compute_oob_means(dataset.inbag[:, trees], dataset.contributions[:, trees])[is_covered, -1]
        half_forest_values.append(score(y, np.where(np.isnan(means), y_proba, means)))
    value = score(y, y_proba)
    expected = value + (dataset.inbag[is_covered] != 0).mean() * (value - np.mean(half_forest_values))
    for memory_limit in (None, 8000):  # the second takes a pass per half-forest
        interval = dataset.evaluate(backend, memory_limit=memory_limit).interval(name)
        assert interval.estimate == pytest.approx(expected)
        assert interval.low < interval.estimate < interval.high


def simulate_votes(rng, n_cases, n_trees):
    """Return y, and independent votes that are 1 with the case's true probability."""
    probabilities = rng.beta(1, 2, n_cases)
    return (rng.random(n_cases) < probabilities) * 1, (rng.random((n_cases, n_trees)) < probabilities[:, None]) * 1.0


def test_every_estimate_removes_most_of_the_finite_ensemble_bias():
    rng = np.random.default_rng(0)
    y, votes = simulate_votes(rng, 30_000, 30)
    true_metrics = gpuoob.evaluate(None, votes.mean(axis=1), y).metrics
    result = gpuoob.evaluate(None, np.where(rng.random(votes.shape) < 0.368, votes, np.nan), y)
    for name in ("error_rate", "brier", "log_loss", "roc_auc", "average_precision", "precision"):
        bias = result.metrics[name] - true_metrics[name]
        assert abs(result.interval(name).estimate - true_metrics[name]) < 0.5 * abs(bias), name


def test_interval_covers_for_skewed_targets():
    rng = np.random.default_rng(0)
    is_covered = []
    is_flagged = []
    for _ in range(300):
        y = rng.lognormal(size=300)
        predictions = np.where(rng.random((300, 30)) < 0.368, np.exp(0.5), np.nan)
        result = gpuoob.evaluate(None, predictions, y, task="regression", backend="numpy")
        is_covered.append(result.interval().low <= (np.e - 1) * np.e <= result.interval().high)
        is_flagged.append("heavy_tailed_loss" in get_finding_codes(result))
    assert np.mean(is_covered) >= 0.81
    assert np.mean(np.logical_or(is_covered, is_flagged)) >= 0.95


@pytest.mark.parametrize("name", ["error_rate", "brier"])
def test_interval_allows_for_errors_that_three_heavily_weighted_cases_lack(backend, name):
    """A tenth of the cases are positive, and only three of them are OOB, each for one tree that happens to be right."""
    y = (np.arange(3000) < 300) * 1
    predictions = np.zeros((3000, 20))
    predictions[:300] = np.nan
    predictions[:3, 0] = 1
    interval = backend.evaluate(None, predictions, y).interval(name)
    assert interval.estimate == 0
    assert 0.1 * (1 - 0.05 ** (1 / 3)) < interval.high < 0.1  # beyond the exact binomial bound for 0 errors in 3


def test_balanced_error_interval_has_width_if_one_class_is_always_predicted(backend):
    y = (np.arange(200) < 10) * 1
    interval = backend.evaluate(None, np.tile([0.1, 0.2, np.nan], (200, 1)), y).interval("balanced_error")
    assert interval.estimate == pytest.approx(0.5)
    assert 0.33 < interval.low < 0.4


@pytest.mark.parametrize("name", ["brier", "roc_auc", "balanced_error"])
def test_interval_of_a_subset_is_that_of_weighting_the_others_by_zero(backend, name):
    dataset = make_dataset("binary", 200, 16)
    is_selected = np.arange(200) % 3 == 0
    result = dataset.evaluate(backend)
    metric = result._context.task.metrics[name]

    def compute_subset_interval(context, mask):
        return compute_weighted_interval(context, metric, 0.9, context.get_case_weights() * backend.to_backend(mask))

    expected = dataset.evaluate(backend, sample_weight=is_selected * 1.0).interval(name)
    assert vars(result._run(compute_subset_interval, is_selected)) == pytest.approx(vars(expected))
    with pytest.raises(InputError, match="at least 5"):
        result._run(compute_subset_interval, np.arange(200) < 4)


def test_invalid_estimate_has_no_interval():
    dataset = make_dataset("regression", 200, 40)
    assert gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y)._run(has_interval)
    assert not gpuoob.evaluate(dataset.inbag == 0, dataset.predictions, dataset.y)._run(has_interval)
