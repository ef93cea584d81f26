"""One `Task` per problem type, each with its table of metrics."""

from ..engine.task import Task
from ..utils.checks import check_choice
from .classification import CLASSIFICATION
from .multilabel import MULTILABEL
from .regression import REGRESSION
from .survival import SURVIVAL

TASKS: dict[str, Task] = {task.name: task for task in (REGRESSION, CLASSIFICATION, MULTILABEL, SURVIVAL)}


def get_task(name: str) -> Task:
    check_choice(name, "task", TASKS)
    return TASKS[name]
