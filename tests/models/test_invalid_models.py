"""Models that have no OOB estimate, and data that does not match the model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuoob
from gpuoob import InputError

from .fitted_models import RANDOM_LABELS, X_NOISE, make_forest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, Y = load_diabetes(return_X_y=True)


@pytest.mark.parametrize(
    ("make_model", "match"),
    [
        (lambda: GradientBoostingRegressor(n_estimators=2).fit(X_NOISE, RANDOM_LABELS), "boosted"),
        (lambda: AdaBoostClassifier(n_estimators=2).fit(X_NOISE, RANDOM_LABELS), "boosted"),
        (lambda: ExtraTreesRegressor(2).fit(X_NOISE, RANDOM_LABELS), "bootstrap=False"),
        (lambda: BaggingRegressor(bootstrap=False).fit(X_NOISE, RANDOM_LABELS), "No case is out of bag"),
        (lambda: Ridge().fit(X_NOISE, RANDOM_LABELS), "Ridge is not a supported"),
        (lambda: make_forest(2).fit(X_NOISE, np.c_[RANDOM_LABELS, RANDOM_LABELS]), r"shape \(cases, outputs\)"),
        (make_forest, "not fitted"),
        (lambda: make_pipeline(StandardScaler(), make_forest()), "not fitted"),
        (lambda: GridSearchCV(make_forest(), {}), "not fitted"),
        (lambda: "model.pkl", "str is not a supported"),
    ],
)
def test_unsupported_model_is_rejected(backend, make_model, match):
    with pytest.raises(InputError, match=match):
        backend.evaluate_model(make_model(), X_NOISE, RANDOM_LABELS)


def test_keywords_that_contradict_the_model_are_rejected():
    model = BaggingRegressor().fit(X, Y)
    for kwargs, match in (
        ({"task": "classification"}, "fitted for regression"),
        ({"code_base": 0}, "code_base"),
        ({"inbag": np.ones((len(Y), 10))}, "inbag must be None"),
    ):
        with pytest.raises(InputError, match=match):
            gpuoob.evaluate_model(model, X, Y, **kwargs)


def test_warm_start_is_accepted_only_with_the_same_bags(backend):
    def fit_first_trees():
        return make_forest(10, warm_start=True).fit(X_NOISE, RANDOM_LABELS).set_params(n_estimators=20)

    order = np.random.default_rng(0).permutation(200)
    unchanged = fit_first_trees().fit(X_NOISE, RANDOM_LABELS)
    assert backend.evaluate_model(unchanged, X_NOISE, RANDOM_LABELS).coverage.n_trees == 20
    shuffled = fit_first_trees().fit(X_NOISE[order], RANDOM_LABELS[order])
    resized = fit_first_trees().set_params(max_samples=0.5).fit(X_NOISE, RANDOM_LABELS)
    bagging = BaggingRegressor(warm_start=True).fit(X, Y).set_params(n_estimators=25).fit(X, Y)
    for inputs in (
        (shuffled, X_NOISE[order], RANDOM_LABELS[order]),
        (resized, X_NOISE, RANDOM_LABELS),
        (bagging, X, Y),
    ):
        with pytest.raises(InputError, match="warm start"):
            backend.evaluate_model(*inputs)


@pytest.mark.parametrize("parameters", [{}, {"max_depth": 2}, {"criterion": "absolute_error", "max_depth": 4}])
def test_verification_rejects_other_data(backend, parameters):
    model = make_forest(10, RandomForestRegressor, **parameters).fit(X, Y)
    order = np.random.default_rng(0).permutation(len(Y))
    invalid_inputs = [(X[order], Y[order]), (X[order], Y), (X[:, ::-1], Y), (X * 2, Y), (X, Y + 400)]
    if "criterion" not in parameters:
        swapped = np.r_[1, 0, 2 : len(Y)]
        invalid_inputs += [(X, Y[order]), (X[swapped], Y[swapped]), (X, Y * 1.001)]
    for inputs in invalid_inputs:
        with pytest.raises(InputError, match="not match"):
            backend.evaluate_model(model, *inputs)
    assert backend.evaluate_model(model, X, Y.astype(np.float32)).coverage.n_trees == 10
    for *inputs, match in (
        (X[1:], Y[1:], "441 rows"),
        (X, Y[1:], "441 cases"),
        (X[:, 1:], Y, "9 features"),
        (X, X, "outputs"),
    ):
        with pytest.raises(InputError, match=match):
            backend.evaluate_model(model, *inputs)


@pytest.mark.parametrize("class_weight", [None, "balanced_subsample"])
def test_verification_rejects_other_labels(backend, class_weight):
    model = make_forest(9, class_weight=class_weight).fit(X_NOISE, RANDOM_LABELS)
    with pytest.raises(InputError, match="not match"):
        backend.evaluate_model(model, X_NOISE, 1 - RANDOM_LABELS)
    with pytest.raises(InputError, match="classes 0, 1"):
        backend.evaluate_model(model, X_NOISE, RANDOM_LABELS + 1)


def test_verification_rejects_a_corrupted_seed(backend):
    model = make_forest(9).fit(X_NOISE, RANDOM_LABELS)
    model.estimators_[3].random_state += 1
    with pytest.raises(InputError, match="tree 3"):
        backend.evaluate_model(model, X_NOISE, RANDOM_LABELS)


@pytest.mark.parametrize("change", ["offset", "outlier", "scale"])
def test_verification_detects_permuted_y_at_large_scale(change):
    y = X_NOISE[:, :2].copy()
    if change == "outlier":
        y[0] = 1e9
    else:
        y = y + 1e8 if change == "offset" else y * [1e9, 1]
    model = make_forest(10, RandomForestRegressor).fit(X_NOISE, y)
    assert gpuoob.evaluate_model(model, X_NOISE, y).coverage.n_trees == 10
    y[1:, 1] = y[:0:-1, 1]
    with pytest.raises(InputError, match="not match"):
        gpuoob.evaluate_model(model, X_NOISE, y)


def test_other_columns_are_rejected(backend):
    frame = pd.DataFrame(X_NOISE, columns=list("abcdef"))
    model = make_forest(3).fit(frame, RANDOM_LABELS)
    with pytest.raises(InputError, match="another order"):
        backend.evaluate_model(model, frame[list("bacdef")], RANDOM_LABELS)
    with pytest.raises(InputError, match="differ in 'a', 'z'"):
        backend.evaluate_model(model, frame.rename(columns={"a": "z"}), RANDOM_LABELS)


def test_X_that_the_estimators_reject_is_an_input_error():
    model = BaggingRegressor(Ridge(), random_state=0).fit(X, Y)
    with pytest.raises(InputError, match="0 cannot predict"):
        gpuoob.evaluate_model(model, X * np.nan, Y)
    with pytest.raises(InputError, match="X must be an array"):
        gpuoob.evaluate_model(model, None, Y)
