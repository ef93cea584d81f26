"""The sets of columns that importance is reported for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np

from ..core.types import Array
from ..engine.context import EvaluationContext
from ..errors import InputError
from ..utils.formatting import format_values
from .ensembles import get_model_input
from .input_columns import find_input_columns

type FeatureGroupsLike = Mapping[str, Iterable[str | int] | str | int] | Literal["transformed"] | None

TRANSFORMED: Literal["transformed"] = "transformed"
# By default, at most this many columns are permuted by transforming X again, since the time is quadratic in them.
MAX_RETRANSFORMED_COLUMNS = 200


class FeatureGroups(NamedTuple):
    """Validated groups, which can be hashed."""

    names: tuple[str, ...]
    columns: tuple[tuple[int, ...], ...] | None  # each group's sorted columns; None if each column is a group
    n_columns: int
    is_untransformed: bool = False  # the columns are a Pipeline's input, not the model's features
    needs_transform: bool = False  # the features of a permuted X are not a permutation of the features

    def get_columns(self, group: int) -> list[int]:
        return [group] if self.columns is None else list(self.columns[group])


class GroupLayer(NamedTuple):
    """Disjoint groups, which one traversal can permute."""

    group_indices: Array  # (n_groups,): among all the groups
    first_columns: Array  # (n_groups,): a group is permuted as its first column would be alone
    feature_groups: Array  # int32, (n_features,): each feature's group in this layer; n_groups if it has none


def _find_columns(
    name: object, columns: object, column_names: Sequence[str], unique_indices: Mapping[str, int]
) -> tuple[int, ...]:
    indices = set()
    is_collection = np.iterable(columns) and not isinstance(columns, str)
    for column in columns if is_collection else [columns]:  # type: ignore[attr-defined]
        if isinstance(column, str) and column in unique_indices:
            indices.add(unique_indices[column])
        elif isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(column_names):
            indices.add(int(column))
        else:
            raise InputError(
                f"feature_groups[{name!r}] must hold indices from 0 to {len(column_names) - 1} or names that occur "
                f"once among {format_values(column_names)}, got {format_values([column])}."
            )
    if not indices:
        raise InputError(f"feature_groups[{name!r}] must hold at least one column, got none.")
    return tuple(sorted(indices))


def resolve_feature_groups(
    context: EvaluationContext, feature_groups: FeatureGroupsLike, can_transform: bool = True
) -> FeatureGroups:
    """Validate the argument. Without `can_transform`, the default avoids columns that need X transformed again."""
    is_transformed = isinstance(feature_groups, str) and feature_groups == TRANSFORMED
    if not (is_transformed or feature_groups is None or (isinstance(feature_groups, Mapping) and feature_groups)):
        raise InputError(
            f"feature_groups must be a non-empty mapping from names to columns, {TRANSFORMED!r} or None, got "
            f"{feature_groups!r}."
        )
    inputs = None if is_transformed else find_input_columns(context)
    needs_transform = inputs is not None and inputs.feature_columns is None
    if inputs and needs_transform and feature_groups is None:
        needs_transform = can_transform and len(inputs.names) <= MAX_RETRANSFORMED_COLUMNS
        inputs = inputs if needs_transform else None
    names = get_model_input(context).feature_names if inputs is None else inputs.names
    groups = FeatureGroups(names, None, len(names), inputs is not None, needs_transform)
    if not isinstance(feature_groups, Mapping):
        return groups
    name_counts = Counter(names)
    unique_indices = {name: index for index, name in enumerate(names) if name_counts[name] == 1}
    columns = tuple(_find_columns(name, columns, names, unique_indices) for name, columns in feature_groups.items())
    return groups._replace(names=tuple(map(str, feature_groups)), columns=columns)


def _split_disjoint(groups: FeatureGroups, selected: range) -> Iterator[tuple[Array, Array, Array]]:
    """Yield group indices, their first columns, and each column's index among them or -1."""
    if groups.columns is None:
        indices = np.array(selected)
        column_groups = np.full(groups.n_columns, -1)
        column_groups[indices] = np.arange(len(indices))
        yield indices, indices, column_groups
        return
    remaining = list(selected)
    while remaining:
        column_groups = np.full(groups.n_columns, -1)
        layer_groups: list[int] = []
        for group in remaining:
            if (column_groups[groups.get_columns(group)] < 0).all():
                column_groups[groups.get_columns(group)] = len(layer_groups)
                layer_groups.append(group)
        yield np.array(layer_groups), np.array([groups.columns[group][0] for group in layer_groups]), column_groups
        remaining = sorted(set(remaining) - set(layer_groups))


def list_layers(context: EvaluationContext, groups: FeatureGroups, selected: range | None = None) -> list[GroupLayer]:
    """Divide the selected groups, which must not need a transformation, into layers of host arrays."""
    inputs = find_input_columns(context) if groups.is_untransformed else None
    layers = []
    for indices, first_columns, column_groups in _split_disjoint(groups, selected or range(len(groups.names))):
        feature_groups = column_groups if inputs is None else column_groups[inputs.feature_columns]
        feature_groups = np.where(feature_groups < 0, len(indices), feature_groups).astype(np.int32)
        layers.append(GroupLayer(indices, first_columns, feature_groups))
    return layers
