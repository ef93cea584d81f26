"""Treelite models, against Treelite's own inference."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuoob
from gpuoob.models.ranks import RankEncoder

from ..datasets import get_finding_codes, get_inbag_counts
from .fitted_models import N_CASES, X, assert_matches_model, get_fitted_model, uses_imported_trees

treelite = pytest.importorskip("treelite")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def build_stump(operator, dtype, *, is_averaged=True):
    api = pytest.importorskip("treelite.model_builder")
    builder = api.ModelBuilder(
        threshold_type=dtype,
        leaf_output_type=dtype,
        metadata=api.Metadata(1, "kRegressor", is_averaged, 1, [1], (1, 1)),
        tree_annotation=api.TreeAnnotation(1, [0], [0]),
        postprocessor=api.PostProcessorFunc("identity"),
        base_scores=[10.0],
    )
    builder.start_tree()
    builder.start_node(0)
    builder.numerical_test(0, 0.1, default_left=True, opname=operator, left_child_key=1, right_child_key=2)
    builder.end_node()
    for key in (1, 2):
        builder.start_node(key)
        builder.leaf(key)
        builder.end_node()
    builder.end_tree()
    return builder.commit()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["forest", "multioutput", "multiclass"])
def test_treelite_import_matches_the_original_model(backend, name, dtype):
    model, y = get_fitted_model(name, 30)
    inbag = get_inbag_counts(model, N_CASES)
    result = backend.evaluate_model(treelite.sklearn.import_model(model), X.astype(dtype), y, inbag=inbag)
    assert uses_imported_trees(result)
    assert_matches_model(backend, result, model)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("operator", ["<", "<=", ">", ">="])
def test_treelite_operators_match_gtil(backend, operator, dtype):
    threshold = np.dtype(dtype).type(0.1)
    neighbors = [np.nextafter(threshold, threshold + direction) for direction in (1, -1)]
    X = np.array([threshold, *neighbors, np.nan], dtype)[:, None]
    model = build_stump(operator, dtype)
    result = backend.evaluate_model(model, X, np.zeros(4), inbag=np.zeros((4, 1)))
    assert uses_imported_trees(result)
    assert_array_equal(result.predictions, treelite.gtil.predict(model, X).ravel())
    assert "unverified_bags" in get_finding_codes(result)
    with pytest.raises(gpuoob.InputError, match="boosted"):
        backend.evaluate_model(build_stump(operator, dtype, is_averaged=False), X, np.zeros(4), inbag=np.zeros((4, 1)))


def test_treelite_falls_back_to_gtil_if_the_import_is_wrong(monkeypatch):
    monkeypatch.setattr(RankEncoder, "encode", lambda encoder, X: np.zeros(X.shape, np.float32))
    model, y = get_fitted_model("forest", 30)
    result = gpuoob.evaluate_model(treelite.sklearn.import_model(model), X, y, inbag=get_inbag_counts(model, N_CASES))
    assert not uses_imported_trees(result)
    assert_allclose(pickle.loads(pickle.dumps(result)).predictions, model.oob_prediction_)
