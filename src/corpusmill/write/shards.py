"""Write a part's surviving rows as Parquet, with a record of those that did not survive."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import TypeAdapter

from corpusmill.core.arrays import Indices, walk_fields
from corpusmill.core.chunk_checksums import seal
from corpusmill.core.schema.conform import conform_table
from corpusmill.core.schema.sparse import rows_at_once
from corpusmill.core.schema.types import STRING
from corpusmill.core.splits import SPLITS
from corpusmill.ingest.parts import Part
from corpusmill.manifest import Counts, DataFile, Shard
from corpusmill.store import Store
from corpusmill.validate.part import PartSummary
from corpusmill.validate.rejects import located_rejects
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.work.cache import key_for
from corpusmill.write.removals import REMOVAL_COLUMNS, Fates
from corpusmill.write.tokens.columns import TokenColumns

ROW_GROUP_BYTES = 1 << 20
"""A reader holds a row group for each of its lanes, so they are kept small."""
MANY_LEAVES = 16
"""With this many Parquet columns, a group takes twice its size to decode and hold."""
LEAST_CHUNK_BYTES = 8 << 10
"""For each column of a row group, or the headers of sparse columns would outweigh their values."""
MOST_CHUNKS, FEWEST_GROUPS = 512, 8
"""A lane also holds its shard's footer, at 1 KB for each column of each row group."""

_LINE, _IDS = "_line", "input_ids.list.element"
_KEPT = TypeAdapter(tuple[dict[str, list[Shard]], DataFile | None])

File = TypeVar("File", Shard, DataFile | None)


@dataclass(frozen=True)
class Written:
    source: str
    counts: dict[str, Counts]
    """For each split."""
    filtered: dict[str, int]
    shards: dict[str, list[Shard]]
    rejects: DataFile | None
    removed: DataFile | None
    excerpts: DataFile | None
    takedown_files: set[str]
    """The files that hold text which is taken down."""


def write_part(
    checked: PartSummary,
    settled: CorpusSchema,
    fates: Fates,
    store: Store,
    tokens: TokenColumns | None,
) -> Written:
    """Shards follow parts, so an input that has not changed keeps its shards."""
    part, job, places = checked.part, fates.job, settled.places
    prints, losses = job.work.get(part.key("prints")), fates.losses(part, places)
    at, splits = prints["at"].to_numpy(), prints["split"].to_numpy().astype(np.int8)
    splits[losses.rows] = -1

    identity = tokens and tokens.tokenizer.identity()
    marks = splits, losses.near, losses.shown, losses.exact, losses.withheld
    outcome = [hashlib.sha256(each.data).hexdigest() for each in marks]
    types = settled.schema.type_names()
    key = key_for(
        "shards",
        identity,
        part.stamp,
        part.source,
        types,
        outcome,
        tokens and tokens.key(part.source),
    )
    blobs = job.kept.get(key)
    shards, texts = _KEPT.validate_json(blobs[0]) if blobs else ({}, None)
    files = filter(None, [*chain(*shards.values()), texts])
    if not blobs or any(store.size(each.path) != each.bytes for each in files):
        rows = job.rows[part.number]()
        shards = {
            SPLITS[split]: list(
                _write_shards(part, rows, at, splits == split, settled, store, tokens)
            )
            for split in np.flatnonzero(np.bincount(splits + 1)[1:]).tolist()
        }
        texts = put_table(fates.excerpts(part, rows, at, losses, places), store)
        job.kept.put(key, _KEPT.dump_json((shards, texts)))
    job.work.discard(part.key("rows"))

    def covering(file: File) -> File:
        return file and file.model_copy(update={"covers": places.stretch(part)})

    return Written(
        part.source,
        fates.counts(part, shards, losses),
        losses.filtered,
        {split: [covering(shard) for shard in some] for split, some in shards.items()},
        covering(put_table(located_rejects(part, job.work, places, losses.withheld), store)),
        covering(put_table(losses.table.select(REMOVAL_COLUMNS), store)),
        covering(texts),
        {
            *losses.table.filter(pc.field("reason") == "takedown")["file"].unique().to_pylist(),
            *places.locate(part.base + losses.withheld)[0].unique().to_pylist(),
        },
    )


