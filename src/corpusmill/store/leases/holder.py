"""What all leases share: naming their holder, renewing them, and finding their rivals."""

import hashlib
import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from corpusmill.errors import StoreError
from corpusmill.store import Store

LIFE = 120.0
"""Seconds that a lease lasts unless it is renewed."""

_HOLDER = re.compile(r"(?P<machine>[0-9a-f]{16})-(?P<process>[0-9]{1,9})-[0-9a-f]{32}$")


def new_holder() -> str:
    """A unique name that tells this machine and process. A lease's key ends with it."""
    return f"{_machine() or 'unknown'}-{os.getpid()}-{uuid.uuid4().hex}"


def has_died(key: str) -> bool:
    """Whether a lease's holder is known to have ended. Only its own machine can know that."""
    holder = _HOLDER.search(key)
    if not holder or holder["machine"] != _machine():
        return False
    try:
        os.kill(int(holder["process"]), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass  # It is another user's, and alive.
    return False


@contextmanager
def holding(store: Store, key: str, renew: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `renew` every `seconds` on a thread while the block runs, then delete the lease."""
    done = threading.Event()

    def keep_renewing() -> None:
        while not done.wait(seconds):
            with suppress(StoreError):
                renew()

    renewer = threading.Thread(target=keep_renewing, name="corpusmill-lease", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        with suppress(StoreError):  # It then runs out by itself.
            store.delete(key)


def find_rivals(store: Store, key: str, allowed: tuple[str, ...] = ()) -> tuple[list[str], float]:
    """Return the other leases in force in the folder of `key`, and the store's time.

    Names that start with an `allowed` prefix are no rivals. Rivals that have run out are deleted.
    """
    folder, _, own_name = key.rpartition("/")
    renewals = {entry.name: entry.modified for entry in store.walk(folder)}
    now = renewals.pop(own_name, time.time())
    rivals = []
    for name, renewed in renewals.items():
        if name.startswith((".", *allowed)):  # A dot marks the draft of a write to a folder.
            continue
        if now - renewed < LIFE and not has_died(name):
            rivals.append(name)
        else:
            store.delete(f"{folder}/{name}")
    return rivals, now


def _machine() -> str | None:
    """What two processes share if their ids mean the same. None where that is not known."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        namespace = Path("/proc/self/ns/pid").stat().st_ino
        return hashlib.sha256(f"{boot}/{namespace}".encode()).hexdigest()[:16]
    return None
