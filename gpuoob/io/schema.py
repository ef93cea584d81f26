"""The columns, categories and classes that a fitted model expects in a data table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..models.lightgbm_model import LightGBMForest, is_lightgbm_model, read_lightgbm_model
from ..models.r_forest import RForest


@dataclass(frozen=True)
class ModelSchema:
    """The inputs of a model. The default describes no model, so that every column is a feature."""

    feature_names: Sequence[str] | None = None
    n_features: int | None = None
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # by feature index
    classes: Sequence[Any] = ()
    output_classes: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # by output, if there are several
    needs_level_order: bool = False  # a factor without `categories` is coded by the order of its levels
    needs_column_names: bool = True  # in X, if there are `feature_names`
    normalize_name: Callable[[str], str] = str  # how the library rewrites a column name


def get_model_schema(model: Any) -> ModelSchema:
    """Describe a model from its columns, or from the attributes that scikit-learn and Treelite define."""
    model = read_lightgbm_model(model) if is_lightgbm_model(model) else model
    if isinstance(model, RForest | LightGBMForest):
        columns = model.columns
        labels = () if model.classes is None else model.classes.tolist()
        return ModelSchema(
            columns.names,
            columns.n_features,
            columns.categories,
            labels,
            needs_level_order=isinstance(model, RForest),
            needs_column_names=False,
            normalize_name=columns.normalize_name,
        )
    model = model[0] if isinstance(model, list | tuple) and model else model
    names = getattr(model, "feature_names_in_", None)
    n_features = getattr(model, "num_feature", getattr(model, "n_features_in_", None))
    classes = getattr(model, "classes_", None)
    return ModelSchema(
        None if names is None else list(names),
        n_features,
        dict(_find_categories(model, np.arange(n_features or 0))),
        classes.tolist() if isinstance(classes, np.ndarray) else (),
        dict(enumerate(np.asarray(each).tolist() for each in classes)) if isinstance(classes, list) else {},
    )


def _find_categories(estimator: Any, feature_indices: np.ndarray) -> Iterator[tuple[int, list[Any]]]:
    """Yield the categories of each encoder that receives the model's features `feature_indices`."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if getattr(estimator, "n_features_in_", len(feature_indices)) != len(feature_indices):
        return
    for index, categories in zip(feature_indices.tolist(), getattr(estimator, "categories_", ()), strict=False):
        yield index, list(categories)
    for _, step in getattr(estimator, "steps", ()):
        yield from _find_categories(step, feature_indices)
        if hasattr(step, "transformers_") or hasattr(step, "transformer_list") or hasattr(step, "categories_"):
            break  # later steps receive other columns
    for _, transformer in getattr(estimator, "transformer_list", ()):
        yield from _find_categories(transformer, feature_indices)
    for _, transformer, columns in getattr(estimator, "transformers_", ()):
        if (names := getattr(transformer, "feature_names_in_", None)) is not None:
            columns = [list(estimator.feature_names_in_).index(name) for name in names]
        if isinstance(columns, slice) or (np.ndim(columns) == 1 and np.asarray(columns).dtype.kind in "bi"):
            yield from _find_categories(transformer, feature_indices[columns])
