"""Run ahead of a consumer on threads, under a budget of bytes."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
D = TypeVar("D")
R = TypeVar("R")

BUDGET = 84 << 20
FAR_SHARE = 2 / 3
"""Of the budget, for a far store: its connections and the second halves of pairs take the rest."""
DECODERS = 2
"""Arrow's allocator keeps some 50 MB for each thread that decodes."""
FETCHERS, NEAR_FETCHERS = 32, 4
"""A thread that reads from S3 mostly waits. But each keeps memory, so a disk gets few."""
QUICK, PATIENCE = 0.001, 24
"""A fetch from the page cache takes less than handing it to a thread would. So from a near store
the consumer fetches for itself, until PATIENCE more fetches have taken QUICK seconds than have not.
"""
MAX_AHEAD = 512
"""Keeps a run of tiny items from queueing without end."""


def prefetch(
    fetch: Callable[[T], D],
    decode: Callable[[T, D], R],
    items: Iterable[T],
    cost: Callable[[T], int],
    near: bool,
) -> Generator[tuple[T, R], None, None]:
    """Each item, fetched and decoded, in order. An error is raised as itself, in its turn.

    What is loaded and not yet handed over costs at most `BUDGET`, or is a single item.
    Closing the generator ends its threads.
    """
    fetchers = ThreadPoolExecutor(NEAR_FETCHERS if near else FETCHERS, "corpusmill-fetcher")
    decoders = ThreadPoolExecutor(DECODERS, "corpusmill-decoder")
    ahead: deque[tuple[T, Future[R]]] = deque()
    spent, patience = 0, PATIENCE * near
    budget = BUDGET if near else BUDGET * FAR_SHARE

    def load(item: T) -> Future[R]:
        nonlocal patience
        if patience > 0:
            start = time.perf_counter()
            with suppress(Exception):  # a thread then meets it again, and it is raised in its turn
                data = fetch(item)
                patience = min(
                    PATIENCE, patience + (1 if time.perf_counter() - start < QUICK else -1)
                )
                return decoders.submit(decode, item, data)
            patience = 0
        fetched = fetchers.submit(fetch, item)
        return decoders.submit(lambda: decode(item, fetched.result()))

    try:
        for item in items:
            spent += cost(item)
            while ahead and (spent > budget or len(ahead) == MAX_AHEAD):
                spent -= cost(ahead[0][0])
                yield _first(ahead)
            ahead.append((item, load(item)))
        while ahead:
            yield _first(ahead)
    finally:
        # No waiting: the garbage collector may run this on one of the pools' own threads.
        for pool in (decoders, fetchers):
            pool.shutdown(wait=False, cancel_futures=True)


def _first(ahead: deque[tuple[T, Future[R]]]) -> tuple[T, R]:
    item, future = ahead.popleft()
    return item, future.result()
