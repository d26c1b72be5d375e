"""Leases by which builds and `gc` keep out of each other's way.

A build may reuse a shard of any age, so no age makes a file safe to delete. Instead each side first
writes its lease and then looks for the other's: of two that start at once, at least one sees the
other. A build then waits, and `gc` gives way. Ages are by the store's clock alone.

A lease is an empty object, which most full disks still take. Where even that fails, no build can
start either, so `gc` goes on without its lease until it has freed the room for it.
"""

import logging
import threading
import time
from contextlib import suppress
from itertools import count
from typing import Literal, Self

from corpusmill.errors import StoreError, UnavailableError
from corpusmill.store import Store
from corpusmill.store.base import StoreFullError
from corpusmill.store.leases.holder import LIFE, has_died, new_holder

log = logging.getLogger(__name__)

FOLDER = "work/leases"
RENEWALS_IN_A_LIFE = 12
TRUSTED_SHARE = 0.75
"""The share of its life for which a holder relies on a lease. The rest is for the guarded step."""
FIRST_WAIT = 0.02
LONGEST_WAIT = 2.0
"""Seconds between a build's looks at a running `gc`."""


class Lease:
    """A context in which a build or `gc` is safe from the other.

    Any number of `use` leases may be held at once, or one `gc` lease.
    """

    def __init__(self, store: Store, kind: Literal["use", "gc"]) -> None:
        self._store = store
        self._kind = kind
        self._name = f"{kind}-{new_holder()}"
        self._key = f"{FOLDER}/{self._name}"
        self._done = threading.Event()
        self._lapsed = False
        self._renewed = time.time()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self.now = 0.0
        """The store's time when the lease was last looked at."""
        self.is_written = False
        """False while the store is too full for a `gc` lease. Call `check` before each deletion."""

    def __enter__(self) -> Self:
        self._write()
        self._renewer.start()
        try:
            if self._kind == "use" and self._store.create(self._key, b""):
                raise StoreError(
                    f"{self._store.url()} ignores put-if-absent (If-None-Match), so one version "
                    "could overwrite another. Use S3, a recent MinIO or a folder."
                )
            self._await_turn()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._renewer.join()
        with suppress(StoreError):  # It then runs out by itself.
            self._store.delete(self._key)

    def check(self) -> None:
        """Raise unless the lease still holds. Call it right before a step that relies on it."""
        if not self.is_written:
            self._write()
            self._await_turn()
        elif self._lapsed or self._is_overdue():
            raise UnavailableError(
                f"The lease on {self._store.url()} ran out: this process was stopped, or cut off "
                "from the store. No version is harmed. Run it again; finished work is kept."
            )

    def _is_overdue(self) -> bool:
        return time.time() - self._renewed > TRUSTED_SHARE * LIFE

    def _write(self) -> None:
        self._renewed = time.time()
        try:
            self._store.put(self._key, b"", durable=False)
        except StoreFullError:
            if self._kind != "gc":
                raise
        else:
            self.is_written = True

    def _keep_renewing(self) -> None:
        while not self._done.wait(LIFE / RENEWALS_IN_A_LIFE):
            if self.is_written:
                self._renew()

    def _renew(self) -> None:
        started = time.time()
        try:
            self._store.put(self._key, b"", durable=False)
        except StoreError as error:
            if isinstance(error, StoreFullError) and self._kind == "gc":
                self.is_written = False
            return
        self._lapsed |= self._is_overdue()
        self._renewed = started

    def _await_turn(self) -> None:
        for look in count(1):
            rivals = self._rivals()
            if not rivals:
                return
            if self._kind == "gc":
                raise UnavailableError(
                    f"{self._store.url()} is in use by a build or another gc ({len(rivals)} in "
                    "all), so gc gave way. Try again later."
                )
            if look == 1:
                log.info("Waiting for gc to finish.")
            time.sleep(min(FIRST_WAIT * look, LONGEST_WAIT))

    def _rivals(self) -> list[str]:
        """The leases that exclude this one. Void ones are deleted."""
        renewals = {entry.name: entry.modified for entry in self._store.walk(FOLDER)}
        self.now = renewals.pop(self._name, time.time())
        rivals = []
        for name, renewed in renewals.items():
            is_draft = name.startswith(".")
            if is_draft or (self._kind == "use" and name.startswith("use")):
                continue
            if self.now - renewed < LIFE and not has_died(name):
                rivals.append(name)
            else:
                self._store.delete(f"{FOLDER}/{name}")
        return rivals
