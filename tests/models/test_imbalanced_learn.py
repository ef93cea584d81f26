"""imbalanced-learn's ensembles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuoob
from gpuoob import InputError

from .. import reference
from ..datasets import get_finding_codes
from .fitted_models import X_NOISE, make_forest

ensemble = pytest.importorskip("imblearn.ensemble")
over_sampling = pytest.importorskip("imblearn.over_sampling")
under_sampling = pytest.importorskip("imblearn.under_sampling")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
Y = np.arange(200) < 60


@pytest.mark.parametrize(
    "parameters", [{"bootstrap": True}, {"bootstrap": False}, {"bootstrap": True, "class_weight": "balanced_subsample"}]
)
def test_balanced_forest_uses_the_fitted_bags(backend, parameters):
    model = make_forest(60, ensemble.BalancedRandomForestClassifier, **parameters).fit(X_NOISE, Y)
    assert backend.evaluate_model(model, X_NOISE, Y).metrics["roc_auc"] == pytest.approx(0.5, abs=0.13)
    with pytest.raises(InputError, match="not match"):
        backend.evaluate_model(model, X_NOISE[::-1], Y)


@pytest.mark.parametrize(("sampler", "expected_codes"), [(None, []), (over_sampling.SMOTE(), ["unverified_bags"])])
def test_balanced_bagging_matches_the_model(backend, sampler, expected_codes):
    model = ensemble.BalancedBaggingClassifier(n_estimators=45, sampler=sampler, oob_score=True, random_state=0)
    result = backend.evaluate_model(model.fit(X_NOISE, Y), X_NOISE, Y)
    assert_allclose(result.predictions, model.oob_decision_function_)
    assert get_finding_codes(result) == [*expected_codes, "no_better_than_baseline"]


@pytest.mark.parametrize("replacement", [False, True])
def test_balanced_bagging_without_bootstrap_uses_the_sampled_rows(backend, replacement):
    model = ensemble.BalancedBaggingClassifier(
        n_estimators=20, bootstrap=False, sampling_strategy="all", replacement=replacement, random_state=0
    ).fit(X_NOISE, Y)
    pairs = zip(model.estimators_samples_, model, strict=True)
    inbag = np.stack([np.bincount(rows[pipeline[0].sample_indices_], minlength=200) for rows, pipeline in pairs], 1)
    y_proba = np.stack([pipeline.predict_proba(X_NOISE) for pipeline in model], axis=1)
    result = backend.evaluate_model(model, X_NOISE, Y)
    assert_allclose(result.predictions, reference.compute_oob_means(inbag, y_proba))
    assert "unverified_bags" not in get_finding_codes(result)
    assert result.coverage.n_covered == (200 if replacement else 140)


def test_balanced_bagging_counts_rows_that_a_sampler_inspected_as_inbag():
    model = ensemble.BalancedBaggingClassifier(n_estimators=3, bootstrap=False, sampler=under_sampling.NearMiss())
    with pytest.raises(InputError, match="No case is out of bag"):
        gpuoob.evaluate_model(model.fit(X_NOISE, Y), X_NOISE, Y)


def test_pipeline_that_resamples_is_rejected():
    model = pytest.importorskip("imblearn.pipeline").make_pipeline(over_sampling.SMOTE(), make_forest(3))
    with pytest.raises(InputError, match="SMOTE changes the rows"):
        gpuoob.evaluate_model(model.fit(X_NOISE, Y), X_NOISE, Y)
