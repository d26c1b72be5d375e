"""Spans of tokens, and the fragments of blocks that they make up.

A block may have tokens from several row groups. Each gives one fragment of it, and `interleave`
joins the fragments that have the same position.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import Indices
from corpusmill.reader.blocks.cells import COLUMNS, STARTS_DOCUMENT, Tokens


class Cuts(NamedTuple):
    """The pieces of some spans, in order."""

    spans: Indices
    """Which span each piece is from."""
    skipped: Indices
    """The tokens of that span that come before it."""
    sizes: Indices


def cut_at_multiples(starts: Indices, sizes: Indices, step: int) -> Cuts:
    """Cut spans, none of them empty, wherever they cross a multiple of `step`."""
    stops = starts + sizes
    counts = (stops - 1) // step - starts // step + 1
    spans = np.repeat(np.arange(len(sizes)), counts)
    numbers = np.arange(len(spans)) - np.repeat(np.cumsum(counts) - counts, counts)
    multiples = (starts[spans] // step + numbers) * step
    piece_starts = np.maximum(multiples, starts[spans])
    piece_stops = np.minimum(multiples + step, stops[spans])
    return Cuts(spans, piece_starts - starts[spans], piece_stops - piece_starts)


def fragments(tokens: Tokens, starts: Indices, sizes: Indices, positions: Indices) -> pa.Table:
    """Copy out spans of tokens, each of which goes to a position. Gives a row for each position."""
    order = np.argsort(positions, kind="stable")
    starts, sizes = starts[order], sizes[order]
    ids, flags = (_gather(values, starts, sizes) for values in (tokens.ids, tokens.flags))
    edges = np.append(0, np.cumsum(sizes))
    flags[edges[:-1]] |= STARTS_DOCUMENT
    return pa.table(Tokens(ids, flags, edges[run_edges(positions[order])]).cells(), COLUMNS)


def run_edges(ordered: Indices) -> Indices:
    """Where each run of equal values starts, and where the last one ends."""
    return np.concatenate([[0], np.flatnonzero(np.diff(ordered)) + 1, [len(ordered)]])


def _gather(values: NDArray[Any], starts: Indices, sizes: Indices) -> NDArray[Any]:
    joined = pa.LargeListViewArray.from_arrays(starts, sizes, values).flatten()
    gathered: NDArray[Any] = joined.to_numpy(zero_copy_only=False, writable=values.itemsize == 1)
    return gathered
