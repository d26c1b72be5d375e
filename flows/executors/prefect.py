"""Record a build in Prefect: each stage as a task run, with its edges, retries and progress."""

import contextvars
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, cast
from uuid import UUID

import httpx
import prefect
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State

from corpusmill.errors import UnavailableError
from corpusmill.flows.executors.monitor import Monitor
from corpusmill.tasks import Stage

T = TypeVar("T")

RETRY_SECONDS = [30.0, 120.0, 300.0]
"""After the library's own quick retries, a flow run waits out longer faults."""
UPDATE_SECONDS = 2


class PrefectMonitor(Monitor):
    """Runs each stage as a task of the current flow run."""

    def __init__(self) -> None:
        super().__init__()
        self._producers: dict[int, tuple[object, State[Any]]] = {}
        """By `id`: each result so far, and the final state of the task run that gave it."""
        self._reporter = ThreadPoolExecutor(1, "corpusmill-progress")
        self._artifacts: dict[int, UUID] = {}
        self._stage_number = 0
        self._next_update = 0.0
        self._is_server_down = False

    def run_stage(self, stage: Stage[Any, T], call: Callable[[], T], inputs: Sequence[object]) -> T:
        """Make a stage's call as a task run, downstream of those that gave its inputs."""
        self._stage_number += 1
        results = []

        # Prefect would walk through all that a task takes and returns, which may be millions of
        # objects. So it gets a closure, and the edges are given to it.
        @prefect.task(
            name=stage.name,
            description=stage.function.__doc__,
            task_run_name=stage.name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=stage.retries,
            retry_delay_seconds=RETRY_SECONDS[: stage.retries],
            retry_condition_fn=lambda task, run, state: isinstance(state.data, UnavailableError),
        )
        def task() -> None:
            self._report(0, stage.name)
            results.append(call())
            self._report(100, stage.name)

        found = filter(None, (self._producers.get(id(value)) for value in inputs))
        upstream = {id(state): state for _, state in found}
        state = task(return_state=True, wait_for=list(upstream.values()))
        state.result()
        for value in _with_fields(results[0]):
            self._producers.setdefault(id(value), (value, state))
        return results[0]

    def close(self) -> None:
        """Wait for the reports that are still to be sent."""
        self._reporter.shutdown()

    def _on_progress(self, label: str, done: int, total: int) -> None:
        super()._on_progress(label, done, total)
        if time.monotonic() > self._next_update and done < total:
            self._report(100 * done / total, f"{label}: {done:,} of {total:,}")

    def _report(self, percent: float, description: str) -> None:
        """Set the current stage's progress artifact, without making the build wait for it."""
        self._next_update = time.monotonic() + UPDATE_SECONDS
        context = contextvars.copy_context()
        self._reporter.submit(context.run, self._send, self._stage_number, percent, description)

    def _send(self, stage_number: int, percent: float, description: str) -> None:
        if self._is_server_down:
            return
        self._is_server_down = True
        with suppress(httpx.HTTPError):
            if artifact := self._artifacts.get(stage_number):
                update_progress_artifact(artifact, percent, description)
            else:
                created = create_progress_artifact(percent, description=description)
                self._artifacts[stage_number] = cast(UUID, created)
            self._is_server_down = False


def _with_fields(result: object) -> Iterator[object]:
    """A result, and the fields that the flow may pass on alone, but for shared constants."""
    fields = result if isinstance(result, tuple) else ()
    return (value for value in (result, *fields) if value is not None and value != ())
