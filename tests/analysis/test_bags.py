"""In-bag counts that do not match the predictions are reported, and correct ones are not."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import gpuoob
from gpuoob import InputError

from ..datasets import get_inbag_counts, make_dataset

X, Y = make_friedman1(400, noise=1, random_state=0)
LABELS = np.digitize(Y, np.quantile(Y, [0.33, 0.66]))
FORMATS = ["numbers", "probabilities", "positive probability", "votes", "hard"]


def get_bag_codes(result):
    return {finding.code for finding in result.findings} & {"mismatched_bags", "inverted_mask"}


@cache
def export_forest(prediction_format, seed=0, **settings):
    """Return inbag, predictions, y and the keywords of `evaluate`."""
    y = {"numbers": Y, "positive probability": (LABELS > 0) * 1}.get(prediction_format, LABELS)
    forest_type = RandomForestRegressor if prediction_format == "numbers" else RandomForestClassifier
    forest = forest_type(40, max_features=3, random_state=seed, **settings).fit(X, y)
    method = "predict" if prediction_format in ("numbers", "votes") else "predict_proba"
    predictions = np.stack([getattr(tree, method)(X) for tree in forest.estimators_], axis=1)
    if prediction_format == "positive probability":
        predictions = predictions[:, :, 1].copy()
    keywords = {"votes": {"code_base": 0}, "hard": {"voting": "hard"}}.get(prediction_format, {})
    return get_inbag_counts(forest, len(X)), predictions, y, keywords


@pytest.mark.parametrize("prediction_format", FORMATS)
def test_wrong_bags_are_reported(backend, prediction_format):
    inbag, predictions, y, keywords = export_forest(prediction_format)
    rng = np.random.default_rng(0)
    expected_codes = [
        (inbag, set()),
        (export_forest(prediction_format, seed=1)[0], {"mismatched_bags"}),
        (inbag[rng.permutation(len(y))], {"mismatched_bags"}),
        (np.roll(inbag, 1, axis=1), {"mismatched_bags"}),
        (0 * inbag, {"mismatched_bags"}),
        ((inbag == 0) * 1, {"inverted_mask"}),
    ]
    for counts, expected in expected_codes:
        assert get_bag_codes(backend.evaluate(counts, predictions, y, **keywords)) == expected


@pytest.mark.parametrize(
    ("method", "settings", "flip_y"),
    [
        ("predict", {"max_samples": 0.6}, 0.5),
        ("predict_proba", {"max_samples": 0.6}, 0.5),
        ("predict_proba", {"min_samples_split": 5}, 0.1),
        ("predict_proba", {"min_samples_leaf": 2}, 0.1),
    ],
    ids=str,
)
def test_wrong_bags_are_reported_with_small_bags_or_impure_leaves(method, settings, flip_y):
    X_noisy, y = make_classification(3000, 6, weights=[0.9], flip_y=flip_y, random_state=0)
    forest = RandomForestClassifier(70, random_state=0, **settings).fit(X_noisy, y)
    predictions = np.stack([getattr(tree, method)(X_noisy) for tree in forest.estimators_], axis=1)
    inbag = get_inbag_counts(forest, len(y))
    assert get_bag_codes(gpuoob.evaluate(inbag, predictions, y)) == set()
    assert get_bag_codes(gpuoob.evaluate(inbag[::-1], predictions, y)) == {"mismatched_bags"}


def test_wrong_bags_are_reported_with_limited_depth():
    X_large, y = make_friedman1(1500, noise=1, random_state=3)
    forest = RandomForestRegressor(70, max_features=3, max_depth=8, random_state=3).fit(X_large, y)
    predictions = np.stack([tree.predict(X_large) for tree in forest.estimators_], axis=1)
    inbag = get_inbag_counts(forest, len(y))
    assert get_bag_codes(gpuoob.evaluate(inbag, predictions, y)) == set()
    assert get_bag_codes(gpuoob.evaluate(inbag[::-1], predictions, y)) == {"mismatched_bags"}


@pytest.mark.parametrize("max_samples", [0.05, 0.46, 0.5, None])
def test_inverted_mask_is_reported_at_any_sample_fraction(max_samples):
    inbag, predictions, y, _ = export_forest("numbers", max_samples=max_samples)
    assert get_bag_codes(gpuoob.evaluate(inbag > 0, predictions, y)) == set()
    with pytest.warns(gpuoob.FindingWarning, match="inverted_mask"):
        gpuoob.evaluate(inbag == 0, predictions, y)


@pytest.mark.parametrize("prediction_format", ["numbers", "probabilities", "votes"])
@pytest.mark.parametrize(
    "settings", [{"max_depth": 1}, {"max_depth": 3}, {"min_samples_leaf": 20}, {"max_samples": 8}], ids=str
)
def test_weak_learners_are_not_reported(prediction_format, settings):
    inbag, predictions, y, keywords = export_forest(prediction_format, **settings)
    assert get_bag_codes(gpuoob.evaluate(inbag, predictions, y, **keywords)) == set()


def make_redundant_features(seed, noise, is_separated=False, n_features=60):
    """Return noisy copies of one variable, and that variable."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=1500)
    signal = (signal > 0.5) * 1 if is_separated else signal
    return signal[:, None] + noise * rng.normal(size=(len(signal), n_features)), signal


