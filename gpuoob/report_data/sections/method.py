"""How the metrics were obtained."""

from collections.abc import Iterator

from ...analysis.interval import Interval
from ...engine.context import EvaluationContext
from ...engine.task import Task
from ...report.data import Section
from ..messages import describe_aggregation, describe_choices, describe_decision_rule

ORDER = 20
TASK = Task


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    definitions = [
        ("OOB predictions", describe_aggregation(context)),
        ("Rule", describe_decision_rule(context)),
        ("Choices", describe_choices(context)),
    ]
    if context.model_description:
        definitions.insert(0, ("Model", context.model_description))
    yield Section("Method", definitions=definitions)
