"""What a stream reads, and in which order: one split, or a mix of several."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import pyarrow as pa

from corpusmill.core.schema.types import parse_type, stored
from corpusmill.errors import UsageError
from corpusmill.manifest import Shard
from corpusmill.reader.cache import DiskCache
from corpusmill.reader.lanes import LANES, mixed_lanes, plain_lanes
from corpusmill.reader.order import Order, Share, Visit
from corpusmill.reader.packing import COLUMNS, Packing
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
    seed: int | None
    epochs: int | None
    weight: float = 1
    packing: Packing | None = None
    """With this, `shards` count blocks and not rows."""
    is_open_ended: bool = False
    """Whether no `epochs` were given, so that the caller's loops decide how many there are."""

    @property
    def rows(self) -> int:
        """The rows, or blocks, in one pass."""
        return sum(shard.rows for shard in self.shards)

    def describe(self) -> dict[str, Any]:
        """All that the source's order depends on, as a state records it."""
        packing = self.packing
        blocks = f" in blocks of {packing.seq_len}" if packing and not packing.pad else ""
        contents = "".join(shard.sha256 for shard in self.shards) + blocks
        return {
            "corpus": self.corpus,
            "version": self.version,
            "split": self.label + blocks,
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
        if any(source.packing != first.packing for source in sources):
            raise UsageError("Streams of a mix need one seq_len, one pad and one tokenizer.")
        self.sources = sources
        self.packing = first.packing
        self.is_open_ended = any(source.is_open_ended for source in sources)
        types = {} if self.packing else _joined_columns(sources)
        self.columns = COLUMNS if self.packing else list(types)
        self._partial_columns = {
            name: stored(parse_type(kind))
            for name, kind in types.items()
            if any(source.columns.get(name) != kind for source in sources)
        }
        if len(sources) == 1:
            lanes = [plain_lanes(1 if first.seed is None else LANES)]
        else:
            lanes = mixed_lanes([source.weight for source in sources])
        self._orders = [Order(s.shards, lanes[n], s.seed, n) for n, s in enumerate(sources)]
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
