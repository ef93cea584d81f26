"""A progress bar on stderr, which appears only after a delay."""

__lazy_modules__ = ["rich.console", "rich.progress"]

import time
from typing import Self

from rich.console import Console
from rich.progress import Progress

DISPLAY_DELAY_SECONDS = 0.5


class ProgressBar:
    """A context manager; call `advance` with each amount of completed work."""

    def __init__(self, is_enabled: bool, description: str, total: int) -> None:
        self._is_enabled = is_enabled
        self._description = description
        self._total = total
        self._completed = 0
        self._start_time = time.monotonic()
        self._display: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._display is not None:
            self._display.stop()

    def advance(self, amount: int) -> None:
        self._completed += amount
        if self._display is not None:
            self._display.update(self._display.task_ids[0], completed=self._completed)
        elif (
            self._is_enabled
            and self._completed < self._total
            and time.monotonic() - self._start_time > DISPLAY_DELAY_SECONDS
        ):
            self._display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._display.add_task(self._description, total=self._total, completed=self._completed)
            self._display.start()
