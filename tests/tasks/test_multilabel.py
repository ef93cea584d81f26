"""Multilabel and multi-output classification, against scikit-learn."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

import gpuoob
from gpuoob import InputError
from gpuoob.tasks import TASKS

from ..datasets import get_finding_codes
from ..survival import get_inbag

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 4))
Y = (X[:, :3] + 0.5 * RNG.normal(size=(120, 3)) > 0.3).astype(int)


@cache
def fit_forest():
    return RandomForestClassifier(24, oob_score=True, random_state=0).fit(X, Y)


@cache
def make_matrices():
    forest = fit_forest()
    y_proba = np.array([tree.predict_proba(X) for tree in forest.estimators_])[..., 1]
    return get_inbag(forest), np.ascontiguousarray(y_proba.transpose(2, 0, 1))


def test_forest_matches_scikit_learn(backend):
    forest = fit_forest()
    result = backend.evaluate_model(forest, X, pd.DataFrame(Y, columns=["a", "b", "<c>"]))
    y_proba = forest.oob_decision_function_[:, 1]
    y_pred = forest.oob_decision_function_.argmax(axis=1)
    assert (result.task, set(get_finding_codes(result))) == ("multilabel", {"few_trees"})
    assert_allclose(backend.to_host(result.predictions), y_proba)
    assert_array_equal(result.labels, y_pred)
    assert_array_equal(result.y, Y)
    expected = [metrics.hamming_loss(Y, y_pred), forest.oob_score_, 1 - forest.oob_score_, ((y_proba - Y) ** 2).mean()]
    assert_allclose(list(result.metrics.values()), expected)
    table = result.label_metrics
    expected = metrics.precision_recall_fscore_support(Y, y_pred, average=None)
    assert_allclose(table[["precision", "recall", "f1"]].T, expected[:3])
    assert_allclose(table["roc_auc"], metrics.roc_auc_score(Y, y_proba, average=None))
    assert result.baseline_metrics["hamming_loss"] == pytest.approx(Y.mean())
    assert result.to_dict()["label_metrics"]["names"] == list(table.index) == ["a", "b", "<c>"]
    assert "&lt;c&gt;" in result.to_html()


@pytest.mark.parametrize("memory_limit", [None, 20_000])
def test_weighted_matrices_match_scikit_learn(backend, memory_limit):
    inbag, y_proba = make_matrices()
    weights = np.linspace(0, 2, len(Y))
    result = backend.evaluate(inbag, y_proba, Y, sample_weight=weights, threshold=0.41, memory_limit=memory_limit)
    for name, score in (("hamming_loss", metrics.hamming_loss), ("accuracy", metrics.accuracy_score)):
        for n_trees in (1, 3, 24):
            is_oob = inbag[:, :n_trees, None] == 0
            rows = is_oob.any(axis=(1, 2))
            y_pred = (y_proba[:, :n_trees] * is_oob).sum(axis=1) > 0.41 * is_oob.sum(axis=1)
            expected = score(Y[rows], y_pred[rows], sample_weight=weights[rows])
            assert result.curve(name)[n_trees - 1] == pytest.approx(expected)
        assert result.metrics[name] == pytest.approx(expected)
        assert result.interval(name).low < expected < result.interval(name).high
    rows = inbag[:, 5] == 0
    expected = metrics.hamming_loss(Y[rows], y_proba[rows, 5], sample_weight=weights[rows])
    assert result.tree_errors()[5] == pytest.approx(expected)


@pytest.mark.parametrize("uses_native_predict", [False, True])
def test_outputs_with_several_classes_match_trees(backend, uses_native_predict):
    y = np.column_stack([np.array(["low", "mid", "top"])[Y[:, 0] + Y[:, 1]], np.array(["no", "yes"])[Y[:, 2]]])
    forest = ExtraTreesClassifier(15, bootstrap=True, min_samples_leaf=3, random_state=0).fit(X, y)
    if uses_native_predict:
        forest.estimators_[0].predict = forest.estimators_[0].predict
    is_oob = get_inbag(forest).T[:, :, None] == 0
    sums = (np.array([np.hstack(tree.predict_proba(X)) for tree in forest.estimators_]) * is_oob).sum(axis=0)
    y_pred = np.column_stack([forest.classes_[0][sums[:, :3].argmax(1)], forest.classes_[1][sums[:, 3:].argmax(1)]])
    result = backend.evaluate_model(forest, X, y)
    assert_allclose(backend.to_host(result.predictions), (sums / is_oob.sum(axis=0))[:, [0, 1, 2, 4]])
    assert_array_equal(result.labels, y_pred)
    assert result.metrics["accuracy"] == pytest.approx((y_pred == y).all(axis=1).mean())
    assert_allclose(result.label_metrics["error_rate"], (y_pred != y).mean(axis=0))


def test_constant_labels_stay_binary():
    y = np.column_stack([np.zeros(len(Y), int), Y[:, 0], np.ones(len(Y), int)])
    result = gpuoob.evaluate_model(RandomForestClassifier(25, random_state=0).fit(X, y), X, y)
    assert_array_equal(result.predictions[:, [0, 2]], y[:, [0, 2]])
    assert result.metrics["hamming_loss"] == pytest.approx(result.metrics["error_rate"] / 3)


def test_importance_is_that_of_regression_on_indicators():
    regressor = RandomForestRegressor(24, max_features="sqrt", random_state=0).fit(X, Y)
    for tree, classifier_tree in zip(regressor.estimators_, fit_forest().estimators_, strict=True):
        state = classifier_tree.tree_.__getstate__()
        tree.tree_.__setstate__(state | {"values": np.ascontiguousarray(state["values"][:, :, 1:])})
    expected = gpuoob.evaluate_model(regressor, X, Y).importance().mean
    assert_allclose(gpuoob.evaluate_model(fit_forest(), X, Y).importance().mean, expected)


def test_accumulator_keeps_classes_and_names_when_pickled():
    inbag, y_proba = make_matrices()
    y = pd.DataFrame({"a": Y[:, 0], "b": np.array(["z", "a"])[Y[:, 1]], "c": Y[:, 2] == 1})
    accumulator = gpuoob.Accumulator(y, classes=[[0, 1], ["z", "a"], [False, True]])
    accumulator.update(inbag[:, :9], y_proba[:, :9])
    accumulator = pickle.loads(pickle.dumps(accumulator))
    accumulator.update(inbag[:, 9:], y_proba[:, 9:])
    result = accumulator.result()
    assert dict(result.metrics) == pytest.approx(dict(gpuoob.evaluate(inbag, y_proba, Y).metrics))
    assert list(result.label_metrics.index) == ["a", "b", "c"]
    assert result.y.tolist() == y.to_numpy().tolist()


def test_dask_groups_and_compare_agree_with_arrays():
    da = pytest.importorskip("dask.array")
    inbag, y_proba = make_matrices()
    groups = np.arange(len(Y)) // 2
    expected = gpuoob.evaluate(np.repeat(inbag[::2] + inbag[1::2], 2, axis=0), y_proba, Y, groups=groups)
    result = gpuoob.evaluate(da.from_array(inbag, (50, 10)), da.from_array(y_proba, (50, 10, 3)), Y, groups=groups)
    assert_allclose(result.curve(), expected.curve())
    reversed_result = gpuoob.evaluate(None, 1 - np.where(inbag[:, :, None], np.nan, y_proba), Y, groups=groups)
    comparison = gpuoob.compare({"reversed": reversed_result, "forest": result})
    assert (comparison.best, comparison.reported) == ("forest", pytest.approx(expected.metrics["hamming_loss"]))


@pytest.mark.parametrize("metric", ["accuracy", "error_rate"])
def test_comparison_uses_the_multilabel_metric_description(metric):
    inbag, y_proba = make_matrices()
    candidates = {"forest": gpuoob.evaluate(inbag, y_proba, Y), "reversed": gpuoob.evaluate(inbag, 1 - y_proba, Y)}
    description = TASKS["multilabel"].metrics[metric].description
    assert f"{metric} ({description})" in " ".join(str(gpuoob.compare(candidates, metric)).split())


def test_uncovered_label_is_reported():
    inbag, y_proba = make_matrices()
    result = gpuoob.evaluate(inbag + Y[:, 1:2], y_proba, Y)
    assert "uncovered_class" in get_finding_codes(result)
    assert_array_equal(result.labels.mask.all(axis=1), Y[:, 1] == 1)
    with pytest.raises(InputError, match="class 1 of output 'y1'"):
        result.interval()


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda inbag, y_proba: gpuoob.evaluate(inbag, 4 * y_proba - 2, Y), r"probability in \[0, 1\]"),
        (lambda inbag, y_proba: gpuoob.evaluate(inbag, y_proba[:, :, :2], Y), r"\(cases, trees, 3\)"),
        (lambda inbag, y_proba: gpuoob.evaluate(inbag, y_proba, np.eye(3)[Y[:, 0]]), "one-hot"),
        (lambda inbag, y_proba: gpuoob.evaluate(inbag, y_proba, Y, voting="hard"), "voting"),
        (lambda inbag, y_proba: gpuoob.evaluate(inbag, y_proba, Y[:, 0], task="multilabel"), "2 or more"),
        (lambda inbag, y_proba: gpuoob.evaluate(inbag, y_proba, Y).tune_threshold(), "two classes"),
        (lambda *_: gpuoob.evaluate_model(fit_forest(), X, Y[:, ::-1]), "do not match|does not match"),
        (lambda *_: gpuoob.evaluate_model(fit_forest(), X, Y[:, :2]), "2 outputs"),
        (lambda *_: gpuoob.evaluate_model(fit_forest(), X, 2 * Y), "In output 0"),
        (lambda *_: gpuoob.evaluate_model(fit_forest(), X, Y, classes=[1, 0]), "must be the model's"),
        (lambda *_: gpuoob.evaluate_model(fit_forest(), X, Y).predict_interval(X), "multilabel"),
        (lambda *_: gpuoob.evaluate_model(fit_forest(), X, Y).predict_set(X), "multilabel"),
    ],
)
def test_invalid_input_is_rejected(call, match):
    with pytest.raises(InputError, match=match):
        call(*make_matrices())
