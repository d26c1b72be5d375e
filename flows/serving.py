"""Serve the deployments, from a server of our own if none is configured."""

import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import prefect
import requests
from prefect.events import DeploymentEventTrigger
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from corpusmill.errors import StoreError, UsageError
from corpusmill.flows.announcing import PUBLISHED
from corpusmill.flows.deployment import (
    SERVED_NAME,
    build_corpus_flow,
    check_server,
    gc_corpus_flow,
    train_model_flow,
)
from corpusmill.history.gc import check_retention
from corpusmill.ingest.sources.urls import is_url, redacted
from corpusmill.recipe.load import load_recipe
from corpusmill.store import open_store

log = logging.getLogger(__name__)

POLL_SECONDS = 2


def serve(
    recipe: str,
    store: str | None,
    name: str | None,
    cron: str | None,
    gc_cron: str | None,
    keep: int | None,
    keep_days: float | None,
    train_out: str | None,
    train_steps: int,
    ray: str | None,
) -> None:
    """Until interrupted. Each run reads the recipe anew."""
    loaded = load_recipe(recipe, store=store, name=name)
    check_retention(keep, keep_days)
    if redacted(recipe) != recipe:
        raise UsageError(
            "Prefect would store this URL's credentials. Put it in a recipe, and serve that."
        )
    path = recipe if is_url(recipe) else str(Path(recipe).expanduser().absolute())
    os.environ[SERVED_NAME] = json.dumps({path: name})
    retention = {"keep": keep, "keep_days": keep_days, "apply": bool(gc_cron)}
    deployments = [
        _deployment(build_corpus_flow, cron, recipe=path, store=store and loaded.store, ray=ray),
        _deployment(gc_corpus_flow, gc_cron, corpus=loaded.corpus, **retention),
    ]
    if train_out:
        training = _deployment(
            train_model_flow,
            None,
            corpus=loaded.corpus,
            out=str(Path(train_out).absolute()),
            options={"steps": train_steps},
        )
        trigger = DeploymentEventTrigger(
            name=f"train on {loaded.name}",
            expect={PUBLISHED},
            match={"prefect.resource.name": open_store(loaded.corpus).url()},
            parameters={"corpus": "{{ event.payload.corpus }}"},
        )
        training.triggers = [trigger]
        deployments.append(training)
    with _server():
        check_server()
        prefect.serve(*deployments, query_seconds=POLL_SECONDS)


def _deployment(flow: prefect.Flow[Any, Any], cron: str | None, **parameters: object) -> Any:
    try:
        return flow.to_deployment(
            flow.name, cron=cron, parameters=parameters, entrypoint_type=EntrypointType.MODULE_PATH
        )
    except ValueError as error:
        raise UsageError(f"{cron!r} is no schedule. Write it like '0 3 * * *'.") from error


@contextmanager
def _server() -> Iterator[None]:
    settings = get_current_settings()
    if settings.api.url:
        yield
        return
    port = settings.server.api.port
    url = os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
    with temporary_settings({PREFECT_API_URL: url}):
        if _answers():
            log.info("Using the Prefect server at %s.", url)
            yield
            return
        command = [
            sys.executable,
            "-m",
            "prefect",
            "server",
            "start",
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
        ]
        env = {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"} | os.environ
        # In a session of its own, so that it outlives Ctrl-C until the schedules are paused.
        with subprocess.Popen(
            command, env=env, stdout=subprocess.DEVNULL, start_new_session=True
        ) as server:
            try:
                while not _answers():
                    if server.poll() is not None:
                        raise StoreError(
                            f"Prefect's server did not start on port {port}. Set PREFECT_API_URL "
                            "to a server, or PREFECT_SERVER_API_PORT to a free port."
                        )
                    time.sleep(0.2)
                log.info(
                    "Started a Prefect server. In other terminals: export PREFECT_API_URL=%s", url
                )
                yield
            finally:
                server.terminate()


def _answers() -> bool:
    try:
        return requests.get(f"{os.environ['PREFECT_API_URL']}/health", timeout=5).ok
    except requests.RequestException:
        return False
