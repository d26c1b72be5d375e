"""Run a flow's tasks on threads. Only this file knows whether Prefect is recording them."""

import contextvars
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from pydantic import ByteSize, TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
)

from corpusmill.errors import UnavailableError, UsageError
from corpusmill.tasks import Task, log

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

BASE_BYTES = 400_000_000
WORKER_BYTES = 250_000_000
"""What the libraries take, and what each worker takes to hold a part."""

DEFAULT_MEMORY = "2GB"
DOWNLOADS = 8
RETRY_SECONDS = [30.0, 120.0]
"""After the library's own quick retries, a flow run waits out longer faults."""
LOG_STEPS = 10


def count_workers(workers: int | None, memory: str | None) -> int:
    """As many as asked for, or as there are cores, within what the memory allows."""
    if workers is not None and workers < 1:
        raise UsageError(f"--workers is {workers}, but should be 1 or more.")
    if workers and not memory:
        return workers
    try:
        budget = TypeAdapter(ByteSize).validate_python(memory or DEFAULT_MEMORY)
    except ValidationError:
        raise UsageError(f"--memory is {memory!r}, but should be a size such as 2GB.") from None
    if budget < BASE_BYTES + WORKER_BYTES:
        least = (BASE_BYTES + WORKER_BYTES) // 10**6
        raise UsageError(f"--memory is {memory}, but a build needs {least}MB or more.")
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(workers or cores or 1, (budget - BASE_BYTES) // WORKER_BYTES)


class Runner(ExitStack):
    place = "one machine"

    def __init__(self, workers: int | None, memory: str | None, *, bars: bool = True) -> None:
        super().__init__()
        self.workers = count_workers(workers, memory)
        self._pool = ThreadPoolExecutor(self.workers, "corpusmill")
        self._waiting_pool = ThreadPoolExecutor(DOWNLOADS, "corpusmill-download")
        self._next_line = time.monotonic() + 1
        console = Console(stderr=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
        self._progress = Progress(
            *columns,
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not (bars and console.is_terminal),
        )
        if not self._progress.disable:
            self.enter_context(self._progress)
        for pool in (self._pool, self._waiting_pool):
            self.callback(pool.shutdown, cancel_futures=True)

    def one(self, task: Task[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return _recorder(task)(partial(task.run, *args, **kwargs))

    def each(
        self,
        task: Task[Concatenate[Item, P], T],
        items: Iterable[Item],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> list[T]:
        """The task's result for each item, in order. Of several failures, the first is raised."""
        if task.only not in (None, self.place):
            return []
        calls = [partial(task.run, item, *args, **kwargs) for item in items]
        results: dict[int, T] = {}
        if calls:
            # One task run for the stage: one for each part would cost Prefect's server a core.
            _recorder(task)(partial(self._finish, task, calls, results))
        return [results[number] for number in range(len(calls))]

    def everywhere(self, task: Task[[Item], None], item: Item) -> None:
        """Once on each machine."""
        task.run(item)

    def _finish(self, task: Task[Any, T], calls: list[partial[T]], results: dict[int, T]) -> None:
        """Make the calls that have no result yet, so that a retry repeats no finished work."""
        pool = self._waiting_pool if task.waits else self._pool
        futures = {
            pool.submit(contextvars.copy_context().run, call): number
            for number, call in enumerate(calls)
            if number not in results
        }
        advance = self._tracker(task, len(futures))
        for future in as_completed(futures):
            if future.exception():
                for other in futures:
                    other.cancel()
                break
            advance()
        errors = []
        for future, number in futures.items():
            if not future.cancelled() and not (error := future.exception()):
                results[number] = future.result()
            elif not future.cancelled():
                errors.append(error)
        if errors:
            raise cast(BaseException, errors[0])

    def _tracker(self, task: Task[Any, Any], total: int) -> Callable[[], None]:
        """What to call when an item is done."""
        if not self._progress.disable:
            for old in self._progress.task_ids:
                self._progress.remove_task(old)
            return partial(self._progress.advance, self._progress.add_task(task.name, total=total))
        counter, step = count(1), max(LOG_STEPS, total // LOG_STEPS)

        def advance() -> None:
            if (done := next(counter)) % step == 0 and time.monotonic() > self._next_line:
                self._next_line = time.monotonic() + 1
                log.info("%s: %s of %s", task.name, done, total)

        return advance


def is_recorded() -> bool:
    """Whether this is a Prefect flow run."""
    if "prefect" not in sys.modules:
        return False
    from prefect.context import FlowRunContext

    return FlowRunContext.get() is not None


def _recorder(task: Task[Any, Any]) -> Callable[[Callable[[], T]], T]:
    """What makes one call: as a Prefect task run if this is a flow run, else directly."""
    if not is_recorded():
        return _call
    import prefect
    from prefect.cache_policies import NO_CACHE

    recorded = prefect.task(
        name=task.name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=lambda task, run, state: isinstance(state.data, UnavailableError),
    )(_call)
    # Prefect sees a closure and a box, so it does not walk through what they hold.
    return lambda call: recorded(lambda: _Box(call())).value


def _call(call: Callable[[], T]) -> T:
    return call()


class _Box:
    def __init__(self, value: Any) -> None:
        self.value = value
