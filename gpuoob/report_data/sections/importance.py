"""Permutation and impurity importance, for ensembles of trees."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...analysis.feature_groups import TRANSFORMED, FeatureGroupsLike, resolve_feature_groups
from ...analysis.importance import Importance, compute_importance
from ...analysis.impurity import compute_impurity_importance, explain_unsupported_impurity
from ...analysis.interval import Interval
from ...engine.context import EvaluationContext, cache_in_context
from ...engine.task import Task
from ...errors import InputError
from ...report.data import ColumnStyle, Figure, Section, Table
from ...report.figures.importance import draw_class_importance, draw_importance
from ...report.figures.style import get_rows_height
from ...report.formatting import format_number
from ...sources.base import SourceView
from ...sources.forest import ForestSource

ORDER = 70
TASK = Task
MAX_TABLE_FEATURES = 10
MAX_TABLE_CLASSES = 5
MAX_LOCAL_ELEMENTS = 10_000_000  # cases x features; with more, the page omits what needs local importance
HEADINGS = {"feature": "Feature", "mean": "Importance", "se": "SE", "p_value": "p-value"}
P_VALUE_NOTE = (
    "The p-value tests that the feature is independent of y and of the other features; a feature that is only "
    "correlated with a useful one is rejected too."
)


def make_importance_figure(importance: Importance) -> Figure:
    draw = partial(
        draw_importance,
        names=importance.names,
        means=importance.mean,
        standard_errors=importance.se,
        x_label=importance.label,
    )
    return Figure(draw, get_rows_height(len(importance.names)))


def make_class_importance_figure(importance: Importance) -> Figure:
    if importance.classes is None or importance.per_class is None:
        raise InputError("The class_importance plot needs importance(local=True) of a classifier with one output.")
    draw = partial(
        draw_class_importance,
        names=importance.names,
        means=importance.mean,
        classes=importance.classes.tolist(),
        per_class=importance.per_class,
        label="Importance",
    )
    return Figure(draw, get_rows_height(len(importance.names)) + 0.6)


def make_importance_table(importance: Importance, max_features: int | None = None) -> Table:
    """Return the most important features first, with a column per class if there are few."""
    if importance.classes is not None and len(importance.classes) > MAX_TABLE_CLASSES:
        importance = replace(importance, classes=None)
    columns = importance.get_columns()
    headings = [(HEADINGS.get(name, name), ColumnStyle.NUMBER) for name in columns]
    rows = zip(*(column[:max_features] for column in columns.values()), strict=True)
    return Table(
        [("Feature", ColumnStyle.LABEL), *headings[1:]], [(name, *map(format_number, row)) for name, *row in rows]
    )


@cache_in_context
def _compute_page_importance(context: EvaluationContext) -> Importance:
    groups = resolve_feature_groups(context, None, can_transform=False)  # transforming X per feature is slow
    feature_groups: FeatureGroupsLike = None if groups.is_untransformed else TRANSFORMED
    is_local = context.task.predicts_y and context.target.n_cases * len(groups.names) <= MAX_LOCAL_ELEMENTS
    return replace(compute_importance(context, feature_groups=feature_groups, local=is_local), local=None)


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    tree_context = context.get_view(SourceView.SINGLE)
    if not isinstance(tree_context.source, ForestSource):  # other base learners would predict once per feature
        return
    importance = _compute_page_importance(tree_context)
    yield Section("Permutation importance", figures=[make_importance_figure(importance)], note=importance.description)
    if importance.classes is not None:
        note = "The same increase, among the cases of each class."
        yield Section("Importance by class", figures=[make_class_importance_figure(importance)], note=note)
    if importance.p_value is not None:
        table = make_importance_table(replace(importance, classes=None), MAX_TABLE_FEATURES)
        yield Section("Feature tests", tables=[table], note=P_VALUE_NOTE)
    if not context.averages_scores and explain_unsupported_impurity(context) is None:
        impurity = compute_impurity_importance(context)
        yield Section("Impurity importance", figures=[make_importance_figure(impurity)], note=impurity.description)
