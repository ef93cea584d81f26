"""`compute_subgroup_metrics`, against scikit-learn and against intervals under weights that mask the other cases."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import gpuoob
from gpuoob import InputError
from gpuoob.analysis import subgroups
from gpuoob.analysis.interval import compute_weighted_interval

from ..datasets import make_dataset

N_CASES = 150
LABELS = np.array(["b", "a", "c"])[np.arange(N_CASES) * 7 % 3]
WEIGHTS = np.linspace(0.5, 2, N_CASES)


def evaluate_dataset(prediction_format, **kwargs):
    dataset = make_dataset(prediction_format, N_CASES, 24)
    return gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y, **dataset.kwargs | kwargs)


def assert_intervals_match_masked_weights(result, names):
    table = result.compute_subgroup_metrics(LABELS, intervals=names, level=0.8)
    context = result._context
    for name in names:
        for label in "abc":
            with context.backend.device_context():
                weights = context.get_case_weights() * context.backend.asarray(label == LABELS)
                expected = compute_weighted_interval(context, context.task.metrics[name], 0.8, weights)
            bounds = table.loc[label, [f"{name}_estimate", f"{name}_low", f"{name}_high"]]
            assert_allclose(bounds, [expected.estimate, expected.low, expected.high], rtol=1e-8)


@pytest.mark.parametrize("prediction_format", ["multioutput", "binary", "proba"])
def test_metrics_match_scikit_learn(prediction_format):
    result = evaluate_dataset(prediction_format, sample_weight=WEIGHTS)
    table = result.compute_subgroup_metrics(LABELS)
    assert table.index.tolist() == ["a", "b", "c"]
    for label, row in table.iterrows():
        mask = (label == LABELS) & result.covered
        assert (row["n_cases"], row["n_covered"]) == (50, mask.sum())
        y = result.y[mask]
        predictions = result.predictions[mask]
        weights = {"sample_weight": WEIGHTS[mask]}
        if result.classes is None:
            expected = {
                "rmse": metrics.root_mean_squared_error(y, predictions, **weights),
                "mae": metrics.mean_absolute_error(y, predictions, **weights),
                "r2": metrics.r2_score(y, predictions, **weights),
            }
        else:
            y_pred = result.labels.data[mask]
            expected = {
                "accuracy": metrics.accuracy_score(y, y_pred, **weights),
                "log_loss": metrics.log_loss(y, predictions, **weights),
                "roc_auc": metrics.roc_auc_score(y, predictions, multi_class="ovr", **weights),
                "f1": metrics.f1_score(y, y_pred, average="macro" if y.max() > 1 else "binary", **weights),
                "mcc": metrics.matthews_corrcoef(y, y_pred, **weights),
            }
        assert row[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("prediction_format", ["regression", "binary"])
@pytest.mark.parametrize("has_groups", [False, True])
def test_intervals_respect_weights_and_groups(prediction_format, has_groups):
    groups = np.arange(N_CASES) % 120 if has_groups else None
    result = evaluate_dataset(prediction_format, sample_weight=WEIGHTS, groups=groups)
    assert_intervals_match_masked_weights(result, list(result.metrics))
    if has_groups:
        assert result.compute_subgroup_metrics(LABELS)["n_groups"].tolist() == [40] * 3


@pytest.mark.parametrize("min_backend_cases", [1, 10**6])
def test_table_is_the_same_on_every_backend(backend, monkeypatch, min_backend_cases):
    options = {"sample_weight": WEIGHTS, "groups": np.arange(N_CASES) % 120}
    names = ["brier", "roc_auc"]
    labels = np.arange(N_CASES) % 2
    expected = evaluate_dataset("binary", **options).compute_subgroup_metrics(labels, intervals=names)
    monkeypatch.setattr(subgroups, "MIN_BACKEND_CASES", min_backend_cases)
    result = make_dataset("binary", N_CASES, 24).evaluate(backend, **options)
    pd.testing.assert_frame_equal(
        result.compute_subgroup_metrics(backend.to_backend(labels), intervals=names), expected
    )


def test_one_subgroup_gives_the_overall_result():
    result = evaluate_dataset("votes")
    row = result.compute_subgroup_metrics([1] * N_CASES).loc[1]
    assert row[list(result.metrics)].to_dict() == pytest.approx(dict(result.metrics))
    assert row["error_rate_high"] == pytest.approx(result.interval().high)


def test_small_uncovered_and_constant_subgroups_have_no_interval():
    result = evaluate_dataset("binary")
    labels = np.where(result.y == 1, "positive", "negative").astype(object)
    labels[1] = "uncovered"
    labels[2:6] = "small"
    table = result.compute_subgroup_metrics(labels, intervals=["error_rate", "roc_auc"])
    assert table.loc["uncovered"].drop(["n_cases", "n_covered"]).isna().all()
    assert table["error_rate"].notna().tolist() == [True, True, True, False]
    assert table["error_rate_low"].notna().tolist() == [True, True, False, False]
    assert table["roc_auc_low"].isna().all()


def test_mostly_uncovered_subgroup_has_no_interval():
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    inbag = rng.poisson(1, (2000, 60))
    inbag[:25] = 1
    table = gpuoob.evaluate(None, np.where(inbag, np.nan, 0.5), y).compute_subgroup_metrics(np.arange(2000) < 50)
    assert table["n_covered"].tolist() == [1950, 25]
    assert table["mse_low"].notna().tolist() == [True, False]


def test_intervals_are_absent_by_default_and_an_error_on_request():
    dataset = make_dataset("regression", N_CASES, 24)
    for inputs, match in (
        ((dataset.inbag == 0, dataset.predictions), "inverted_mask"),
        ((None, dataset.predictions[:, 0]), "aggregated"),
    ):
        result = gpuoob.evaluate(*inputs, dataset.y)
        table = result.compute_subgroup_metrics(LABELS)
        assert table["mse"].notna().all()
        assert table[["mse_estimate", "mse_low", "mse_high"]].isna().all(axis=None)
        with pytest.raises(InputError, match=match):
            result.compute_subgroup_metrics(LABELS, intervals="mse")
        with pytest.raises(InputError, match="no method for 5"):
            result.compute_subgroup_metrics(LABELS, intervals=5)


def test_labels_may_be_missing_binned_or_several_columns():
    result = evaluate_dataset("regression")
    losses = result.to_frame()["loss"]
    missing = pd.Series(LABELS, name="site").where(LABELS != "a")
    binned = pd.cut(pd.Series(WEIGHTS, name="weight"), [0, 0.1, 1, 2])
    for labels, keys in (
        (missing, missing),
        (missing.tolist(), missing.rename("subgroup")),
        (binned, binned),
        (pd.concat([missing, binned], axis=1), [missing, binned]),
    ):
        expected = losses.groupby(keys, dropna=False, observed=True).mean()
        pd.testing.assert_series_equal(result.compute_subgroup_metrics(labels)["mse"], expected.rename("mse"))
    table = result.to_dict(by=missing)["subgroups"]["table"]
    assert [row["labels"] for row in table] == [["b"], ["c"], [None]]


def test_invalid_labels_are_rejected(monkeypatch):
    dataset = make_dataset("regression", N_CASES)
    y = pd.Series(dataset.y, np.arange(N_CASES) + 10)
    result = gpuoob.evaluate(dataset.inbag, dataset.predictions, y)
    monkeypatch.setattr("gpuoob.validation.subgroups.MAX_SUBGROUPS", 100)
    for labels, match in (
        (LABELS[1:], "each of the 150 cases"),
        ("site", "got the string"),
        (np.zeros((N_CASES, 2, 2)), "shape"),
        (pd.Series(LABELS, y.index[::-1]), "same order"),
        (pd.Series([[1]] * N_CASES), "hashable"),
        (WEIGHTS, "at most 100 subgroups, got 150"),
    ):
        with pytest.raises(InputError, match=match):
            result.compute_subgroup_metrics(labels)


def test_survival_and_multilabel_subgroups_equal_separate_evaluations():
    dataset = make_dataset("regression", N_CASES, 24)
    survival_y = np.rec.fromarrays([np.arange(N_CASES) % 4 > 0, np.exp(-dataset.y)], names=["event", "time"])
    y_proba = 1 / (1 + np.exp(-dataset.predictions[:, :, None] - [0, 0.5]))
    for predictions, y in ((dataset.predictions, survival_y), (y_proba, dataset.y[:, None] > [0, -0.5])):
        result = gpuoob.evaluate(dataset.inbag, predictions, y)
        row = result.compute_subgroup_metrics(LABELS).loc["a"]
        expected = gpuoob.evaluate(*(array[LABELS == "a"] for array in (dataset.inbag, predictions, y))).metrics
        names = [name for name in expected if name != "integrated_brier"]
        assert_allclose(row[names], [expected[name] for name in names])
        assert_intervals_match_masked_weights(result, names[:1])
