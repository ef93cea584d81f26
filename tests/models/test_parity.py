"""Models that do not predict what their stored nodes say, and the registry of adapters."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor
from sklearn.tree import BaseDecisionTree, DecisionTreeRegressor

import gpuoob
from gpuoob.core.ensemble import BaseLearner, Ensemble
from gpuoob.core.tree import Tree
from gpuoob.models import registry
from gpuoob.models.imported import ImportedModel
from gpuoob.models.inbag import read_inbag

from ..datasets import get_finding_codes
from .fitted_models import X, Y, assert_matches_model, fit_model, make_forest, uses_imported_trees

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def round_features(self, X, check_input=True):
    return np.round(X).astype(np.float32)


class RoundingTree(DecisionTreeRegressor):
    _validate_X_predict = round_features


class RoundingForest(RandomForestRegressor):
    def fit(self, X, y):
        return super().fit(np.round(X), y)

    _validate_X_predict = round_features


@pytest.mark.parametrize("name", ["forest", "multiclass", "bagging"])
def test_import_falls_back_if_the_library_routes_rows_differently(backend, name, monkeypatch):
    monkeypatch.setattr(BaseDecisionTree, "_validate_X_predict", round_features)
    model, y = fit_model(name, n_estimators=20)
    result = backend.evaluate_model(model, X, y)
    assert_matches_model(backend, result, model)
    assert not uses_imported_trees(result)
    assert "unverified_bags" in get_finding_codes(result)


def test_import_falls_back_if_the_library_transforms_leaf_values(monkeypatch):
    predict = DecisionTreeRegressor.predict
    monkeypatch.setattr(DecisionTreeRegressor, "predict", lambda *args, **kwargs: 1.01 * predict(*args, **kwargs))
    model, y = fit_model("forest")
    assert_allclose(gpuoob.evaluate_model(model, X, y).predictions, model.oob_prediction_)


def test_import_calls_predict_of_a_tree_subclass(backend):
    model = BaggingRegressor(RoundingTree(), 20, oob_score=True, random_state=0).fit(X, Y)
    assert_matches_model(backend, backend.evaluate_model(model, X, Y), model)


def test_import_calls_predict_of_any_patched_tree():
    trees = [DecisionTreeRegressor(random_state=0).fit(X[:100], Y[:100]) for _ in range(5)]
    trees[1]._validate_X_predict = partial(round_features, None)
    result = gpuoob.evaluate_model(trees, X, Y, inbag=np.tile(np.arange(len(X))[:, None] < 100, 5))
    assert_allclose(result.predictions[100:], np.mean([tree.predict(X[100:]) for tree in trees], axis=0))


def test_import_applies_the_preprocessing_of_a_forest_subclass(backend):
    model = make_forest(20, RoundingForest, oob_score=True).fit(X, Y)
    result = backend.evaluate_model(model, X, Y)
    assert uses_imported_trees(result)
    assert_matches_model(backend, result, model)


class Stump:
    pass


def test_registered_adapter_supports_a_new_library(monkeypatch):
    registry.get_adapter([])  # discovers the built-in adapters
    monkeypatch.setattr(registry, "_registrations", dict(registry._registrations))

    @registry.register_adapter("tests.Stump", description="a stump")
    def import_stump(model, X, inbag):
        tree = Tree.from_arrays([1, -1, -1], [2, -1, -1], [0, 0, 0], [0.0, 0, 0], [0, 0, 0], [0.0, 10, 20])
        ensemble = Ensemble([BaseLearner(tree)], read_inbag(inbag, model, 1).provider, 1, False)
        return ImportedModel(ensemble, lambda table: np.array(table["dose"])[:, None], "regression")

    result = gpuoob.evaluate_model(Stump(), {"dose": [-1.0, 1.0, 2.0]}, [11.0, 20.0, 0.0], inbag=[[0], [0], [1]])
    assert_allclose(result.predictions, [10, 20, np.nan])
    with pytest.raises(gpuoob.InputError, match="a stump"):
        gpuoob.evaluate_model(object(), X, Y)
