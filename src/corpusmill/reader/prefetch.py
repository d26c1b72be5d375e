"""Run ahead of a consumer on threads, under a budget of bytes."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

BUDGET = 96 << 20
THREADS = 8
"""More than there may be cores, since a thread that reads from S3 mostly waits."""
MAX_AHEAD = 512
"""Keeps a run of tiny items from queueing without end."""


def prefetch(
    load: Callable[[T], R], items: Iterable[T], cost: Callable[[T], int]
) -> Generator[tuple[T, R], None, None]:
    """Each item with `load(item)`, in order. An error in `load` is raised as itself, in its turn.

    What is loaded and not yet handed over costs at most `BUDGET`, or is a single item.
    Closing the generator ends its threads.
    """
    pool = ThreadPoolExecutor(THREADS, thread_name_prefix="corpusmill-reader")
    ahead: deque[tuple[T, Future[R]]] = deque()
    spent = 0
    try:
        for item in items:
            spent += cost(item)
            while ahead and (spent > BUDGET or len(ahead) == MAX_AHEAD):
                spent -= cost(ahead[0][0])
                yield _first(ahead)
            ahead.append((item, pool.submit(load, item)))
        while ahead:
            yield _first(ahead)
    finally:
        # No waiting: the garbage collector may run this on one of the pool's own threads.
        pool.shutdown(wait=False, cancel_futures=True)


def _first(ahead: deque[tuple[T, Future[R]]]) -> tuple[T, R]:
    item, future = ahead.popleft()
    return item, future.result()
