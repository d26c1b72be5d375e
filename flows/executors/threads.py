"""Run a flow on this machine's threads. The kernels release the GIL, so they fill all cores."""

import contextvars
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack
from functools import partial
from typing import ParamSpec, TypeVar

from pydantic import ByteSize, TypeAdapter, ValidationError

from corpusmill.core.resources import ONE_CORE, Resources
from corpusmill.errors import UsageError
from corpusmill.flows.executors.monitor import Monitor
from corpusmill.tasks import Stage

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

BASE_BYTES = 400_000_000
"""What the libraries take."""
WORKER_BYTES = 250_000_000
"""What each worker takes to hold a part."""
DEFAULT_MEMORY = "2GB"
IO_THREADS = 8


def count_workers(workers: int | None, memory: str | None) -> int:
    """As many workers as are asked for, or as there are cores, within what the memory allows."""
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


def label_of(function: partial[T]) -> str:
    """A map's name in progress reports."""
    return function.func.__name__.replace("_", " ")


class ThreadExecutor(ExitStack):
    """The `Executor` of one machine."""

    is_cluster = False

    def __init__(self, workers: int | None, memory: str | None, monitor: Monitor) -> None:
        super().__init__()
        self._workers = count_workers(workers, memory)
        self._monitor = monitor
        self._pool = ThreadPoolExecutor(self._workers, "corpusmill")
        self._io_pool = ThreadPoolExecutor(IO_THREADS, "corpusmill-io")
        self.callback(monitor.close)
        self.callback(self._pool.shutdown, cancel_futures=True)
        self.callback(self._io_pool.shutdown, cancel_futures=True)

    def workers(self) -> int:
        """The number of threads."""
        return self._workers

    def call(self, stage: Stage[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a stage in this thread."""
        call = partial(stage.function, self, *args, **kwargs)
        return self._monitor.run_stage(stage, call, [*args, *kwargs.values()])

    def map(
        self,
        function: partial[T],
        items: Iterable[Item],
        resources: Resources = ONE_CORE,
        *,
        spread: bool = False,
    ) -> list[T]:
        """Call a function for each item, on a thread for each core."""
        return self._map_on(self._pool, function, items)

    def map_io(self, function: partial[T], items: Iterable[Item]) -> list[T]:
        """Call a function for each item, on more threads than there are cores."""
        return self._map_on(self._io_pool, function, items)

    def on_every_node(self, function: Callable[[], None]) -> None:
        """Call a function here."""
        function()

    def _map_on(
        self, pool: ThreadPoolExecutor, function: partial[T], items: Iterable[Item]
    ) -> list[T]:
        futures = [pool.submit(contextvars.copy_context().run, function, item) for item in items]
        try:
            with self._monitor.tracking(label_of(function), len(futures)) as advance:
                for done, future in enumerate(as_completed(futures), 1):
                    if future.exception():
                        break
                    advance(done)
        finally:
            # No call may outlive the map, or it would write to a scratch folder that has gone.
            wait([future for future in futures if not future.cancel()])
        # Calls start in order, so the first error comes before any call that was cancelled.
        return [future.result() for future in futures]
