"""Coverage, findings, and how the text report states them."""

import json

import numpy as np
import pytest

import gpuoob

from ..datasets import get_finding_codes, make_dataset


def make_bootstrap_counts(n_cases, n_trees, n_draws=None):
    return np.random.default_rng(0).multinomial(n_draws or n_cases, np.full(n_cases, 1 / n_cases), n_trees).T


def test_coverage_matches_binomial_distribution(backend):
    dataset = make_dataset("votes", 400, 5)
    inbag = make_bootstrap_counts(400, 5, n_draws=200)
    coverage = backend.evaluate(inbag, dataset.predictions, dataset.y, **dataset.kwargs).coverage
    counts = (inbag == 0).sum(axis=1)
    oob_probability = (1 - 1 / 400) ** 200
    assert (coverage.n_cases, coverage.n_covered) == (400, np.count_nonzero(counts))
    assert (coverage.min_trees, coverage.max_trees) == (counts.min(), counts.max())
    assert coverage.median_trees == np.median(counts)
    assert coverage.expected_trees == pytest.approx(5 * oob_probability)
    assert coverage.expected_uncovered == pytest.approx(400 * (1 - oob_probability) ** 5)
    assert coverage.by_class == {
        label: ((counts[dataset.y == label] > 0).sum(), (dataset.y == label).sum()) for label in range(3)
    }


def test_coverage_detects_sampling_without_replacement(backend):
    dataset = make_dataset("regression", 10, 8)
    inbag = np.random.default_rng(0).permuted(np.tile(np.arange(10) < 8, (8, 1)), axis=1).T.astype(int)
    assert backend.evaluate(inbag, dataset.predictions, dataset.y).coverage.oob_probability == pytest.approx(0.2)


def test_findings_are_empty_for_valid_forest(backend, recwarn):
    result = make_dataset("votes", 200, 100, inbag=make_bootstrap_counts(200, 100)).evaluate(backend)
    assert result.findings == ()
    assert not [warning for warning in recwarn if warning.category is gpuoob.FindingWarning]


def test_uncovered_cases_warning_points_to_the_caller(backend):
    dataset = make_dataset("regression", 300, 4, inbag=make_bootstrap_counts(300, 4))
    with pytest.warns(gpuoob.FindingWarning, match="uncovered_cases") as records:
        result = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y, backend=backend.name)
    assert records[0].filename == __file__
    assert get_finding_codes(result) == ["uncovered_cases", "no_better_than_baseline", "few_trees"]
    assert "trees would cover every case" in result.findings[0].message


def test_findings_report_inverted_mask(backend):
    inbag = make_bootstrap_counts(200, 100)
    dataset = make_dataset("regression", 200, 100, inbag=inbag)
    with pytest.warns(gpuoob.FindingWarning, match="inverted_mask"):
        assert get_finding_codes(backend.evaluate(inbag == 0, dataset.predictions, dataset.y)) == ["inverted_mask"]
    assert get_finding_codes(backend.evaluate(inbag != 0, dataset.predictions, dataset.y)) == []


def test_findings_report_class_that_is_never_oob(backend):
    dataset = make_dataset("binary", 200, 100)
    inbag = make_bootstrap_counts(200, 100)
    inbag[:5] = 2
    result = backend.evaluate(inbag, dataset.predictions, (np.arange(200) < 5) * 1)
    assert get_finding_codes(result) == ["uncovered_class", "uncovered_cases", "rare_outcome", "undefined_metric"]
    assert np.isnan([result.class_errors[1], result.metrics["balanced_error"], result.metrics["roc_auc"]]).all()
    fields = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (fields["format"], fields["backend"], fields["metrics"]["roc_auc"]) == (1, backend.name, None)
    assert fields["coverage"]["by_class"]["1"] == [0, 5]
    assert (fields["rule"]["threshold"], fields["rule"]["equality"]) == (0.5, "positive")


def test_r2_is_undefined_for_constant_target(backend):
    dataset = make_dataset("regression", 200, 100)
    result = backend.evaluate(make_bootstrap_counts(200, 100), dataset.predictions, np.full(200, 0.1))
    assert np.isnan(result.metrics["r2"])
    assert get_finding_codes(result) == ["no_better_than_baseline", "undefined_metric"]
    with pytest.raises(gpuoob.InputError, match="undefined"):
        result.interval("r2")


def test_text_report_states_metric_rule_cases_and_findings(backend):
    dataset = make_dataset("binary")
    labels = np.array(["no", "\x1b[2Jyes"])
    result = backend.evaluate(
        dataset.inbag, dataset.predictions, labels[dataset.y], classes=labels, threshold=0.4, choices=["threshold"]
    )
    report = " ".join(str(result).split())
    for phrase in (
        "1. OOB predictions",
        "44 of 45 cases used, 1 left out",
        "error_rate = ",
        "fraction of cases",
        "above 0.4",
        "ties are assigned to",
        "choice of threshold",
        "untouched test set is needed",
        "informed_choices",
    ):
        assert phrase in report
    assert "\x1b" not in report
    assert len(str(result).splitlines()) <= 24
