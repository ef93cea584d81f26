"""Fitted ranger and randomForest objects in R files."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..core.ensemble import TreeInvariants
from ..core.types import Array
from ..errors import InputError
from ..models.named_columns import NewCategories
from ..models.node_arrays import NodeArrays, build_trees, check_model
from ..models.r_forest import MissingValues, RForest, make_r_columns
from ..utils.formatting import format_values
from .access import PathLike
from .r_objects import RObject, read_r_object

type Entries = Mapping[str, RObject]


def _get_numbers(entry: RObject) -> Array:
    """Return a vector or array with its dimensions. A factor gives its codes, with 0 for NA."""
    return entry.to_array().array


def _concatenate(entries: Iterable[RObject]) -> Array:
    return np.concatenate([entry.node.value for entry in entries])


def _check_refit_argument(fit: RObject, entry_name: str, description: str, argument: str) -> None:
    if entry_name not in fit.entries:
        raise InputError(f"The fit in {fit.source} does not store its {description}. Refit it with {argument} = TRUE.")


def _pack_counts(counts: list[Array] | Array, n_trees: int) -> Array:
    """Take one vector per tree, and return (n_trees, n_cases) in the smallest dtype."""
    if len(counts) != n_trees:
        raise InputError(
            f"The fit must store the bags of all its {n_trees:,} trees, got {len(counts):,}, as after combine or "
            "grow. Fit every part with keep.inbag = TRUE."
        )
    max_count = max(row.max() for row in counts)
    check_model(max_count < 2**31 and all(row.min() >= 0 for row in counts), "non-negative in-bag counts")
    return np.stack(list(counts), dtype=np.min_scalar_type(int(max_count)), casting="unsafe")


def _pack_level_sets(left_masks: Array) -> tuple[Array, Array]:
    """Take uint64 masks whose bit k stands for code k + 1. Return `word_counts` and `words`."""
    return np.full(len(left_masks), 2), (left_masks << np.uint64(1)).astype("<u8").view("<u4")


def _encode_one_hot(predictions: Array, is_leaf: Array, class_values: Array) -> Array:
    values = np.where(is_leaf[:, None], np.equal.outer(predictions, class_values), np.nan)
    check_model(np.nansum(values) == is_leaf.sum(), "a known class at every leaf, which a class weight of 0 prevents")
    return values


def _read_leaf_vectors(trees: RObject, is_leaf: Array, n_columns: int, *, is_summed: bool) -> Array:
    """Take a list per tree of a vector per node. Return (n_nodes, n_columns), or with `is_summed` (n_nodes, 1)."""
    rows = [tree.concatenate_vectors().reshape(-1, n_columns) for tree in trees.items]
    leaf_values = np.concatenate([matrix.sum(axis=1, keepdims=True) if is_summed else matrix for matrix in rows])
    if len(leaf_values) == len(is_leaf):  # with node.stats = TRUE, a branch has a vector too
        return leaf_values
    values = np.full((len(is_leaf), leaf_values.shape[1]), np.nan)
    values[is_leaf] = leaf_values
    return values


def _read_ranger_nodes(forest: Entries) -> NodeArrays:
    """A leaf's value is its entry in `split.values`."""
    children = [tree.items for tree in forest["child.nodeIDs"].items]
    left_child = _concatenate(tree[0] for tree in children)
    right_child = _concatenate(tree[1] for tree in children)
    feature = _concatenate(forest["split.varIDs"].items).astype(np.intp)
    threshold = _concatenate(forest["split.values"].items)
    is_leaf = left_child == 0
    # A fit with missing values has a third vector: their child, or 0 for the left one.
    missing_go_to_left = _concatenate(tree[2 if len(tree) > 2 else 0] for tree in children) != right_child
    categorical_nodes = np.flatnonzero(~is_leaf & ~_get_numbers(forest["is.ordered"])[feature])
    left_masks = ~threshold[categorical_nodes].astype(np.uint64)
    missing_go_to_left[categorical_nodes] = left_masks & 1  # ranger routes NA there like the first level
    return NodeArrays(
        np.array([len(tree[0].node.value) for tree in children]),
        np.where(is_leaf, -1, left_child),
        np.where(is_leaf, -1, right_child),
        feature,
        threshold,
        missing_go_to_left,
        np.where(is_leaf, threshold, np.nan)[:, None],
        categorical_nodes,
        *_pack_level_sets(left_masks),
    )


