"""What the renderers read. Every string is plain text, which each renderer escapes in its own way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ColumnStyle(StrEnum):
    LABEL = "label"  # users' text, which may wrap
    KEY = "key"  # an identifier
    NUMBER = "number"
    REMARK = "remark"


class Table(NamedTuple):
    columns: Sequence[tuple[str, ColumnStyle]]  # heading and style
    rows: Sequence[Sequence[str]]


class Figure(NamedTuple):
    draw: Callable[["Axes"], None]  # bound to host data
    height_inches: float = 2.9


@dataclass(frozen=True)
class Section:
    """One panel of a page. Its parts appear in the order of these fields."""

    title: str  # unique within a page
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    definitions: Sequence[tuple[str, str]] = ()  # term and description
    paragraphs: Sequence[str] = ()
    note: str = ""  # a caption


class Notice(NamedTuple):
    """A finding, as it is displayed."""

    code: str
    message: str
    is_warning: bool


@dataclass(frozen=True, kw_only=True)
class PageData:
    """What every report has."""

    title: str
    scope: str
    conclusion: str
    is_biased: bool  # the conclusion says not to rely on the estimate
    notices: Sequence[Notice]
    sections: Sequence[Section]
    # Called only for JSON, because some fields, such as the confusion matrix, are large.
    get_json_fields: Callable[[], Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class ReportData(PageData):
    """An evaluation."""

    task_name: str
    backend_name: str
    aggregation: str  # how the OOB predictions were formed
    primary_metric: str  # a sentence
    other_metrics: Mapping[str, float]
    baseline_metrics: Mapping[str, float]  # of a constant predictor
    decision_rule: str
    choices: str
    text_sections: Sequence[Section] = ()  # tables that the text report shows too


@dataclass(frozen=True, kw_only=True)
class ComparisonData(PageData):
    """A comparison of evaluations."""

    table: Table


@dataclass(frozen=True)
class TableData:
    """The result of one analysis, such as permutation importance, for the command line."""

    description: str
    table: Table
    notices: Sequence[Notice]
    json_fields: Mapping[str, Any]
