"""LightGBM's text format, which is also how a Booster or an estimator is read. LightGBM itself is not imported."""

__lazy_modules__ = ["tempfile"]

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from ..core.tree import Tree
from ..core.types import Array
from ..errors import InputError
from .imported import Model
from .named_columns import NamedColumns, NewCategories
from .node_arrays import NodeArrays, build_trees, check_model
from .ranks import RankEncoder
from .registry import get_class_name

MODEL_CLASS_NAMES = ("lightgbm.Booster", "lightgbm.LGBMModel")
REGRESSION_OBJECTIVES = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
N_Y_CHECKED_ITERATIONS = 5
CATEGORICAL_FLAG = 1
DEFAULT_LEFT_FLAG = 2
# With all of these at zero, a leaf's value is a linear function of the mean of its cases' y.
REGULARIZERS = ("lambda_l1", "lambda_l2", "max_delta_step", "path_smooth", "use_quantized_grad")

type Fields = Mapping[str, str]


class MissingType(IntEnum):
    NONE = 0  # NaN is read as zero
    ZERO = 1  # zero and NaN take the default direction
    NAN = 2


@dataclass(repr=False, eq=False)
class LightGBMForest:
    """A LightGBM model with `boosting="rf"`. Pass it to `evaluate_model` with its training data."""

    trees: list[Tree]  # their values are raw scores; those of a binary model are log odds
    encoder: RankEncoder
    columns: NamedColumns
    pandas_categories: list[list[Any]]  # of each categorical column of the training DataFrame
    n_classes: int  # 0 for regression
    trees_per_iteration: int
    parameters: Fields
    linear_leaves: list[Array]  # per tree that verifies y: a mask of the nodes whose value is linear in their mean y
    classes: Array | None = None  # only an estimator records them

    def __repr__(self) -> str:
        return f"<LightGBM forest for {self.parameters['objective']}: {len(self.trees):,} trees>"


def make_lightgbm_name(name: str) -> str:
    return name.replace(" ", "_")


def _parse_fields(section: str) -> Fields:
    return {name: value for name, _, value in (line.partition("=") for line in section.split("\n"))}


def _parse_numbers(trees: list[Fields], name: str, dtype: type = np.int64) -> Array:
    """Return one field of all the trees, concatenated."""
    text = " ".join(filter(None, (tree.get(name) for tree in trees)))
    return np.fromstring(text, dtype, sep=" ")


def _check_forest_mode(header: Fields, parameters: Fields) -> None:
    if "average_output" not in header:
        raise InputError(
            "model must be a bagged ensemble, got a boosted model from LightGBM: each tree depends on earlier ones, "
            "which saw every case, so no case is out of bag. Use cross-validation, or fit with boosting='rf'."
        )
    check_model("bagging_seed" in parameters, "the parameters that LightGBM saves after its trees")
    unsupported = {"data_sample_strategy": "goss", "bagging_by_query": "1", "linear_tree": "1"}
    for name, value in unsupported.items():
        if parameters.get(name) == value:
            raise InputError(
                f"A LightGBM forest must have constant leaves and bags of independently drawn rows, got {name}={value}."
                " Refit it without that parameter, or use cross-validation."
            )
    objective, *options = header.get("objective", "custom").split()
    if objective not in (*REGRESSION_OBJECTIVES, "binary", "multiclass") or "sqrt" in options:
        raise InputError(
            f"A LightGBM forest's objective must be binary, multiclass, or one of {', '.join(REGRESSION_OBJECTIVES)} "
            f"without reg_sqrt, got {header.get('objective', 'custom')!r}, whose predictions are not the mean of its "
            "trees'. Use cross-validation."
        )


def _read_level_sets(trees: list[Fields], set_indices: Array) -> tuple[Array, Array]:
    """Return `word_counts` and `words`. LightGBM numbers a tree's sets in the order of its splits."""
    set_counts = _parse_numbers(trees, "num_cat")
    first_sets = np.cumsum(set_counts) - set_counts
    is_ordered = np.array_equal(set_indices, np.arange(set_counts.sum()) - np.repeat(first_sets, set_counts))
    check_model(is_ordered, "category sets in the order of their splits")
    word_counts = np.diff(_parse_numbers(trees, "cat_boundaries"))  # each tree's boundaries restart at 0
    return word_counts[word_counts > 0], _parse_numbers(trees, "cat_threshold").astype(np.uint32)


