"""`pack="cut"` for documents: all of a split's tokens on one tape, which is cut into blocks.

Each epoch lays the tape anew: the shards, their pairs of row groups and each group's documents are
permuted. Only its last block is padded, and the manifest alone tells where every group lies.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.manifest import Shard
from corpusmill.reader.blocks.cells import BlockFormat
from corpusmill.reader.blocks.spans import cut_at_multiples, fragments
from corpusmill.reader.lanes import LANES
from corpusmill.reader.order import Layout, Visit, Walk
from corpusmill.reader.permute import permutation, subkey

_NOWHERE = -1


def group_tokens(shard: Shard) -> Indices:
    """The tokens in each row group of a shard of documents, with their end tokens."""
    return np.add(shard.tokens or [], shard.row_groups)


class Tape(Layout):
    """Documents end to end, in blocks."""

    def __init__(self, shards: Sequence[Shard], form: BlockFormat) -> None:
        self._shards = shards
        self._form = form
        self._sizes = np.array([sum(shard.tokens or ()) + shard.rows for shard in shards])
        self._laid: tuple[int | None, list[int], list[int]] | None = None
        self.count = -(-int(self._sizes.sum()) // form.seq_len)
        self.label = f" cut into blocks of {form.seq_len}"

    def walk(self, walk: Walk) -> Iterator[Visit]:
        """The lane's stretch of the tape, from start to end."""
        seq_len = self._form.seq_len
        low, high = walk.stretch.start * seq_len, walk.stretch.stop * seq_len
        wanted = walk.wanted(range(len(walk.stretch)))
        for shard, group, span in self._groups(low + wanted.start * seq_len, walk.key):
            if span.start >= low + wanted.stop * seq_len:
                return
            blocks = range(max(span.start, low) // seq_len, -(-min(span.stop, high) // seq_len))
            key = subkey(walk.key, shard, group)
            places = range(blocks.start - walk.stretch.start, blocks.stop - walk.stretch.start)
            mine, positions = walk.own_positions(places)
            if len(mine):
                pick = partial(self._pick, span.start, blocks, key, mine, positions)
                is_whole = low <= span.start and span.stop <= high
                yield Visit(int(positions[0]), positions, pick, walk.source, shard, group, is_whole)

    def _groups(self, start: int, key: int | None) -> Iterator[tuple[int, int, range]]:
        """The row groups from a token of the tape on, each with the tokens that it covers."""
        order, edges = self._lay(key)
        for place in range(bisect_right(edges, start) - 1, len(order)):
            shard = order[place]
            sizes = group_tokens(self._shards[shard]).tolist()
            stop = edges[place]
            for pair in permutation(-(-len(sizes) // 2), subkey(key, shard)).tolist():
                for group in range(2 * pair, min(2 * pair + 2, len(sizes))):
                    stop += sizes[group]
                    if stop > start:
                        yield shard, group, range(stop - sizes[group], stop)

    def _lay(self, key: int | None) -> tuple[list[int], list[int]]:
        """The shards in the tape's order, and where each starts.

        A shard stays in its 192nd of the split, so that the lanes still read all over that.
        """
        laid = self._laid
        if not laid or laid[0] != key:
            count = len(self._sizes)
            strata = np.arange(count) * LANES // count
            order = np.lexsort((permutation(count, subkey(key, "shards")), strata))
            laid = self._laid = key, order.tolist(), [0, *np.cumsum(self._sizes[order]).tolist()]
        return laid[1:]

    def _pick(
        self,
        tape_start: int,
        blocks: range,
        key: int | None,
        mine: Indices,
        positions: Indices,
        cells: pa.Table,
    ) -> pa.Table:
        """A row group's fragments of the `blocks` at the places `mine`."""
        seq_len = self._form.seq_len
        (tokens,) = self._form.sides(cells)
        documents = permutation(len(cells), key)
        sizes = np.diff(tokens.offsets)[documents]
        on_tape = tape_start + np.cumsum(sizes) - sizes
        cuts = cut_at_multiples(on_tape, sizes, seq_len)
        starts = tokens.offsets[documents][cuts.spans] + cuts.skipped

        # The first block and the last keep their places, since other groups have a share in them.
        at_place = np.arange(len(blocks))
        at_place[1:-1] = 1 + permutation(max(len(blocks) - 2, 0), subkey(key, "blocks"))
        block_positions = np.full(len(blocks) + 2, _NOWHERE)
        block_positions[1 + at_place[mine]] = positions
        numbers = (on_tape[cuts.spans] + cuts.skipped) // seq_len - blocks.start
        goes_to = block_positions[1 + np.clip(numbers, -1, len(blocks))]
        wanted = goes_to != _NOWHERE
        return fragments(tokens, starts[wanted], cuts.sizes[wanted], goes_to[wanted])
