"""Delete what no version needs: orphans, stale work, and versions that a retention expires."""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from corpusmill import shared_work
from corpusmill.errors import NotFoundError, UsageError
from corpusmill.kept import FOLDER, LATEST, Kept
from corpusmill.lease import Lease
from corpusmill.lease.readers import find_readers
from corpusmill.manifest import Manifest, all_versions, card_key, manifest_key, read_manifest
from corpusmill.store import Store, open_store
from corpusmill.tags import all_tags

DAY = 24 * 3600
_DRAFT = r"\.[0-9a-f]{32}\.tmp"
_OURS = {"data": rf"[0-9a-f]{{64}}\.(parquet|json)|{_DRAFT}"} | dict.fromkeys(
    ("manifests", "cards", "tags"), _DRAFT
)
"""A file with any other name is not ours to delete."""


@dataclass
class Collection:
    corpus: str
    applied: bool
    expired: list[int] = field(default_factory=list)
    spared: dict[int, list[str]] = field(default_factory=dict)
    """Versions past the retention that tags keep."""
    purged: list[int] = field(default_factory=list)
    """The expired versions that held rows which are taken down."""
    holding: dict[int, list[str]] = field(default_factory=dict)
    """Versions that hold such rows, but that tags keep."""
    reading: dict[int, int] = field(default_factory=dict)
    """Versions that stay because they are being read, with the number of processes that do."""
    files: dict[str, int] = field(default_factory=dict)
    work: dict[str, int] = field(default_factory=dict)
    """These two have the size of each object, by its URL."""


def open_corpus_store(location: str) -> Store:
    """A corpus may have only the leavings of builds that never published."""
    store = open_store(location)
    if not all_versions(store) and not any(store.walk(f"work/{FOLDER}")):
        raise NotFoundError(
            f"There is no corpus at {store.url()}. Name it as STORE/NAME, with no version."
        )
    return store


def check_retention(keep: int | None, keep_days: float | None) -> None:
    if (keep is not None and keep < 1) or (keep_days is not None and not keep_days >= 0):
        raise UsageError("--keep should be 1 or more, and --keep-days 0 or more.")


def collect(
    store: Store, keep: int | None, keep_days: float | None, apply: bool, purge: bool = False
) -> Collection:
    """A version expires only if some retention is given, and none of those given keeps it.

    With `purge`, so does any that holds a row which the newest has taken down.
    """
    check_retention(keep, keep_days)
    if not apply:
        return _collect(store, keep, keep_days, purge, None)
    with Lease(store, "gc") as lease:
        return _collect(store, keep, keep_days, purge, lease)


def _collect(
    store: Store, keep: int | None, keep_days: float | None, purge: bool, lease: Lease | None
) -> Collection:
    found, now = Collection(store.url(), bool(lease)), lease.now if lease else time.time()
    versions, tags, needed = all_versions(store), all_tags(store), set()
    recent = set(versions[-(keep or 1) :] if keep or keep_days is not None else versions)
    newest: Manifest | None = None
    takedown = None
    if purge and versions:
        from corpusmill.history.purge import TakenDown  # it brings Numba

        takedown = TakenDown(store, read_manifest(store, versions[-1]))
    readers = find_readers(store, now)
    # Everything is read before anything is deleted, so a damaged manifest or tag stops it all.
    for version in versions:
        newest = read_manifest(store, version)
        young = keep_days is not None and now - newest.created.timestamp() < keep_days * DAY
        holds = bool(takedown and version != versions[-1] and takedown.is_in(newest))
        if holds or (version not in recent and not young):
            if names := [name for name, tagged in tags.items() if tagged == version]:
                (found.holding if holds else found.spared)[version] = names
            elif version in readers.running:
                found.reading[version] = readers.running[version]
            else:
                found.expired.append(version)
                found.purged += [version] * holds
                continue
        needed |= {file.path for file in newest.files()}

    def sweep(place: Store, folder: str, doomed: Callable[[str, float], bool]) -> dict[str, int]:
        sizes = {}
        for entry in list(place.walk(folder)):
            if doomed(key := f"{folder}/{entry.name}", entry.modified):
                sizes[place.url(key)] = entry.size
                if lease:
                    lease.check()
                    place.delete(key)
        return sizes

    def is_orphan(key: str, modified: float) -> bool:
        folder, _, name = key.partition("/")
        return key in expired or (key not in needed and bool(re.fullmatch(_OURS[folder], name)))

    # Manifests first, so that a version is absent before it stops being whole.
    expired = {*map(manifest_key, found.expired), *map(card_key, found.expired)}
    for folder in ("manifests", "cards", "data", "tags"):
        found.files |= sweep(store, folder, is_orphan)
    found.work = sweep(store, "work/readers", lambda key, _: key in readers.void)
    work = open_store(newest.work if newest and newest.work else store.url("work"))
    latest = Kept(work).get(LATEST)
    used = {LATEST, *(json.loads(latest[1]) if latest else ())}
    found.work |= sweep(work, FOLDER, lambda key, _: key not in used)
    found.work |= sweep(work, shared_work.FOLDER, lambda *_: True)
    found.work |= sweep(store, "work/jobs", lambda _, modified: now - modified > DAY)
    return found


def describe_collection(found: Collection) -> Iterator[str]:
    expire, delete = ("Expired", "Deleted") if found.applied else ("Would expire", "Would delete")
    yield f"{expire} versions: {', '.join(map(str, found.expired)) or 'none'}."
    for version, names in found.spared.items():
        yield f"Version {version} stays, as it is tagged {', '.join(names)}."
    for version, processes in found.reading.items():
        yield f"Version {version} stays, as it is being read (processes: {processes:,})."
    if found.purged:
        yield f"Of those, these hold rows that are taken down: {', '.join(map(str, found.purged))}."
    for version, names in found.holding.items():
        yield (
            f"Version {version} still holds rows that are taken down, as it is tagged "
            f"{', '.join(names)}. Move or delete the tag, and purge again."
        )
    for what, sizes in (("files that no version needs", found.files), ("stale work", found.work)):
        yield f"{delete} {what}: {len(sizes):,}, {sum(sizes.values()) / 1e6:,.1f} MB."
    if not found.applied:
        yield "This was a dry run. Add --apply to delete."