def export_stumps(forest_type, method, *arguments):
    X_redundant, signal = make_redundant_features(*arguments)
    y = (signal > 0) * 1
    forest = forest_type(40, max_depth=1, max_features=1, bootstrap=True, random_state=0).fit(X_redundant, y)
    predictions = np.stack([getattr(tree, method)(X_redundant) for tree in forest.estimators_], axis=1)
    return get_inbag_counts(forest, len(y)), predictions, y


@pytest.mark.parametrize("forest_type", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize(("noise", "is_separated"), [(0.3, False), (0.3, True), (0.7, True)])
def test_stumps_on_redundant_features_are_not_reported(backend, forest_type, method, noise, is_separated):
    assert get_bag_codes(backend.evaluate(*export_stumps(forest_type, method, 0, noise, is_separated))) == set()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("forest_type", "method", "noise", "is_separated"),
    [(ExtraTreesClassifier, "predict", 0.3, False), (RandomForestClassifier, "predict_proba", 0.2, True)],
)
def test_accumulator_does_not_report_stumps_on_redundant_features(seed, forest_type, method, noise, is_separated):
    inbag, predictions, y = export_stumps(forest_type, method, seed, noise, is_separated)
    accumulator = gpuoob.Accumulator(y)
    for start in (0, 20):
        accumulator.update(inbag[:, start : start + 20], predictions[:, start : start + 20])
    assert get_bag_codes(accumulator.result()) == set()


@pytest.mark.parametrize(("noise", "is_separated"), [(0.3, False), (0.2, True)])
def test_stumps_that_share_no_feature_are_not_reported(noise, is_separated):
    X_redundant, signal = make_redundant_features(0, noise, is_separated)
    y = (signal > 0) * 1
    inbag = np.random.default_rng(0).poisson(1, X_redundant.shape)
    columns = zip(X_redundant.T[:, :, None], inbag.T, strict=True)
    votes = [DecisionTreeClassifier(max_depth=1).fit(column, y, counts).predict(column) for column, counts in columns]
    assert get_bag_codes(gpuoob.evaluate(inbag, np.stack(votes, axis=1), y)) == set()


@pytest.mark.parametrize("noise", [0.2, 0.5])
def test_naive_bayes_on_redundant_features_is_not_reported(noise):
    X_redundant, signal = make_redundant_features(0, noise, n_features=500)
    model = BaggingClassifier(GaussianNB(), 60, max_features=4, random_state=0).fit(X_redundant, signal > 0)
    learners = zip(model.estimators_, model.estimators_features_, strict=True)
    votes = np.stack([learner.predict(X_redundant[:, columns]) for learner, columns in learners], axis=1)
    assert get_bag_codes(gpuoob.evaluate(get_inbag_counts(model, len(signal)), votes, (signal > 0) * 1)) == set()


@pytest.mark.parametrize(("noise", "n_features"), [(0.3, 60), (0.8, 60), (0.3, 1000)])
def test_linear_learners_on_redundant_features_are_not_reported(noise, n_features):
    X_redundant, y = make_redundant_features(0, noise, n_features=n_features)
    model = BaggingRegressor(LinearRegression(), 30, max_features=2, random_state=0).fit(X_redundant, y)
    assert get_bag_codes(gpuoob.evaluate_model(model, X_redundant, y)) == set()


@pytest.mark.parametrize("placeholder", [0.0, -999.0, np.nan, np.inf, "random"])
def test_inbag_placeholders_are_not_reported(placeholder):
    inbag, predictions, y, _ = export_forest("numbers")
    if placeholder == "random":
        placeholder = np.random.default_rng(0).normal(size=inbag.shape) * 1e6
    assert get_bag_codes(gpuoob.evaluate(inbag, np.where(inbag > 0, placeholder, predictions), y)) == set()


