"""Delete for `gc`: under its lease, in batches, and with a true account of what was freed."""

from collections import defaultdict
from collections.abc import Iterable

from corpusmill.errors import UnavailableError
from corpusmill.history.collection import Collection
from corpusmill.store import Store
from corpusmill.store.base import HiddenVersionsError, ObjectVersion
from corpusmill.store.leases import Lease
from corpusmill.store.tags import all_tags
from corpusmill.store.versions import newest_version

KEYS_AT_ONCE = 1000
"""Keys that are deleted between two checks of the lease."""


class Sweeper:
    """Lists and deletes objects in any store, and records the outcome in a `Collection`.

    Without a lease it is a dry run, which records the same and deletes nothing. Make it before
    reading the manifests and tags that decide what is deleted.
    """

    def __init__(self, corpus: Store, lease: Lease | None, found: Collection) -> None:
        self.found = found
        self._corpus = corpus
        self._lease = lease
        self._newest = newest_version(corpus)
        self._tags = all_tags(corpus)

    def listing(self, store: Store, folder: str) -> list[ObjectVersion]:
        """All that a folder holds, with old object versions where the bucket shows them."""
        try:
            return list(store.walk_versions(folder))
        except HiddenVersionsError as error:
            self.found.retained[store.url()] = str(error)
            return list(store.live_versions(folder))

    def delete(
        self,
        store: Store,
        versions: Iterable[ObjectVersion],
        freed: dict[str, int],
        *,
        bookkeeping: bool = False,
    ) -> None:
        """Delete object versions for good, and add their sizes to `freed`, by URL.

        `bookkeeping` objects are tiny and hold no text, so an old version that stays is no fault.
        """
        by_key = defaultdict(list)
        for version in versions:
            by_key[version.key].append(version)
        waiting = list(by_key.values())
        while waiting:
            count = self._check_lease()
            batch = [version for of_key in waiting[:count] for version in of_key]
            del waiting[:count]
            refusals = store.erase(batch) if self._lease else {}
            for version in batch:
                url = store.url(version.key)
                refusal = refusals.get(version)
                if refusal is None:
                    if version.size or version.live:
                        freed[url] = freed.get(url, 0) + version.size
                elif refusal.readable:
                    self.found.undeleted[url] = refusal.reason
                elif version.size and not bookkeeping:
                    self.found.retained[url] = f"the bucket keeps an old version: {refusal.reason}"

    def _check_lease(self) -> int:
        """Raise unless it is safe to delete. Returns for how many keys that holds."""
        if not self._lease:
            return KEYS_AT_ONCE
        was_written = self._lease.is_written
        self._lease.check()
        # While the disk was too full for the lease, somebody else may have made room and built.
        if not was_written and self._has_changed():
            raise UnavailableError(
                f"{self._corpus.url()} got a new version or tag while gc ran, so gc gave way. "
                "Run it again."
            )
        return KEYS_AT_ONCE if self._lease.is_written else 1

    def _has_changed(self) -> bool:
        has_new_tags = bool(all_tags(self._corpus).items() - self._tags.items())
        return has_new_tags or newest_version(self._corpus) != self._newest
