"""The index of a shard's tokens, by which a reader packs rows without reading them.

It lies just before the shard's checksums and footer, among the bytes that other readers skip.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices, Mask, as_array, list_offsets


class TokenIndex(NamedTuple):
    """Where some rows' tokens lie when they are laid end to end, and which of them are learnt."""

    offsets: Indices
    """Where each row starts, and where the last one ends."""
    flips: Indices
    """Where a run of learnt tokens starts, where it stops, where the next one starts, and so on."""

    @classmethod
    def of(cls, offsets: Indices, mask: Mask) -> "TokenIndex":
        """The index of rows with this loss mask."""
        return cls(offsets, np.flatnonzero(np.diff(mask, prepend=False, append=False)))

    @classmethod
    def of_documents(cls, lengths: Indices) -> "TokenIndex":
        """The index of rows that are learnt whole."""
        offsets = np.append(0, np.cumsum(lengths))
        return cls(offsets, offsets[[0, -1]])

    def learnt_between(self, starts: Indices, stops: Indices) -> Indices:
        """How many tokens are learnt in each of these spans."""
        edges = np.append(0, self.flips)
        is_learnt = np.arange(len(edges)) % 2
        totals = np.append(0, np.cumsum(np.diff(edges) * is_learnt[:-1]))

        def before(places: Indices) -> Indices:
            run = np.searchsorted(edges, places, side="right") - 1
            return np.asarray(totals[run] + (places - edges[run]) * is_learnt[run])

        return before(stops) - before(starts)

    def targets_in(self, starts: Indices, sizes: Indices) -> Indices:
        """As `learnt_between`, but for each span's first token: nothing could predict that."""
        return self.learnt_between(starts + (sizes > 0), starts + sizes)


def index_of(rows: pa.Table, token_columns: Sequence[str]) -> list[TokenIndex]:
    """The index of some tokenized rows: one, or one for each side of preference pairs."""
    masks = [as_array(rows[name]) for name in token_columns if name.endswith("loss_mask")]
    if not masks:
        with_ends = np.diff(list_offsets(as_array(rows[token_columns[0]]))) + 1
        return [TokenIndex.of_documents(with_ends)]
    return [TokenIndex.of(list_offsets(mask), mask.flatten().to_numpy(False)) for mask in masks]


def pack_index(sides: Sequence[TokenIndex]) -> bytes:
    """An index as it is stored: arrays of uint32 steps, each behind its length, in a zstd frame."""
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        for array in (array for side in sides for array in side):
            stream.write(np.append(len(array), np.diff(array, prepend=0)).astype("<u4").data)
    return bytes(sink.getvalue())


def unpack_index(data: bytes) -> list[TokenIndex]:
    """The inverse of `pack_index`."""
    numbers = np.frombuffer(pa.input_stream(pa.py_buffer(data), "zstd").read(), "<u4")
    arrays = []
    while len(numbers):
        steps, numbers = np.split(numbers[1:], [numbers[0]])
        arrays.append(np.cumsum(steps, dtype=np.int64))
    return list(map(TokenIndex, arrays[::2], arrays[1::2]))
