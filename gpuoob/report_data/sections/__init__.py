"""The sections of an evaluation's page. Each module here is found automatically, and defines:

ORDER : int
    Its position on the page.
TASK : type[Task]
    It applies to this task and its subclasses; `Task` means all.
build_sections(context, interval) -> Iterator[Section]
    It yields nothing where it does not apply. Costly work goes through `cache_in_context`.
get_json_fields(context) -> dict, optional
    Keys to add to `to_dict()`.

Both functions are called in the device context.
"""

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from ...analysis.interval import Interval
from ...engine.context import EvaluationContext
from ...report.data import Section


@cache
def _import_modules() -> list[ModuleType]:
    modules = [import_module(module.name) for module in pkgutil.iter_modules(__path__, f"{__name__}.")]
    return sorted(modules, key=lambda module: module.ORDER)


def _select_modules(context: EvaluationContext) -> list[ModuleType]:
    return [module for module in _import_modules() if isinstance(context.task, module.TASK)]


def build_all_sections(context: EvaluationContext, interval: Interval | None) -> list[Section]:
    return [section for module in _select_modules(context) for section in module.build_sections(context, interval)]


def collect_json_fields(context: EvaluationContext) -> dict[str, Any]:
    json_fields: dict[str, Any] = {}
    for module in _select_modules(context):
        if hasattr(module, "get_json_fields"):
            json_fields |= module.get_json_fields(context)
    return json_fields
