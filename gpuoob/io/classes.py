"""Match predicted labels, level codes and the names on a class axis to the classes of y."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..utils.formatting import format_values
from .parsed import ParsedArray
from .tokens import MISSING_TOKENS, fold_label, normalize_label

_CLASS_TREE_NAME = re.compile(r"(.+)\.(\d+)")


def encode_predictions(predictions: ParsedArray, classes: Sequence[Any]) -> np.ndarray:
    """Return predicted labels as indices into `classes`, in the narrowest dtype. A missing label is NaN."""
    index_of: dict[Any, float] = dict.fromkeys([None, *MISSING_TOKENS], np.nan)
    index_of |= {normalize_label(label): index for index, label in enumerate(classes)}
    index_of |= {label: index for index, label in enumerate(classes)}
    codes = [index_of.get(label, index_of.get(normalize_label(label), -1)) for label in predictions.labels or ()]
    predictions.check_labels((code == -1 for code in codes), f"a class of y ({format_values(classes)})")
    lookup = np.array(codes, np.float32)
    if not np.isnan(lookup)[predictions.array].any():
        lookup = np.nan_to_num(lookup).clip(0).astype(np.min_scalar_type(len(classes)))
    return lookup[predictions.array]  # keeps the memory order


def check_spelling(source: str, classes: Sequence[Any], confirmed: Sequence[Any]) -> None:
    """Raise InputError for a class that differs from a `confirmed` one only in letter case or a final period."""
    spellings = {fold_label(label): label for label in set(classes).intersection(confirmed)}
    for label in sorted(set(classes).difference(confirmed)):
        if fold_label(label) in spellings:
            raise InputError(
                f"{source} has both {spellings[fold_label(label)]!r} and {label!r}, which looks like a typo. "
                "Use one spelling or, if they are two classes, save y as a categorical or a factor."
            )


def check_sorted_levels(inbag: np.ndarray | None, codes: np.ndarray, y: np.ndarray) -> None:
    """Raise InputError if exchanging two of the sorted labels makes R's level `codes` agree better with `y`.

    Trees mostly predict the labels of their in-bag cases, so these cases reveal the order of the levels.
    """
    codes = codes.reshape(len(codes), -1)[:, :16]
    if len(codes) != len(y) or (inbag is not None and inbag[:, :16].shape != codes.shape):
        return  # reported by the validation of shapes
    classes, y_encoded = np.unique(y, return_inverse=True)
    mask = (codes >= 1) & (codes <= len(classes)) & (True if inbag is None else inbag[:, :16] > 0)
    rows = np.nonzero(mask)[0]
    pairs, inverse = np.unique(y_encoded[rows] * len(classes) + codes[mask].astype(int) - 1, return_inverse=True)
    weights = np.bincount(inverse, 1 / mask.sum(axis=1)[rows])  # each case has weight 1
    counts = Counter({divmod(pair, len(classes)): weight for pair, weight in zip(pairs.tolist(), weights, strict=True)})
    for (label, code), count in counts.most_common():
        n_exchanged = count + counts[code, label]
        n_sorted = counts[label, label] + counts[code, code]
        if n_exchanged - n_sorted > (n_exchanged + n_sorted) ** 0.5:
            raise InputError(
                f"The levels are not in sorted order ({format_values(classes)}): the trees predict code {code + 1} "
                f"for cases of class {classes[label].item()!r}. Pass levels(y) in order as --classes A,B,..."
            )


def move_class_axis(predictions: ParsedArray, n_trees: int | None) -> ParsedArray:
    """Convert R's two layouts of probabilities to tree-major (n_cases, n_trees, K), with the classes in `names`."""
    array = predictions.array
    if array.ndim == 3 and predictions.is_from_r and not (array.shape[1] == n_trees != array.shape[2]):
        return replace(predictions, array=np.ascontiguousarray(array.transpose(2, 0, 1)).transpose(1, 0, 2))
    if array.ndim != 2:
        return replace(predictions, names=None)
    pairs = [match.groups() for name in predictions.names or () if (match := _CLASS_TREE_NAME.fullmatch(name))]
    classes = list(dict.fromkeys(name for name, _ in pairs))
    trees = sorted({tree for _, tree in pairs}, key=int)
    if len(pairs) != array.shape[1] or len(classes) < 2 or len(pairs) == n_trees:
        return predictions
    index_of = {pair: index for index, pair in enumerate(pairs)}
    if not len(pairs) == len(index_of) == len(classes) * len(trees):
        raise InputError(
            f"{predictions.source} must have one column named class.tree for each of {len(classes)} classes "
            f"({format_values(classes)}) and {len(trees)} trees, got {len(pairs)} columns."
        )
    order = [index_of[name, tree] for tree in trees for name in classes]
    numbers = predictions.to_numbers().T
    numbers = numbers if order == sorted(order) else numbers[order]
    array = numbers.reshape(len(trees), len(classes), -1).transpose(2, 0, 1)
    return replace(predictions, array=array, labels=None, names=classes)


def match_class_names(predictions: ParsedArray, labels: Sequence[Any]) -> list[Any]:
    """Return the label in `labels` that each name on the class axis stands for."""
    candidates = defaultdict(list)  # by rule, from the strictest, and spelling
    for label in labels:
        for key in enumerate([label, normalize_label(label), _make_r_name(label), _make_r_name(label).casefold()]):
            candidates[key].append(label)
    classes = []
    for name in predictions.names or ():
        keys = enumerate([name, normalize_label(name), name, name.casefold()])
        matches = next((candidates[key] for key in keys if key in candidates), [])
        if len(matches) > 1:
            raise InputError(
                f"{predictions.source}: {name!r} may stand for {format_values(matches)}. Save an .rds file."
            )
        # A class without cases is known only by its name.
        classes += matches or [name if isinstance(labels[0], str) else normalize_label(name.removeprefix("X"))]
    return classes


def _make_r_name(label: object) -> str:
    """Apply R's make.names to a label."""
    text = str(label).upper() if isinstance(label, bool) else str(label).removesuffix(".0" * isinstance(label, float))
    return re.sub(r"[^\w.]", ".", text if re.match(r"[^\W\d_]|\.(?!\d)", text) else "X" + text)
