"""Run ahead of a consumer on threads, under a budget of bytes."""

import time
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa

from corpusmill.reader.fetch import Fetcher
from corpusmill.reader.order import Visit

BUDGET = 84 << 20
FAR_SHARE = 2 / 3
"""Of the budget, for a far store: its connections and the second halves of pairs take the rest."""
DECODERS = 2
"""Arrow's allocator keeps some 50 MB for each thread that decodes."""
FETCHERS = 32
NEAR_FETCHERS = 4
"""A thread that reads from S3 mostly waits. But each keeps memory, so a disk gets few."""
QUICK = 0.001
PATIENCE = 24
"""A fetch from the page cache takes less than handing it to a thread would. So from a near store
the consumer fetches for itself, until PATIENCE more fetches have taken QUICK seconds than have not.
"""
MAX_AHEAD = 512
"""Keeps a run of tiny visits from queueing without end."""

Loaded = tuple[Visit, pa.Table]


def prefetch(fetcher: Fetcher, visits: Iterable[Visit]) -> Generator[Loaded, None, None]:
    """Yield each visit with its rows, in order. An error is raised as itself, in its turn.

    What is loaded and not yet handed over costs at most `BUDGET`, or is a single visit.
    Closing the generator ends its threads.
    """
    near = fetcher.near
    fetchers = ThreadPoolExecutor(NEAR_FETCHERS if near else FETCHERS, "corpusmill-fetcher")
    decoders = ThreadPoolExecutor(DECODERS, "corpusmill-decoder")
    ahead: deque[tuple[Visit, Future[pa.Table]]] = deque()
    budget = BUDGET if near else BUDGET * FAR_SHARE
    patience = PATIENCE if near else 0
    spent = 0

    def load(visit: Visit) -> Future[pa.Table]:
        nonlocal patience
        if patience > 0:
            start = time.perf_counter()
            with suppress(Exception):  # a thread then meets it again, and it is raised in its turn
                data = fetcher.download(visit)
                was_quick = time.perf_counter() - start < QUICK
                patience = min(PATIENCE, patience + 1) if was_quick else patience - 1
                return decoders.submit(fetcher.decode, visit, data)
            patience = 0
        fetched = fetchers.submit(fetcher.download, visit)
        return decoders.submit(lambda: fetcher.decode(visit, fetched.result()))

    def take_first() -> Loaded:
        visit, decoded = ahead.popleft()
        return visit, fetcher.finish(visit, decoded.result())

    try:
        for visit in visits:
            spent += fetcher.cost(visit)
            while ahead and (spent > budget or len(ahead) == MAX_AHEAD):
                spent -= fetcher.cost(ahead[0][0])
                yield take_first()
            ahead.append((visit, load(visit)))
        while ahead:
            yield take_first()
    finally:
        # No waiting: the garbage collector may run this on one of the pools' own threads.
        for pool in (decoders, fetchers):
            pool.shutdown(wait=False, cancel_futures=True)
