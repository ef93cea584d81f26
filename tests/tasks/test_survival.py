"""Survival from per-tree risks, against quadratic references."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpuoob
from gpuoob import InputError
from gpuoob.tasks.survival.concordance import HARRELL

from ..datasets import get_finding_codes
from ..survival import compute_concordance, compute_oob_risks, make_risk_matrices, make_y


@pytest.mark.parametrize("is_weighted", [False, True])
def test_concordance_matches_reference(backend, is_weighted):
    inbag, risks, y = make_risk_matrices(n_trees=5)
    weights = np.random.default_rng(1).integers(4, size=len(y)) / 3 if is_weighted else None
    result = backend.evaluate(inbag, np.where(inbag, np.nan, risks), y, sample_weight=weights)
    expected = compute_oob_risks(inbag, risks)
    assert result.task == "survival"
    assert np.isnan(expected).any()
    assert_allclose(backend.to_host(result.predictions), expected)
    assert result.metrics["c_index"] == pytest.approx(compute_concordance(y, expected, weights), abs=1e-12)
    assert result.metrics["uno_c"] == pytest.approx(compute_concordance(y, expected, weights, True), abs=1e-12)
    assert result.baseline_metrics["c_index"] == pytest.approx(0.5)
    assert_array_equal(result.y, y)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 3), st.sampled_from([-1, 0, 1e-9, 1, 2])), min_size=1))
def test_concordance_matches_reference_with_ties(cases):
    events, times, risks = np.array([*cases, (False, 0, 3)]).T
    y = make_y(events, times)
    metrics = gpuoob.evaluate(None, risks, y).metrics
    expected = [compute_concordance(y, risks, is_uno=is_uno) for is_uno in (False, True)]
    assert_allclose([metrics["c_index"], metrics["uno_c"]], expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-12, 1e6])
def test_concordance_is_independent_of_scale(scale):
    inbag, risks, y = make_risk_matrices()
    expected = gpuoob.evaluate(inbag, risks, y).metrics["c_index"]
    result = gpuoob.evaluate(inbag, risks * scale, y, sample_weight=np.full(len(y), scale**20))
    assert result.metrics["c_index"] == pytest.approx(expected)


def test_influence_is_derivative_with_respect_to_weights(backend):
    inbag, risks, y = make_risk_matrices()
    weights = np.random.default_rng(0).uniform(1, 3, len(y))
    result = backend.evaluate(inbag, risks, y, sample_weight=weights)
    value, influence = result._run(
        lambda context: HARRELL.linearize(context, context.oob_sums, context.get_case_weights())
    )
    means = compute_oob_risks(inbag, risks)
    expected = [(compute_concordance(y, means, weights + step) - value) / 1e-6 for step in 1e-6 * np.eye(len(y))]
    assert_allclose(backend.to_host(influence)[~np.isnan(means)], np.array(expected)[~np.isnan(means)], atol=1e-8)
    interval = result.interval()
    assert 0.5 < interval.low < interval.estimate < interval.high <= 1


@pytest.mark.parametrize("memory_limit", [None, 4000])
def test_curves_by_tree_count_match_reference(backend, memory_limit):
    inbag, risks, y = make_risk_matrices(n_trees=6)
    result = backend.evaluate(inbag, risks, y, memory_limit=memory_limit)
    staged = [compute_oob_risks(inbag[:, :stop], risks[:, :stop]) for stop in range(1, 7)]
    assert_allclose(result.curve(), [compute_concordance(y, means) for means in staged])
    assert_allclose(result.curve("uno_c"), [compute_concordance(y, means, is_uno=True) for means in staged])
    assert_allclose(result.tree_errors(), [compute_concordance(y, tree) for tree in np.where(inbag, np.nan, risks).T])


def test_groups_hide_trees_that_drew_from_the_group():
    inbag, risks, y = make_risk_matrices(n_trees=30)
    grouped_inbag = np.repeat(inbag[::2] + inbag[1::2], 2, axis=0)
    result = gpuoob.evaluate(inbag, risks, y, groups=np.arange(len(y)) // 2)
    expected = compute_concordance(y, compute_oob_risks(grouped_inbag, risks))
    assert (result.metrics["c_index"], result.curve()[-1]) == pytest.approx((expected, expected))
    assert result.interval().low < expected


def test_dask_arrays_match_numpy_arrays():
    da = pytest.importorskip("dask.array")
    inbag, risks, y = make_risk_matrices()
    expected = gpuoob.evaluate(inbag, risks, y)
    result = gpuoob.evaluate(da.from_array(inbag, (25, 5)), da.from_array(risks, (25, 5)), y)
    assert_allclose(result.curve(), expected.curve())
    assert result.interval().low == pytest.approx(expected.interval().low)


def test_accumulator_survives_pickling(backend):
    inbag, risks, y = make_risk_matrices()
    accumulator = gpuoob.Accumulator(y, backend=backend.name)
    accumulator.update(inbag[:, :5], risks[:, :5])
    accumulator = pickle.loads(pickle.dumps(accumulator))
    accumulator.update(inbag[:, 5:], risks[:, 5:])
    result = accumulator.result()
    assert result.metrics["c_index"] == pytest.approx(compute_concordance(y, compute_oob_risks(inbag, risks)))
    assert "Survival by risk" in result.to_html()
    with pytest.raises(InputError, match="keeps only sums"):
        result.curve()


def test_compare_ranks_by_concordance(backend):
    inbag, risks, y = make_risk_matrices()
    results = {"reversed": backend.evaluate(None, -risks.mean(axis=1), y), "best": backend.evaluate(inbag, risks, y)}
    comparison = gpuoob.compare(results)
    assert (comparison.best, comparison.indistinguishable) == ("best", ())
    assert comparison.reported == pytest.approx(results["best"].metrics["c_index"])


def test_y_forms_give_one_result():
    inbag, risks, y = make_risk_matrices()
    frame = pd.DataFrame({"status": y["event"], "days": y["time"]})
    for form in (frame, frame[["days", "status"]], frame.to_numpy(float), y[["time", "event"]]):
        assert_array_equal(gpuoob.evaluate(inbag, risks, form, task="survival").y, y)


@pytest.mark.parametrize(
    ("y", "options", "match"),
    [
        (make_y([1, 0, 1], [1, -2, 3]), {}, "non-negative, got -2.0 at case 1"),
        (make_y([1, 0, 1], [1, np.nan, 3]), {}, "finite"),
        (np.rec.fromarrays([[1, 2, 1], [4, 5, 6]]), {}, "event in y must be .* got 2.0"),
        (np.rec.fromarrays([[1, 0, 1]] * 3), {}, "two numeric fields"),
        ([[1, 4], [2, 5], [1, 6]], {"task": "survival"}, "exactly one column"),
        ([4, 5, 6], {"task": "survival"}, "structured array"),
        (make_y([1, 0, 1], [1, 2, 3]), {"task": "regression"}, "survival times"),
        (make_y([1, 0, 1], [1, 2, 3]), {"threshold": 0.3}, "task is survival"),
    ],
)
def test_invalid_y_is_rejected(y, options, match):
    with pytest.raises(InputError, match=match):
        gpuoob.evaluate(None, [3.0, 2.0, 1.0], y, **options)


def test_no_events_leave_metrics_undefined():
    inbag, risks, y = make_risk_matrices()
    result = gpuoob.evaluate(inbag, risks, make_y(np.zeros(len(y)), y["time"]))
    assert "undefined_metric" in get_finding_codes(result)
    assert set(json.loads(json.dumps(result.to_dict()))["metrics"].values()) == {None}
    assert "undefined" in result.to_html()
    with pytest.raises(InputError, match="undefined"):
        result.interval()


def test_wrong_inbag_is_reported(backend):
    inbag, risks, y = make_risk_matrices(200, 20)
    assert get_finding_codes(backend.evaluate(inbag == 0, risks, y))[0] == "inverted_mask"
    assert get_finding_codes(backend.evaluate(0 * inbag, risks, y))[0] == "mismatched_bags"
    for placeholder in (risks, 0.0, np.nan):
        assert "inverted_mask" not in get_finding_codes(backend.evaluate(inbag, np.where(inbag, placeholder, risks), y))


def test_interval_is_refused_if_events_are_never_oob():
    inbag, risks, y = make_risk_matrices(200, 20)
    inbag[np.flatnonzero(y["event"])[2:]] = 1
    with pytest.raises(InputError, match="cases with an event"):
        gpuoob.evaluate(inbag, risks, y).interval()


def test_curves_need_a_model():
    result = gpuoob.evaluate(*make_risk_matrices())
    assert np.isnan(result.metrics["integrated_brier"])
    with pytest.raises(InputError, match="Use evaluate_model"):
        result.compute_oob_survival()
    with pytest.raises(InputError, match="applies to survival"):
        gpuoob.evaluate(None, [1.5, 2.5], [1.5, 2.0]).compute_uno_c(1)
