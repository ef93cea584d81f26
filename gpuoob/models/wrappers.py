"""The Pipelines and searches around an ensemble: how they transform X, and whether they were fitted on y."""

import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.types import ArrayLike
from ..errors import InputError, import_optional
from ..sources.features import is_sparse
from .features import as_host_matrix
from .imported import Model
from .registry import get_class_name

# Smaller differences are float64 rounding, which does not change a leaf.
TRANSFORM_RTOL = 1e-12
TRANSFORM_ATOL = 1e-10
ROW_TYPES = (list, tuple, np.ndarray)
# Each maps a column to one column, except that an imputer may drop it.
COLUMNWISE_STEPS = frozenset(
    f"sklearn.{name}"
    for name in (
        *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PowerTransformer"),
        *("QuantileTransformer", "Binarizer", "OrdinalEncoder", "SimpleImputer"),
    )
)


@dataclass(frozen=True)
class Preprocessing:
    """Fitted transformers, in order."""

    steps: list[Model]

    def transform(self, X: ArrayLike) -> ArrayLike:
        try:
            for step in self.steps:
                X = step.transform(X)
        except (ValueError, TypeError, KeyError) as error:
            hint = "A CSV file loses labels such as 01 and NA, which Parquet keeps."
            raise InputError(f"The Pipeline cannot transform X: {str(error).rstrip('.')}. {hint}") from error
        return X

    def get_output_names(self, names: list[str] | None) -> list[str] | None:
        try:
            for step in self.steps:
                names = list(step.get_feature_names_out(names))
        except (AttributeError, ValueError):
            return None
        return names

    def keeps_columns(self, n_features: int) -> bool:
        """Return whether each of the `n_features` outputs is known to depend only on the input of the same index."""
        return all(
            get_class_name(type(step)) in COLUMNWISE_STEPS
            and getattr(step, "n_features_in_", None) == n_features
            and not getattr(step, "add_indicator", False)
            for step in self.steps
        )

    def get_supervised_step_names(self) -> list[str]:
        estimators = (estimator for step in self.steps for estimator in _iterate_nested_estimators(step))
        return list(dict.fromkeys(type(estimator).__name__ for estimator in estimators if _requires_y(estimator)))

    def differs_from_training(self, X: ArrayLike, y: ArrayLike) -> bool:
        """Return whether `transform` does not reproduce `fit_transform`, as for TargetEncoder. Refits clones."""
        for step in self.steps:
            refitted = import_optional("sklearn.base", "sklearn").clone(step)
            training_matrix = refitted.fit_transform(X, y)
            X = refitted.transform(X)
            if not _is_close(training_matrix, X):
                return True
        return False


def as_input_table(X: ArrayLike) -> ArrayLike:
    """Return a Pipeline's input on the host, or None for a list whose items, such as documents, are not rows."""
    if isinstance(X, list | tuple) and not all(isinstance(row, ROW_TYPES) and len(row) == len(X[0]) for row in X):
        return None
    return as_host_matrix(X)


def _is_close(actual: ArrayLike, expected: ArrayLike) -> bool:
    if is_sparse(actual):
        return bool(abs(actual - expected).max() <= TRANSFORM_ATOL)
    actual = np.asarray(actual)
    expected = np.asarray(expected)
    if actual.dtype.kind == expected.dtype.kind == "f":
        return np.allclose(actual, expected, TRANSFORM_RTOL, TRANSFORM_ATOL, equal_nan=True)
    return bool(((actual == expected) | ((actual != actual) & (expected != expected))).all())


def _iterate_nested_estimators(step: Model) -> Iterator[Model]:
    """Yield a step and the estimators within it, except an imputer's, which are fitted to other columns of X."""
    yield step
    if hasattr(step, "get_params") and not type(step).__module__.startswith("sklearn.impute"):
        for name, value in step.get_params(deep=True).items():
            if "__" not in name and hasattr(value, "fit"):
                yield from _iterate_nested_estimators(value)


def _requires_y(step: Model) -> bool:
    if hasattr(step, "__sklearn_tags__") and step.__sklearn_tags__().target_tags.required:
        return True
    # For selectors such as SelectKBest, it depends on the scoring function.
    parameters = list(inspect.signature(getattr(step, "score_func", step.fit)).parameters.values())
    return len(parameters) > 1 and parameters[1].name == "y" and parameters[1].default is inspect.Parameter.empty


@dataclass(frozen=True)
class UnwrappedModel:
    model: Model
    preprocessing: Preprocessing
    is_search_result: bool


def unwrap_model(model: Model) -> UnwrappedModel:
    """Return the final estimator within any Pipelines and searches, and copies of the steps before it."""
    steps = []
    is_search_result = False
    while True:
        if hasattr(model, "param_grid") or (hasattr(model, "refit") and hasattr(model, "cv")):
            if not hasattr(model, "best_estimator_"):
                raise InputError(
                    f"model must hold a fitted estimator, but this {type(model).__name__} is not fitted, or has "
                    "refit=False."
                )
            model = model.best_estimator_
            is_search_result = True
        elif hasattr(model, "steps") and hasattr(model, "named_steps"):
            *transformers, model = (step for _, step in model.steps)
            steps += [step for step in transformers if step not in (None, "passthrough")]
        else:
            break
    for step in steps:
        if hasattr(step, "fit_resample"):
            raise InputError(
                f"The Pipeline's {type(step).__name__} changes the rows, so the bags do not index the rows of X. "
                "Use BalancedRandomForestClassifier or BalancedBaggingClassifier, which resample within a bag."
            )
    # A Pipeline refits its steps in place.
    return UnwrappedModel(model, Preprocessing(copy.deepcopy(steps)), is_search_result)
