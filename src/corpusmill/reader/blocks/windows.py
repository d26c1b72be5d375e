"""Packing by the index of tokens: `pack="whole"`, and `pack="cut"` for dialogues.

The seed deals a split's row groups into *windows* of a few million tokens, and rows are packed
within each. So a stream holds only some windows at a time. Every epoch has the same blocks, in a
new order, since their number has to be known beforehand.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.core.token_index import TokenIndex
from corpusmill.manifest import Shard
from corpusmill.reader.blocks.best_fit import best_fit
from corpusmill.reader.blocks.cells import BlockFormat
from corpusmill.reader.blocks.spans import cut_at_multiples, fragments, run_edges
from corpusmill.reader.lanes import Lane, joined
from corpusmill.reader.order import Layout, Visit, Walk, pieces_in
from corpusmill.reader.permute import derive, permutation, subkey

WINDOW_TOKENS = 4 << 20
WINDOW_BLOCKS = 128
"""A window has at least so many of each. Half a block goes to padding in it."""
MOST_LANES = 8
"""Each holds a window."""
WINDOWS_PER_LANE = 8
"""A lane shares its first window and its last with others, so those are read twice."""


class Kept(NamedTuple):
    """What is to be packed of one shard."""

    shard: Shard
    tokens: TokenIndex
    sizes: Indices
    """For each row, how many of its tokens. That is 0 for one that is left out."""


class _Window(NamedTuple):
    """Some blocks, as the spans that they consist of. Spans of one row group lie together."""

    groups: Indices
    """For each span, its row group's number in the split."""
    starts: Indices
    """Counted from the start of that row group."""
    sizes: Indices
    blocks: Indices

    def select(self, which: Indices | slice) -> "_Window":
        return _Window(*(array[which] for array in self))

    def compact(self) -> "_Window":
        narrow: list[Any] = [array.astype(np.int32) for array in self]
        return _Window(*narrow)


