"""Show how far a build has come: as a bar on a terminal, and else in the log."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from corpusmill.tasks import Stage, log

T = TypeVar("T")

LOG_LINES = 10
"""For one map at most, and none for a map of fewer items."""


class Monitor:
    """Watches the stages and the maps of one build."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._next_line = time.monotonic() + 1

    def run_stage(self, stage: Stage[Any, T], call: Callable[[], T], inputs: Sequence[object]) -> T:
        """Make a stage's call, whose arguments are `inputs`."""
        return call()

    @contextmanager
    def tracking(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Follow one map. Gives a function that takes the number of calls that are done."""
        columns = TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        bar = Progress(*columns, console=self._console, transient=True, redirect_stdout=False)
        task = bar.add_task(label, total=total)

        def advance(done: int) -> None:
            bar.update(task, completed=done)
            self._on_progress(label, done, total)

        if self._console.is_terminal:
            bar.start()
        try:
            yield advance
        finally:
            if self._console.is_terminal:
                bar.stop()

    def close(self) -> None:
        """Finish reporting."""

    def _on_progress(self, label: str, done: int, total: int) -> None:
        is_due = done % max(LOG_LINES, total // LOG_LINES) == 0
        if is_due and not self._console.is_terminal and time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + 1
            log.info("%s: %s of %s", label, done, total)
