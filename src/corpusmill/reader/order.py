"""The order of an epoch: a pure function of the manifest, the seed and the epoch's number.

A split is cut, in file order, into one stretch for each lane. A lane walks its stretch with the
shards, their row groups and their rows permuted. Position `p` of the epoch is row `p // lanes` of
lane `p % lanes`. Nothing here reads a shard, and nothing is sized by the number of rows.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from corpusmill.manifest import Shard
from corpusmill.reader.permute import Indices, derive, permutation

LANES = 192
"""Most world sizes divide it (8, 48, 64), and it is few enough to hold a row group of each."""


class Visit(NamedTuple):
    """The rows that one lane takes from one row group. They fill every `lanes`-th position."""

    position: int
    """Where in the epoch the first of them goes."""
    shard: int
    group: int
    rows: range
    """Counted from the start of the row group."""
    key: int | None
    """What permutes them, or None for file order."""

    def indices(self) -> Indices:
        """The rows in the order that the lane hands them over."""
        return permutation(len(self.rows), self.key) + self.rows.start


class Order:
    """One epoch over some shards. Without a seed it is file order, in one lane."""

    def __init__(
        self, shards: Sequence[Shard], seed: int | None, epoch: int = 0, lanes: int = LANES
    ) -> None:
        self.shards = shards
        self.lanes = 1 if seed is None else lanes
        self._key = None if seed is None else derive(seed, epoch)
        self._shard_edges = list(accumulate((shard.rows for shard in shards), initial=0))
        self.rows = self._shard_edges[-1]
        # Stretches are dealt to the lanes at random. Otherwise a batch smaller than a round of the
        # lanes would come from one end of the split, and a tiny split would not be shuffled at all.
        self._stretches: dict[int, range] = {}
        start = 0
        for lane in permutation(self.lanes, self._key_for("lanes")).tolist():
            stop = start + len(range(lane, self.rows, self.lanes))
            self._stretches[lane] = range(start, stop)
            start = stop

    def visits(self) -> Iterator[Visit]:
        """Every lane's visits, in the order that they are first needed."""
        return heapq.merge(*map(self._walk, range(self.lanes)))

    def _walk(self, lane: int) -> Iterator[Visit]:
        position = lane
        shards = _pieces(self._shard_edges, self._stretches[lane], self._key_for(lane))
        for shard, within in shards:
            edges = list(accumulate(self.shards[shard].row_groups, initial=0))
            for group, rows in _pieces(edges, within, self._key_for(lane, shard)):
                yield Visit(position, shard, group, rows, self._key_for(lane, shard, group))
                position += len(rows) * self.lanes

    def _key_for(self, *path: int | str) -> int | None:
        return None if self._key is None else derive(self._key, *path)


def _pieces(edges: list[int], span: range, key: int | None) -> Iterator[tuple[int, range]]:
    """The pieces that `span` touches, permuted, each with the rows of its own that are in it.

    Piece `i` reaches from `edges[i]` to `edges[i + 1]`.
    """
    if not span:
        return
    first = bisect_right(edges, span.start) - 1
    count = bisect_left(edges, span.stop) - first
    for piece in map(int, permutation(count, key) + first):
        start, stop = edges[piece], edges[piece + 1]
        if rows := range(max(span.start, start) - start, min(span.stop, stop) - start):
            yield piece, rows
