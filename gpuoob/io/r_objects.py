"""R's .rds and .RData files. Objects are converted on demand, so a workspace may also contain models and functions."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..errors import InputError, import_optional
from ..utils.formatting import format_values
from .access import PathLike, check_size, make_opener, translate_errors
from .parsed import ParsedArray, RowIds, encode_labels
from .tokens import find_name

_LATIN1_FLAG = 1 << 2
_TYPE_NAMES = {"CLO": "function", "ENV": "environment", "CPLX": "complex", "VEC": "list", "LANG": "call"}


@dataclass(frozen=True)
class RObject:
    """A node of the tree that the rdata package parses; `source` names it in messages."""

    source: str
    node: Any

    @property
    def kind(self) -> str:
        """R's internal type, such as "REAL", "VEC" (a list) or "LIST" (a pairlist)."""
        return "NILVALUE" if self.node is None else self.node.info.type.name

    @property
    def description(self) -> str:
        """The S3 class or the type, for messages."""
        return f"an R object of class {format_values(self.classes or [_TYPE_NAMES.get(self.kind, self.kind)])}"

    @cached_property
    def attributes(self) -> dict[str, "RObject"]:
        """The attributes by name."""
        return RObject(self.source, self.node.attributes).entries

    @property
    def classes(self) -> list[str]:
        """The S3 classes."""
        return self.attributes["class"].to_strings() if "class" in self.attributes else []

    @property
    def items(self) -> list["RObject"]:
        """The elements of a list, named or not."""
        return [RObject(self.source, node) for node in self.node.value] if self.kind == "VEC" else []

    @cached_property
    def entries(self) -> dict[str, "RObject"]:
        """The named elements of a list or a pairlist, other than NULL."""
        nodes = {}
        if self.kind == "VEC" and "names" in self.attributes:
            nodes = dict(zip(self.attributes["names"].to_strings(), self.node.value, strict=True))
        pair = self.node
        while pair is not None and pair.info.type.name == "LIST":
            name = _decode_string((pair.tag.referenced_object or pair.tag).value) or ""
            nodes[name], pair = pair.value
        entries = {name: RObject(f"{name!r} in {self.source}", node) for name, node in nodes.items()}
        return {name: entry for name, entry in entries.items() if entry.kind != "NILVALUE"}

    def find_list(self, name: str) -> "RObject":
        """Return the workspace's list that has the entry `name`, or this object if there is none."""
        if self.kind != "LIST" or find_name(list(self.entries), name):
            return self
        matches = {key: entry for key, entry in self.entries.items() if find_name(list(entry.entries), name)}
        # A fitted model that is saved next to the list can have an entry of the same name.
        matches = {key: entry for key, entry in matches.items() if not entry.classes} or matches
        if len(matches) > 1:
            raise InputError(f"{self.source} must contain one list with {name!r}, got {format_values(matches)}.")
        return next(iter(matches.values()), self)

    def to_strings(self) -> list[str]:
        """Convert a character vector; NA becomes "". Any other object gives an empty list."""
        return [_decode_string(node) or "" for node in self.node.value] if self.kind == "STR" else []

    def list_names(self) -> list[str]:
        """Return the symbols and strings in a call, at any depth."""
        names = []
        pending = [self.node]
        while pending:
            node = pending.pop()
            node = node.referenced_object or node
            if node.info.type.name in ("LANG", "LIST", "STR"):
                pending += node.value
            elif node.info.type.name in ("SYM", "CHAR"):
                names.append(_decode_string(node.value if node.info.type.name == "SYM" else node) or "")
        return names

    def concatenate_vectors(self) -> np.ndarray:
        """Return the values of a list of numeric vectors, in turn."""
        vectors = self.node.value
        return np.concatenate([node.value for node in vectors]) if isinstance(vectors, list) else vectors.values

    def to_array(self) -> ParsedArray:
        """Convert a vector, factor, matrix, array, data frame or list of equal-length vectors."""
        if self.kind == "VEC":
            return self._stack_columns()
        value = self.node.value
        labels: list[str | None] | None = None
        if self.kind == "STR":
            indices: dict[str | None, int] = {}
            array = encode_labels(map(_decode_string, value), indices)
            labels = list(indices)
        elif self.kind == "INT" and "levels" in self.attributes:
            array = np.ma.filled(value, 0)
            labels = [None, *self.attributes["levels"].to_strings()]
        elif self.kind in ("LGL", "INT", "REAL"):
            if "integer64" in self.classes:  # bit64 stores the bits of an int64 in a double
                value = np.ma.masked_equal(np.ma.getdata(value).view(np.int64), np.iinfo(np.int64).min)
            array = value.astype(float).filled(np.nan) if np.ma.is_masked(value) else np.asarray(value)
        else:
            raise InputError(f"{self.source} must be a vector, matrix, array or data frame, got {self.description}.")
        if "dim" in self.attributes:
            array = array.reshape(self.attributes["dim"].node.value, order="F")
        has_names = "dimnames" in self.attributes and array.ndim > 1
        names = self.attributes["dimnames"].items[1].to_strings() if has_names else None
        row_ids = _make_row_ids(self.attributes["dimnames"].items[0].to_strings()) if has_names else None
        is_factor = "levels" in self.attributes
        return ParsedArray(self.source, array, labels, names or None, row_ids, is_factor=is_factor, is_from_r=True)

    def _stack_columns(self) -> ParsedArray:
        if "individual" in self.entries:  # randomForest's predict(..., predict.all = TRUE)
            return self.entries["individual"].to_array()
        if "ranger.prediction" in self.classes:
            return self.entries["predictions"].to_array()
        is_table = not self.classes or "data.frame" in self.classes or self.classes == ["AsIs"]
        columns = [item.to_array() for item in self.items] if is_table else []
        if len({(column.array.shape, column.labels is None) for column in columns}) != 1 or columns[0].array.ndim != 1:
            raise InputError(f"{self.source} must be vectors of one length and type, got {self.description}.")
        indices: dict[str | None, int] = {}
        arrays = [
            column.array if column.labels is None else encode_labels(column.labels, indices)[column.array]
            for column in columns
        ]
        return replace(columns[0], array=np.stack(arrays).T, labels=list(indices) or None, names=list(self.entries))


