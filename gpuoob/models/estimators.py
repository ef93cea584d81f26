"""Estimators with scikit-learn's interface as base learners. The adapters of libraries that build on it share this."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.ensemble import BaseLearner, Ensemble, TreeInvariants
from ..core.inbag import InbagProvider
from ..core.tree import Tree
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..sources.features import is_sparse
from .features import FeatureSchema
from .imported import FeaturePreparer, ImportedModel, Model, NativeModel, TreeOutputs
from .outputs import OutputLayout, predict_padded
from .registry import get_class_name

TREE_CLASSES = frozenset(
    f"sklearn.{kind}Tree{task}" for kind in ("Decision", "Extra") for task in ("Classifier", "Regressor")
)
PREDICTION_METHODS = frozenset({"predict", "predict_proba", "_validate_X_predict"})


def get_classes(model: Model) -> Array | None:
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list):
        raise InputError(
            f"model must be a classifier with one output, got several outputs ({len(classes)}). Only a forest may "
            "have several; else fit one model for each."
        )
    return classes


def get_schema(model: Model) -> FeatureSchema:
    names = getattr(model, "feature_names_in_", None)
    return FeatureSchema(getattr(model, "n_features_in_", None), None if names is None else list(names))


def has_categories(model: Model) -> bool:
    return getattr(model, "is_categorical_", None) is not None


def prepare_with(schema: FeatureSchema, convert: FeaturePreparer, X: ArrayLike) -> ArrayLike:
    """Check the columns of X, and pass it through a library's own validation and encoding."""
    X = schema.prepare_host(X)
    try:
        return convert(X)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"The model cannot take this X: {error}") from error


def _is_standard_tree(estimator: Model) -> bool:
    """A subclass, or an instance with a replaced method, may predict anything."""
    return get_class_name(type(estimator)) in TREE_CLASSES and PREDICTION_METHODS.isdisjoint(vars(estimator))


def _read_tree(estimator: Model) -> Tree:
    state = estimator.tree_.__getstate__()  # views of all the nodes, where each public attribute makes its own
    return Tree.from_records(
        state["nodes"], state["values"], state["max_depth"], has_categories=has_categories(estimator)
    )


def _predict_votes(estimator: Model, X: ArrayLike) -> Array:
    return np.equal.outer(estimator.predict(X), estimator.classes_)


def _get_predictor(estimator: Model, **kwargs: bool) -> Callable[[ArrayLike], Array]:
    if not hasattr(estimator, "classes_"):
        return partial(estimator.predict, **kwargs)
    if isinstance(estimator.classes_, list):
        return partial(predict_padded, partial(estimator.predict_proba, **kwargs))
    if hasattr(estimator, "predict_proba"):
        return partial(estimator.predict_proba, **kwargs)
    return partial(_predict_votes, estimator)


def _get_shared_encoder(trees: Sequence[Model], feature_indices: Sequence[Array] | None) -> Model | None:
    """Return the first tree if all encode the categories of all the columns of X as it does, else None."""
    first = trees[0]
    all_features = np.arange(first.n_features_in_)
    if feature_indices is not None and not all(np.array_equal(indices, all_features) for indices in feature_indices):
        return None

    def describe_encoding(tree: Model) -> list[list[str]] | None:
        if getattr(tree, "_categorical_encoder", None) is None:
            return None
        arrays = (tree.is_categorical_, *tree._categorical_encoder.categories_)
        return [list(map(repr, array.tolist())) for array in arrays]  # by repr, since NaN is a category

    encoding = describe_encoding(first)
    return first if encoding and all(describe_encoding(tree) == encoding for tree in trees[1:]) else None


