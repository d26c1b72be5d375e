"""Write the shards, then the manifest that makes them a version."""

from contextlib import suppress
from typing import NamedTuple

from corpusmill.errors import DataError, StoreError
from corpusmill.history.card import put_card
from corpusmill.ingest.sources.find import find_files
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import Manifest
from corpusmill.recipe.fingerprint import Read, are_current, fingerprint, remember, unchanged
from corpusmill.recipe.model import Recipe
from corpusmill.store import Store
from corpusmill.store.commit import commit
from corpusmill.store.leases import Lease
from corpusmill.tasks import Task, log, task
from corpusmill.work.cache import BuildCache
from corpusmill.write.guards import check_changes, check_leaks, check_rows
from corpusmill.write.shards import write_part

shard = Task("shard", write_part)


@task("find: changes")
def compare(
    recipe: Recipe, listings: list[Listing], store: Store, kept: BuildCache
) -> Manifest | None:
    if same := unchanged(recipe, listings, store, kept):
        put_card(store, same)
        log.info("Nothing has changed since %s@%s.", store.url(), same.version)
    return same


class Claim(NamedTuple):
    """What a draft was built from, and so what it may follow."""

    recipe: Recipe
    listings: list[Listing]
    read: Read
    base: int
    """The newest version when the build began."""
    lease: Lease
    accept_changes: bool

    def approve(self, draft: Manifest, newest: Manifest | None) -> None:
        # Inputs that are still current cannot be older than the winner's. No clock is needed.
        if newest and newest.version != self.base and not self._is_current():
            raise DataError(
                f"Version {newest.version} was published during this build, and the inputs may "
                "have changed since this build read them. Nothing was published. Build again."
            )
        if newest and not self.accept_changes:
            check_changes(newest, draft)
        self.lease.check()

    def _is_current(self) -> bool:
        recipe, then = self.recipe.reloaded(), fingerprint(self.recipe, self.listings)
        now = fingerprint(recipe, find_files(recipe.sources, recipe.corpus))
        return bool(then) and then == now and are_current(recipe, self.read)


@task("publish")
def publish(draft: Manifest, claim: Claim, store: Store, kept: BuildCache) -> Manifest:
    check_rows(draft)
    check_leaks(draft, claim.recipe.dedup.max_leak_rate)
    tokenizer = claim.recipe.tokenizer
    if draft.tokens and tokenizer and store.size(draft.tokens.path) != draft.tokens.bytes:
        store.put(draft.tokens.path, tokenizer.data)
    manifest = commit(store, draft, lambda newest: claim.approve(draft, newest))
    with suppress(StoreError):  # the version stands, and the next build only takes longer
        put_card(store, manifest)
        remember(claim.recipe, claim.listings, claim.read, manifest, kept)
    news = "is unchanged, with" if manifest.version == claim.base else "has"
    log.info(
        "%s@%s %s %s rows.", store.url(), manifest.version, news, f"{manifest.counts.published:,}"
    )
    return manifest
