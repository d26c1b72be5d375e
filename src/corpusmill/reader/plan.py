"""What a stream reads, and in which order: one split, or a mix of several."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import pyarrow as pa

from corpusmill.core.schema.types import parse_type, stored
from corpusmill.errors import UsageError
from corpusmill.manifest import Shard
from corpusmill.reader.blocks.cells import BlockFormat
from corpusmill.reader.cache import DiskCache
from corpusmill.reader.lanes import LANES, mixed_lanes, plain_lanes
from corpusmill.reader.order import Layout, Order, Share, Visit
from corpusmill.reader.steps import ENDLESS
from corpusmill.store import Store

_PASSES_PER_MIX_EPOCH = 1 << 40
"""A source of a mix may make many passes in one epoch. No two of them may share a number."""


@dataclass(frozen=True)
class Source:
    """What a stream reads from one version: some shards, their columns, and their order."""

    store: Store
    cache: DiskCache | None
    corpus: str
    version: int
    label: str
    """The split, and the recipe's source if it is only that."""
    shards: Sequence[Shard]
    columns: Mapping[str, str]
    """Those to read, with their types."""
    layout: Layout
    seed: int | None
    epochs: int | None
    weight: float = 1
    blocks: BlockFormat | None = None
    """With this, its items are blocks and not rows."""
    warns_of_cuts: bool = False
    earlier: "Source | None" = None
    """The same blocks in the order of corpusmill 0.1.0, for the states that it saved."""
    is_open_ended: bool = False
    """Whether no `epochs` were given, so that the caller's loops decide how many there are."""

    @property
    def rows(self) -> int:
        """The rows, or blocks, in one pass."""
        return self.layout.count

    def describe(self) -> dict[str, Any]:
        """All that the source's order depends on, as a state records it."""
        contents = "".join(shard.sha256 for shard in self.shards) + self.layout.label
        return {
            "corpus": self.corpus,
            "version": self.version,
            "split": self.label + self.layout.label,
            "shards": sha256(contents.encode()).hexdigest()[:16],
            "seed": self.seed,
            "weight": round(self.weight, 9),
        }


class Plan:
    """The sources of a stream, and the rows and epochs of one loop over them.

    A lone source has its own epochs. A mix has one, which ends when a source has had all its.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        first = sources[0]
        if any(source.blocks != first.blocks for source in sources):
            raise UsageError(
                "Streams of a mix need one seq_len and one tokenizer, and all or no pairs."
            )
        self.sources = sources
        self.blocks = first.blocks
        self.has_fragments = any(source.layout.has_fragments for source in sources)
        self.is_open_ended = any(source.is_open_ended for source in sources)
        types = {} if self.blocks else _joined_columns(sources)
        self.columns = self.blocks.columns if self.blocks else list(types)
        self._partial_columns = {
            name: stored(parse_type(kind))
            for name, kind in types.items()
            if any(source.columns.get(name) != kind for source in sources)
        }
        if len(sources) == 1:
            lanes = [plain_lanes(1 if first.seed is None else LANES)]
        else:
            lanes = mixed_lanes([source.weight for source in sources])
        self._orders = [Order(s.layout, lanes[n], s.seed, n) for n, s in enumerate(sources)]
        if len(sources) == 1:
            self.rows = first.rows
            self.epochs = first.epochs or ENDLESS
        else:
            pairs = zip(self._orders, sources, strict=True)
            ends = [order.end_of(source.epochs) for order, source in pairs if source.epochs]
            self.rows = min(ends, default=ENDLESS)
            self.epochs = 1

    def visits(self, epoch: int, share: Share) -> Iterator[Visit]:
        """The row groups that hold a share of an epoch, in the order in which they are needed."""
        first_pass = epoch if len(self.sources) == 1 else epoch * _PASSES_PER_MIX_EPOCH
        return heapq.merge(*(order.visits(share, first_pass) for order in self._orders))

    def in_earlier_order(self) -> "Plan":
        """The plan with which corpusmill 0.1.0 would have read these sources."""
        return Plan([replace(s.earlier or s, weight=s.weight) for s in self.sources])

    def with_column_types(self, rows: pa.Table) -> pa.Table:
        """Give a mix's column its type where all of these rows are from sources that lack it."""
        for name, kind in self._partial_columns.items():
            index = rows.schema.get_field_index(name)
            if pa.types.is_null(rows.field(index).type):
                rows = rows.set_column(index, name, pa.nulls(rows.num_rows, kind))
        return rows


def _joined_columns(sources: Sequence[Source]) -> dict[str, str]:
    """The columns of all sources, with their types."""
    types: dict[str, str] = {}
    for source in sources:
        for name, kind in source.columns.items():
            if types.get(name, "null") == "null":
                types[name] = kind
            elif kind not in (types[name], "null"):
                raise UsageError(
                    f"`{name}` is {kind} in {source.corpus}, but {types[name]} in another "
                    "stream of the mix. Leave it out with `columns`."
                )
    return types
