"""Find the few items that make a bulk operation fail."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
FAN_OUT = 8


def isolate(
    attempt: Callable[[int, int], T], start: int, stop: int, *, least: int = 1
) -> Iterator[tuple[int, int, T | None]]:
    """Cover a range with the results of `attempt(start, stop)`, in order.

    A stretch that raises ValueError is divided until it has `least` items, then yields None.
    """
    with suppress(ValueError):
        yield start, stop, attempt(start, stop)
        return
    if stop - start <= least:
        yield start, stop, None
        return
    step = -(-(stop - start) // FAN_OUT)
    for low in range(start, stop, step):
        yield from isolate(attempt, low, min(low + step, stop), least=least)
