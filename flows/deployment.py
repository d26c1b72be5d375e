"""The flows as Prefect knows them."""

import json
import os
import signal
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

import httpx
from prefect import flow, get_run_logger
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings

from corpusmill import reader
from corpusmill.errors import CorpusmillError, StoreError, UnavailableError
from corpusmill.flows.announcing import announce_new_versions
from corpusmill.flows.build_corpus import build_corpus
from corpusmill.flows.executors import Options
from corpusmill.flows.logs import console_quiet, logs_recorded
from corpusmill.flows.notices import report_failure, report_gc, report_version
from corpusmill.history.collection import raise_if_incomplete
from corpusmill.history.gc import collect, open_corpus_store
from corpusmill.ingest.sources.urls import redacted
from corpusmill.manifest import Manifest
from corpusmill.recipe.load import load_recipe
from corpusmill.recipe.model import Recipe
from corpusmill.store import open_store
from corpusmill.store.leases.turns import take_turn
from corpusmill.store.versions import newest_version
from corpusmill.training.settings import Training

SERVED_NAME = "CORPUSMILL_SERVED_NAME"
"""`serve --name` is for the served recipe alone, so it is not a default of the deployment."""

_WITH_CREDENTIALS: ContextVar[str | None] = ContextVar("recipe", default=None)
"""Prefect stores a flow's parameters, so a signed URL goes round them."""


@flow(name="build-corpus", persist_result=False)
def build_corpus_flow(
    recipe: str,
    store: str | None = None,
    name: str | None = None,
    workers: int | None = None,
    memory: str | None = None,
    scratch: str | None = None,
    accept_changes: bool = False,
    ray: str | None = None,
) -> Manifest:
    """Download, validate, deduplicate, shard and publish a corpus."""
    with logs_recorded():
        return _build(
            _load(recipe, store, name), Options(workers, memory, scratch, accept_changes, ray)
        )


@flow(name="gc-corpus", persist_result=False)
def gc_corpus_flow(
    corpus: str,
    keep: int | None = None,
    keep_days: float | None = None,
    apply: bool = False,
    purge: bool = False,
) -> None:
    """Clear orphans and stale work, and expire versions under a retention if one is given."""
    with logs_recorded():
        found = collect(open_corpus_store(corpus), keep, keep_days, apply, purge)
        report_gc(found)
        raise_if_incomplete(found)


@flow(name="train-model", persist_result=False)
def train_model_flow(corpus: str, out: str, options: Training | None = None) -> None:
    """Train on a version, in the folder `out/NAME@VERSION`. Another run resumes it."""
    from corpusmill.training.loop import train
    from corpusmill.training.machine import StoppedError

    with logs_recorded():
        opened = reader.open(corpus)
        folder = Path(out, f"{opened.name}@{opened.version}")
        try:
            train(f"{opened.store.url()}@{opened.version}", folder, options or Training())
        except StoppedError as error:
            get_run_logger().warning("%s", error)
            # The job held the signal back to save its step. Now Prefect may end the run for it.
            signal.raise_signal(signal.SIGTERM)
            raise


def _load(recipe: str, store: str | None, name: str | None) -> Recipe:
    # Not in the flow itself, which Prefect pickles along with every global that it names.
    name = name or json.loads(os.environ.get(SERVED_NAME, "{}")).get(recipe)
    return load_recipe(_WITH_CREDENTIALS.get() or recipe, store=store, name=name)


def _build(recipe: Recipe, options: Options) -> Manifest:
    store = open_store(recipe.corpus)
    try:
        with take_turn(store):
            # Those that an earlier run could not announce. A refusal must not hold up the build.
            with suppress(httpx.HTTPError):
                announce_new_versions(store)
            before = newest_version(store)
            manifest = build_corpus(recipe, options)
            announce_new_versions(store)
    except CorpusmillError as error:
        report_failure(error)
        raise
    report_version(reader.Corpus(store, manifest), before)
    return manifest


def run_recorded(recipe: str, store: str | None, name: str | None, options: Options) -> Manifest:
    """Build a corpus in this process, as a flow run on the server at PREFECT_API_URL."""
    # Prefect reads its settings once, on import, and the variable may have been set since.
    with temporary_settings({PREFECT_API_URL: os.environ["PREFECT_API_URL"]}):
        check_server()
        token = _WITH_CREDENTIALS.set(recipe)
        try:
            with console_quiet():
                return build_corpus_flow(redacted(recipe), store, name, *options)
        except httpx.HTTPError as error:
            # The text of a status error has the URL, with any password in it.
            cause = (
                error.response.status_code if isinstance(error, httpx.HTTPStatusError) else error
            )
            raise UnavailableError(
                f"The Prefect server failed during the run ({cause}). Build again once it is up: "
                "finished work is kept, and a version that was published is announced then."
            ) from error
        finally:
            _WITH_CREDENTIALS.reset(token)


def check_server() -> None:
    """Raise a `StoreError` unless the configured Prefect server answers."""
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise StoreError(
                f"No Prefect server answers at {client.api_url.copy_with(userinfo=b'')} ({error}). "
                "Start it, or unset PREFECT_API_URL to build without one."
            )
