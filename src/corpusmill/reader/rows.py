"""The layout of plain rows.

A lane walks its stretch with the shards, their pairs of row groups and each group's rows permuted.
Nothing here reads a shard, and nothing is sized by the number of rows.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.manifest import Shard
from corpusmill.reader.order import Layout, Visit, Walk, pieces_in
from corpusmill.reader.permute import permutation, subkey
from corpusmill.reader.views import take


class Rows(Layout):
    """Items that lie within one row group each."""

    has_fragments = False

    def __init__(self, counts: Sequence[Sequence[int]]) -> None:
        """`counts` has, for each shard, the items in each of its row groups."""
        self._counts = counts
        self._edges = list(accumulate(map(sum, counts), initial=0))
        self.count = self._edges[-1]

    @staticmethod
    def of(shards: Sequence[Shard]) -> "Rows":
        """All the rows of some shards."""
        return Rows([shard.row_groups for shard in shards])

    def walk(self, walk: Walk) -> Iterator[Visit]:
        """The lane's row groups."""
        wanted = walk.wanted(range(len(walk.stretch)))
        place = 0
        for shard, within in pieces_in(
            self._edges, walk.stretch, subkey(walk.key, walk.lane_number)
        ):
            if place + len(within) <= wanted.start:
                place += len(within)
                continue
            groups = self._counts[shard]
            edges = list(accumulate(groups, initial=0))
            # Neighbours are walked in turn, so that one request can fetch both.
            pairs = [*edges[:-1:2], edges[-1]]
            for pair, span in pieces_in(pairs, within, subkey(walk.key, walk.lane_number, shard)):
                visits = []
                inside = range(pairs[pair] + span.start, pairs[pair] + span.stop)
                for group, rows in pieces_in(edges, inside, None):
                    mine, positions = walk.own_positions(range(place, place + len(rows)))
                    place += len(rows)
                    if len(mine):
                        key = subkey(walk.key, walk.lane_number, shard, group)
                        pick = partial(_pick, rows, key, mine)
                        where = walk.source, shard, group, len(rows) == groups[group]
                        visits.append(Visit(int(positions[0]), positions, pick, *where))
                paired = len(visits) == 2 and all(visit.whole for visit in visits)
                yield from (visit._replace(paired=paired) for visit in visits)
                if place >= wanted.stop:
                    return

    def share_of_group(self, visit: Visit) -> float:
        """Row groups are alike in bytes, not in rows."""
        return len(visit.positions) / self._counts[visit.shard][visit.group]


def _pick(rows: range, key: int | None, mine: Indices, table: pa.Table) -> pa.Table:
    return take(table, permutation(len(rows), key)[mine] + rows.start)
