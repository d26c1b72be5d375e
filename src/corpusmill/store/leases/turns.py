"""A lease that lets one flow run at a time build a corpus.

A run writes its lease and then lists the others'. Of two that do so at once, at least one sees the
other, withdraws, and tries again later. No server but the store takes part, so none can lose track
of a turn. Overlapping builds would only waste work: publishing is safe without a turn.
"""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from corpusmill.errors import StoreError
from corpusmill.store import Store
from corpusmill.store.leases.holder import LIFE, has_died, new_holder

log = logging.getLogger(__name__)

FOLDER = "work/turns"
RENEWAL_SECONDS = LIFE / 4
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 10.0


@contextmanager
def take_turn(store: Store) -> Iterator[None]:
    """Wait until no other living run has the turn on a corpus, and hold it for the block."""
    holder = new_holder()
    key = f"{FOLDER}/{holder}"
    try:
        _wait_for_turn(store, holder)
        with _renewing(store, key):
            yield
    finally:
        with suppress(StoreError):  # It then runs out by itself.
            store.delete(key)


def _wait_for_turn(store: Store, holder: str) -> None:
    key = f"{FOLDER}/{holder}"
    pause = FIRST_PAUSE
    while True:
        store.put(key, b"", durable=False)
        if not _has_rival(store, holder):
            return
        store.delete(key)
        if pause == FIRST_PAUSE:
            log.info("Waiting for another run that is building %s.", store.url())
        # At random, so that two runs which saw each other do not collide again.
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, LONGEST_PAUSE)


def _has_rival(store: Store, holder: str) -> bool:
    """Whether another run's lease is in force. Those that are not are deleted."""
    renewed = {entry.name: entry.modified for entry in store.walk(FOLDER)}
    now = renewed.pop(holder, time.time())  # by the store's clock
    for name, modified in renewed.items():
        if name.startswith("."):
            continue  # the draft of a write to a folder
        if now - modified < LIFE and not has_died(name):
            return True
        store.delete(f"{FOLDER}/{name}")
    return False


@contextmanager
def _renewing(store: Store, key: str) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(RENEWAL_SECONDS):
            with suppress(StoreError):
                store.put(key, b"", durable=False)

    renewer = threading.Thread(target=renew, name="corpusmill-turn", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
