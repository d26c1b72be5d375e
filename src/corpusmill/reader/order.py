"""The order of rows: a pure function of the manifest, the seed and the epoch's number.

For each epoch a split is cut, in file order, into one stretch for each lane. A lane walks its
stretch with the shards, their pairs of row groups and each group's rows permuted. Nothing here
reads a shard, and nothing is sized by the number of rows.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from corpusmill.core.arrays import Indices
from corpusmill.manifest import Shard
from corpusmill.reader.lanes import Lane, joined
from corpusmill.reader.permute import derive, permutation


class Share(NamedTuple):
    """The positions from `start` up to `stop` that fall to one rank."""

    start: int
    stop: int
    rank: int = 0
    world_size: int = 1


class Visit(NamedTuple):
    """The rows that one lane takes from one row group."""

    position: int
    """The first of `positions`. No two visits share it, so visits sort by it."""
    positions: Indices
    """Where each row goes, ascending."""
    rows: Callable[[], Indices]
    """Which they are in the row group. Left to be worked out on a decoder's thread."""
    source: int
    shard: int
    group: int
    whole: bool
    """Whether no other lane has rows in this row group."""
    paired: bool = False
    """Whether the lane also takes all of the group's neighbour, `group ^ 1`, next to this."""


class Order:
    """Pass after pass over some shards, laid into lanes. Without a seed nothing is permuted."""

    def __init__(
        self, shards: Sequence[Shard], lanes: Sequence[Lane], seed: int | None, source: int = 0
    ) -> None:
        self._shards = shards
        self._lanes = lanes
        self._seed = seed
        self._source = source
        self._edges = list(accumulate((shard.rows for shard in shards), initial=0))
        self._all = joined(lanes)

    def end_of(self, passes: int) -> int:
        """The position at which this many passes are over."""
        return self._all.position(passes * self._edges[-1])

    def visits(self, share: Share, epoch: int = 0) -> Iterator[Visit]:
        """Yield a share's visits as they are first needed. The first pass is keyed as `epoch`."""
        number = self._all.rows_before(share.start) // self._edges[-1]
        while self.end_of(number) < share.stop:
            span = range(self.end_of(number), self.end_of(number + 1))
            key = None if self._seed is None else derive(self._seed, epoch + number)
            # Stretches are dealt to the lanes at random. Otherwise a batch smaller than a round of
            # the lanes would come from one end of the split, and a tiny split not be shuffled.
            walks = []
            stretch = range(0)
            for index in permutation(len(self._lanes), _subkey(key, "lanes")).tolist():
                lane = self._lanes[index]
                first, last = lane.rows_before(span.start), lane.rows_before(span.stop)
                stretch = range(stretch.stop, stretch.stop + last - first)
                if stretch and lane.serves(share.rank, share.world_size):
                    walks.append(self._walk(index, stretch, first, share, key))
            yield from heapq.merge(*walks)
            number += 1

    def _walk(
        self, index: int, stretch: range, row: int, share: Share, key: int | None
    ) -> Iterator[Visit]:
        """One lane's visits to its stretch. `row` counts the lane's rows from position 0."""
        lane = self._lanes[index]
        done = lane.rows_before(share.start)
        end = lane.rows_before(share.stop)
        for shard, within in _pieces(self._edges, stretch, _subkey(key, index)):
            if row + len(within) <= done:
                row += len(within)
                continue
            groups = self._shards[shard].row_groups
            edges = list(accumulate(groups, initial=0))
            # Neighbours are walked in turn, so that one request can fetch both.
            pairs = [*edges[:-1:2], edges[-1]]
            for pair, span in _pieces(pairs, within, _subkey(key, index, shard)):
                visits = []
                inside = range(pairs[pair] + span.start, pairs[pair] + span.stop)
                for group, rows in _pieces(edges, inside, None):
                    first = row
                    row += len(rows)
                    low, high = max(first, done), min(row, end)
                    positions = lane.positions(low, max(low, high))
                    mine = np.flatnonzero(positions % share.world_size == share.rank)
                    if len(mine):
                        group_key = _subkey(key, index, shard, group)
                        pick = partial(_rows, rows, group_key, mine, low - first)
                        where = self._source, shard, group, len(rows) == groups[group]
                        visits.append(Visit(int(positions[mine[0]]), positions[mine], pick, *where))
                paired = len(visits) == 2 and all(visit.whole for visit in visits)
                yield from (visit._replace(paired=paired) for visit in visits)
                if row >= end:
                    return


def _rows(rows: range, key: int | None, mine: Indices, skipped: int) -> Indices:
    return permutation(len(rows), key)[mine + skipped] + rows.start


def _subkey(key: int | None, *path: int | str) -> int | None:
    return None if key is None else derive(key, *path)


def _pieces(edges: list[int], span: range, key: int | None) -> Iterator[tuple[int, range]]:
    """The pieces that `span` touches, permuted, each with the rows of its own that are in it.

    Piece `i` reaches from `edges[i]` to `edges[i + 1]`.
    """
    first = bisect_right(edges, span.start) - 1
    count = bisect_left(edges, span.stop) - first
    for piece in map(int, permutation(count, key) + first):
        start, stop = edges[piece], edges[piece + 1]
        if rows := range(max(span.start, start) - start, min(span.stop, stop) - start):
            yield piece, rows
