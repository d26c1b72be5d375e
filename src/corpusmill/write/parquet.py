"""Write tables to a corpus's store as Parquet, under the hash of their bytes."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusmill.core.arrays import walk_fields
from corpusmill.core.chunk_checksums import add_checksums
from corpusmill.core.schema.types import STRING
from corpusmill.core.token_index import index_of, pack_index
from corpusmill.manifest import DataFile, Shard
from corpusmill.store import Store

ROW_GROUP_BYTES = 1 << 20
"""A reader holds a row group for each of its lanes, so they are kept small."""
MANY_LEAVES = 16
"""With this many Parquet columns, a group takes twice its size to decode and hold."""
LEAST_CHUNK_BYTES = 8 << 10
"""For each column of a row group, or the headers of sparse columns would outweigh their values."""
FEWEST_GROUPS = 8
MOST_CHUNKS = 512
"""A lane also holds its shard's footer, at 1 KB for each column of each row group."""


def put_table(table: pa.Table, store: Store) -> DataFile | None:
    """Write a table as one row group. An empty one makes no file."""
    if not len(table):
        return None
    return _put(_parquet(table, [len(table)]).to_pybytes(), len(table), store)


def put_shards(
    rows: pa.Table, source: str, token_columns: Sequence[str], store: Store
) -> Iterator[Shard]:
    """Write rows as one shard, or as several if its footer would be too large."""
    leaves = sum(not array.type.num_fields for _, _, array, _ in walk_fields(rows.slice(0, 0)))
    size = ROW_GROUP_BYTES if leaves < MANY_LEAVES else ROW_GROUP_BYTES // 2
    groups = _row_groups(rows, max(size, leaves * LEAST_CHUNK_BYTES))
    count = math.ceil(len(groups) / max(FEWEST_GROUPS, MOST_CHUNKS // leaves))
    for some in np.array_split(groups, count):
        yield _write_shard(rows.slice(0, some.sum()), some.tolist(), source, token_columns, store)
        rows = rows.slice(some.sum())


def _write_shard(
    rows: pa.Table, groups: list[int], source: str, token_columns: Sequence[str], store: Store
) -> Shard:
    id_columns = token_columns[::2]
    index = pack_index(index_of(rows, token_columns)) if token_columns else b""
    data, footer = add_checksums(_parquet(rows, groups, id_columns), index)
    return Shard(
        **dict(_put(data, len(rows), store)),
        footer_bytes=len(footer),
        footer_sha256=hashlib.sha256(footer).hexdigest(),
        source=source,
        row_groups=groups,
        arrow_bytes=rows.nbytes,
        tokens=_token_counts(rows, groups, id_columns),
        index_bytes=len(index) or None,
        index_sha256=hashlib.sha256(index).hexdigest() if index else None,
    )


def _token_counts(rows: pa.Table, groups: list[int], id_columns: Sequence[str]) -> list[int] | None:
    if id_columns:
        sizes = reduce(pc.add, (pc.list_value_length(rows[name]) for name in id_columns))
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


def _parquet(table: pa.Table, groups: list[int], id_columns: Sequence[str] = ()) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression="zstd",
        compression_level=1,
        # zstd does as well on short repeats, and a dictionary of long texts is wasted work.
        use_dictionary=["_file"],
        column_encoding={"_line": "DELTA_BINARY_PACKED"}
        | {f"{name}.list.element": "BYTE_STREAM_SPLIT" for name in id_columns},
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
