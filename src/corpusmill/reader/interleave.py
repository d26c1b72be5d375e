"""Lay the lanes' rows out by position, a window at a time.

Arrow moves a whole window in two calls, so the cost in Python goes by lanes and not by rows.
"""

from collections.abc import Generator, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices, as_array, binary_array, bytes_and_offsets
from corpusmill.reader.blocks.spans import run_edges
from corpusmill.reader.prefetch import Loaded
from corpusmill.reader.views import size_of, take

WINDOW_BYTES = 16 << 20
WINDOW_ROWS = 1 << 16


@dataclass(slots=True)
class _Run:
    """A visit's rows, of which the first `used` have been laid out."""

    positions: Indices
    rows: pa.Table
    used: int = 0


def interleave(loaded: Iterable[Loaded], views: bool) -> Generator[pa.Table, None, None]:
    """Tables that hold the rows by position when laid end to end. Visits must come by position."""
    size = WINDOW_BYTES * (3 if views else 1)  # a window of views copies no text
    runs: list[_Run] = []
    start = fresh_bytes = 0
    width = 1
    for visit, rows in loaded:
        start = start if runs else visit.position
        # Every row before this visit's first is at hand. Counting the new bytes as well keeps few
        # spent row groups alive where the rows suddenly grow.
        while runs and visit.position - start >= (1 if fresh_bytes >= 2 * size else width):
            stop = min(start + width, visit.position)
            window, runs, width = _cut(runs, start, stop, size)
            yield from window
            start = stop
            fresh_bytes = 0
        runs.append(_Run(visit.positions, rows))
        fresh_bytes += rows.get_total_buffer_size()
    while runs:
        stop = start + width
        window, runs, width = _cut(runs, start, stop, size)
        yield from window
        start = stop


def _cut(
    runs: list[_Run], start: int, stop: int, size: int
) -> tuple[list[pa.Table], list[_Run], int]:
    """Any rows before position `stop`, the runs that have more, and the next window's width."""
    pieces = []
    positions = []
    for run in runs:
        end = int(run.positions.searchsorted(stop))
        if end > run.used:
            pieces.append(run.rows.slice(run.used, end - run.used))
            positions.append(run.positions[run.used : end])
            run.used = end
    rest = [run for run in runs if run.used < len(run.positions)]
    if not pieces:
        return [], rest, 4 * (stop - start)
    window = pa.concat_tables(pieces, promote_options="default")
    if len(pieces) > 1:
        window = _by_position(window, np.concatenate(positions))
    # Widths start small and adapt, which also lets the first batch out early.
    growth = min(4, size / max(size_of(window), 1), WINDOW_ROWS / window.num_rows)
    return [window], rest, max(1, int((stop - start) * growth))


def _by_position(rows: pa.Table, positions: Indices) -> pa.Table:
    """Sort rows by position. Those that share one are fragments of a block, and are joined."""
    order = np.argsort(positions, kind="stable")
    rows = take(rows, order)
    edges = run_edges(positions[order])
    if len(edges) > len(rows):
        return rows
    cells = (bytes_and_offsets(as_array(column)) for column in rows.columns)
    return pa.table([binary_array(data, ends[edges]) for data, ends in cells], rows.column_names)
