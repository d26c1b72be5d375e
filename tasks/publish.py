"""Write the shards, then the manifest that makes them a version."""

from corpusmill.manifest import Manifest
from corpusmill.publish import check_leaks, commit
from corpusmill.recipe import Recipe
from corpusmill.shard import write_part
from corpusmill.store import Store
from corpusmill.tasks import Task, log, task

shard = Task("shard", write_part)


@task("publish")
def publish(draft: Manifest, recipe: Recipe, store: Store) -> Manifest:
    check_leaks(draft, recipe.dedup.max_leak_rate)
    manifest = commit(store, draft)
    log.info("%s@%s has %s rows.", store.url(), manifest.version, f"{manifest.counts.published:,}")
    return manifest
