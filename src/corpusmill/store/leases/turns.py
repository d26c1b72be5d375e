"""A lease that lets one flow run at a time build a corpus.

A run writes its lease and then lists the others'. Of two that do so at once, at least one sees the
other, withdraws, and tries again later. No server but the store takes part, so none can lose track
of a turn. Overlapping builds would only waste work: publishing is safe without a turn.
"""

import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from corpusmill.store import Store
from corpusmill.store.leases.holder import LIFE, find_rivals, holding, new_holder

log = logging.getLogger(__name__)

FOLDER = "work/turns"
RENEWAL_SECONDS = LIFE / 4
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 10.0


@contextmanager
def take_turn(store: Store) -> Iterator[None]:
    """Wait until no other living run has the turn on a corpus, and hold it for the block."""
    key = f"{FOLDER}/{new_holder()}"
    write = partial(store.put, key, b"", durable=False)
    pause = FIRST_PAUSE
    while True:
        with holding(store, key, write, RENEWAL_SECONDS):
            write()
            rivals, _ = find_rivals(store, key)
            if not rivals:
                yield
                return
            store.delete(key)  # Raises if refused: two runs that cannot withdraw wait for ever.
        if pause == FIRST_PAUSE:
            log.info("Waiting for another run that is building %s.", store.url())
        # At random, so that two runs which saw each other do not collide again.
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, LONGEST_PAUSE)
