"""Delete what no version needs: expired versions, orphaned files and stale work."""

import re
import time
from contextlib import nullcontext

from corpusmill.errors import NotFoundError
from corpusmill.history.collection import Collection
from corpusmill.history.downloads import purge_downloads
from corpusmill.history.expiry import Retention, Version, expire, survey
from corpusmill.history.stale_work import clear_leases, clear_work, note_work_locations
from corpusmill.history.sweeper import Sweeper
from corpusmill.store import Store, open_store
from corpusmill.store.leases import Lease
from corpusmill.store.versions import all_versions, card_key, manifest_key, read_manifest
from corpusmill.work import cache as kept

_DRAFT = r"\.[0-9a-f]{32}\.tmp"
_OUR_NAMES = {
    "manifests": rf"[0-9]{{6,}}\.json|{_DRAFT}",
    "cards": rf"[0-9]{{6,}}\.md|{_DRAFT}",
    "data": rf"[0-9a-f]{{64}}\.(parquet|json)|{_DRAFT}",
    "tags": _DRAFT,
}
"""For each folder of a corpus, the names that `gc` may delete. Any other file is not ours."""


def open_corpus_store(location: str) -> Store:
    """The store of a corpus, which may have only what builds left that never published."""
    store = open_store(location)
    if not all_versions(store) and not any(store.walk(f"work/{kept.FOLDER}")):
        raise NotFoundError(
            f"There is no corpus at {store.url()}. Name it as STORE/NAME, with no version."
        )
    return store


def check_retention(keep: int | None, keep_days: float | None) -> None:
    """Raise `UsageError` unless these are valid limits."""
    Retention(keep, keep_days)


def collect(
    store: Store, keep: int | None, keep_days: float | None, apply: bool, purge: bool = False
) -> Collection:
    """Expire versions, and delete all that the others do not need.

    An object that cannot be deleted does not stop it. Report the result, and then pass it to
    `raise_if_incomplete`.

    Args:
        store: The corpus's store.
        keep: How many of the newest versions stay.
        keep_days: For how long a version stays. With neither limit, every version does.
        apply: Whether to delete. Otherwise it is a dry run.
        purge: Also expire the versions that hold a row which the newest has taken down.
    """
    retention = Retention(keep, keep_days)
    found = Collection(store.url(), applied=apply, purge=purge)
    with Lease(store, "gc") if apply else nullcontext() as lease:
        now = lease.now if lease else time.time()
        sweeper = Sweeper(store, lease, found)
        # Everything is read before anything is deleted, so a damaged manifest or tag stops it all.
        versions, needed = survey(store, retention, purge, now)
        work_locations = {version.work for version in versions if version.work}
        newest_work = versions[-1].work if versions else None

        if purge:
            purge_downloads(store, found)
        # Manifests go first, so that a version is absent before it stops being whole.
        expire(sweeper, store, versions, now)
        if apply:
            staying = {each.work for each in versions if each.number not in found.expired}
            note_work_locations(store, work_locations - staying)
        _clear_orphans(sweeper, store, versions, needed)
        clear_work(sweeper, store, work_locations, newest_work, now)
        clear_leases(sweeper, store, now)
    return found


def _clear_orphans(
    sweeper: Sweeper, store: Store, versions: list[Version], files: set[str]
) -> None:
    """Delete the files that no remaining version needs, with all their object versions.

    `files` are those of the versions that were not due. Old object versions of a file that is
    needed stay, since they are the way to restore it.
    """
    expired = set(sweeper.found.expired)
    needed = set(files)
    for version in versions:
        # Not even an expired version's manifest is an orphan: `expire` has dealt with it.
        needed.add(manifest_key(version.number))
        if version.number in expired:
            continue
        needed.add(card_key(version.number))
        if version.is_due:
            needed.update(file.path for file in read_manifest(store, version.number).files())
    for folder, names in _OUR_NAMES.items():
        is_ours = re.compile(rf"{folder}/({names})").fullmatch
        listing = sweeper.listing(store, folder)
        orphans = [each for each in listing if each.key not in needed and is_ours(each.key)]
        sweeper.delete(store, orphans, sweeper.found.files)