def put_table(table: pa.Table, store: Store) -> DataFile | None:
    """None if it is empty."""
    return (
        _put(_parquet(table, [len(table)]).to_pybytes(), len(table), store) if len(table) else None
    )


def _write_shards(
    part: Part,
    rows: pa.Table,
    at: Indices,
    chosen: NDArray[np.bool_],
    settled: CorpusSchema,
    store: Store,
    tokens: TokenColumns | None,
) -> Iterator[Shard]:
    rows, places = rows if chosen.all() else rows.filter(chosen), part.base + at[chosen]
    schema = settled.schema.once_stored()
    step = rows_at_once(schema.columns)
    for start in range(0, len(rows), step):
        some, _ = conform_table(rows.slice(start, step), schema)
        some = settled.places.added_to(some, places[start : start + step])
        some = tokens.add_to(some, part.source) if tokens else some
        yield from _cut_into_shards(some, part.source, bool(tokens), store)


def _cut_into_shards(rows: pa.Table, source: str, tokenized: bool, store: Store) -> Iterator[Shard]:
    leaves = sum(not array.type.num_fields for _, _, array, _ in walk_fields(rows.slice(0, 0)))
    size = ROW_GROUP_BYTES if leaves < MANY_LEAVES else ROW_GROUP_BYTES // 2
    groups = _row_groups(rows, max(size, leaves * LEAST_CHUNK_BYTES))
    count = -(-len(groups) // max(FEWEST_GROUPS, MOST_CHUNKS // leaves))
    for some in np.array_split(groups, count):
        yield _write_shard(rows.slice(0, some.sum()), some.tolist(), source, tokenized, store)
        rows = rows.slice(some.sum())


def _write_shard(
    rows: pa.Table, groups: list[int], source: str, tokenized: bool, store: Store
) -> Shard:
    data, footer = seal(_parquet(rows, groups, tokenized))
    return Shard(
        **dict(_put(data, len(rows), store)),
        footer_bytes=len(footer),
        footer_sha256=hashlib.sha256(footer).hexdigest(),
        source=source,
        row_groups=groups,
        arrow_bytes=rows.nbytes,
        tokens=_token_counts(rows, groups, tokenized),
    )


def _token_counts(rows: pa.Table, groups: list[int], tokenized: bool) -> list[int] | None:
    if tokenized:
        sizes = pc.list_value_length(rows["input_ids"])
    elif "text" in rows.column_names and rows["text"].type == STRING:
        sizes = pc.binary_length(rows["text"]).fill_null(0)
    else:
        return None
    return list(np.add.reduceat(sizes.to_numpy(), np.cumsum(groups) - groups).tolist())


def _row_groups(rows: pa.Table, size: int) -> list[int]:
    """The rows in each group: groups of equal bytes, as near as whole rows allow."""
    sizes = np.zeros(len(rows))
    for column in rows.columns:
        if column.type in (STRING, pa.large_binary()):
            sizes += pc.binary_length(column).fill_null(0).to_numpy() + 8
        elif pa.types.is_large_list(column.type):
            items = pc.list_value_length(column).fill_null(0).to_numpy() + 1
            sizes += items * (column.nbytes / items.sum())
        else:
            sizes += column.nbytes / len(rows)
    ends = np.cumsum(sizes)
    count = int(ends[-1] // size) + 1
    cuts = np.searchsorted(ends, np.arange(1, count) * (ends[-1] / count), side="right")
    return [stop - start for start, stop in pairwise(sorted({0, *cuts.tolist(), len(rows)}))]


def _parquet(table: pa.Table, groups: list[int], tokenized: bool = False) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression="zstd",
        compression_level=1,
        # zstd does as well on short repeats, and a dictionary of long texts is wasted work.
        use_dictionary=["_file"],
        column_encoding={_LINE: "DELTA_BINARY_PACKED"}
        | ({_IDS: "BYTE_STREAM_SPLIT"} if tokenized else {}),
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        start = 0
        for rows in groups:
            writer.write_table(table.slice(start, rows), row_group_size=rows)
            start += rows
    return sink.getvalue()


def _put(data: bytes, rows: int, store: Store) -> DataFile:
    digest = hashlib.sha256(data).hexdigest()
    path = f"data/{digest}.parquet"
    if store.size(path) != len(data):
        store.put(path, data)
    return DataFile(path=path, rows=rows, bytes=len(data), sha256=digest)