@pytest.mark.parametrize(("estimator", "y"), [(Ridge(), Y), (LinearRegression(), X @ np.arange(10))])
def test_linear_learners_are_not_reported(estimator, y):
    assert (
        get_bag_codes(gpuoob.evaluate_model(BaggingRegressor(estimator, 30, random_state=0).fit(X, y), X, y)) == set()
    )


def test_permuted_rows_are_reported_for_learners_that_are_not_trees(backend):
    model = BaggingRegressor(KNeighborsRegressor(1), 20, random_state=0).fit(X, Y)
    order = np.random.default_rng(0).permutation(len(Y))
    assert get_bag_codes(backend.evaluate_model(model, X, Y)) == set()
    assert get_bag_codes(backend.evaluate_model(model, X[order], Y[order])) == {"mismatched_bags"}


def test_wrong_bags_are_reported_for_dask_arrays_text_labels_and_groups():
    da = pytest.importorskip("dask.array")
    inbag, votes, y, _ = export_forest("votes")
    names = np.array(["a", "b", "c"])
    for counts, expected in ((inbag, set()), (inbag[::-1], {"mismatched_bags"})):
        chunked = [da.from_array(array, chunks=(150, 15)) for array in (counts, votes)]
        assert get_bag_codes(gpuoob.evaluate(*chunked, y, code_base=0)) == expected
        assert get_bag_codes(gpuoob.evaluate(counts, names[votes.astype(int)], names[y])) == expected
        assert get_bag_codes(gpuoob.evaluate(counts, votes, y, code_base=0, groups=np.arange(len(y)) // 2)) == expected


@pytest.mark.parametrize("block_size", [1, 10])
def test_accumulator_reports_an_inverted_mask(block_size):
    def accumulate(inbag, predictions):
        accumulator = gpuoob.Accumulator(Y)
        for start in range(0, 40, block_size):
            accumulator.update(inbag[:, start : start + block_size], predictions[:, start : start + block_size])
        return get_bag_codes(accumulator.result())

    inbag, predictions, _, _ = export_forest("numbers")
    assert accumulate(inbag, predictions) == set()
    assert accumulate(inbag == 0, predictions) == {"inverted_mask"}
    assert accumulate(inbag[::-1], predictions) == ({"mismatched_bags"} if block_size > 1 else set())
    inbag, predictions, _, _ = export_forest("numbers", max_samples=0.46)  # 63% of it is OOB
    assert accumulate(inbag > 0, predictions) == set()


@pytest.mark.parametrize("first_index", [0, 1])
def test_row_indices_are_rejected(first_index):
    _, predictions, y, _ = export_forest("numbers")
    indices = np.random.default_rng(0).integers(len(y), size=predictions.shape) + first_index
    with pytest.raises(InputError, match="indices"):
        gpuoob.evaluate(indices, predictions, y)


def test_tree_columns_are_aligned_by_name():
    inbag, predictions, y, _ = export_forest("numbers")
    names = [f"t{index}" for index in range(40)]
    frames = pd.DataFrame(inbag, columns=names), pd.DataFrame(predictions, columns=names).sort_index(axis=1)
    assert gpuoob.evaluate(*frames, y).metrics["mse"] == pytest.approx(
        gpuoob.evaluate(inbag, predictions, y).metrics["mse"]
    )


def test_permuted_index_beside_a_range_index_is_rejected():
    inbag, predictions, y, _ = export_forest("numbers")
    with pytest.raises(InputError, match="index in the same order"):
        gpuoob.evaluate(pd.DataFrame(inbag).sample(frac=1, random_state=0), pd.DataFrame(predictions), y)


@pytest.mark.parametrize("prediction_format", ["regression", "votes", "votes_many"])
@pytest.mark.parametrize("seed", range(5))
def test_learners_with_independent_errors_are_not_reported(prediction_format, seed):
    inbag = np.random.default_rng(seed).poisson(1, (100 * 3**seed, 100))
    dataset = make_dataset(prediction_format, *inbag.shape, seed=seed + 5, inbag=np.zeros_like(inbag))
    assert get_bag_codes(gpuoob.evaluate(inbag, dataset.predictions, dataset.y, **dataset.kwargs)) == set()


def test_wrong_bags_are_reported_for_random_labels():
    y = np.random.default_rng(0).integers(2, size=len(X))
    forest = RandomForestClassifier(40, random_state=0).fit(X, y)
    votes = np.stack([tree.predict(X) for tree in forest.estimators_], axis=1)
    assert get_bag_codes(gpuoob.evaluate(get_inbag_counts(forest, len(X))[::-1], votes, y, code_base=0)) == {
        "mismatched_bags"
    }
