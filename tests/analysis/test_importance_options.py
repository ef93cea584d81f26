"""Importance by group, case, class and metric, against loops over the models' own predictions."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, PolynomialFeatures, StandardScaler

import gpuoob
from gpuoob.analysis import feature_groups as feature_groups_module
from gpuoob.analysis.input_columns import find_input_columns
from gpuoob.analysis.permutations import draw_permutation
from gpuoob.backends.cpu import workers

from .. import survival
from .forests import GROUPS, LABELS, N_CASES, WEIGHTS, Y_PAIR, X, Y, get_classifier, get_oob_mask, get_regressor

N_TREES = 8
COLUMN_GROUPS = {"pair": [1, 0], "overlapping": [1, 3], "single": 3}
FRAME = pd.DataFrame(X, columns=list("abcd"), index=np.arange(N_CASES) // 2).assign(site=list("pqr") * 50)


def predict_permuted(model, features, column_groups, is_oob, repeat=0, seed=0):
    """Return (1 + n_groups, n_cases, n_trees, n_columns): unpermuted and then with each group permuted; NaN in bag."""
    ensemble = model[-1] if isinstance(model, Pipeline) else model
    transform = model[:-1].transform if isinstance(model, Pipeline) else np.asarray
    predictions = []
    for tree, estimator in enumerate(ensemble):
        rows = np.flatnonzero(is_oob[:, tree])
        donors, shifts = draw_permutation(seed, tree, repeat, rows, features.shape[1])
        predictions.append([])
        for columns in [[], *column_groups]:
            permuted = features.copy()
            for column in columns:
                values = np.asarray(features)[np.roll(donors, -shifts[min(columns)]), column]
                getattr(permuted, "iloc", permuted)[rows, column] = values.tolist()
            values = getattr(estimator, "predict_proba", estimator.predict)(transform(permuted)).reshape(N_CASES, -1)
            predictions[-1].append(np.where(is_oob[:, tree, None], values, np.nan))
    return np.transpose(predictions, (1, 2, 0, 3))


def compute_increases(predictions, y):
    """Return (n_groups, n_cases, n_trees); NaN in bag."""
    if y.dtype.kind == "i":
        losses = (predictions.argmax(axis=3) != y[:, None]) + 0 * predictions[..., 0]
    else:
        losses = ((predictions - y.reshape(N_CASES, 1, -1)) ** 2).mean(axis=3)
    return losses[1:] - losses[0]


def average_trees(increases, weights):
    tree_weights = (~np.isnan(increases[0]) * weights[:, None]).sum(axis=0)
    return (np.nansum(increases * weights[:, None], axis=1) / np.where(tree_weights, tree_weights, np.nan)).T


def make_model(name):
    if name == "naive Bayes":
        return BaggingClassifier(GaussianNB(), N_TREES, random_state=0).fit(X, LABELS), LABELS
    return (get_classifier(N_TREES), LABELS) if name == "classifier" else get_regressor(N_TREES, True)


@pytest.mark.parametrize("name", ["classifier", "two outputs", "naive Bayes"])
def test_local_importance_of_groups_matches_reference(backend, name, monkeypatch):
    monkeypatch.setattr(workers, "MIN_OPERATIONS_PER_THREAD", 1)
    model, y = make_model(name)
    is_oob = get_oob_mask(model, GROUPS)
    predictions = [predict_permuted(model, X, [[0, 1], [1, 3], [3]], is_oob, repeat, 3) for repeat in range(2)]
    increases = np.mean([compute_increases(each, y) for each in predictions], axis=0)
    expected_local = np.ma.masked_invalid(increases).mean(axis=2).filled(np.nan).T
    for memory_limit in (None, 20_000):
        result = backend.evaluate_model(model, X, y, groups=GROUPS, sample_weight=WEIGHTS, memory_limit=memory_limit)
        importance = result.importance(2, 3, feature_groups=COLUMN_GROUPS, local=True)
        assert importance.names == tuple(COLUMN_GROUPS)
        assert_allclose(importance.local, expected_local, atol=1e-12)
        assert_allclose(importance.mean, average_trees(increases, WEIGHTS).mean(axis=0), atol=1e-12)
        if y is Y_PAIR:
            assert importance.per_class is None
        else:
            expected = [np.nanmean(average_trees(increases, WEIGHTS * (y == k)), axis=0) for k in range(3)]
            assert_allclose(importance.per_class, expected, atol=1e-12)
    repeated = result.importance(2, 3, feature_groups=COLUMN_GROUPS, local=True)
    assert_array_equal(repeated.local, importance.local)
    assert_array_equal(repeated.p_value, importance.p_value)


def test_per_class_importance_omits_trees_without_the_class():
    y = np.where(np.arange(N_CASES) == X[:, 0].argmax(), 3, LABELS)
    y[np.argsort(X[:, 0])[-2]] = 3
    model = RandomForestClassifier(20, random_state=0).fit(X, y)
    increases = compute_increases(predict_permuted(model, X, [[0]], get_oob_mask(model)), y)
    tree_means = average_trees(increases, 1.0 * (y == 3))
    assert np.isnan(tree_means).any() and np.nanmean(tree_means) > 0
    assert_allclose(gpuoob.evaluate_model(model, X, y).importance(local=True).per_class[3, 0], np.nanmean(tree_means))


def test_group_of_one_column_equals_that_feature():
    result = gpuoob.evaluate_model(get_regressor()[0], X, Y)
    grouped = result.importance(feature_groups={"third": "x2", "first": [np.int64(0)]})
    assert_allclose(grouped.mean, result.importance().mean[[2, 0]], rtol=1e-12)


def test_p_values_are_one_sided_t_tests_with_doubled_variance():
    features = np.c_[X, np.ones(N_CASES)]
    model = RandomForestRegressor(60, random_state=0).fit(features, Y + X[:, 0])
    importance = gpuoob.evaluate_model(model, features, Y + X[:, 0]).importance(local=True)
    t_statistics = scipy.stats.ttest_1samp(importance.local[:, :4], 0).statistic
    assert_allclose(importance.p_value, [*scipy.stats.t.sf(t_statistics / 2**0.5, N_CASES - 1), 1])
    assert importance.p_value[0] < 1e-3 < 0.05 < importance.p_value[2:].min()


def test_p_values_treat_a_group_as_one_observation():
    model = RandomForestRegressor(200, max_depth=3, random_state=0).fit(X, Y)
    importance = gpuoob.evaluate_model(model, X, Y, groups=np.arange(N_CASES) // 2).importance(local=True)
    t_statistics = scipy.stats.ttest_1samp(importance.local.reshape(-1, 2, 4).mean(axis=1), 0).statistic
    assert_allclose(importance.p_value, scipy.stats.t.sf(t_statistics / 2**0.5, N_CASES // 2 - 1))


def test_p_values_are_undefined_for_duplicated_rows():
    features, y = np.tile(X, (2, 1)), np.tile(Y, 2)
    model = RandomForestRegressor(20, random_state=0).fit(features, y)
    assert np.isnan(gpuoob.evaluate_model(model, features, y).importance(local=True).p_value).all()


SCORERS = {
    "roc_auc": lambda y, means, **kwargs: -metrics.roc_auc_score(y, means[:, 1].round(12), **kwargs),
    "brier": lambda y, means, **kwargs: metrics.brier_score_loss(y, means[:, 1], **kwargs),
    "r2": lambda y, means, **kwargs: -metrics.r2_score(y, means, **kwargs),
    "rmse": metrics.root_mean_squared_error,
}


@pytest.mark.parametrize("metric", SCORERS)
def test_metric_importance_matches_scikit_learn(backend, metric):
    if metric in ("r2", "rmse"):
        model, y = get_regressor(N_TREES, True)
    else:
        y = LABELS % 2
        model = RandomForestClassifier(N_TREES, min_samples_split=12, random_state=0).fit(X, y)
    is_oob = get_oob_mask(model)
    rows = is_oob.any(axis=1)
    means = [np.nanmean(predict_permuted(model, X, [[0, 1], [1, 3], [3]], is_oob, r)[:, rows], axis=2) for r in (0, 1)]
    scores = np.mean([[SCORERS[metric](y[rows], m, sample_weight=WEIGHTS[rows]) for m in each] for each in means], 0)
    for memory_limit in (None, 20_000):
        result = backend.evaluate_model(model, X, y, sample_weight=WEIGHTS, memory_limit=memory_limit)
        importance = result.importance(2, feature_groups=COLUMN_GROUPS, metric=metric)
        assert_allclose(importance.mean, scores[1:] - scores[0], atol=1e-12)
        assert (importance.se > 0).all()


def test_metric_importance_has_the_paired_standard_error():
    model, y = get_regressor(30)
    means = np.nanmean(predict_permuted(model, X, [[0]], get_oob_mask(model)), axis=2)[..., 0]
    importance = gpuoob.evaluate_model(model, X, y).importance(metric="mae")
    assert_allclose(importance.se[0], scipy.stats.sem(abs(means[1] - y) - abs(means[0] - y)))


def make_encoder(numeric_step="passthrough", **options):
    return make_column_transformer((OneHotEncoder(), ["site"]), (numeric_step, ["c", "a", "b"]), **options)


PIPELINES = {  # the step, X, and whether it mixes columns
    "one-hot": (make_encoder(), FRAME, False),
    "sparse one-hot": (make_encoder(sparse_threshold=1), FRAME, False),
    "scaler": (StandardScaler(), X, False),
    "one-hot and PCA": (make_encoder(PCA(2)), FRAME, True),
    "normalizer": (Normalizer(), X, True),
    "products": (PolynomialFeatures(), X, True),
}


def fit_pipeline(step, features):
    return make_pipeline(copy.deepcopy(step), RandomForestRegressor(3, random_state=0)).fit(features, Y)


@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline_importance_permutes_input_columns(name):
    step, features, is_mixed = PIPELINES[name]
    model = fit_pipeline(step, features)
    column_groups = [[column] for column in range(features.shape[1])]
    increases = compute_increases(
        predict_permuted(model, features, [*column_groups, [0, 2]], get_oob_mask(model[-1])), Y
    )
    expected = average_trees(increases, np.ones(N_CASES)).mean(axis=0)
    result = pickle.loads(pickle.dumps(gpuoob.evaluate_model(model, features, Y)))
    importance = result.importance()
    assert importance.names == tuple(getattr(features, "columns", ["x0", "x1", "x2", "x3"]))
    assert_allclose(importance.mean, expected[:-1], atol=1e-12)
    assert_allclose(result.importance(feature_groups={"pair": [importance.names[2], 0]}).mean, expected[-1])
    inputs = find_input_columns(result._context)
    assert (inputs is not None and inputs.feature_columns is None) == is_mixed
    transformed = result.importance(feature_groups="transformed")
    assert transformed.names == tuple(model[:-1].get_feature_names_out())
    assert_array_equal(
        transformed.mean, gpuoob.evaluate_model(model[-1], model[0].transform(features), Y).importance().mean
    )


def test_mixed_columns_have_local_and_metric_importance(backend):
    model = fit_pipeline(PCA(3), X)
    is_oob = get_oob_mask(model[-1])
    rows = is_oob.any(axis=1)
    predictions = predict_permuted(model, X, [[0], [1], [2], [3]], is_oob)
    result = backend.evaluate_model(model, X, Y)
    expected = np.nanmean(compute_increases(predictions, Y)[:, rows], axis=2).T
    assert_allclose(result.importance(local=True).local[rows], expected, atol=1e-12)
    errors = ((np.nanmean(predictions[:, rows], axis=2)[..., 0] - Y[rows]) ** 2).mean(axis=1)
    assert_allclose(result.importance(metric="mse").mean, errors[1:] - errors[0])


@pytest.mark.parametrize("container", ["sparse", "polars"])
def test_mixed_columns_are_permuted_in_any_table(container):
    if container == "sparse":
        features = scipy.sparse.csr_array(X)
    else:
        features = pytest.importorskip("polars").DataFrame(X, schema=list("abcd"))
    dense = gpuoob.evaluate_model(fit_pipeline(TruncatedSVD(2, random_state=0), X), X, Y)
    result = gpuoob.evaluate_model(fit_pipeline(TruncatedSVD(2, random_state=0), features), features, Y)
    assert_allclose(result.importance().mean, dense.importance().mean)


def test_pipeline_without_permutable_columns_reports_its_features(monkeypatch):
    documents = [f"word{index % 3} word{index % 7}" for index in range(N_CASES)]
    assert (
        gpuoob.evaluate_model(fit_pipeline(CountVectorizer(), documents), documents, Y).importance().names[0] == "word0"
    )
    lagged = fit_pipeline(FunctionTransformer(lambda values: np.c_[values, np.roll(values, 1, axis=0)]), X)
    assert len(gpuoob.evaluate_model(lagged, X, Y).importance().names) == 8
    monkeypatch.setattr(feature_groups_module, "MAX_RETRANSFORMED_COLUMNS", 3)
    assert gpuoob.evaluate_model(fit_pipeline(PCA(2), X), X, Y).importance().names == ("pca0", "pca1")


def test_pipeline_importance_rejects_modified_input():
    features = X.copy()
    result = gpuoob.evaluate_model(fit_pipeline(PCA(2), features), features, Y)
    result.importance()
    features[:, 0] = 0
    with pytest.raises(gpuoob.InputError, match="changed since"):
        result.importance(seed=1)


def test_global_importance_is_cached_and_returned_as_a_copy(monkeypatch):
    result = gpuoob.evaluate_model(get_regressor()[0], X, Y)
    first = result.importance(feature_groups={"pair": [0, 1]})
    expected = first.mean.copy()
    first.mean[:] = 0
    monkeypatch.setattr(type(result._context.backend), "sum_permutation_losses", None)
    assert_array_equal(result.importance(feature_groups={"pair": ("x1", "x0")}).mean, expected)


def test_to_frame_sorts_features_by_importance():
    importance = gpuoob.evaluate_model(get_classifier(), X, LABELS).importance(local=True)
    frame = importance.to_frame()
    assert list(frame) == ["mean", "se", "p_value", "class_0", "class_1", "class_2"]
    assert frame["mean"].is_monotonic_decreasing
    assert_array_equal(frame.loc[list(importance.names), "class_2"], importance.per_class[2])


@pytest.mark.parametrize(
    ("kwargs", "match"),
    [
        ({"feature_groups": {}}, "non-empty mapping"),
        ({"feature_groups": [[0, 1]]}, "non-empty mapping"),
        ({"feature_groups": {"a": []}}, "at least one column"),
        ({"feature_groups": {"a": [4]}}, "from 0 to 3 .* got 4"),
        ({"feature_groups": {"a": [True, False]}}, "got True"),
        ({"feature_groups": {"a": "age"}}, "'x3', got 'age'"),
        ({"feature_groups": {"a": np.array(1)}}, "must hold indices"),
        ({"local": "yes"}, "local must be one of"),
        ({"local": True, "metric": "mse"}, "metric must be None"),
        ({"metric": "roc_auc"}, "no method for 'roc_auc'"),
    ],
)
def test_importance_rejects_invalid_options(kwargs, match):
    with pytest.raises(gpuoob.InputError, match=match):
        gpuoob.evaluate_model(get_regressor()[0], X, Y).importance(**kwargs)


def test_survival_importance_of_groups_matches_reference(backend):
    forest, features, y = survival.load_forest()
    decreases = []
    for index, (tree, counts) in enumerate(zip(forest.estimators_, survival.get_inbag(forest).T, strict=True)):
        rows = np.flatnonzero(counts == 0)
        donors, shifts = draw_permutation(0, index, 0, rows, features.shape[1])
        permuted = np.c_[features[np.roll(donors, -shifts[0]), :2], features[rows, 2:]]
        scores = [survival.compute_concordance(y[rows], tree.predict(values)) for values in (features[rows], permuted)]
        decreases.append(scores[0] - scores[1])
    result = backend.evaluate_model(forest, features, y)
    grouped = result.importance(feature_groups={"pair": [0, 1], "second": 1, "third": 2})
    assert_allclose(grouped.mean, [np.mean(decreases), *result.importance().mean[1:3]], atol=1e-12)
    assert result.importance(metric="c_index").mean.argmax() == 0
    for call in (lambda: result.importance(local=True), result.compute_impurity_importance):
        with pytest.raises(gpuoob.InputError, match="survival"):
            call()


def test_multilabel_importance_has_local_values_and_metrics():
    y = np.column_stack([X[:, 0] > 0, X[:, 1] > 0])
    result = gpuoob.evaluate_model(RandomForestClassifier(30, random_state=0).fit(X, y), X, y)
    local = result.importance(local=True)
    assert local.per_class is None
    assert_allclose(local.local.mean(axis=0), local.mean, atol=0.02)
    for importance in (local, result.importance(metric="hamming_loss"), result.compute_impurity_importance()):
        assert importance.mean[:2].min() > 0.1 > 0.02 > abs(importance.mean[2:]).max()


def test_pipeline_of_other_learners_permutes_input_columns():
    model = make_pipeline(make_encoder(), BaggingClassifier(GaussianNB(), 3, random_state=0)).fit(FRAME, LABELS)
    increases = compute_increases(predict_permuted(model, FRAME, [[0], [4]], get_oob_mask(model[-1])), LABELS)
    importance = gpuoob.evaluate_model(model, FRAME, LABELS).importance()
    assert_allclose(importance.mean[[0, 4]], average_trees(increases, np.ones(N_CASES)).mean(axis=0), atol=1e-12)