def read_r_object(path: PathLike) -> RObject:
    """Parse an .rds file into its object, or an .RData file into a pairlist of its variables."""
    parser = import_optional("rdata.parser", "r")
    from .r_parser import parse_r_data  # imports rdata

    def expand_sequence(expand: Callable[[Any], Any], state: Any) -> Any:
        check_size(path, 8 * int(state.value[0]))  # R stores 1:n as three numbers
        return expand(state)

    constructors = {
        name: partial(expand_sequence, expand) if name.startswith(b"compact") else expand
        for name, expand in parser.DEFAULT_ALTREP_MAP.items()
    }
    # The parser's warnings are about the file extension, which it is not given.
    with translate_errors(path, "an R file"), warnings.catch_warnings(action="ignore"), make_opener(path)[0]() as file:
        try:
            return RObject(str(path), parse_r_data(file.read(), constructors))
        except (NotImplementedError, KeyError) as error:  # KeyError names an ALTREP class
            if "Unknown file format" in str(error):
                raise
            raise InputError(
                f"{path} contains an unsupported R object ({error}). Save only the data or the fit, with saveRDS."
            ) from error


def _make_row_ids(row_names: list[str]) -> RowIds | None:
    """A matrix stores the row numbers of a data frame as text."""
    are_numbers = all(name.isdecimal() and name[0] != "0" and len(name) < 19 for name in row_names)
    return RowIds("", np.array(list(map(int, row_names)) if are_numbers else row_names)) if row_names else None


def _decode_string(node: Any) -> str | None:
    return None if node.value is None else node.value.decode("latin1" if node.info.gp & _LATIN1_FLAG else "utf-8")
