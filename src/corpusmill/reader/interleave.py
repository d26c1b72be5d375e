"""Lay the lanes' rows out in the order of the epoch, a window of positions at a time.

Arrow moves a whole window in two calls, so the cost in Python goes by lanes and not by rows.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.reader.order import Order, Visit

WINDOW_BYTES = 8 << 20
WINDOW_ROWS = 1 << 16


class _Run(NamedTuple):
    """Rows that go to `position` and to every `lanes`-th position after it."""

    position: int
    rows: pa.Table


def interleave(order: Order, loaded: Iterable[tuple[Visit, pa.Table]]) -> Iterator[pa.Table]:
    """Tables that hold the epoch when laid end to end, given the rows of `order.visits()`."""
    split_bytes = sum(shard.arrow_bytes for shard in order.shards)
    width = min(max(WINDOW_BYTES * order.rows // max(split_bytes, 1), 1), WINDOW_ROWS)
    runs: list[_Run] = []
    start = fresh_bytes = 0
    for visit, rows in loaded:
        # Visits come by position, so every row before this one's is at hand. Counting the bytes
        # as well keeps a window small where the rows are much longer than the split's mean.
        while visit.position - start >= width or fresh_bytes >= WINDOW_BYTES:
            stop = min(start + width, visit.position)
            window, runs = _cut(runs, start, stop, order.lanes)
            yield window
            start, fresh_bytes = stop, 0
        runs.append(_Run(visit.position, rows))
        fresh_bytes += rows.get_total_buffer_size()
    while runs:
        window, runs = _cut(runs, start, start + width, order.lanes)
        yield window
        start += width


def _cut(runs: list[_Run], start: int, stop: int, lanes: int) -> tuple[pa.Table, list[_Run]]:
    """The rows from position `start` up to `stop`, and what is left of the runs."""
    pieces: list[pa.Table] = []
    firsts: list[int] = []
    rest: list[_Run] = []
    for position, rows in runs:
        count = len(range(position, stop, lanes))
        if count:
            pieces.append(rows.slice(0, count))
            firsts.append(position - start)
        if count < rows.num_rows:
            rest.append(_Run(position + count * lanes, rows.slice(count)))
    window = pa.concat_tables(pieces)
    if lanes == 1:
        return window, rest
    counts = np.array([piece.num_rows for piece in pieces])
    sources = np.arange(window.num_rows)
    within_piece = sources - np.repeat(np.cumsum(counts) - counts, counts)
    indices = np.empty_like(sources)
    indices[np.repeat(firsts, counts) + within_piece * lanes] = sources
    return window.take(indices), rest
