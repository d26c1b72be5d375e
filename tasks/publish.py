"""Commit the manifest, which makes the shards a version."""

from contextlib import suppress
from typing import NamedTuple

from corpusmill.errors import DataError, StoreError
from corpusmill.history.card import put_card
from corpusmill.ingest.sources.find import find_files
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import Manifest
from corpusmill.recipe.model import Recipe
from corpusmill.recipe.unchanged import are_current, inputs_digest, remember_build
from corpusmill.store import Store
from corpusmill.store.commit import commit
from corpusmill.store.leases import Lease
from corpusmill.tasks import Executor, log, stage
from corpusmill.tasks.prepare import Prepared
from corpusmill.tasks.shard import Draft
from corpusmill.work.cache import BuildCache
from corpusmill.write.guards import check_changes, check_leaks, check_rows


class Target(NamedTuple):
    """The corpus that a build publishes to."""

    corpus: Store
    base_version: int
    """Its newest version when the build began."""
    lease: Lease
    accept_changes: bool


@stage()
def publish(
    run: Executor,
    recipe: Recipe,
    listings: list[Listing],
    prepared: Prepared,
    draft: Draft,
    target: Target,
    cache: BuildCache,
) -> Manifest:
    """Publish a draft if it passes the guards. Returns the newest version if that is the same."""
    corpus = target.corpus
    check_rows(draft.manifest)
    check_leaks(draft.manifest, recipe.dedup.max_leak_rate)
    tokens = draft.manifest.tokens
    if tokens and recipe.tokenizer and corpus.size(tokens.path) != tokens.bytes:
        corpus.put(tokens.path, recipe.tokenizer.data)
    inputs = inputs_digest(recipe, listings)

    def approve(newest: Manifest | None) -> None:
        # Inputs that are still current cannot be older than the winner's. No clock is needed.
        is_overtaken = newest and newest.version != target.base_version
        if newest and is_overtaken and not _is_current(recipe, inputs, draft):
            raise DataError(
                f"Version {newest.version} was published during this build, and the inputs may "
                "have changed since this build read them. Nothing was published. Build again."
            )
        if newest and not target.accept_changes:
            check_changes(newest, draft.manifest)
        target.lease.check()

    manifest = commit(corpus, draft.manifest, approve)
    with suppress(StoreError):  # the version stands, and the next build only takes longer
        put_card(corpus, manifest)
        cache_keys = prepared.cache_keys | draft.cache_keys
        remember_build(inputs, manifest, cache_keys, draft.dependencies, cache)
    verb = "is unchanged, with" if manifest.version == target.base_version else "has"
    rows = f"{manifest.counts.published:,}"
    log.info("%s@%s %s %s rows.", corpus.url(), manifest.version, verb, rows)
    return manifest


def _is_current(recipe: Recipe, inputs: str | None, draft: Draft) -> bool:
    """Whether the recipe, its sources and what its steps read are still as the build saw them."""
    recipe = recipe.reloaded()
    listings = find_files(recipe.sources, recipe.corpus)
    is_same = bool(inputs) and inputs == inputs_digest(recipe, listings)
    return is_same and are_current(draft.dependencies)
