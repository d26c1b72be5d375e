"""Decide which versions of a corpus expire, and make them absent."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from corpusmill.errors import UsageError
from corpusmill.history.sweeper import Sweeper
from corpusmill.store import Store
from corpusmill.store.base import ObjectVersion
from corpusmill.store.leases.readers import find_readers
from corpusmill.store.tags import all_tags, tag_key
from corpusmill.store.versions import all_versions, manifest_key, read_manifest


@dataclass(frozen=True)
class Retention:
    """Which versions to keep. A version stays if either limit keeps it, or if neither is given."""

    keep: int | None
    keep_days: float | None

    def __post_init__(self) -> None:
        has_bad_count = self.keep is not None and self.keep < 1
        has_bad_age = self.keep_days is not None and not self.keep_days >= 0
        if has_bad_count or has_bad_age:
            raise UsageError("--keep should be 1 or more, and --keep-days 0 or more.")

    def keeps(self, newer_versions: int, age: timedelta) -> bool:
        """Whether a version stays that has this many after it. The newest always does."""
        if self.keep is None and self.keep_days is None:
            return True
        is_young = self.keep_days is not None and age / timedelta(days=1) < self.keep_days
        return is_young or newer_versions < (self.keep or 1)


class Version(NamedTuple):
    """What `gc` has to know of one version."""

    number: int
    work: str | None
    """Its work folder, if that is not the corpus's `work/`."""
    past_retention: bool
    holds_taken_down: bool

    @property
    def is_due(self) -> bool:
        """Whether it expires, unless a tag or a reader keeps it."""
        return self.past_retention or self.holds_taken_down


def survey(
    store: Store, retention: Retention, purge: bool, now: float
) -> tuple[list[Version], set[str]]:
    """Read every manifest, and with `purge` search the older versions for taken-down rows.

    Returns the versions from the oldest, and the files of those that are not due.
    """
    numbers = all_versions(store)
    taken_down = None
    if purge and numbers:
        from corpusmill.history.purge import TakenDown  # It brings Numba.

        taken_down = TakenDown(store, read_manifest(store, numbers[-1]))
    versions = []
    needed: set[str] = set()
    for position, number in enumerate(numbers, 1):
        manifest = read_manifest(store, number)
        newer_versions = len(numbers) - position
        age = timedelta(seconds=now - manifest.created.timestamp())
        version = Version(
            number=number,
            work=manifest.work,
            past_retention=not retention.keeps(newer_versions, age),
            holds_taken_down=bool(taken_down and newer_versions and taken_down.is_in(manifest)),
        )
        versions.append(version)
        if not version.is_due:
            needed.update(file.path for file in manifest.files())
    return versions, needed


def expire(sweeper: Sweeper, store: Store, versions: list[Version], now: float) -> None:
    """Delete the manifests of the versions that are due, unless a tag or a reader keeps them."""
    found = sweeper.found
    tags = all_tags(store)
    objects: dict[str, list[ObjectVersion]] = defaultdict(list)
    for each in [*sweeper.listing(store, "manifests"), *sweeper.listing(store, "tags")]:
        objects[each.key].append(each)
    reading = find_readers(store, now).running

    for version in versions:
        if not version.is_due:
            continue
        number = version.number
        names = [name for name, tagged in tags.items() if tagged == number]
        overruled = []
        if version.holds_taken_down:
            overruled = [name for name in names if _is_training_pin(name, number)]
        keeping = [name for name in names if name not in overruled]

        is_gone = False
        if not keeping and number not in reading:
            manifest = objects[manifest_key(number)]
            is_gone, reading = _delete_manifest(sweeper, store, number, manifest, now)

        if is_gone:
            pins = [each for name in overruled for each in objects[tag_key(name)]]
            sweeper.delete(store, pins, found.files)
            found.expired.append(number)
        elif number in reading:
            found.reading[number] = reading[number]

        if version.holds_taken_down and is_gone:
            found.purged.append(number)
        elif version.holds_taken_down:
            found.holding[number] = keeping
        elif keeping:
            found.spared[number] = keeping


def _is_training_pin(tag: str, version: int) -> bool:
    """Whether `train` set the tag. It once tagged every job's version, and never removed one."""
    return bool(re.fullmatch(rf"train-[0-9a-f]{{8}}-{version}", tag))


def _delete_manifest(
    sweeper: Sweeper, store: Store, number: int, objects: list[ObjectVersion], now: float
) -> tuple[bool, dict[int, int]]:
    """Returns whether the version is gone, and how many processes now read each version."""
    found = sweeper.found
    key = manifest_key(number)
    content = store.get(key) if found.applied else None
    sweeper.delete(store, objects, found.files)
    reading = find_readers(store, now).running
    if content and number in reading:
        # The reader came after the last look, and may have seen the manifest.
        store.put(key, content)
        found.files.pop(store.url(key), None)
        return False, reading
    return store.url(key) not in found.undeleted, reading
