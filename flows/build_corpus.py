"""The flow `build-corpus`: download → validate → curate → dedup → select → shard → publish."""

from corpusmill.flows.executors import Options, open_executor, open_part_store
from corpusmill.ingest.sources.unpack import waves
from corpusmill.manifest import Manifest
from corpusmill.recipe.model import Recipe
from corpusmill.store import open_store
from corpusmill.store.leases import Lease
from corpusmill.store.versions import newest_version
from corpusmill.tasks.curate import curate
from corpusmill.tasks.deduplicate import deduplicate
from corpusmill.tasks.download import download
from corpusmill.tasks.limits import check_limits
from corpusmill.tasks.prepare import prepare
from corpusmill.tasks.publish import Target, publish
from corpusmill.tasks.select import add_columns, select
from corpusmill.tasks.shard import shard
from corpusmill.tasks.sources import find_unchanged, list_sources
from corpusmill.tasks.takedown import take_down
from corpusmill.tasks.validate import ValidatedWaves, resolve_schema, validate
from corpusmill.work.cache import BuildCache


def build_corpus(recipe: Recipe, options: Options) -> Manifest:
    """Build what a recipe describes, and publish it as the corpus's next version."""
    corpus = open_store(recipe.corpus)
    cache = BuildCache(open_store(recipe.work_location))
    base_version = newest_version(corpus)
    with open_executor(options) as run:
        listings = run.call(list_sources, recipe)
        if unchanged := run.call(find_unchanged, recipe, listings, corpus, cache):
            return unchanged

        with Lease(corpus, "use") as lease, open_part_store(run, recipe, options) as store:
            prepared = run.call(prepare, recipe, listings, corpus, store, cache)
            validated = ValidatedWaves()
            for wave in waves(listings, run.workers):
                inputs = run.call(download, listings, wave, corpus, store.scratch, cache)
                validated = run.call(validate, inputs, validated, prepared.rules, store, cache)
            valid = run.call(resolve_schema, listings, validated, prepared.rules, store, cache)
            curated = run.call(curate, valid, prepared.steps, prepared.takedown, store, cache)
            run.call(check_limits, curated, recipe, store)
            removals = run.call(take_down, curated, prepared.takedown, corpus, store, cache)
            removals = run.call(deduplicate, curated, removals, recipe, store, cache)
            removals = run.call(select, curated, removals, recipe, store)
            curated = run.call(add_columns, curated, removals, store)
            draft = run.call(shard, recipe, listings, curated, removals, store, cache)
            target = Target(corpus, base_version, lease, options.accept_changes)
            return run.call(publish, recipe, listings, prepared, draft, target, cache)