def _read_nodes(trees: list[Fields], score_factor: float) -> tuple[NodeArrays, Array]:
    """Number a tree's leaves after its branches. Also return the features whose zeros are missing values."""
    leaf_counts = _parse_numbers(trees, "num_leaves")
    leaf_values = _parse_numbers(trees, "leaf_value", np.float64)
    check_model(leaf_counts.min() > 0 and leaf_counts.sum() == len(leaf_values), "a value per leaf")
    branch_counts = leaf_counts - 1
    is_leaf = np.repeat(np.tile([False, True], len(trees)), np.column_stack([branch_counts, leaf_counts]).ravel())
    branches = np.flatnonzero(~is_leaf)

    def scatter(indices: Array, values: Array, fill_value: float = 0) -> Array:
        column = np.full(len(is_leaf), fill_value, values.dtype)
        column[indices] = values
        return column

    def read_children(name: str) -> Array:
        children = _parse_numbers(trees, name)
        return scatter(
            branches, np.where(children < 0, np.repeat(branch_counts, branch_counts) + ~children, children), -1
        )

    feature = _parse_numbers(trees, "split_feature")
    threshold = _parse_numbers(trees, "threshold", np.float64)
    flags = _parse_numbers(trees, "decision_type")
    is_categorical = flags & CATEGORICAL_FLAG != 0
    missing_type = flags >> 2 & 3
    missing_go_to_left = np.where(missing_type == MissingType.NONE, threshold >= 0, flags & DEFAULT_LEFT_FLAG != 0)
    nodes = NodeArrays(
        branch_counts + leaf_counts,
        read_children("left_child"),
        read_children("right_child"),
        scatter(branches, feature),
        scatter(branches, threshold),
        scatter(branches, missing_go_to_left & ~is_categorical),
        scatter(is_leaf, leaf_values * score_factor, np.nan)[:, None],
        branches[is_categorical],
        *_read_level_sets(trees, threshold[is_categorical]),
        n_node_samples=scatter(is_leaf, _parse_numbers(trees, "leaf_count")),
    )
    return nodes, np.unique(feature[(missing_type == MissingType.ZERO) & ~is_categorical])


def _find_linear_leaves(trees: list[Tree], fields: list[Fields], parameters: Fields, n_trees: int) -> list[Array]:
    """Return, for the first `n_trees` trees, a mask of the nodes whose value is linear in their cases' mean y."""
    is_linear = (
        parameters["objective"] in ("regression", "binary", "multiclass")
        and not any(float(parameters.get(name, 0)) for name in REGULARIZERS)
        and not parameters.get("monotone_constraints")
    )
    masks = []
    for tree, tree_fields in zip(trees[:n_trees], fields, strict=False):
        nodes = tree.nodes
        mask = (nodes["left_child"] < 0) & is_linear & (len(nodes) > 1)
        if mask.any():  # the Hessian per case varies only with weights
            hessians = _parse_numbers([tree_fields], "leaf_weight", np.float64) / nodes["n_node_samples"][mask].clip(1)
            mask &= np.ptp(hessians) <= 1e-4 * hessians.max()
        categorical_splits = nodes[nodes["split_kind"] != 0]  # cat_l2 shrinks their children
        mask[categorical_splits["left_child"]] = False
        mask[categorical_splits["right_child"]] = False
        masks.append(mask)
    return masks


def _read_columns(header: Fields, parameters: Fields, pandas_categories: list[list[Any]]) -> NamedColumns:
    names = header["feature_names"].split(" ")
    is_named = names != [f"Column_{index}" for index in range(len(names))]
    features = sorted(map(int, re.findall(r"\d+", parameters.get("categorical_feature", ""))))
    categories = dict(zip(features, pandas_categories, strict=True)) if len(features) == len(pandas_categories) else {}
    return NamedColumns(
        len(names), names if is_named else None, make_lightgbm_name, categories, 0, NewCategories.MISSING
    )


def parse_lightgbm_model(text: str) -> LightGBMForest:
    """Parse the text of `Booster.save_model`. Raise InputError unless it is a forest with OOB cases."""
    body, _, footer = text.rpartition("\nend of trees\n")
    check_model(bool(body), "the line 'end of trees' of a LightGBM model")
    header, *tree_fields = map(_parse_fields, body.split("\nTree="))
    parameters = dict(re.findall(r"^\[(\w+): (.*)\]$", footer, re.MULTILINE))
    _check_forest_mode(header, parameters)
    trees_per_iteration = int(header["num_tree_per_iteration"])
    check_model(len(tree_fields) > 0 and len(tree_fields) % trees_per_iteration == 0, "trees for every class")
    categories_match = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    pandas_categories = (json.loads(categories_match[1]) if categories_match else None) or []
    columns = _read_columns(header, parameters, pandas_categories)
    binary_match = re.match(r"binary sigmoid:(\S+)", header["objective"])
    nodes, zero_missing_features = _read_nodes(tree_fields, float(binary_match[1]) if binary_match else 1.0)
    trees, encoder = build_trees(nodes, columns.n_features)
    n_classes = 2 if binary_match else trees_per_iteration if trees_per_iteration > 1 else 0
    return LightGBMForest(
        trees,
        encoder._replace(zero_missing_features=zero_missing_features),
        columns,
        pandas_categories,
        n_classes,
        trees_per_iteration,
        parameters,
        _find_linear_leaves(trees, tree_fields, parameters, N_Y_CHECKED_ITERATIONS * trees_per_iteration),
    )


def is_lightgbm_model(model: Model) -> bool:
    return any(get_class_name(cls) in MODEL_CLASS_NAMES for cls in type(model).__mro__)


def _serialize_booster(booster: Model) -> str:
    """`model_to_string` serializes a model of more than 1 MiB twice, and `save_model` once."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.txt")
        booster.save_model(path)
        return path.read_text(encoding="utf-8")


def read_lightgbm_model(model: Model) -> LightGBMForest:
    """Return the forest of a Booster or of a fitted estimator."""
    if hasattr(model, "get_params") and not getattr(model, "fitted_", False):
        raise InputError(f"model must be fitted, but this {type(model).__name__} is not.")
    booster: Model = getattr(model, "booster_", model)
    forest = parse_lightgbm_model(_serialize_booster(booster))
    return replace(forest, classes=np.array(model.classes_)) if hasattr(model, "classes_") else forest