def _get_ranger_invariants(fit: Entries, tree_type: str) -> TreeInvariants:
    if fit["importance.mode"].to_strings()[0] in ("impurity_corrected", "impurity_unbiased"):
        return TreeInvariants()  # some splits were fitted on permuted features
    is_poisson = fit["splitrule"].to_strings() == ["poisson"]  # a leaf of zeros is shrunk toward its parent
    return TreeInvariants(
        values_are_means=tree_type in ("Regression", "Probability estimation") and not is_poisson,
        values_in_range=tree_type == "Classification",
        leaves_nonempty=True,
    )


def _read_ranger(fit: RObject) -> RForest:
    _check_refit_argument(fit, "forest", "trees", "write.forest")
    _check_refit_argument(fit, "inbag.counts", "bags", "keep.inbag")
    forest = fit.entries["forest"].entries
    if "dependent.varID" in forest:
        raise InputError(f"The fit in {fit.source} must be from ranger 0.12 or later, got an earlier one. Refit it.")
    [tree_type] = forest["treetype"].to_strings()
    nodes = _read_ranger_nodes(forest)
    is_leaf = nodes.left_child < 0
    stored_entry = fit.entries.get("chf" if tree_type == "Survival" else "predictions")
    stored = _get_numbers(stored_entry) if stored_entry and stored_entry.kind != "VEC" else None
    task_name = "classification"
    classes = oob_class_indices = oob_predictions = time_grid = None
    if tree_type == "Regression":
        task_name = "regression"
        oob_predictions = None if stored is None else stored[:, None]
    elif tree_type == "Survival":
        task_name = "survival"
        time_grid = _get_numbers(forest["unique.death.times"])
        nodes = nodes._replace(values=_read_leaf_vectors(forest["chf"], is_leaf, len(time_grid), is_summed=True))
        # A case that ranger did not predict has zeros, not NaN.
        risks = None if stored is None else stored.sum(axis=1, keepdims=True)
        oob_predictions = None if risks is None else np.where(risks > 0, risks, np.nan)
    else:
        class_values, order = np.unique(_get_numbers(forest["class.values"]), return_index=True)
        is_factor = "levels" in forest
        classes = np.array(forest["levels"].to_strings())[class_values.astype(int) - 1] if is_factor else class_values
        if tree_type == "Classification":
            values = _encode_one_hot(nodes.threshold, is_leaf, class_values)
            if stored is not None:
                oob_class_indices = np.where(np.isin(stored, class_values), class_values.searchsorted(stored), np.nan)
        else:
            values = _read_leaf_vectors(forest["terminal.class.counts"], is_leaf, len(order), is_summed=False)[:, order]
            oob_predictions = stored if stored is None or is_factor else stored[:, order]
        nodes = nodes._replace(values=values)
    names = forest["independent.variable.names"].to_strings()
    levels = [item.to_strings() for item in forest["covariate.levels"].items] if "covariate.levels" in forest else []
    trees, encoder = build_trees(nodes, len(names))
    return RForest(
        "ranger",
        task_name,
        trees,
        encoder,
        make_r_columns(len(names), names, levels, NewCategories.APPENDED),
        _pack_counts([item.node.value for item in fit.entries["inbag.counts"].items], len(trees)),
        MissingValues.ROUTED,
        _get_ranger_invariants(fit.entries, tree_type),
        classes,
        oob_predictions,
        oob_class_indices,
        time_grid=time_grid,
        oob_error=float(_get_numbers(error)[0]) if (error := fit.entries.get("prediction.error")) else np.nan,
    )


