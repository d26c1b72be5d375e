"""Leases by which running readers keep `gc` from expiring the version that they read.

For each version that it reads, a process writes one empty object, `work/readers/VERSION.HOLDER`,
and deletes it when it is done. All readers of a version share `work/readers/VERSION.heartbeat`, and
a process rewrites that only if no other has. So a thousand ranks renew with as few writes as one.

A reader writes its lease and then looks for the manifest. `gc` deletes the manifest, then looks for
leases once more, and puts the manifest back if it finds one. So a reader that saw the manifest is
spared, and it never has to wait for `gc`.
"""

import logging
import os
import threading
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple, Self
from weakref import WeakValueDictionary, finalize

from corpusmill.errors import NotFoundError, StoreError, UnavailableError
from corpusmill.store import Store
from corpusmill.store.base import Stored
from corpusmill.store.leases.holder import LIFE, has_died, new_holder
from corpusmill.store.versions import manifest_key

log = logging.getLogger(__name__)

FOLDER = "work/readers"
HEARTBEAT = "heartbeat"
RENEWAL_SECONDS = LIFE / 4
"""A process skips a renewal after another's, so the heartbeat may be twice this old."""
LONGEST_WAIT = 2.0
"""Seconds for which a caller waits for a store that is slow to write or delete a lease."""


class ReadLease:
    """Protects one version from `gc`, from `start` until it is closed or dropped.

    The store is written on a background thread. Where it cannot be written, the lease does nothing.
    All leases of a process on one version share that thread and one object in the store.

    A copy that reaches another process, by fork or by pickle, is not started there. Starting it
    gives that process a lease of its own, and closing it never ends the original.
    """

    def __init__(self, store: Store, version: int) -> None:
        self._store = store
        self._version = version
        self._claim: _Claim | None = None

    def __reduce__(self) -> tuple[type["ReadLease"], tuple[Store, int]]:
        return ReadLease, (self._store, self._version)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> Self:
        """Begin to protect the version, and return at once. Starting twice is as starting once."""
        key = self._store.url(), self._version
        self._claim = _claims.get(key) or _claims.setdefault(
            key, _Claim(self._store, self._version)
        )
        return self

    def confirm(self) -> None:
        """Wait until the lease is written or refused. Call it before handing out the first batch.

        It waits no longer than `LONGEST_WAIT` from the start, and later calls cost nothing.

        Raises:
            NotFoundError: `gc` expired the version before the lease was written.
        """
        renewer = self._claim.renewer if self._claim else None
        if not renewer or renewer.process != os.getpid():
            return
        renewer.await_first_write()
        if renewer.expired:
            raise NotFoundError(
                f"{self._store.url()} no longer has version {self._version}: gc has expired it. "
                "Open the corpus again. To keep a version while no job reads it, tag it."
            )

    def close(self) -> None:
        """Stop protecting the version. It is safe to call twice, and from a finalizer."""
        self._claim = None


class _Renewer(threading.Thread):
    """Writes, renews and at last deletes this process's lease on one version."""

    def __init__(self, store: Store, version: int) -> None:
        super().__init__(name="corpusmill-lease", daemon=True)
        self.store = store
        self.version = version
        self.process = os.getpid()
        self.expired = False
        self._key = f"{FOLDER}/{version}.{new_holder()}"
        self._last_beat = b""
        self._deadline = time.monotonic() + LONGEST_WAIT
        self._tried = threading.Event()
        self._closing = threading.Event()

    def await_first_write(self) -> None:
        """Return once the store has taken or refused the lease, or has been too slow to."""
        self._tried.wait(max(0, self._deadline - time.monotonic()))

    def stop(self) -> None:
        """Delete the lease. If the store is too slow for that, the lease runs out by itself."""
        if self.process != os.getpid():
            return  # A fork has left the thread, and so the lease, with the parent.
        self._closing.set()
        if self is not threading.current_thread():
            self.join(LONGEST_WAIT)

    def run(self) -> None:
        """Write the lease, renew it until `stop`, and delete it."""
        try:
            self.store.put(self._key, b"", durable=False)
            self.expired = not self._version_exists()
        except UnavailableError:
            pass  # The first renewal tries again.
        except StoreError as error:
            log.debug("Version %s is not protected from gc. %s", self.version, error)
            return
        finally:
            self._tried.set()
        while not self._closing.wait(RENEWAL_SECONDS):
            with suppress(StoreError):
                self._renew()
        with suppress(StoreError):
            self.store.delete(self._key)

    def _renew(self) -> None:
        if self.store.size(self._key) is None:
            # It ran out while this process was suspended, or somebody has deleted `work/`.
            if not self._version_exists():
                return
            self.store.put(self._key, b"", durable=False)
        heartbeat = f"{FOLDER}/{self.version}.{HEARTBEAT}"
        try:
            beat = self.store.get(heartbeat)
        except NotFoundError:
            beat = self._last_beat
        if beat == self._last_beat:
            beat = new_holder().encode()
            self.store.put(heartbeat, beat, durable=False)
        self._last_beat = beat

    def _version_exists(self) -> bool:
        return self.store.size(manifest_key(self.version)) is not None


class _Claim:
    """What a process's open leases on one version share. The stored lease lasts as long as it.

    Only they refer to it, so the last to close, or else the end of the process, stops the renewer.
    """

    def __init__(self, store: Store, version: int) -> None:
        self.renewer = _Renewer(store, version)
        self.renewer.start()
        finalize(self, self.renewer.stop)


_claims: WeakValueDictionary[tuple[str, int], _Claim] = WeakValueDictionary()
"""By the store's URL and the version."""


def _await_first_writes() -> None:
    """Let first writes end before a fork, or the child may inherit a held lock of OpenSSL's."""
    for reference in _claims.valuerefs():
        if claim := reference():
            claim.renewer.await_first_write()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_await_first_writes, after_in_child=_claims.clear)


class Readers(NamedTuple):
    """What the readers' leases in a store say."""

    running: dict[int, int]
    """How many processes read each version."""
    void: list[str]
    """The keys that readers have left behind, and that protect nothing."""


def find_readers(store: Store, now: float) -> Readers:
    """Find the running readers of a corpus with one listing. `now` is by the store's clock."""
    by_version: dict[int, list[Stored]] = defaultdict(list)
    for entry in store.walk(FOLDER):
        number = entry.name.partition(".")[0]
        if number.isdecimal():
            by_version[int(number)].append(entry)

    readers = Readers({}, [])
    for version, entries in by_version.items():
        void = [entry for entry in entries if has_died(entry.name)]
        others = set(entries).difference(void)
        processes = sum(not entry.name.endswith(HEARTBEAT) for entry in others)
        if processes and now - max(entry.modified for entry in others) < LIFE:
            readers.running[version] = processes
        else:
            void = entries
        readers.void.extend(f"{FOLDER}/{entry.name}" for entry in void)
    return readers
