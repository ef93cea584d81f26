"""A list of fitted estimators, whose bags the user gives."""

import numpy as np

from ...core.types import ArrayLike
from ...errors import InputError, import_optional
from ..estimators import FittedEstimators, get_classes, get_schema, set_invariants
from ..imported import ImportedModel, Model
from ..inbag import read_inbag
from ..registry import register_adapter


def _is_fitted(estimator: Model) -> bool:
    if hasattr(estimator, "__sklearn_tags__") and hasattr(estimator, "fit"):
        validation = import_optional("sklearn.utils.validation", "sklearn")
        try:
            validation.check_is_fitted(estimator)
        except validation.NotFittedError:
            return False
    return hasattr(estimator, "predict")


@register_adapter("builtins.list", "builtins.tuple", description="a list of fitted estimators, with inbag")
def import_estimator_list(model: Model, X: ArrayLike, inbag: ArrayLike | None) -> ImportedModel:
    estimators = list(model)
    if not estimators:
        raise InputError(f"model must hold at least one fitted estimator, got an empty {type(model).__name__}.")
    user_inbag = read_inbag(inbag, model, len(estimators))
    for index, estimator in enumerate(estimators):
        if not _is_fitted(estimator):
            raise InputError(f"model[{index}], a {type(estimator).__name__}, is not a fitted estimator.")
    class_arrays = [classes for classes in map(get_classes, estimators) if classes is not None]
    if 0 < len(class_arrays) < len(estimators):
        raise InputError(
            f"model mixes classifiers and regressors: {len(class_arrays)} of {len(estimators)} are classifiers."
        )
    for name in ("n_features_in_", "n_outputs_", "feature_names_in_"):
        values = {tuple(np.ravel(getattr(estimator, name))) for estimator in estimators if hasattr(estimator, name)}
        if len(values) > 1:
            raise InputError(f"The estimators in model differ in {name}; each must take all of X and predict all of y.")
    classes = np.unique(np.concatenate(class_arrays)) if class_arrays else None
    schema = get_schema(estimators[0])
    fitted = FittedEstimators(estimators, schema, schema.prepare_indexable, classes, classes)
    imported = fitted.import_model(user_inbag.provider, user_inbag.n_cases)
    set_invariants(imported.ensemble, estimators, user_inbag.infer_invariants(imported.ensemble.trees))
    return imported
