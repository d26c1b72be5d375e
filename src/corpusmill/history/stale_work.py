"""Clear what builds and readers have left beside a corpus's versions.

A corpus's lease covers only the work folders that are its own. A manifest may also name one that
is not: older releases gave all stores with the same `work =` one folder, and the manifests of a
copied or moved corpus name the original's. Another store's build may be running there, so age has
to stand in for the lease.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from corpusmill.errors import StoreError
from corpusmill.history.sweeper import Sweeper
from corpusmill.store import Store, open_store
from corpusmill.store.base import MissingBucketError, ObjectVersion, StoreFullError
from corpusmill.store.leases import builds, readers, turns
from corpusmill.store.locations import canonical, own_location, shared_location
from corpusmill.work import cache as kept
from corpusmill.work import shared as shared_work

DAY = 24 * 3600
JOBS = "work/jobs"
"""Where a job's ranks agree on a version."""
LOCATIONS = "work/locations"
"""Notes of the work folders that manifests have named, which outlive those manifests."""


def note_work_locations(corpus: Store, locations: Iterable[str]) -> None:
    """Note work folders in the corpus, so that `gc` finds them once no manifest names them."""
    for location in locations:
        key = _note_key(location)
        if corpus.size(key) is None:
            with suppress(StoreFullError):
                corpus.put(key, location.encode())


def clear_leases(sweeper: Sweeper, corpus: Store, now: float) -> None:
    """Delete void leases, and old notes by which ranks agreed. They hold no text."""
    void = set(readers.find_readers(corpus, now).void)
    stale = []
    for folder in (builds.FOLDER, readers.FOLDER, turns.FOLDER, JOBS):
        for version in sweeper.listing(corpus, folder):
            is_old = now - version.modified > DAY
            if not version.live or version.key in void or (folder == JOBS and is_old):
                stale.append(version)
    sweeper.delete(corpus, stale, sweeper.found.work, bookkeeping=True)


def clear_work(
    sweeper: Sweeper, corpus: Store, named: set[str], newest: str | None, now: float
) -> None:
    """Delete stale work from every work folder that the corpus has used.

    Args:
        sweeper: Does the deleting.
        corpus: The corpus's store.
        named: The work folders that its manifests name.
        newest: The one that its newest manifest names.
        now: The store's time.
    """
    noted = {corpus.get(f"{LOCATIONS}/{name}").decode() for name in corpus.names(LOCATIONS)}
    known = {canonical(location) for location in named | noted}
    # A build whose result is unchanged makes no manifest, so none may name its own folder yet.
    own = {own_location(shared_location(location), corpus.url()) for location in known}
    own.add(canonical(corpus.url("work")))

    folders = []
    for location in sorted(own | known):
        try:
            folders.append(_WorkFolder(sweeper, location))
        except MissingBucketError:
            continue
        except StoreError as error:
            remains = sweeper.found.undeleted if location in own else sweeper.found.retained
            remains[location] = str(error)

    published_from = canonical(newest or corpus.url("work"))
    candidates = [folder for folder in folders if folder.location in {published_from, *own}]
    in_use = max(candidates, key=lambda folder: folder.last_build, default=None)
    for folder in folders:
        if folder.location in own:
            folder.clear_own(is_in_use=folder is in_use)
        else:
            folder.clear_shared(is_in_use=folder is in_use, now=now)

    emptied = {each.location for each in folders if each.location not in own and each.is_empty()}
    forgotten = {_note_key(location) for location in noted if canonical(location) in emptied}
    notes = sweeper.listing(corpus, LOCATIONS)
    stale = [note for note in notes if note.key in forgotten]
    sweeper.delete(corpus, stale, sweeper.found.work, bookkeeping=True)


def _note_key(location: str) -> str:
    return f"{LOCATIONS}/{hashlib.sha256(location.encode()).hexdigest()}"


class _WorkFolder:
    """One folder of results that builds reuse, and of clusters' scratch."""

    def __init__(self, sweeper: Sweeper, location: str) -> None:
        self.location = location
        self._sweeper = sweeper
        self._store = open_store(location)
        self._results = sweeper.listing(self._store, kept.FOLDER)
        self._scratch = sweeper.listing(self._store, shared_work.FOLDER)
        self._used: set[str] = set()
        self.last_build = 0.0
        """When a build last finished here."""
        if latest := kept.BuildCache(self._store).get(kept.LATEST):
            _, used_keys, *_ = latest
            self._used = {kept.LATEST, *json.loads(used_keys)}
            written = [each.modified for each in self._results if each.key == kept.LATEST]
            self.last_build = max(written, default=0.0)

    def clear_own(self, is_in_use: bool) -> None:
        """Under the lease no build is running, so only the last one's results are of any use."""
        used = self._used if is_in_use else set()
        self._delete(self._results_except(used) + self._scratch)

    def clear_shared(self, is_in_use: bool, now: float) -> None:
        """Spare what another store's builds may be using.

        A purge cannot tell whose a result is, and spares none: losing one costs only time. The
        exception is the last build's results, if this corpus has built nowhere else since.
        """
        if self._sweeper.found.purge:
            used = self._used if is_in_use else set()
        else:
            running_since = max(self.last_build, now - DAY)
            recent = {each.key for each in self._results if each.modified > running_since}
            used = self._used | recent
        self._delete(self._results_except(used))

        by_build = defaultdict(list)
        for version in self._scratch:
            build = "/".join(version.key.split("/")[:2])
            by_build[build].append(version)
        for build, versions in by_build.items():
            if not any(each.live and now - each.modified < DAY for each in versions):
                self._delete(versions)
            elif self._sweeper.found.purge:
                self._sweeper.found.retained[self._store.url(build)] = (
                    "it may be the scratch of another store's running build. It is cleared a day "
                    "after its last write; if no such build is running, delete it yourself"
                )

    def is_empty(self) -> bool:
        """Whether nothing is left here, not even an old object version."""
        folders = (kept.FOLDER, shared_work.FOLDER)
        is_hidden = self._store.url() in self._sweeper.found.retained
        return not is_hidden and not any(self._sweeper.listing(self._store, f) for f in folders)

    def _results_except(self, used: set[str]) -> list[ObjectVersion]:
        return [each for each in self._results if not each.live or each.key not in used]

    def _delete(self, versions: Iterable[ObjectVersion]) -> None:
        self._sweeper.delete(self._store, versions, self._sweeper.found.work)