class Windows(Layout):
    """Rows in blocks, window by window."""

    def __init__(
        self, kept: Sequence[Kept], form: BlockFormat, seed: int | None, *, whole: bool
    ) -> None:
        self._form = form
        self._kept = kept
        self._row_edges = [np.append(0, np.cumsum(each.shard.row_groups)) for each in kept]
        self._places = [
            (shard, group)
            for shard, each in enumerate(kept)
            for group in range(len(each.shard.row_groups))
        ]
        key = None if seed is None else derive(seed, "windows")
        dealt = self._deal(key)
        windows = self._fit(dealt, key) if whole else self._cut(dealt)
        self._windows = [window.compact() for window in windows if len(window.blocks)]
        counts = [int(window.blocks.max()) + 1 for window in self._windows]
        self._edges = [0, *np.cumsum(counts, dtype=np.int64).tolist()]
        self.count = self._edges[-1]
        how = "whole in" if whole else "cut into"
        tokens = sum(int(each.sizes.sum()) for each in kept)
        self.label = f", {tokens} tokens {how} blocks of {form.seq_len}"
        del self._kept, self._row_edges

    def lanes(self, lanes: Sequence[Lane]) -> Sequence[Lane]:
        """Fewer lanes, with the same positions. A power of two of them suits most world sizes."""
        most = max(1, min(len(self._windows) // WINDOWS_PER_LANE, MOST_LANES, len(lanes)))
        count = 1 << (most.bit_length() - 1)
        return [joined(lanes[number::count]) for number in range(count)]

    def walk(self, walk: Walk) -> Iterator[Visit]:
        """The lane's windows, permuted, each with its blocks permuted."""
        places = range(0)
        for number, blocks in pieces_in(
            self._edges, walk.stretch, subkey(walk.key, walk.lane_number)
        ):
            places = range(places.stop, places.stop + len(blocks))
            mine, positions = walk.own_positions(places)
            if not len(mine):
                continue
            at_place = blocks.start + permutation(
                len(blocks), subkey(walk.key, walk.lane_number, number)
            )
            block_positions = np.full(self._edges[number + 1] - self._edges[number], -1)
            block_positions[at_place[mine]] = positions
            window = self._windows[number]
            window = window.select(np.flatnonzero(block_positions[window.blocks] >= 0))
            for start, stop in pairwise(run_edges(window.groups).tolist()):
                spans = window.select(np.s_[start:stop])
                goes_to = block_positions[spans.blocks]
                pick = partial(self._pick, spans, goes_to)
                shard, group = self._places[spans.groups[0]]
                # With one position for all, a block's fragments come in one order on any rank.
                first = int(positions[0])
                yield Visit(first, np.unique(goes_to), pick, walk.source, shard, group, whole=True)

    def _pick(self, spans: _Window, goes_to: Indices, cells: pa.Table) -> pa.Table:
        (tokens,) = self._form.sides(cells)
        starts, sizes = (array.astype(np.int64) for array in (spans.starts, spans.sizes))
        return fragments(tokens, starts, sizes, goes_to)

    def _deal(self, key: int | None) -> Iterator[_Window]:
        """The rows of each window, in no blocks yet."""
        tokens = np.concatenate(
            [
                np.add.reduceat(each.sizes, edges[:-1])
                for each, edges in zip(self._kept, self._row_edges, strict=True)
            ]
        )
        order = permutation(len(tokens), key)
        ends = np.cumsum(tokens[order])
        count = max(1, int(ends[-1]) // max(WINDOW_TOKENS, WINDOW_BLOCKS * self._form.seq_len))
        cuts = np.searchsorted(ends, np.arange(1, count) * (ends[-1] // count), side="right")
        for groups in np.split(order, cuts):
            if tokens[groups].any():
                rows = (self._rows_of(group, subkey(key, group)) for group in groups.tolist())
                yield _Window(*map(np.concatenate, zip(*rows, strict=True)))

    def _rows_of(self, number: int, key: int | None) -> _Window:
        shard, group = self._places[number]
        first, stop = self._row_edges[shard][group : group + 2]
        _, index, sizes = self._kept[shard]
        rows = first + permutation(stop - first, key)
        rows = rows[sizes[rows] > 0]
        starts = index.offsets[rows] - index.offsets[first]
        return _Window(np.full(len(rows), number), starts, sizes[rows], np.zeros_like(rows))

    def _fit(self, dealt: Iterator[_Window], key: int | None) -> Iterator[_Window]:
        """Only a document can be longer than a block here. It is cut into blocks and a rest."""
        for number, rows in enumerate(dealt):
            spans = self._pieces(rows, np.zeros_like(rows.sizes))
            blocks = best_fit(spans.sizes, self._form.seq_len, subkey(key, "fit", number))
            yield spans._replace(blocks=blocks)

    def _cut(self, dealt: Iterator[_Window]) -> Iterator[_Window]:
        """The block that a window does not fill begins the next one."""
        seq_len = self._form.seq_len
        rest = _Window(*np.empty((4, 0), np.int64))
        for new in dealt:
            rows = _Window(*map(np.concatenate, zip(rest, new, strict=True)))
            spans = self._pieces(rows, np.cumsum(rows.sizes) - rows.sizes)
            full = np.searchsorted(spans.blocks, rows.sizes.sum() // seq_len)
            rest = spans.select(np.s_[full:])
            yield self._with_targets(spans.select(np.s_[:full]))
        yield self._with_targets(rest)

    def _pieces(self, rows: _Window, on_tape: Indices) -> _Window:
        cuts = cut_at_multiples(on_tape, rows.sizes, self._form.seq_len)
        groups, starts, _, _ = rows.select(cuts.spans)
        blocks = (on_tape[cuts.spans] + cuts.skipped) // self._form.seq_len
        return _Window(groups, starts + cuts.skipped, cuts.sizes, blocks)

    def _with_targets(self, window: _Window) -> _Window:
        """Without the blocks that lie within a prompt."""
        if not len(window.blocks):
            return window
        targets = np.empty(len(window.blocks), np.int64)
        for start, stop in pairwise(run_edges(window.groups).tolist()):
            shard, group = self._places[window.groups[start]]
            index = self._kept[shard].tokens
            firsts = index.offsets[self._row_edges[shard][group]] + window.starts[start:stop]
            targets[start:stop] = index.targets_in(firsts, window.sizes[start:stop])
        window = window.select(np.flatnonzero(np.isin(window.blocks, window.blocks[targets > 0])))
        return window._replace(blocks=np.unique(window.blocks, return_inverse=True)[1])