@dataclass
class FittedEstimators:
    """The base estimators of an ensemble, and how it calls them."""

    estimators: list[Model]
    schema: FeatureSchema
    prepare_native: FeaturePreparer  # from a user's X to what their own predict takes
    classes: Array | None = None  # the ensemble's
    # The sorted values that their own `classes_` take, if some may lack a class.
    class_codes: Array | None = None
    feature_indices: Sequence[Array] | None = None
    # A forest validates and encodes X for its trees. This does so for numeric rows without column names.
    validate_numeric: FeaturePreparer | None = None
    requires_native_preparation: bool = False
    output_layout: OutputLayout | None = None  # instead of `classes`, for several classification outputs

    def import_model(self, inbag: InbagProvider, n_cases: int) -> ImportedModel:
        """Return the ensemble, with no invariants. Its learners are trees if every estimator can be read as one."""
        if not all(map(_is_standard_tree, self.estimators)):
            return self._import_native(inbag, n_cases)
        prepare = self.prepare_native if self.requires_native_preparation else self.schema.prepare_numeric
        if any(getattr(tree, "_preprocessor", None) is not None for tree in self.estimators):
            encoder = _get_shared_encoder(self.estimators, self.feature_indices)
            if encoder is None or self.schema.n_features != encoder.n_features_in_:
                return self._import_native(inbag, n_cases)
            encode = partial(copy.copy(encoder)._validate_X_predict, check_input=True)
            prepare = partial(_prepare_categories, self.schema, self.prepare_native, encode)
        imported = self._build(list(map(_read_tree, self.estimators)), prepare, inbag, n_cases)
        imported.native = NativeModel(self._apply_trees, partial(self._build_fallback, imported.ensemble))
        return imported

    def _import_native(self, inbag: InbagProvider, n_cases: int) -> ImportedModel:
        kwargs = {} if self.validate_numeric is None else {"check_input": False}
        predictors = [_get_predictor(estimator, **kwargs) for estimator in self.estimators]
        return self._build(predictors, self.prepare_native, inbag, n_cases)

    def _build_fallback(self, ensemble: Ensemble) -> ImportedModel:
        fallback = self._import_native(ensemble.inbag, ensemble.n_cases or 0)
        ensemble = replace(ensemble, learners=fallback.ensemble.learners, invariants=TreeInvariants())
        return replace(fallback, ensemble=ensemble)

    def _build(
        self,
        models: Sequence[Tree | Callable[[ArrayLike], Array]],
        prepare: FeaturePreparer,
        inbag: InbagProvider,
        n_cases: int,
    ) -> ImportedModel:
        learners = [
            BaseLearner(
                model,
                None if self.feature_indices is None else np.array(self.feature_indices[index]),
                self._get_class_indices(self.estimators[index]),
            )
            for index, model in enumerate(models)
        ]
        if layout := self.output_layout:
            ensemble = Ensemble(learners, inbag, layout.n_columns, False, layout.output_classes, n_cases, *self.schema)
            return ImportedModel(ensemble, prepare, "multilabel")
        if self.classes is not None:
            n_columns = len(self.classes)
        else:
            n_columns = models[0].values.shape[1] if isinstance(models[0], Tree) else 0
        is_classifier = self.classes is not None
        ensemble = Ensemble(learners, inbag, n_columns, is_classifier, self.classes, n_cases, *self.schema)
        return ImportedModel(ensemble, prepare, "classification" if is_classifier else "regression")

    def _get_class_indices(self, estimator: Model) -> Array | None:
        if self.output_layout:
            return self.output_layout.class_indices
        if self.class_codes is None or np.array_equal(estimator.classes_, self.class_codes):
            return None
        return np.searchsorted(self.class_codes, estimator.classes_)

    def _apply_trees(self, X: ArrayLike, indices: list[int]) -> list[TreeOutputs]:
        if self.validate_numeric is not None and not self.requires_native_preparation:
            X = self.validate_numeric(X)
        X = as_float32(X)
        outputs = []
        for index in indices:
            tree = copy.copy(self.estimators[index])
            tree._preprocessor = None  # X is already encoded
            rows = X if self.feature_indices is None else as_float32(X[:, self.feature_indices[index]])
            predict = _get_predictor(tree, check_input=False)
            outputs.append(TreeOutputs(tree.apply(rows, check_input=False), predict(rows)))
        return outputs


def _prepare_categories(
    schema: FeatureSchema, prepare_native: FeaturePreparer, encode: FeaturePreparer, X: ArrayLike
) -> ArrayLike:
    return prepare_with(schema, encode, prepare_native(X))


def as_float32(X: ArrayLike) -> ArrayLike:
    """Return X in the only form that a tree takes without validation."""
    with np.errstate(over="ignore"):
        X = X.astype(np.float32)
    if is_sparse(X):
        X.indices = X.indices.astype(np.int32)
        X.indptr = X.indptr.astype(np.int32)
    return X


def set_invariants(
    ensemble: Ensemble, trees: Sequence[Model], counts: TreeInvariants, *, is_weighted: bool = False
) -> None:
    """Record what holds under these trees' settings, given the counts that their statistics should equal.

    `is_weighted` says that the ensemble fitted them with weights other than the in-bag counts.
    """
    if not ensemble.has_trees:
        return
    class_weights = [getattr(tree, "class_weight", None) for tree in trees]
    weights_are_draws = counts.weights_are_draws and not is_weighted and not any(class_weights)
    may_drop_cases = any(isinstance(weights, dict) for weights in class_weights)  # a weight may be zero
    is_unconstrained = all(tree.monotonic_cst is None for tree in trees)
    has_medians = any(tree.criterion == "absolute_error" for tree in trees)
    ensemble.invariants = TreeInvariants(
        samples_are_distinct_cases=counts.samples_are_distinct_cases and not may_drop_cases,
        weights_are_draws=weights_are_draws,
        values_are_means=weights_are_draws and is_unconstrained and not has_medians,
        leaves_nonempty=True,
        values_in_range=is_unconstrained,
    )
