"""The keywords that `evaluate`, `evaluate_model` and `Accumulator` share, validated once."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from ..backends import BACKEND_NAMES, Backend
from ..core.prediction_format import DecisionRule
from ..core.types import ArrayLike
from ..errors import InputError
from ..utils.checks import check_choice

type CodeBase = int | Literal["labels"] | None

CHOICES = ("preprocessing", "features", "threshold", "model")
MIN_DEFAULT_MEMORY_BYTES = 1 << 20
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(slots=True)
class EvaluationOptions:
    task: str | None
    classes: ArrayLike
    code_base: CodeBase
    decision_rule: DecisionRule
    choices: tuple[str, ...]
    backend: str
    memory_limit: int | None  # bytes
    progress: bool

    def get_memory_bytes(self, backend: Backend) -> int:
        """Return the working memory: `memory_limit`, or a quarter of what is free."""
        return self.memory_limit or max(backend.get_free_memory() // 4, MIN_DEFAULT_MEMORY_BYTES)


def make_options(
    *,
    task: str | None = None,
    classes: ArrayLike = None,
    code_base: CodeBase = None,
    voting: str = "soft",
    threshold: float = 0.5,
    equality: str = "positive",
    choices: Iterable[str] = (),
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool = False,
) -> EvaluationOptions:
    """Check what can be checked without the data. The `Task` checks the rest."""
    check_choice(code_base, "code_base", (None, 0, 1, "labels"))
    check_choice(voting, "voting", ("soft", "hard"))
    check_choice(equality, "equality", ("positive", "negative"))
    check_choice(backend, "backend", BACKEND_NAMES)
    if not isinstance(threshold, float | Real) or not 0 <= threshold <= 1:
        raise InputError(f"threshold must be a number from 0 to 1, got {threshold!r}.")
    return EvaluationOptions(
        task=task,
        classes=classes,
        code_base=code_base if code_base is None or code_base == "labels" else int(code_base),
        decision_rule=DecisionRule(voting, threshold, equality),
        choices=check_choices(choices),
        backend=backend,
        memory_limit=None if memory_limit is None else parse_memory_limit(memory_limit),
        progress=progress,
    )


def check_no_class_options(options: EvaluationOptions, task_name: str) -> None:
    rule = options.decision_rule
    if options.classes is not None:
        raise InputError(f"classes applies to classification, but the task is {task_name}.")
    if rule.voting != "soft" or rule.threshold != 0.5:
        raise InputError(f"voting and threshold apply to classification, but the task is {task_name}.")
    if options.code_base is not None:
        raise InputError(f"code_base applies only where each tree predicts one class, but the task is {task_name}.")


def check_choices(choices: Iterable[str] | str | None) -> tuple[str, ...]:
    """Return the distinct choices in the order of CHOICES."""
    if choices is None or (isinstance(choices, tuple | str) and not choices):
        return ()
    names = list(choices) if isinstance(choices, Iterable) and not isinstance(choices, str) else [choices]
    for name in names:
        check_choice(name, "Each of choices", CHOICES)
    return tuple(name for name in CHOICES if name in names)


def parse_memory_limit(limit: int | str) -> int:
    match = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e\+?\d+)?)\s*([kmgt]i?|)b?\s*", str(limit).lower())
    if not match or not 1 <= (n_bytes := float(match[1]) * _UNITS[match[2]]) < math.inf:
        raise InputError(f"memory_limit must be a positive number of bytes, or a size such as '2GB', got {limit!r}.")
    return int(n_bytes)
