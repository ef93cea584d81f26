"""Inputs on which a model's own OOB score is misleading."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import gpuoob
from gpuoob import FindingWarning, InputError

from ..datasets import get_finding_codes
from .fitted_models import RANDOM_LABELS, X_NOISE, get_finding_message, make_forest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FRAME = pd.DataFrame(X_NOISE, columns=list("abcdef")).assign(site=np.array(list("pqrs"))[np.arange(200) % 4])


def test_uncovered_cases_are_not_scored_as_zero(backend):
    X = np.arange(10.0)[:, None]
    y = np.arange(100.0, 110)
    result = backend.evaluate_model(make_forest(3, RandomForestRegressor, oob_score=True).fit(X, y), X, y)
    assert result.metrics["r2"] == pytest.approx(0.918782, abs=1e-6)
    assert result.coverage.n_covered == 8
    assert "-266.4" in get_finding_message(result, "differs_from_model")
    assert "no OOB tree" in get_finding_message(result, "differs_from_model")


def test_uncovered_cases_are_not_assigned_the_first_class(backend):
    y = np.repeat([0, 1], 10)
    result = backend.evaluate_model(make_forest(3).fit(y[:, None], y), y[:, None], y)
    assert result.metrics["accuracy"] == 1
    assert result.coverage.n_covered == 17
    assert "duplicate_rows" not in get_finding_codes(result)


def test_class_that_is_never_oob_has_no_error_rate(backend):
    y = np.arange(200) < 5
    result = backend.evaluate_model(make_forest(100, class_weight="balanced").fit(X_NOISE, y), X_NOISE, y)
    assert np.isnan(result.class_errors[1])
    assert get_finding_codes(result)[0] == "uncovered_class"


def test_duplicate_rows_are_reported_unless_grouped(backend):
    X = X_NOISE.repeat(3, axis=0)
    y = RANDOM_LABELS.repeat(3)
    model = make_forest(200).fit(X, y)
    with pytest.warns(FindingWarning, match="duplicate_rows"):
        assert backend.evaluate_model(model, backend.to_backend(X), y).metrics["accuracy"] > 0.97
    grouped = backend.evaluate_model(model, X, y, groups=np.arange(600) // 3)
    assert grouped.metrics["accuracy"] == pytest.approx(0.5, abs=0.1)
    assert "duplicate_rows" not in get_finding_codes(grouped)


def test_duplicate_rows_are_reported_after_oversampling_discrete_features():
    rng = np.random.default_rng(0)
    X = rng.integers(1, 6, (2000, 10)) * 1.0
    y = rng.random(2000) < 0.1
    rows = np.r_[np.arange(2000), rng.choice(np.flatnonzero(y), 1600)]
    result = gpuoob.evaluate_model(make_forest(10).fit(X[rows], y[rows]), X[rows], y[rows])
    assert get_finding_message(result, "duplicate_rows").startswith("1,600 of 3,600 rows")


def test_duplicate_rows_are_reported_for_text_features():
    X = FRAME.loc[FRAME.index.repeat(2)]
    y = RANDOM_LABELS.repeat(2)
    encoder = make_column_transformer((OneHotEncoder(), [6]), remainder="passthrough")
    model = BaggingClassifier(make_pipeline(encoder, KNeighborsClassifier(1)), 3, random_state=0).fit(X, y)
    assert get_finding_message(gpuoob.evaluate_model(model, X, y), "duplicate_rows").startswith("200 of 400 rows")


@pytest.mark.parametrize(("n_levels", "n_features"), [(2, 4), (2, 10), (3, 6), (10, 3), (30, 2)])
def test_duplicate_rows_are_not_reported_for_discrete_features(backend, n_levels, n_features):
    codes = np.random.default_rng(1).integers(n_levels, size=(1000, n_features))
    y = codes[:, 0] > codes[:, 1]
    for X in (codes, OneHotEncoder().fit_transform(codes)):
        assert "duplicate_rows" not in get_finding_codes(backend.evaluate_model(make_forest(5).fit(X, y), X, y))


@pytest.mark.parametrize("load_dataset", [load_iris, load_breast_cancer, load_digits, load_diabetes])
def test_default_forest_has_no_findings(backend, load_dataset):
    X, y = load_dataset(return_X_y=True, as_frame=True)
    forest_class = RandomForestRegressor if load_dataset is load_diabetes else RandomForestClassifier
    assert backend.evaluate_model(make_forest(100, forest_class, oob_score=True).fit(X, y), X, y).findings == ()


def test_unsupervised_pipeline_matches_the_model(backend):
    numeric_steps = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = make_column_transformer((OneHotEncoder(), ["site"]), remainder=numeric_steps)
    model = make_pipeline(encoder, "passthrough", make_forest(oob_score=True)).fit(FRAME, RANDOM_LABELS)
    result = backend.evaluate_model(model, FRAME, RANDOM_LABELS)
    assert_allclose(result.predictions, model[-1].oob_decision_function_)
    assert get_finding_codes(result) == ["no_better_than_baseline"]
    assert result.importance().names == tuple(FRAME)
    assert result.importance(feature_groups="transformed").names[0] == "onehotencoder__site_p"
    with pytest.raises(InputError, match="not match"):
        backend.evaluate_model(model, FRAME[::-1], RANDOM_LABELS)


@pytest.mark.parametrize(
    ("step", "X"),
    [
        (SelectKBest(k=2), X_NOISE),
        (SelectFromModel(Ridge()), X_NOISE),
        (make_column_transformer((TargetEncoder(), ["site"]), remainder="passthrough"), FRAME),
    ],
)
def test_supervised_preprocessing_is_reported(backend, step, X):
    model = make_pipeline(step, make_forest()).fit(X, RANDOM_LABELS)
    with pytest.warns(FindingWarning, match="fitted_preprocessing"):
        result = backend.evaluate_model(model, X, RANDOM_LABELS)
    assert "no valid estimate (fitted_preprocessing)" in " ".join(str(result).split())


def test_approximate_transform_leaves_the_bags_unverified(backend):
    X = np.random.default_rng(2).normal(size=(200, 80))
    model = make_pipeline(PCA(3, svd_solver="randomized", iterated_power=0, random_state=0), make_forest())
    model.fit(X, RANDOM_LABELS)
    result = backend.evaluate_model(model, X, RANDOM_LABELS)
    assert get_finding_codes(result) == ["unverified_bags", "no_better_than_baseline"]


def test_rounding_in_a_transform_does_not_excuse_a_permuted_X():
    model = make_pipeline(PCA(3, svd_solver="full"), make_forest()).fit(X_NOISE, RANDOM_LABELS)
    result = gpuoob.evaluate_model(model, X_NOISE, RANDOM_LABELS)
    assert get_finding_codes(result) == ["no_better_than_baseline"]
    with pytest.raises(InputError, match="not match"):
        gpuoob.evaluate_model(model, X_NOISE[::-1], RANDOM_LABELS)


def test_search_result_is_reported_as_an_informed_choice(backend):
    pipeline = make_pipeline(StandardScaler(), make_forest(45))
    search = GridSearchCV(pipeline, {"randomforestclassifier__max_depth": [1, 2]}, cv=2).fit(X_NOISE, RANDOM_LABELS)
    result = backend.evaluate_model(search, X_NOISE, RANDOM_LABELS)
    assert get_finding_codes(result) == ["informed_choices", "no_better_than_baseline"]


@pytest.mark.parametrize("name", ["y", "inbag"])
def test_permuted_index_is_rejected_if_the_model_cannot_verify_the_order(name):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    inbag = pd.DataFrame(np.random.default_rng(0).poisson(1, (len(y), 3)))
    estimators = [Ridge().fit(X, y, inbag[column]) for column in inbag]
    inputs = {"y": y, "inbag": inbag}
    assert "unverified_bags" in get_finding_codes(gpuoob.evaluate_model(estimators, X, **inputs))
    with pytest.raises(InputError, match=f"X and {name} must have their index in the same order"):
        gpuoob.evaluate_model(estimators, X, **inputs | {name: inputs[name][::-1]})


def test_permuted_index_is_accepted_if_the_trees_verify_the_order():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    y.index = y.index[::-1]
    forest = RandomForestRegressor(25, max_depth=3, oob_score=True, random_state=0).fit(X, y)
    assert_allclose(gpuoob.evaluate_model(forest, X, y).metrics["r2"], forest.oob_score_)
