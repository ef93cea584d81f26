"""scikit-learn's forests and Bagging."""

import copy
from functools import partial
from numbers import Integral

import numpy as np

from ...core.ensemble import TreeInvariants
from ...core.inbag import DrawnRows, InbagProvider, SeededBootstrap
from ...core.types import Array, ArrayLike
from ...errors import InputError, import_optional
from ..estimators import FittedEstimators, get_classes, get_schema, has_categories, prepare_with, set_invariants
from ..features import FeatureSchema, count_rows
from ..imported import ImportedModel, Model
from ..inbag import check_no_inbag, read_inbag
from ..outputs import build_output_layout
from ..registry import register_adapter

N_PROBE_DRAWS = 64

# The forest classes whose own bootstrap has been seen to equal SeededBootstrap.
_seeded_classes: set[type] = set()


def copy_fitted(model: Model) -> Model:
    """Return a copy that a refit of `model`, with a warm start or without, does not change."""
    if not hasattr(model, "estimators_"):
        raise InputError(f"model must be fitted, but this {type(model).__name__} is not fitted. Call fit first.")
    model = copy.copy(model)
    model.estimators_ = list(model.estimators_)
    return model


def set_oob_score(imported: ImportedModel, model: Model) -> None:
    imported.ensemble.oob_score = getattr(model, "oob_score_", None)
    if callable(model.oob_score):
        imported.ensemble.oob_caveat = "it comes from the model's own scoring function"


def _validate_unnamed(forest: Model, X: ArrayLike) -> ArrayLike:
    unnamed = copy.copy(forest)
    vars(unnamed).pop("feature_names_in_", None)
    return prepare_with(FeatureSchema(None, None), unnamed._validate_X_predict, X)


def get_forest_estimators(forest: Model, class_codes: Array | None = None) -> FittedEstimators:
    schema = get_schema(forest)
    validate = forest._validate_X_predict
    is_overridden = not getattr(validate, "__module__", "").startswith("sklearn.")
    has_several_outputs = isinstance(getattr(forest, "classes_", None), list)
    return FittedEstimators(
        forest.estimators_,
        schema,
        partial(prepare_with, schema, validate),
        None if has_several_outputs else get_classes(forest),
        class_codes,
        validate_numeric=partial(_validate_unnamed, forest),
        requires_native_preparation=has_categories(forest) or is_overridden,
        output_layout=build_output_layout(forest.classes_) if has_several_outputs else None,
    )


def _get_drawn_rows(forest: Model, estimator_index: int) -> Array:
    """On the whole forest, `estimators_samples_` regenerates and holds the draws of every tree."""
    single = copy.copy(forest)
    single.estimators_ = [forest.estimators_[estimator_index]]
    return single.estimators_samples_[0]


def _draws_uniformly(forest: Model) -> bool:
    """Return whether the forest's bootstrap is that of SeededBootstrap."""
    if getattr(forest, "_sample_weight", None) is not None or not getattr(forest, "_n_samples_bootstrap", None):
        return False
    if type(forest) not in _seeded_classes:
        probe = copy.copy(forest)
        probe._n_samples_bootstrap = N_PROBE_DRAWS
        expected = np.random.RandomState(forest.estimators_[0].random_state).randint(0, probe._n_samples, N_PROBE_DRAWS)
        if np.array_equal(_get_drawn_rows(probe, 0), expected):
            _seeded_classes.add(type(forest))
    return type(forest) in _seeded_classes


def check_bootstrap(forest: Model) -> None:
    if not forest.bootstrap:
        raise InputError(
            f"This {type(forest).__name__} has bootstrap=False, so every tree saw every case and none is out of bag. "
            "Refit it with bootstrap=True."
        )


def get_forest_inbag(forest: Model) -> InbagProvider:
    if _draws_uniformly(forest):
        return SeededBootstrap([tree.random_state for tree in forest.estimators_], int(forest._n_samples_bootstrap))
    return DrawnRows(partial(_get_drawn_rows, forest))


@register_adapter(
    "sklearn.RandomForestClassifier",
    "sklearn.RandomForestRegressor",
    "sklearn.ExtraTreesClassifier",
    "sklearn.ExtraTreesRegressor",
    description="scikit-learn's RandomForest and ExtraTrees",
)
def import_forest(model: Model, X: ArrayLike, inbag: ArrayLike | None) -> ImportedModel:
    forest = copy_fitted(model)
    trees = forest.estimators_
    if inbag is None:
        check_bootstrap(forest)
    seeds = [tree.random_state for tree in trees]
    # Without a seed, `estimators_samples_` returns new random draws.
    if inbag is not None or not all(isinstance(seed, int | Integral) for seed in seeds):
        user_inbag = read_inbag(inbag, forest, len(trees))
        imported = get_forest_estimators(forest).import_model(user_inbag.provider, user_inbag.n_cases)
        counts = user_inbag.infer_invariants(imported.ensemble.trees)
        set_invariants(imported.ensemble, trees, counts, is_weighted=bool(forest.class_weight))
        return imported

    provider = get_forest_inbag(forest)
    imported = get_forest_estimators(forest).import_model(provider, getattr(forest, "_n_samples", 0) or count_rows(X))
    counts = TreeInvariants(samples_are_distinct_cases=True, weights_are_draws=True)
    set_invariants(imported.ensemble, trees, counts, is_weighted=forest.class_weight == "balanced_subsample")
    set_oob_score(imported, forest)
    return imported


def _convert_for_bagging(X: ArrayLike) -> ArrayLike:
    """Bagging passes its estimators an array that keeps any text."""
    check_array = import_optional("sklearn.utils", "sklearn").check_array
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)


def import_bagged_estimators(model: Model, estimators: list[Model], X: ArrayLike) -> tuple[ImportedModel, list[Array]]:
    """Return a Bagging model with no invariants, and the rows that each estimator drew."""
    drawn_rows = model.estimators_samples_
    if len(drawn_rows) != len(estimators):
        raise InputError(
            f"This model records {len(drawn_rows)} bags for {len(estimators)} estimators, as after a warm start, so "
            "the bags of the earlier estimators are lost. Refit it without warm_start."
        )
    schema = get_schema(model)
    classes = get_classes(model)
    fitted = FittedEstimators(
        estimators,
        schema,
        partial(prepare_with, schema, _convert_for_bagging),
        classes,
        None if classes is None else np.arange(len(classes)),
        model.estimators_features_,
    )
    imported = fitted.import_model(DrawnRows(drawn_rows.__getitem__), getattr(model, "_n_samples", 0) or count_rows(X))
    set_oob_score(imported, model)
    return imported, drawn_rows


@register_adapter("sklearn.BaggingClassifier", "sklearn.BaggingRegressor", description="scikit-learn's Bagging")
def import_bagging(model: Model, X: ArrayLike, inbag: ArrayLike | None) -> ImportedModel:
    model = copy_fitted(model)
    check_no_inbag(inbag, model)
    imported, drawn_rows = import_bagged_estimators(model, model.estimators_, X)
    # With metadata routing, a tree may have been fitted on repeated rows instead of weights.
    pairs = zip(imported.ensemble.trees, drawn_rows, strict=False)
    is_fitted_by_weight = any(tree.nodes["n_node_samples"][0] != len(rows) for tree, rows in pairs)
    counts = TreeInvariants(samples_are_distinct_cases=is_fitted_by_weight, weights_are_draws=True)
    set_invariants(imported.ensemble, model.estimators_, counts)
    return imported
