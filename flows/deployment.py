"""`build-corpus` as Prefect knows it: a recorded flow, and the deployment that serves it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.logging.handlers import APILogHandler, PrefectConsoleHandler
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from corpusmill.errors import CorpusmillError, StoreError, UsageError
from corpusmill.flows.corpus import build_corpus
from corpusmill.manifest import Manifest
from corpusmill.recipe import load_recipe
from corpusmill.sources.urls import is_url, public

NAME = "build-corpus"
_RUN_LOGGERS = ("prefect.flow_runs", "prefect.task_runs")

_WITH_CREDENTIALS: ContextVar[str | None] = ContextVar("recipe", default=None)
"""Prefect stores a flow's parameters, so a signed URL goes round them."""


def _in_full(recipe: str) -> str:
    # Not in the flow itself, which Prefect pickles along with every global that it names.
    return _WITH_CREDENTIALS.get() or recipe


def _without_expected_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], CorpusmillError):
        record.exc_info = None
    return True


for _name in _RUN_LOGGERS:
    logging.getLogger(_name).addFilter(_without_expected_traceback)


@flow(name=NAME, persist_result=False)
def build_corpus_flow(
    recipe: str,
    store: str | None = None,
    name: str | None = None,
    workers: int | None = None,
    memory: str | None = None,
    scratch: str | None = None,
) -> Manifest:
    """Download, validate, deduplicate, shard and publish a corpus."""
    with _logs_recorded():
        return build_corpus(_in_full(recipe), store, name, workers, memory, scratch)


@contextmanager
def _logs_recorded() -> Iterator[None]:
    """Send our log lines to the flow run's page."""
    logger, handler = logging.getLogger("corpusmill"), APILogHandler()
    level = logger.level
    logger.setLevel(level or logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def run_recorded(
    recipe: str,
    store: str | None,
    name: str | None,
    workers: int | None,
    memory: str | None,
    scratch: str | None,
) -> Manifest:
    # Prefect reads its settings once, on import, and the variable may have been set since.
    with temporary_settings({PREFECT_API_URL: os.environ["PREFECT_API_URL"]}):
        _check_server()
        token = _WITH_CREDENTIALS.set(recipe)
        try:
            with _console_quiet():
                return build_corpus_flow(public(recipe), store, name, workers, memory, scratch)
        finally:
            _WITH_CREDENTIALS.reset(token)


@contextmanager
def _console_quiet() -> Iterator[None]:
    """Prefect's line for each task goes to the run's page only: the caller has our progress."""

    def ours(record: logging.LogRecord) -> bool:
        is_run = record.name in _RUN_LOGGERS
        return not is_run or record.getMessage().startswith(("Beginning", "View at"))

    loggers = map(logging.getLogger, ("", *_RUN_LOGGERS))
    consoles = {
        h for each in loggers for h in each.handlers if isinstance(h, PrefectConsoleHandler)
    }
    for handler in consoles:
        handler.addFilter(ours)
    try:
        yield
    finally:
        for handler in consoles:
            handler.removeFilter(ours)


def _check_server() -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise StoreError(
                f"No Prefect server answers at {client.api_url.copy_with(userinfo=b'')} ({error}). "
                "Start it, or unset PREFECT_API_URL to build without one."
            )


def serve(recipe: str, store: str | None, name: str | None, cron: str | None) -> None:
    """Serve the deployment until interrupted. Each run reads the recipe anew."""
    load_recipe(recipe, store=store, name=name)
    if not get_current_settings().api.url:
        raise UsageError(
            "Serving needs a Prefect server. Start one with `prefect server start` or "
            "infra/start.sh, and set PREFECT_API_URL."
        )
    _check_server()
    if public(recipe) != recipe:
        raise UsageError(
            "Prefect would store this URL's credentials. Put it in a recipe, and serve that."
        )
    path = recipe if is_url(recipe) else str(Path(recipe).expanduser().absolute())
    try:
        build_corpus_flow.to_deployment(NAME, cron=cron)
    except ValueError as error:
        raise UsageError(f"--cron is {cron!r}, but should be like '0 3 * * *'.") from error
    build_corpus_flow.serve(
        name=NAME,
        cron=cron,
        parameters={"recipe": path, "store": store, "name": name},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
