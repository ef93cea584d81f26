"""LightGBM's forest mode, against the library's own predictions and a loop that draws its bags."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import gpuoob
from gpuoob import InputError
from gpuoob.analysis.subforests import map_subforests
from gpuoob.backends import CPU

from ..datasets import get_finding_codes
from ..reference import mask_groups

lightgbm = pytest.importorskip("lightgbm")

N_CASES = 1100  # two blocks of the generator
N_ITERATIONS = 8
DEFAULTS = {
    "boosting_type": "rf",
    "subsample": 0.6,
    "subsample_freq": 1,
    "n_estimators": N_ITERATIONS,
    "min_data_per_group": 10,
    "min_child_samples": 10,
    "n_jobs": 1,
    "verbose": -1,
}


def make_data():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "normal value": generator.normal(size=N_CASES),
            "site": pd.Categorical(generator.choice([f"s{index}" for index in range(40)], N_CASES)),
            "count": generator.integers(-2, 3, N_CASES) * 1.0,
            "stamp": 1.7e9 + generator.integers(0, 50, N_CASES),  # equal in float32
            "noise": generator.random(N_CASES),
        }
    )
    y = X["normal value"] + X["site"].cat.codes % 2 * 2 + (X["count"] == 0) + (X["stamp"] - 1.7e9) / 25
    y = y.to_numpy() + generator.normal(size=N_CASES) / 2
    X.loc[::7, "normal value"] = np.nan
    X.loc[::11, "site"] = np.nan
    return X, {"regression": y, "binary": y > 2, "multiclass": np.array(["c", "a", "b"])[np.digitize(y, [1, 3])]}


X, TARGETS = make_data()


@cache
def fit_model(objective, **parameters):
    estimator = lightgbm.LGBMRegressor if objective == "regression" else lightgbm.LGBMClassifier
    return estimator(**DEFAULTS | parameters).fit(X, TARGETS[objective])


def draw_bags(fractions=0.6, seed=3, frequency=1):
    states = [seed, seed + 1]
    fractions = np.broadcast_to(fractions, N_CASES)
    inbag = np.zeros((N_CASES, N_ITERATIONS), int)
    for iteration in range(0, N_ITERATIONS, frequency):
        for row in range(N_CASES):
            states[row // 1024] = (214013 * states[row // 1024] + 2531011) % 2**32
            inbag[row, iteration:] = (states[row // 1024] >> 16 & 0x7FFF) / 32768 < fractions[row]
    return inbag


def predict_scores(model, X_new=X):
    """Return (n_cases, n_iterations, n_columns)."""
    iterations = [model.predict(X_new, raw_score=True, start_iteration=k, num_iteration=1) for k in range(N_ITERATIONS)]
    scores = np.stack(iterations, axis=1).reshape(X_new.shape[0], N_ITERATIONS, -1)
    if getattr(model, "n_classes_", 0) == 2:
        return np.concatenate([0 * scores, scores * model.get_params().get("sigmoid", 1)], axis=2)
    return scores


def predict_running(scores, inbag):
    is_oob = inbag[:, :, None] == 0
    with np.errstate(invalid="ignore"):
        means = (scores * is_oob).cumsum(axis=1) / is_oob.cumsum(axis=1)
    return means[:, :, 0] if scores.shape[2] == 1 else softmax(means, axis=2)


@pytest.mark.parametrize("objective", TARGETS)
def test_reference_without_bags_is_the_model_prediction(objective):
    model = fit_model(objective, sigmoid=2.5)
    expected = getattr(model, "predict_proba", model.predict)(X)
    assert_allclose(predict_running(predict_scores(model), np.zeros((N_CASES, N_ITERATIONS)))[:, -1], expected)


@pytest.mark.parametrize(
    ("objective", "parameters", "bag_parameters"),
    [
        ("regression", {}, {}),
        ("regression", {"zero_as_missing": True}, {}),
        ("regression", {"use_missing": False}, {}),
        ("regression", {"subsample": 20001.005 / 32768}, {"fractions": 20001.005 / 32768}),
        ("regression", {"min_child_samples": 700}, {}),  # constant trees
        ("binary", {"sigmoid": 2.5}, {}),
        ("binary", {"subsample_freq": 3, "bagging_seed": -5}, {"frequency": 3, "seed": -5}),
        (
            "binary",
            {"pos_bagging_fraction": 0.4, "neg_bagging_fraction": 0.7},
            {"fractions": np.where(TARGETS["binary"], 0.4, 0.7)},
        ),
        ("multiclass", {}, {}),
    ],
)
def test_oob_predictions_match_reference(backend, objective, parameters, bag_parameters):
    model = fit_model(objective, **parameters)
    inbag = draw_bags(**bag_parameters)
    result = backend.evaluate_model(model, X, TARGETS[objective])
    assert_allclose(result.predictions, predict_running(predict_scores(model), inbag)[:, -1], atol=1e-12)
    assert_array_equal(result.counts, (inbag == 0).sum(axis=1))
    assert result.coverage.n_trees == N_ITERATIONS
    assert "unverified_bags" not in get_finding_codes(result)


# The limit splits the trees of an iteration between batches.
@pytest.mark.parametrize(("objective", "memory_limit"), [("binary", None), ("multiclass", 100_000)])
def test_classifier_analyses_average_raw_scores(backend, objective, memory_limit):
    model = fit_model(objective)
    y = TARGETS[objective]
    groups = np.arange(N_CASES) % 1000
    inbag = mask_groups(draw_bags(), groups)
    scores = predict_scores(model)
    running = predict_running(scores, inbag)
    classes = model.classes_[::-1]
    result = backend.evaluate_model(model, X, y, groups=groups, classes=classes, memory_limit=memory_limit)
    true_columns = np.searchsorted(model.classes_, y)
    losses = -np.log(running[np.arange(N_CASES), :, true_columns])
    assert_allclose(result.curve("log_loss"), np.nanmean(losses, axis=0))
    assert_allclose(result.metrics["log_loss"], np.nanmean(losses[:, -1]))
    assert_allclose(backend.to_host(result.running_predictions([5, 900])), running[[5, 900], :, ::-1], atol=1e-12)
    assert_allclose(result.tree_errors(), (scores.argmax(axis=2) != true_columns[:, None]).mean(0, where=inbag == 0))
    first_half = np.array([[1.0, 0]])
    chunks = result._run(map_subforests, "test", first_half, y, lambda _, __, sums: backend.to_host(sums.sums[0]))
    expected_sums = np.nan_to_num(running[:, 3, ::-1]) * (inbag[:, :4] == 0).sum(axis=1, keepdims=True)
    assert_allclose(np.nan_to_num(np.concatenate(chunks)), expected_sums, atol=1e-12)


@pytest.mark.parametrize("objective", ["binary", "multiclass"])
def test_classifier_has_interval_importance_and_sets(backend, objective):
    model = fit_model(objective)
    result = backend.evaluate_model(model, X, TARGETS[objective])
    result = pickle.loads(pickle.dumps(result)) if backend.name == "numpy" else result
    interval = result.interval("brier")
    assert interval.low < interval.estimate < result.metrics["brier"] < interval.high
    importance = result.importance().mean
    assert importance[[0, 1, 3]].min() > 0.02 > abs(importance[4])
    is_included = backend.to_host(result.predict_set(X[:200]))
    y_proba = model.predict_proba(X[:200])
    assert y_proba[is_included].min() > y_proba[~is_included].max()
    for call in (lambda: result.predict_standard_error(X[:2]), lambda: result.importance(metric="log_loss")):
        with pytest.raises(InputError, match="averages raw scores"):
            call()
    with pytest.raises(InputError, match="voting must be 'soft'"):
        backend.evaluate_model(model, X, TARGETS[objective], voting="hard")


@pytest.mark.parametrize("objective", TARGETS)
def test_booster_and_file_match_estimator(tmp_path, objective):
    model = fit_model(objective)
    y = TARGETS[objective]
    expected = gpuoob.evaluate_model(model, X, y).predictions
    model.booster_.save_model(tmp_path / "model.txt")
    (tmp_path / "windows.lgb").write_bytes((tmp_path / "model.txt").read_bytes().replace(b"\n", b"\r\n"))
    as_text = X.astype({"site": object}).iloc[:, ::-1]
    as_codes = X.assign(site=X["site"].cat.codes).to_numpy()
    for other, X_other in ((model.booster_, as_codes), *((gpuoob.load_model(p), as_text) for p in tmp_path.iterdir())):
        assert_array_equal(gpuoob.evaluate_model(other, X_other, y).predictions, expected)


@pytest.mark.parametrize("parameters", [{}, {"zero_as_missing": True}])
def test_sparse_features_match_reference(parameters):
    X_sparse = scipy.sparse.csr_matrix(X.assign(site=X["site"].cat.codes.clip(0)).to_numpy())
    model = lightgbm.LGBMRegressor(**DEFAULTS | parameters).fit(
        X_sparse, TARGETS["regression"], categorical_feature=[1]
    )
    expected = predict_running(predict_scores(model, X_sparse), draw_bags())[:, -1]
    assert_allclose(gpuoob.evaluate_model(model, X_sparse, TARGETS["regression"]).predictions, expected)


@pytest.mark.parametrize("parameters", [{"reg_lambda": 5}, {"class_weight": "balanced"}])
def test_y_is_unverified_if_leaves_are_not_means(parameters):
    model = fit_model("binary", **parameters)
    assert "unverified_bags" in get_finding_codes(gpuoob.evaluate_model(model, X, TARGETS["binary"]))
    with pytest.raises(InputError, match="y does not match"):
        gpuoob.evaluate_model(model, X, ~TARGETS["binary"])


@pytest.mark.parametrize("objective", TARGETS)
def test_other_rows_are_rejected(backend, objective):
    y = TARGETS[objective]
    with pytest.raises(InputError, match="contradict its stored counts"):
        backend.evaluate_model(fit_model(objective), X[::-1], y[::-1])
    with pytest.raises(InputError, match="y does not match"):
        backend.evaluate_model(fit_model(objective), X, y[::-1])


@pytest.mark.parametrize("max_bitset_leaves", [0, 1024])
def test_one_wrong_leaf_count_is_rejected(monkeypatch, max_bitset_leaves):
    monkeypatch.setattr(type(CPU), "max_bitset_leaves", max_bitset_leaves)
    text = fit_model("regression").booster_.model_to_string()
    head, _, tail = text.rpartition("leaf_count=")
    count, _, tail = tail.partition(" ")
    booster = lightgbm.Booster(model_str=f"{head}leaf_count={int(count) ^ 1} {tail}")
    with pytest.raises(InputError, match="tree 7 contradict its stored counts at 1 of"):
        gpuoob.evaluate_model(booster, X, TARGETS["regression"])


@pytest.mark.parametrize(
    ("parameters", "match"),
    [
        ({"boosting_type": "gbdt"}, "boosted model"),
        ({"boosting_type": "dart"}, "boosted model"),
        ({"data_sample_strategy": "goss", "subsample": 1, "subsample_freq": 0}, "data_sample_strategy=goss"),
        ({"subsample": 1, "colsample_bytree": 0.5}, "bagging_fraction < 1"),
        ({"linear_tree": True}, "linear_tree=1"),
        ({"objective": "poisson"}, "got 'poisson'"),
        ({"reg_sqrt": True}, "got 'regression sqrt'"),
    ],
)
def test_unsupported_model_is_rejected(parameters, match):
    y = abs(TARGETS["regression"])
    with pytest.raises(InputError, match=match):
        gpuoob.evaluate_model(lightgbm.LGBMRegressor(**DEFAULTS | parameters).fit(X, y), X, y)


def test_refitted_and_unfitted_models_are_rejected():
    y = TARGETS["regression"]
    model = fit_model("regression")
    with pytest.raises(InputError, match="must be fitted"):
        gpuoob.evaluate_model(lightgbm.LGBMRegressor(), X, y)
    with pytest.raises(InputError, match=r"Booster\.refit"):
        gpuoob.evaluate_model(model.booster_.refit(X, y), X, y)


def test_damaged_file_is_rejected(tmp_path):
    text = fit_model("regression").booster_.model_to_string()
    for damaged in (
        text[:3000],
        text.replace("left_child=", "left_child=0 "),
        text.replace("split_feature=", "split_feature=9"),
    ):
        (tmp_path / "model.txt").write_text(damaged)
        with pytest.raises(InputError, match="corrupt"):
            gpuoob.load_model(tmp_path / "model.txt")
