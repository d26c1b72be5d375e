"""The flow `build-corpus`: download → validate → deduplicate → shard → publish."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from corpusmill.errors import UnavailableError, UsageError
from corpusmill.flows.curation import prepared_rules
from corpusmill.flows.duplicates import deduplicate
from corpusmill.flows.runner import Runner
from corpusmill.flows.supply import Supply
from corpusmill.flows.takedown import take_down
from corpusmill.ingest.sources.cache_notes import note_downloads
from corpusmill.ingest.sources.listing import Listing
from corpusmill.ingest.sources.urls import is_url
from corpusmill.manifest import Manifest
from corpusmill.recipe.fingerprint import dependencies_of
from corpusmill.recipe.model import Recipe
from corpusmill.store import Store, open_store
from corpusmill.store.leases import Lease
from corpusmill.store.versions import newest_version
from corpusmill.tasks.curate import record
from corpusmill.tasks.download import find, leave
from corpusmill.tasks.publish import Claim, compare, publish, shard
from corpusmill.tasks.validate import admit
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import Work, open_work
from corpusmill.work.shared import open_shared
from corpusmill.write.manifest import draft_manifest
from corpusmill.write.tokens.columns import TokenColumns


class Options(NamedTuple):
    """What a run decides, and not its recipe. None of it changes the result."""

    workers: int | None = None
    memory: str | None = None
    scratch: str | None = None
    accept_changes: bool = False
    ray: str | None = None


def build_corpus(recipe: Recipe, options: Options) -> Manifest:
    corpus, kept = open_store(recipe.corpus), BuildCache(open_store(recipe.work_location))
    base = newest_version(corpus)
    with Runner(options.workers, options.memory) as run:
        listings = run.one(find, recipe)
        if same := run.one(compare, recipe, listings, corpus, kept):
            return same
    with Lease(corpus, "use") as lease, _machines(recipe, options, kept) as (run, work):
        supply = Supply(run, prepared_rules(run, recipe, listings, work), listings, work, kept)
        with _noting_downloads(supply, listings, corpus, work):
            settled = supply.validate(partial(_check_columns, recipe, work))
        checked = supply.checked
        run.one(admit, checked, recipe.limits, work, settled.places)
        tokens = _check_columns(recipe, work, settled)
        entries = recipe.takedown.entries() if recipe.takedown else []
        taken = take_down(run, supply, corpus, work, kept) if entries else None
        fates = deduplicate(run, recipe, supply, settled, work, kept)
        written = run.each(shard, checked, settled, fates, corpus, tokens)
        takedown = run.one(record, entries, taken, corpus) if entries else None
        draft = draft_manifest(
            recipe, listings, supply.inputs, checked, settled, written, tokens, takedown
        )
        dependencies = dependencies_of(checked)
        claim = Claim(recipe, listings, dependencies, base, lease, options.accept_changes)
        return run.one(publish, draft, claim, corpus, kept)


def _check_columns(recipe: Recipe, work: Work, settled: CorpusSchema) -> TokenColumns | None:
    """Refuse columns that the later stages cannot work with."""
    recipe.references.foreign(0, settled.compared(), work)
    contents = {source: plan.content for source, plan in settled.plans.items()}
    return (
        TokenColumns(recipe.tokenizer, settled.schema.columns, contents)
        if recipe.tokenizer
        else None
    )


@contextmanager
def _noting_downloads(
    supply: Supply, listings: list[Listing], corpus: Store, work: Work
) -> Iterator[None]:
    """Tell later purges what the block has downloaded, also if it fails."""
    try:
        yield
    finally:
        if any(is_url(found.location) for each in listings for found in each.files.values()):
            inputs = {each.sha256: each.size for each in supply.inputs}
            note_downloads(corpus, work.downloads, inputs)


@contextmanager
def _machines(recipe: Recipe, options: Options, kept: BuildCache) -> Iterator[tuple[Runner, Work]]:
    with open_work(options.scratch) as own:
        if not options.ray:
            with Runner(options.workers, options.memory) as run:
                yield run, own
            return
        if not find_spec("prefect_ray"):
            raise UsageError("--ray needs Ray. Install corpusmill[ray], here and on every node.")
        if not (recipe.corpus.startswith("s3://") and recipe.work_location.startswith("s3://")):
            raise UsageError("A cluster shares only its store, so --ray needs one at s3://.")
        # Or under `uv run`, Ray would upload the working directory, with whatever lies in it.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        from corpusmill.flows.cluster import Cluster

        with (
            open_shared(own, open_store(recipe.work_location), options.scratch) as work,
            Cluster(options.ray, options.workers, options.memory, kept) as cluster,
        ):
            try:
                yield cluster, work
            finally:
                with suppress(UnavailableError):
                    cluster.everywhere(leave, work)
