"""After the model, X or inbag is modified, a method gives the original answer or raises InputError."""

import pickle
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import gpuoob

from .fitted_models import N_CASES, X, Y, fit_model, make_forest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
METHODS = {
    "curve": lambda result: result.curve(),
    "tree_errors": lambda result: result.tree_errors(),
    "importance": lambda result: result.importance().mean,
    "interval": lambda result: result.interval().high,
    "predict_interval": lambda result: result.predict_interval(X[:9] + 0.1),
    "running_predictions": lambda result: result.running_predictions([3, 9]),
}


def make_inputs(kind):
    inputs = SimpleNamespace(X=X.astype(np.float32), y=Y.copy(), inbag=None, weights=np.ones(N_CASES))
    if kind in ("trees", "ridges"):
        inputs.inbag = np.random.default_rng(0).poisson(1, (N_CASES, 12))
        estimator_class = DecisionTreeRegressor if kind == "trees" else Ridge
        inputs.model = [estimator_class(random_state=0).fit(inputs.X, Y, counts) for counts in inputs.inbag.T]
        inputs.estimators = inputs.model
    else:
        forest = make_forest(12, RandomForestRegressor)
        inputs.model = make_pipeline(StandardScaler(), forest) if kind == "pipeline" else forest
        inputs.model.fit(inputs.X, Y, **({"sample_weight": inputs.weights} if kind == "weighted" else {}))
        inputs.estimators = forest.estimators_
    return inputs


def refit_model(inputs):
    for model in inputs.model if isinstance(inputs.model, list) else [inputs.model]:
        model.fit(X * 1.5 + 0.3, -Y)


def modify_estimator(inputs):
    estimator = inputs.estimators[1]
    (estimator.tree_.value if hasattr(estimator, "tree_") else estimator.coef_)[:] += 1


def modify_data(inputs):
    inputs.X[:, 0] *= -1
    inputs.y[:] = 0


def modify_bags(inputs):
    inputs.weights[::2] = 9
    inputs.estimators[1].random_state += 1
    if inputs.inbag is not None:
        inputs.inbag[:] = inputs.inbag[::-1]


@pytest.mark.parametrize("modify", [refit_model, modify_estimator, modify_data, modify_bags])
@pytest.mark.parametrize("kind", ["forest", "weighted", "pipeline", "trees", "ridges"])
def test_modification_never_changes_an_answer(kind, modify):
    inputs = make_inputs(kind)
    original = gpuoob.evaluate_model(inputs.model, inputs.X, inputs.y, inbag=inputs.inbag)
    expected = {name: method(original) for name, method in METHODS.items()}
    results = {name: gpuoob.evaluate_model(inputs.model, inputs.X, inputs.y, inbag=inputs.inbag) for name in METHODS}
    modify(inputs)
    for name, method in METHODS.items():
        with suppress(gpuoob.InputError):
            assert_allclose(method(results[name]), expected[name], err_msg=name)
    with suppress(gpuoob.InputError):
        assert_allclose(METHODS["predict_interval"](original), expected["predict_interval"])


def test_refit_of_a_forest_keeps_the_original_answer():
    model, y = fit_model("forest")
    expected = gpuoob.evaluate_model(model, X, y).curve()
    result = gpuoob.evaluate_model(model, X, y)
    model.set_params(random_state=1).fit(X[:90], y[:90])
    assert_array_equal(pickle.loads(pickle.dumps(result)).curve(), expected)


def test_refit_of_a_pipeline_keeps_the_original_answer():
    inputs = make_inputs("pipeline")
    result = gpuoob.evaluate_model(inputs.model, inputs.X, Y)
    expected = result.predict_interval(X[:20])
    refit_model(inputs)
    assert_array_equal(result.predict_interval(X[:20]), expected)