def _read_random_forest_nodes(forest: Entries, n_classes: int) -> NodeArrays:
    """randomForest has a column per tree, padded to the size of the largest."""
    node_counts = forest["ndbigtree"].node.value
    n_trees = len(node_counts)
    is_used = np.arange(forest["nodestatus"].node.value.size // n_trees) < node_counts[:, None]

    def get_column(name: str) -> Array:
        return forest[name].node.value.reshape(n_trees, -1)[is_used]

    if n_classes:
        left_child, right_child = forest["treemap"].node.value.reshape(n_trees, 2, -1).swapaxes(0, 1)[:, is_used]
    else:
        left_child = get_column("leftDaughter")
        right_child = get_column("rightDaughter")
    is_leaf = get_column("nodestatus") == -1
    feature = get_column("bestvar").astype(np.intp) - 1
    threshold = get_column("xbestsplit")
    predictions = get_column("nodepred")
    categorical_nodes = np.flatnonzero(~is_leaf & (_get_numbers(forest["ncat"])[feature] > 1))
    return NodeArrays(
        node_counts,
        np.where(is_leaf, -1, left_child - 1),
        np.where(is_leaf, -1, right_child - 1),
        feature,
        threshold,
        np.zeros(len(feature), bool),
        _encode_one_hot(predictions - 1, is_leaf, np.arange(n_classes)) if n_classes else predictions[:, None],
        categorical_nodes,
        *_pack_level_sets(threshold[categorical_nodes].astype(np.uint64)),
    )


def _get_random_forest_names(fit: Entries) -> list[str] | None:
    """The importance has a row per feature, which is numbered if x had no column names."""
    dimnames = fit["importance"].attributes.get("dimnames")
    names = dimnames.items[0].to_strings() if dimnames else []
    return None if names == [str(index + 1) for index in range(len(names))] else names


def _read_random_forest(fit: RObject) -> RForest:
    entries = fit.entries
    [task_name] = entries["type"].to_strings()
    if task_name == "unsupervised":
        raise InputError(f"The fit in {fit.source} must have a response, got an unsupervised forest.")
    if "coefs" in entries:
        raise InputError(
            f"The fit in {fit.source} has corr.bias = TRUE, which regresses y on the OOB predictions, so they are no "
            "longer out of bag. Refit it with corr.bias = FALSE."
        )
    _check_refit_argument(fit, "forest", "trees", "keep.forest")
    _check_refit_argument(fit, "inbag", "bags", "keep.inbag")
    forest = entries["forest"].entries
    y = _get_numbers(entries["y"]).ravel()
    classes = cutoff = None
    if task_name == "classification":
        classes = np.array(entries["classes"].to_strings())
        votes = _get_numbers(entries["votes"])
        oob_predictions = votes / votes.sum(axis=1, keepdims=True)
        cutoff = _get_numbers(forest["cutoff"])
    else:
        oob_predictions = _get_numbers(entries["predicted"]).reshape(-1, 1)
    # combine and grow drop the error curve, and do not weight the OOB results by each case's number of trees.
    is_combined = not entries.keys() & {"mse", "err.rate"}
    invariants = TreeInvariants(values_are_means=classes is None, values_in_range=True, leaves_nonempty=True)
    n_features = len(forest["ncat"].node.value)
    trees, encoder = build_trees(_read_random_forest_nodes(forest, 0 if classes is None else len(classes)), n_features)
    levels = [item.to_strings() for item in forest["xlevels"].items]
    return RForest(
        "randomForest",
        task_name,
        trees,
        encoder,
        make_r_columns(n_features, _get_random_forest_names(entries), levels, NewCategories.REJECTED),
        _pack_counts(_get_numbers(entries["inbag"]).T, len(trees)),
        MissingValues.IMPUTED if "na.roughfix" in entries["call"].list_names() else MissingValues.REJECTED,
        invariants if is_combined else TreeInvariants(),
        classes,
        None if is_combined else oob_predictions,
        y=y if classes is None else y - 1,
        omitted_rows=_get_numbers(entries["na.action"]) - 1 if "na.action" in entries else None,
        cutoff=cutoff if cutoff is not None and np.ptp(cutoff) > 0 else None,
    )


READERS = {"ranger": _read_ranger, "randomForest": _read_random_forest}


def read_r_forest(path: PathLike) -> RForest:
    """Read the fit in an .rds file, or the only one in a workspace."""
    root = read_r_object(path)
    objects = root.entries if root.kind == "LIST" else {"": root}
    fits = {name: entry for name, entry in objects.items() if READERS.keys() & entry.classes}
    if len(fits) != 1:
        actual = format_values(fits) if fits else "none" if root.kind == "LIST" else root.description
        raise InputError(
            f"{path} must contain one ranger or randomForest fit, got {actual}. Save the fit alone with saveRDS; it is "
            "$finalModel in caret, and extract_fit_engine() in tidymodels."
        )
    [fit] = fits.values()
    with np.errstate(invalid="ignore"):  # the votes of a case that is never OOB sum to 0
        return next(READERS[name] for name in fit.classes if name in READERS)(fit)
