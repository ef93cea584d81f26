"""Lists of fitted estimators with `inbag`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gpuoob

from .. import reference
from ..datasets import get_finding_codes
from .fitted_models import LABELS_WITH_RARE_CLASS, N_CASES, X, Y, uses_imported_trees

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DRAWN_ROWS = np.random.default_rng(3).integers(N_CASES, size=(8, N_CASES))
INBAG = np.stack([np.bincount(rows, minlength=N_CASES) for rows in DRAWN_ROWS], axis=1)


@pytest.mark.parametrize(
    ("base_estimator", "is_verified"), [(DecisionTreeClassifier(), True), (KNeighborsClassifier(), False)]
)
def test_list_of_classifiers_matches_reference(backend, base_estimator, is_verified):
    y = LABELS_WITH_RARE_CLASS
    estimators = [clone(base_estimator).fit(X[rows], y[rows]) for rows in DRAWN_ROWS]
    frames = [pd.DataFrame(estimator.predict_proba(X), columns=estimator.classes_) for estimator in estimators]
    y_proba = np.stack([frame.reindex(columns=np.unique(y), fill_value=0) for frame in frames], axis=1)
    for inbag in (INBAG, INBAG > 0):
        result = backend.evaluate_model(estimators, X, y, inbag=inbag)
        assert_allclose(result.predictions, reference.compute_oob_means(INBAG, y_proba))
        assert ("unverified_bags" in get_finding_codes(result)) == (not is_verified or inbag.dtype == bool)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_list_of_regressors_accepts_a_frame(library):
    frame = pytest.importorskip(library).DataFrame(dict(zip("abcde", X.T, strict=True)))
    estimators = [Ridge().fit(frame, Y, counts) for counts in INBAG.T]
    result = gpuoob.evaluate_model(estimators, frame, Y, inbag=INBAG)
    expected = gpuoob.evaluate_model(estimators, X, Y, inbag=INBAG)
    assert_allclose(result.predictions, expected.predictions)
    assert_allclose(result.importance().mean, expected.importance().mean)
    assert result.importance().names == tuple("abcde")


def test_list_rejects_invalid_inbag(backend):
    trees = [DecisionTreeRegressor().fit(X, Y, sample_weight=counts) for counts in INBAG.T]
    assert backend.evaluate_model(trees, X, Y, inbag=INBAG).task == "regression"
    for inbag, match in (
        (INBAG[::-1], "not match"),
        (INBAG[:, ::-1], "not match"),
        (INBAG.T, "transposed"),
        (-INBAG, "non-negative"),
        (None, "Pass inbag"),
    ):
        with pytest.raises(gpuoob.InputError, match=match):
            backend.evaluate_model(trees, X, Y, inbag=inbag)


def test_list_rejects_invalid_estimators():
    regressor = DecisionTreeRegressor().fit(X, Y)
    for estimators, match in (
        ([], "empty list"),
        ([regressor, DecisionTreeRegressor()], r"model\[1\].*not a fitted"),
        ([regressor, DecisionTreeClassifier().fit(X, Y > 0)], "mixes classifiers and regressors"),
        ([regressor, DecisionTreeRegressor().fit(X[:, :2], Y)], "differ in n_features_in_"),
    ):
        with pytest.raises(gpuoob.InputError, match=match):
            gpuoob.evaluate_model(estimators, X, Y, inbag=INBAG[:, :2])


def test_boolean_inbag_is_verified_against_all_trees():
    X, y = load_diabetes(return_X_y=True)
    drawn_rows = np.random.default_rng(0).integers(len(y), size=(9, len(y)))
    trees = [DecisionTreeRegressor(random_state=0).fit(X[rows], y[rows]) for rows in drawn_rows]
    inbag = np.stack([np.isin(np.arange(len(y)), rows) for rows in drawn_rows], axis=1)
    assert "unverified_bags" in get_finding_codes(gpuoob.evaluate_model(trees, X, y, inbag=inbag))
    with pytest.raises(gpuoob.InputError, match=r"tree 1\b"):
        gpuoob.evaluate_model(trees, X, y, inbag=inbag[:, [0, 2, 1, *range(3, 9)]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_leaves_match_apply_at_thresholds_and_for_nan(backend, dtype, splitter):
    rng = np.random.default_rng(1)
    X_train = np.where(rng.random((300, 3)) < 0.15, np.nan, rng.normal(size=(300, 3)))
    X_train[:, 2] = rng.choice([-1.0, 1.0], 300)  # gives a threshold of zero, beside subnormal values
    tree = DecisionTreeRegressor(splitter=splitter, random_state=0).fit(X_train, rng.normal(size=300))
    thresholds = tree.tree_.threshold[np.isfinite(tree.tree_.threshold)]
    rounded = thresholds.astype(np.float32)
    neighbors = [np.nextafter(rounded, np.float32(direction)) for direction in (9, -9)]
    X_new = rng.choice(np.concatenate([thresholds, rounded, *neighbors, [np.nan] * 100]), (6000, 3))
    X_new[:, 2] = rng.choice([0.0, -0.0, 1e-40, -1e-40, 1e-45, 1e-50, 1.0], 6000)
    X_all = np.vstack([X_train, X_new]).astype(dtype)
    tree.tree_.value[:, 0, 0] = np.arange(tree.tree_.node_count)  # a prediction identifies its leaf
    tree.monotonic_cst = [0] * 3  # disables the verification of leaf values
    leaves = tree.apply(X_all.astype(np.float32)) * 1.0
    inbag = (np.arange(len(X_all)) < 300)[:, None] * 1
    result = backend.evaluate_model([tree], backend.to_backend(X_all), leaves, inbag=inbag)
    assert uses_imported_trees(result)
    assert_array_equal(backend.to_host(result.predictions)[300:], leaves[300:])


def test_feature_indices_may_exceed_32_bit_nodes(backend):
    X_wide = sparse.hstack([sparse.csr_array((N_CASES, 1 << 23)), sparse.csr_array(X)]).tocsr()
    tree = DecisionTreeRegressor(random_state=0).fit(X_wide[:100], Y[:100])
    result = backend.evaluate_model([tree], X_wide, Y, inbag=(np.arange(N_CASES) < 100)[:, None])
    assert uses_imported_trees(result)
    assert_array_equal(result.predictions[100:], tree.predict(X_wide[100:]))
