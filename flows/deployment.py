"""The flows as Prefect knows them."""

import hashlib
import json
import os
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate
from prefect.concurrency.sync import concurrency
from prefect.exceptions import ObjectAlreadyExists
from prefect.settings import PREFECT_API_URL, temporary_settings

from corpusmill import reader
from corpusmill.errors import CorpusmillError, StoreError
from corpusmill.flows.corpus import Options, build_corpus
from corpusmill.flows.logs import console_quiet, logs_recorded
from corpusmill.flows.notices import announce, report_failure, report_gc, report_version
from corpusmill.history.collection import raise_if_incomplete
from corpusmill.history.gc import collect, open_corpus_store
from corpusmill.manifest import Manifest, newest_version
from corpusmill.recipe import Recipe, load_recipe
from corpusmill.sources.urls import public
from corpusmill.store import open_store
from corpusmill.training.settings import Training

SERVED_NAME = "CORPUSMILL_SERVED_NAME"
"""`serve --name` is for the served recipe alone, so it is not a default of the deployment."""

SLOT_SECONDS = 60
"""How long a killed run keeps the next one waiting."""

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

    with logs_recorded():
        opened = reader.open(corpus)
        folder = Path(out, f"{opened.name}@{opened.version}")
        train(f"{opened.store.url()}@{opened.version}", folder, options or Training())


def _load(recipe: str, store: str | None, name: str | None) -> Recipe:
    # Not in the flow itself, which Prefect pickles along with every global that it names.
    name = name or json.loads(os.environ.get(SERVED_NAME, "{}")).get(recipe)
    return load_recipe(_WITH_CREDENTIALS.get() or recipe, store=store, name=name)


def _build(recipe: Recipe, options: Options) -> Manifest:
    store = open_store(recipe.corpus)
    slot = f"corpusmill-{hashlib.sha256(store.url().encode()).hexdigest()[:16]}"
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_global_concurrency_limit(GlobalConcurrencyLimitCreate(name=slot, limit=1))
    with concurrency(slot, lease_duration=SLOT_SECONDS):
        before = newest_version(store)
        try:
            manifest = build_corpus(recipe, options)
        except CorpusmillError as error:
            report_failure(error)
            raise
    corpus = reader.Corpus(store, manifest)
    if manifest.version > before:
        announce(corpus)
    report_version(corpus, before)
    return manifest


def run_recorded(recipe: str, store: str | None, name: str | None, options: Options) -> Manifest:
    # Prefect reads its settings once, on import, and the variable may have been set since.
    with temporary_settings({PREFECT_API_URL: os.environ["PREFECT_API_URL"]}):
        check_server()
        token = _WITH_CREDENTIALS.set(recipe)
        try:
            with console_quiet():
                return build_corpus_flow(public(recipe), store, name, *options)
        finally:
            _WITH_CREDENTIALS.reset(token)


def check_server() -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise StoreError(
                f"No Prefect server answers at {client.api_url.copy_with(userinfo=b'')} ({error}). "
                "Start it, or unset PREFECT_API_URL to build without one."
            )
