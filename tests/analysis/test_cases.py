"""`to_frame` and the possibly mislabeled cases, against a loop over each case's OOB trees."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, make_multilabel_classification
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import gpuoob
from gpuoob.report_data.sections.suspect_cases import list_suspect_cases

from ..datasets import PREDICTION_FORMATS, get_inbag_counts, make_dataset, to_tree_major


def expand_binary(y_proba):
    return np.concatenate([1 - y_proba, y_proba], axis=2) if y_proba.shape[2] == 1 else y_proba


def compute_standard_error(values):
    return values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan


def compute_class_reference(inbag, y_proba, y):
    """Return loss, standard error, margin and data value, for (n_cases, n_trees, n_classes) probabilities."""
    expected = np.full((len(y), 4), np.nan)
    for case in np.flatnonzero((inbag == 0).any(axis=1)):
        trees = y_proba[case, inbag[case] == 0]
        votes = np.bincount(trees.argmax(axis=1), minlength=trees.shape[1]) / len(trees)
        margin = votes[y[case]] - np.delete(votes, y[case]).max()
        is_error = trees.mean(axis=0).argmax() != y[case]
        expected[case] = is_error, compute_standard_error(trees[:, y[case]]), margin, votes[y[case]]
    return expected


def assert_matches_class_reference(frame, expected):
    assert_allclose(frame[["loss", "standard_error", "margin", "data_value"]], expected, atol=1e-12)


def check_dataset(backend, dataset, **kwargs):
    is_regression = dataset.loss == "mse"
    result = dataset.evaluate(backend, **kwargs, **{} if is_regression else {"equality": "negative"})
    frame = result.to_frame()
    assert_array_equal(frame["oob_trees"], (dataset.inbag == 0).sum(axis=1))
    assert frame["loss"].mean() == pytest.approx(result.metrics[dataset.loss])
    predictions = backend.to_host(result.predictions).reshape(len(frame), -1)
    assert_allclose(frame.filter(regex="^(prediction|p_)"), predictions)
    if not is_regression:
        expected = compute_class_reference(dataset.inbag, expand_binary(dataset.contributions), dataset.y)
        assert_matches_class_reference(frame, expected)
        assert frame["label"].fillna(-1).tolist() == result.labels.filled(-1).tolist()
        return
    assert frame.drop(columns=["oob_trees", *frame.filter(regex="^y")]).iloc[1].isna().all()
    for case in np.flatnonzero(frame["oob_trees"]):
        trees = dataset.contributions[case, dataset.inbag[case] == 0]
        assert frame["data_value"][case] == pytest.approx(-np.mean((trees - dataset.y[case]) ** 2))
        assert_allclose(frame.filter(like="standard_error").iloc[case], list(map(compute_standard_error, trees.T)))


@pytest.mark.parametrize("prediction_format", PREDICTION_FORMATS)
def test_frame_matches_reference(prediction_format):
    host_backend = SimpleNamespace(evaluate=gpuoob.evaluate, to_host=np.asarray)
    check_dataset(host_backend, make_dataset(prediction_format))


@pytest.mark.parametrize("prediction_format", ["regression", "binary", "proba"])
def test_frame_matches_reference_on_every_backend(backend, prediction_format):
    check_dataset(backend, make_dataset(prediction_format, order="tree_major"), memory_limit=1 << 14)


@pytest.mark.parametrize("is_forest", [True, False])
def test_model_frame_counts_hard_votes(backend, is_forest):
    X, y = load_iris(return_X_y=True)
    groups = np.arange(150) // 2
    forest = RandomForestClassifier(12, min_samples_leaf=12, random_state=0)
    model = (forest if is_forest else BaggingClassifier(GaussianNB(), 12, random_state=0)).fit(X, y)
    inbag = get_inbag_counts(model, len(y)).reshape(75, 2, -1).sum(axis=1)[groups]
    y_proba = np.stack([learner.predict_proba(X) for learner in model.estimators_], axis=1)
    frame = backend.evaluate_model(model, X, y, groups=groups).to_frame()
    assert_matches_class_reference(frame, compute_class_reference(inbag, y_proba, y))


def test_data_value_finds_flipped_labels():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X.index = y.index = "case " + X.index.astype(str)
    is_flipped = np.random.default_rng(0).random(len(y)) < 0.1
    y = y ^ is_flipped
    forest = RandomForestClassifier(40, max_features=2, oob_score=True, random_state=0).fit(X, y)
    result = gpuoob.evaluate_model(forest, X, y)
    frame = result.to_frame()
    assert_allclose(frame["data_value"], forest.oob_decision_function_[np.arange(len(y)), y * 1])  # leaves are pure
    assert roc_auc_score(is_flipped, -frame["data_value"]) > 0.95
    records = result._run(list_suspect_cases)
    assert [record["id"] for record in records] == [X.index[record["case"]] for record in records]
    assert is_flipped[[record["case"] for record in records]].sum() >= 9


def test_rare_class_does_not_fill_the_list():
    y = np.repeat([0, 1], [100, 20])
    votes = np.zeros((120, 4), int)
    votes[:3, :3] = 1
    result = gpuoob.evaluate(np.zeros(votes.shape), votes, y)
    assert [record["case"] for record in result._run(list_suspect_cases)] == [*range(100, 107), 0, 1, 2]


def test_suspect_cases_do_not_depend_on_the_chunks(backend, monkeypatch):
    dataset = make_dataset("proba", order="tree_major")
    expected = dataset.evaluate(backend)._run(list_suspect_cases)
    result = dataset.evaluate(backend)
    frame = result.to_frame()
    monkeypatch.setattr(backend.backend, "tile_sizes", backend.backend.tile_sizes._replace(scratch_bytes=3000))
    assert result._run(list_suspect_cases) == expected != []
    for record in expected:
        assert record["margin"] == frame["margin"][record["case"]] < 0


def test_frame_has_the_index_of_the_input():
    dataset = make_dataset("regression")
    arrays = (dataset.inbag, dataset.predictions, dataset.y)
    for index in (pd.RangeIndex(100, 145), pd.MultiIndex.from_product([list("abcde"), range(9)], names=["s", "t"])):
        for position, container in enumerate((pd.DataFrame, pd.DataFrame, pd.Series)):
            inputs = [container(array, index) if rank == position else array for rank, array in enumerate(arrays)]
            result = gpuoob.evaluate(*inputs)
            pd.testing.assert_index_equal(result.to_frame().index, index)
            assert result._run(list_suspect_cases)[0]["id"] == result.to_frame()["data_value"].idxmin()
    assert gpuoob.evaluate(*arrays).to_frame().index.equals(pd.RangeIndex(45))


@pytest.mark.parametrize("classes", [["no", "yes"], [False, True], [3, 7]])
def test_frame_is_a_copy_and_keeps_the_labels(classes):
    dataset = make_dataset("binary")
    result = gpuoob.evaluate(dataset.inbag, dataset.predictions, np.array(classes)[dataset.y], task="classification")
    frame = result.to_frame()
    assert frame["label"].isna().tolist() == (~result.covered).tolist()
    assert list(map(str, frame["label"].dropna())) == list(map(str, result.labels.compressed()))
    expected = frame.copy()
    frame.loc[0, ["oob_trees", "standard_error", "data_value"]] = 99
    pd.testing.assert_frame_equal(result.to_frame(), expected)


@pytest.mark.parametrize("prediction_format", ["regression", "proba", "votes"])
def test_accumulator_columns_are_absent_or_equal(prediction_format):
    dataset = make_dataset(prediction_format)
    accumulator = gpuoob.Accumulator(dataset.y, **dataset.kwargs)
    accumulator.update(dataset.inbag, dataset.predictions)
    frame = accumulator.result().to_frame()
    expected = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y, **dataset.kwargs).to_frame()
    assert ("data_value" in frame) == (prediction_format != "proba")
    pd.testing.assert_frame_equal(frame, expected[frame.columns])


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_aggregated_probabilities_have_no_results_about_trees(backend, voting):
    y_proba = np.random.default_rng(0).dirichlet(np.ones(3), 40)
    y = y_proba.argmax(axis=1)
    y[:10] = (y[:10] + 1) % 3
    result = backend.evaluate(None, y_proba[:, None], y, voting=voting)
    assert (result.metrics["error_rate"], result.counts, result.coverage.n_trees) == (0.25, None, None)
    assert list(result.to_frame()) == ["y", "label", "p_0", "p_1", "p_2", "loss"]
    assert "few_trees" not in str(result)
    with pytest.raises(gpuoob.InputError, match="aggregated"):
        result.interval()


def test_modified_predictions_are_rejected():
    dataset = make_dataset("proba")
    result = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y)
    dataset.predictions[:] = dataset.predictions[::-1].copy()
    with pytest.raises(gpuoob.InputError, match="changed"):
        result.to_frame()


def test_multilabel_frame_combines_the_outputs(backend):
    X, y = make_multilabel_classification(60, n_classes=2, random_state=0)
    y[:, 1] += X[:, 0] > 2  # a third class
    forest = RandomForestClassifier(9, min_samples_leaf=4, random_state=0).fit(X, y)
    inbag = get_inbag_counts(forest, len(y))
    y_proba = [np.stack([tree.predict_proba(X)[output] for tree in forest.estimators_], axis=1) for output in (0, 1)]
    outputs = np.stack([compute_class_reference(inbag, y_proba[output], y[:, output]) for output in (0, 1)])
    predictions = np.concatenate([y_proba[0][:, :, 1:], y_proba[1]], axis=2)
    options = {"task": "multilabel", "equality": "negative"}
    for result in (
        backend.evaluate_model(forest, X, y),
        backend.evaluate(inbag, predictions, y, **options),
        backend.evaluate(to_tree_major(inbag), to_tree_major(predictions), y, **options),
    ):
        frame = result.to_frame()
        assert_array_equal(frame[["y_y0", "y_y1"]], y)
        assert_allclose(frame[["loss", "data_value"]], outputs.mean(axis=0)[:, [0, 3]])
        assert_allclose(frame.filter(like="standard_error").T, outputs[:, :, 1], atol=1e-12)
        assert_allclose(frame["margin"], outputs[:, :, 2].min(axis=0), atol=1e-12)


def test_survival_frame_has_risks_and_no_loss():
    dataset = make_dataset("regression")
    y = np.rec.fromarrays([np.arange(45) % 3 > 0, np.exp(-dataset.y)], names=["event", "time"])
    frame = gpuoob.evaluate(dataset.inbag, dataset.predictions, y).to_frame()
    expected = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y).to_frame()
    assert list(frame) == ["oob_trees", "event", "time", "risk", "standard_error"]
    assert_allclose(frame[["risk", "standard_error"]], expected[["prediction", "standard_error"]])
