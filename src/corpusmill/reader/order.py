"""The order of a stream: a pure function of the manifest, the seed and the epoch's number.

For each epoch a split's items, which are rows or blocks, are cut into one stretch for each lane.
A `Layout` says how a lane walks its stretch.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.reader.lanes import Lane, joined
from corpusmill.reader.permute import derive, permutation, subkey


class Share(NamedTuple):
    """The positions from `start` up to `stop` that fall to one rank."""

    start: int
    stop: int
    rank: int = 0
    world_size: int = 1


class Visit(NamedTuple):
    """The items, or the fragments of blocks, that one lane takes from one row group."""

    position: int
    """None of `positions` is lower. No two lanes share it, so their visits merge by it."""
    positions: Indices
    """Where each goes, ascending."""
    pick: Callable[[pa.Table], pa.Table]
    """Takes them from the row group. It runs on a decoder's thread."""
    source: int
    shard: int
    group: int
    whole: bool
    """Whether no other lane has rows in this row group."""
    paired: bool = False
    """Whether the lane also takes all of the group's neighbour, `group ^ 1`, next to this."""


class Walk(NamedTuple):
    """One lane's part in one pass. A *place* counts the items that it has taken in that pass."""

    source: int
    lane_number: int
    lane: Lane
    stretch: range
    """The items that it takes."""
    first_row: int
    """How many it has taken in earlier passes."""
    share: Share
    key: int | None

    def wanted(self, places: range) -> range:
        """Those of these places that lie between the share's start and its stop."""
        low = max(places.start, self.lane.rows_before(self.share.start) - self.first_row)
        high = min(places.stop, self.lane.rows_before(self.share.stop) - self.first_row)
        return range(low, max(low, high))

    def own_positions(self, places: range) -> tuple[Indices, Indices]:
        """Which of these places are the share's, counted from the first, and their positions."""
        wanted = self.wanted(places)
        positions = self.lane.positions(self.first_row + wanted.start, self.first_row + wanted.stop)
        mine = np.flatnonzero(positions % self.share.world_size == self.share.rank)
        return mine + (wanted.start - places.start), positions[mine]


class Layout:
    """How the row groups of some shards make up a stream's items."""

    count: int
    """The items in one pass."""
    label = ""
    """Tells it from the other layouts of the same shards, in a state."""
    has_fragments = True
    """Whether an item may come from several row groups."""

    def lanes(self, lanes: Sequence[Lane]) -> Sequence[Lane]:
        """The lanes that it fills, which together have the positions of these."""
        return lanes

    def walk(self, walk: Walk) -> Iterator[Visit]:
        """One lane's visits to its stretch, by position."""
        raise NotImplementedError

    def items(self, shard: int, group: int, table: pa.Table) -> pa.Table:
        """A row group as its visits `pick` from it."""
        return table

    def share_of_group(self, visit: Visit) -> float:
        """About how much of its row group a visit takes, at most."""
        return 1


class Order:
    """Pass after pass over a layout's items, in lanes. Without a seed nothing is permuted."""

    def __init__(
        self, layout: Layout, lanes: Sequence[Lane], seed: int | None, source: int = 0
    ) -> None:
        self._layout = layout
        self._lanes = layout.lanes(lanes)
        self._seed = seed
        self._source = source
        self._all = joined(lanes)

    def end_of(self, passes: int) -> int:
        """The position at which this many passes are over."""
        return self._all.position(passes * self._layout.count)

    def visits(self, share: Share, epoch: int = 0) -> Iterator[Visit]:
        """Yield a share's visits as they are first needed. The first pass is keyed as `epoch`."""
        number = self._all.rows_before(share.start) // self._layout.count
        while self.end_of(number) < share.stop:
            span = range(self.end_of(number), self.end_of(number + 1))
            key = None if self._seed is None else derive(self._seed, epoch + number)
            # Stretches are dealt to the lanes at random. Otherwise a batch smaller than a round of
            # the lanes would come from one end of the split, and a tiny split not be shuffled.
            walks = []
            stretch = range(0)
            for index in permutation(len(self._lanes), subkey(key, "lanes")).tolist():
                lane = self._lanes[index]
                first, last = lane.rows_before(span.start), lane.rows_before(span.stop)
                stretch = range(stretch.stop, stretch.stop + last - first)
                if stretch and lane.serves(share.rank, share.world_size):
                    walk = Walk(self._source, index, lane, stretch, first, share, key)
                    walks.append(self._layout.walk(walk))
            yield from heapq.merge(*walks)
            number += 1


def pieces_in(edges: list[int], span: range, key: int | None) -> Iterator[tuple[int, range]]:
    """The pieces that `span` touches, permuted, each with the rows of its own that are in it.

    Piece `i` reaches from `edges[i]` to `edges[i + 1]`.
    """
    first = bisect_right(edges, span.start) - 1
    count = bisect_left(edges, span.stop) - first
    for piece in map(int, permutation(count, key) + first):
        start, stop = edges[piece], edges[piece + 1]
        if rows := range(max(span.start, start) - start, min(span.stop, stop) - start):
            yield piece, rows
