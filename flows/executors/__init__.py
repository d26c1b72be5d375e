"""Where a flow's work runs: on threads or on Ray, and either way recorded by Prefect or not."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import NamedTuple

from corpusmill.errors import UnavailableError, UsageError
from corpusmill.flows.executors.monitor import Monitor
from corpusmill.flows.executors.threads import ThreadExecutor
from corpusmill.recipe.model import Recipe
from corpusmill.store import open_store
from corpusmill.tasks import Executor
from corpusmill.work.part_store import PartStore
from corpusmill.work.scratch import open_scratch
from corpusmill.work.shared import open_shared


class Options(NamedTuple):
    """What a run decides, and not its recipe. None of it changes the result."""

    workers: int | None = None
    memory: str | None = None
    scratch: str | None = None
    accept_changes: bool = False
    ray: str | None = None


def open_executor(options: Options) -> ThreadExecutor:
    """The executor for these options, as a context manager. Ray is joined when it is first used."""
    monitor = _monitor()
    if not options.ray:
        return ThreadExecutor(options.workers, options.memory, monitor)
    if not (find_spec("ray") and find_spec("cryptography")):
        raise UsageError("--ray needs Ray. Install corpusmill[ray], here and on every node.")
    # Or under `uv run`, Ray would upload the working directory, with whatever lies in it.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    from corpusmill.flows.executors.ray import RayExecutor

    return RayExecutor(options.ray, options.workers, options.memory, monitor)


@contextmanager
def open_part_store(run: Executor, recipe: Recipe, options: Options) -> Iterator[PartStore]:
    """An empty part store that all the executor's workers can use. It is deleted afterwards."""
    if run.is_cluster and not all(
        location.startswith("s3://") for location in (recipe.corpus, recipe.work_location)
    ):
        raise UsageError("A cluster shares only its store, so --ray needs one at s3://.")
    with open_scratch(options.scratch) as scratch:
        if not run.is_cluster:
            yield PartStore(scratch)
            return
        with open_shared(scratch, open_store(recipe.work_location), options.scratch) as store:
            try:
                yield store
            finally:
                with suppress(UnavailableError):
                    run.on_every_node(store.scratch.delete)


def _monitor() -> Monitor:
    """Prefect's if this is a flow run. Otherwise Prefect is not even imported."""
    if "prefect" in sys.modules:
        from prefect.context import FlowRunContext

        from corpusmill.flows.executors.prefect import PrefectMonitor

        if FlowRunContext.get():
            return PrefectMonitor()
    return Monitor()
