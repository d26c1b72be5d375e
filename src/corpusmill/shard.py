"""Write a part's surviving rows as Parquet, with a record of those that did not survive."""

import hashlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import TypeAdapter

from corpusmill.chunk_sums import seal
from corpusmill.dedup.resolve import Verdict
from corpusmill.kept import key_for
from corpusmill.manifest import PROVENANCE, Counts, DataFile, Shard
from corpusmill.parts import Lacking, Part, Places
from corpusmill.schema.census import Indices
from corpusmill.schema.conform import conform_table
from corpusmill.schema.types import STRING
from corpusmill.splits import SPLITS
from corpusmill.store import Store
from corpusmill.tokens.columns import Tokenizing
from corpusmill.validate.part import Checked
from corpusmill.validate.rejects import located_rejects
from corpusmill.validate.settle import Settled
from corpusmill.work import Work

ROW_GROUP_BYTES = 1 << 20
"""A reader holds a row group for each of its lanes, so they are kept small."""

_LINE, _IDS = "_line", "input_ids.list.element"
_SHARDS = TypeAdapter(dict[str, Shard])
_REASONS = pa.array(["duplicate", "near-duplicate", "leaked"], STRING)


@dataclass(frozen=True)
class Written:
    source: str
    counts: Counts
    shards: dict[str, Shard]
    rejects: DataFile | None
    removed: DataFile | None


def write_part(
    checked: Checked, settled: Settled, verdict: Verdict, store: Store, tokens: Tokenizing | None
) -> Written | Lacking:
    """Shards follow parts, so an input that has not changed keeps its shards."""
    part, work, places, kept = checked.part, verdict.job.work, settled.places, verdict.job.kept
    prints, removals = work.get(part.key("prints")), verdict.removals(part)
    own = part.base + prints["at"].to_numpy()
    stays = np.ones(len(own), np.bool_)
    stays[np.searchsorted(own, removals["place"].to_numpy())] = False

    types = settled.agreed.schema.type_names()
    identity = tokens and tokens.tokenizer.identity()
    key = key_for(
        "shards", identity, checked.key, part.source, types, hashlib.sha256(stays.data).hexdigest()
    )
    blobs = kept.get(key)
    shards = _SHARDS.validate_json(blobs[0]) if blobs else None
    if shards is None or any(store.size(each.path) != each.bytes for each in shards.values()):
        if not work.has(part.key("rows")):
            return Lacking({part.number})
        splits = np.where(stays, prints["split"].to_numpy().astype(np.int8), -1)
        shards = {
            SPLITS[split]: _write_shard(part, own, splits == split, settled, work, store, tokens)
            for split in np.unique(splits[stays]).tolist()
        }
        kept.put(key, _SHARDS.dump_json(shards))

    rejects, leaked = located_rejects(part, work, places), pc.sum(removals["leaked"]).as_py() or 0
    filtered = work.get(part.key("filtered"))
    counts = Counts(
        read=len(own) + len(rejects) + len(filtered),
        filtered=len(filtered),
        published=sum(shard.rows for shard in shards.values()),
        rejected=len(rejects),
        duplicates=len(removals) - leaked,
        leaked=leaked,
    )
    rejected, removed = (
        _put(_parquet(table, [len(table)]).to_pybytes(), len(table), store) if len(table) else None
        for table in (rejects, _located_removals(removals, filtered, part, places))
    )
    return Written(part.source, counts, shards, rejected, removed)


def _write_shard(
    part: Part,
    own: Indices,
    chosen: NDArray[np.bool_],
    settled: Settled,
    work: Work,
    store: Store,
    tokens: Tokenizing | None,
) -> Shard:
    rows = work.get(part.key("rows"))
    rows, _ = conform_table(
        rows if chosen.all() else rows.filter(chosen), settled.agreed.schema.once_stored()
    )
    for name, column in zip(PROVENANCE, settled.places.locate(own[chosen]), strict=True):
        rows = rows.append_column(name, column)
    rows = tokens.add_to(rows) if tokens else rows
    groups = _row_groups(rows)
    data, footer = seal(_parquet(rows, groups, bool(tokens)))
    return Shard(
        **dict(_put(data, len(rows), store)),
        footer_bytes=len(footer),
        footer_sha256=hashlib.sha256(footer).hexdigest(),
        source=part.source,
        row_groups=groups,
        arrow_bytes=rows.nbytes,
        tokens=_token_counts(rows, groups, bool(tokens)),
    )


def _token_counts(rows: pa.Table, groups: list[int], tokenized: bool) -> list[int] | None:
    if tokenized:
        sizes = pc.list_value_length(rows["input_ids"])
    elif "text" in rows.column_names and rows["text"].type == STRING:
        sizes = pc.binary_length(rows["text"]).fill_null(0)
    else:
        return None
    return list(np.add.reduceat(sizes.to_numpy(), np.cumsum(groups) - groups).tolist())


def _located_removals(
    removals: pa.Table, filtered: pa.Table, part: Part, places: Places
) -> pa.Table:
    reasons = np.where(removals["leaked"].to_numpy(), 2, removals["near"].to_numpy())
    columns = [
        *places.locate(removals["place"].to_numpy()),
        _REASONS.take(reasons),
        *places.locate(removals["kept"].to_numpy()),
        removals["similarity"],
    ]
    names = ["file", "line", "reason", "kept_file", "kept_line", "similarity"]
    left_out = part.base + filtered["at"].to_numpy()
    tables = [
        pa.table(columns, names),
        pa.table([*places.locate(left_out), filtered["reason"]], names[:3]),
    ]
    order = np.argsort(np.append(removals["place"].to_numpy(), left_out))
    return pa.concat_tables(tables, promote_options="default").take(order)


def _row_groups(rows: pa.Table) -> list[int]:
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
    count = int(ends[-1] // ROW_GROUP_BYTES) + 1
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
