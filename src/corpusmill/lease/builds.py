"""Leases, by which builds and `gc` keep out of each other's way.

A build may reuse a shard of any age, so no age makes a file safe to delete. Instead each side first
writes its lease and then looks for the other's: of two that start at once, at least one sees the
other. A build then waits, and `gc` gives way. Ages are by the store's clock alone.
"""

import logging
import os
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from corpusmill.errors import NotFoundError, StoreError, UnavailableError
from corpusmill.store import Store

log = logging.getLogger(__name__)

FOLDER = "work/leases"
LIFE = 120.0
"""Seconds that a lease lasts unless it is renewed."""


def _machine() -> str:
    """What two processes share if their ids mean the same. Empty where that is not known."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    return ""


class Lease:
    """Any number of `use` leases may be held at once, or one `gc` lease."""

    def __init__(self, store: Store, kind: Literal["use", "gc"]) -> None:
        self._store, self._kind = store, kind
        self._name = f"{kind}-{uuid.uuid4().hex}"
        self._key, self._holder = f"{FOLDER}/{self._name}", f"{_machine()} {os.getpid()}".encode()
        self._done, self._lapsed, self._renewed = threading.Event(), False, time.time()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self.now = 0.0
        """The store's time when the lease was last looked at."""

    def __enter__(self) -> Self:
        self._store.create(self._key, self._holder)
        self._renewer.start()
        try:
            if self._store.create(self._key, self._holder):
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
        with suppress(StoreError):  # it then runs out by itself
            self._store.delete(self._key)

    def check(self) -> None:
        """Call it right before a step that is safe only under the lease."""
        if self._lapsed or time.time() - self._renewed > 0.75 * LIFE:
            raise UnavailableError(
                f"The lease on {self._store.url()} ran out: this process was stopped, or cut off "
                "from the store. No version is harmed. Run it again; finished work is kept."
            )

    def _keep_renewing(self) -> None:
        while not self._done.wait(LIFE / 12):
            with suppress(StoreError):
                before = time.time()
                self._store.put(self._key, self._holder, durable=False)
                self._lapsed |= time.time() - self._renewed > 0.75 * LIFE
                self._renewed = before

    def _await_turn(self) -> None:
        waits = 0
        while rivals := self._rivals():
            if self._kind == "gc":
                raise UnavailableError(
                    f"{self._store.url()} is in use by a build or another gc ({len(rivals)} in "
                    "all), so nothing was deleted. Try again later."
                )
            if not waits:
                log.info("Waiting for gc to finish.")
            waits += 1
            time.sleep(min(0.02 * waits, 2))

    def _rivals(self) -> list[str]:
        times = {entry.name: entry.modified for entry in self._store.walk(FOLDER)}
        self.now = times.pop(self._name, time.time())
        rivals = []
        for name, modified in times.items():
            if name.startswith(".") or (self._kind == "use" and name.startswith("use")):
                continue
            if self.now - modified < LIFE and not self._has_died(name):
                rivals.append(name)
            else:
                self._store.delete(f"{FOLDER}/{name}")
        return rivals

    def _has_died(self, name: str) -> bool:
        try:
            machine, _, process = self._store.get(f"{FOLDER}/{name}").decode().partition(" ")
            if machine and machine == _machine():
                os.kill(int(process), 0)
        except (NotFoundError, ProcessLookupError):
            return True
        except PermissionError:
            pass
        return False
