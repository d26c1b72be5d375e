"""Leases by which builds and `gc` keep out of each other's way.

A build may reuse a shard of any age, so no age makes a file safe to delete. Instead each side first
writes its lease and then looks for the other's: of two that start at once, at least one sees the
other. A build then waits, and `gc` gives way. Ages are by the store's clock alone.

A lease is an empty object, which most full disks still take. Where even that fails, no build can
start either, so `gc` goes on without its lease until it has freed the room for it.
"""

import logging
import time
from contextlib import ExitStack
from itertools import count
from typing import Literal, Self

from corpusmill.errors import StoreError, UnavailableError
from corpusmill.store import Store
from corpusmill.store.base import StoreFullError
from corpusmill.store.leases.holder import LIFE, find_rivals, holding, new_holder

log = logging.getLogger(__name__)

FOLDER = "work/leases"
RENEWAL_SECONDS = LIFE / 12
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
        self._key = f"{FOLDER}/{kind}-{new_holder()}"
        self._lapsed = False
        self._renewed = time.time()
        self.now = 0.0
        """The store's time when the lease was last looked at."""
        self.is_written = False
        """False while the store is too full for a `gc` lease. Call `check` before each deletion."""

    def __enter__(self) -> Self:
        self._write()
        with ExitStack() as stack:
            stack.enter_context(holding(self._store, self._key, self._renew, RENEWAL_SECONDS))
            if self._kind == "use" and self._store.create(self._key, b""):
                raise StoreError(
                    f"{self._store.url()} ignores put-if-absent (If-None-Match), so one version "
                    "could overwrite another. Use S3, a recent MinIO or a folder."
                )
            self._await_turn()
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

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

    def _renew(self) -> None:
        if not self.is_written:
            return
        started = time.time()
        try:
            self._store.put(self._key, b"", durable=False)
        except StoreFullError:
            self.is_written = self._kind != "gc"  # Only `gc` may go on without its lease.
        else:
            self._lapsed |= self._is_overdue()
            self._renewed = started

    def _await_turn(self) -> None:
        allowed = ("use",) if self._kind == "use" else ()
        for attempt in count(1):
            rivals, self.now = find_rivals(self._store, self._key, allowed)
            if not rivals:
                return
            if self._kind == "gc":
                raise UnavailableError(
                    f"{self._store.url()} is in use by a build or another gc ({len(rivals)} in "
                    "all), so gc gave way. Try again later."
                )
            if attempt == 1:
                log.info("Waiting for gc to finish.")
            time.sleep(min(FIRST_WAIT * attempt, LONGEST_WAIT))
