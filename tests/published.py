"""Corpora with an exact layout of shards and row groups, for tests of the reader."""

import random
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import strategies as st

import corpusmill
from corpusmill.core.chunk_checksums import add_checksums
from corpusmill.core.schema.types import type_name
from corpusmill.manifest import Counts, DedupEntry, Manifest, Shard, SplitEntry
from corpusmill.store import Store, open_store
from corpusmill.store.versions import manifest_key, newest_version

Layout = list[list[int]]
"""For each shard, the rows in each of its row groups."""

layouts = st.lists(st.lists(st.integers(1, 150), min_size=1, max_size=5), min_size=1, max_size=6)


def row(number: int) -> dict[str, object]:
    return {
        "id": number,
        "text": f"第{number}行 {random.Random(number).randbytes(40).hex()}",
        "meta": {"tags": ["t"] * (number % 3), "odd": bool(number % 2)},
        "meta.odd": None if number % 5 else "a dot in a name",
    }


def lay_out(
    root: Path | str,
    layout: Layout,
    split: str = "train",
    first: int = 0,
    sources: list[str] | None = None,
) -> corpusmill.Corpus:
    """Publish `row(first)` and the next ones in this layout, which a build cannot be told."""
    store = open_store(str(root))
    meta = pa.struct({"tags": pa.large_list(pa.large_string()), "odd": pa.bool_()})
    text = pa.large_string()
    own = {"id": pa.int64(), "text": text, "meta": meta, "meta.odd": text}
    schema = pa.schema(own | {"_file": text, "_line": pa.int64()})
    shards, total = [], first
    for index, groups in enumerate(layout):
        sink, size = pa.BufferOutputStream(), 0
        with pq.ParquetWriter(sink, schema, compression="zstd", write_page_checksum=True) as writer:
            for count in groups:
                numbers = range(total, total := total + count)
                rows = [row(n) | {"_file": "rows.jsonl", "_line": n + 1} for n in numbers]
                writer.write_table(table := pa.Table.from_pylist(rows, schema))
                size += table.nbytes
        data, tail = add_checksums(sink.getvalue())
        digest = sha256(data).hexdigest()
        shard = Shard(
            path=f"data/{digest}.parquet",
            rows=sum(groups),
            bytes=len(data),
            sha256=digest,
            source=sources[index] if sources else "rows",
            row_groups=groups,
            arrow_bytes=size,
            footer_bytes=len(tail),
            footer_sha256=sha256(tail).hexdigest(),
        )
        store.put(shard.path, data)
        shards.append(shard)
    total -= first
    manifest = Manifest(
        name=Path(root).name,
        version=newest_version(store) + 1,
        created=datetime.now(UTC),
        counts=Counts(read=total, published=total),
        columns={name: type_name(kind) for name, kind in own.items()},
        splits={split: SplitEntry(rows=total, shards=shards)},
        rejects=[],
        removed=[],
        dedup=DedupEntry(on=["text"], documents=False, near=None, exact=True, leak_on=["text"]),
        sources=[],
        recipe={},
    )
    store.put(manifest_key(manifest.version), manifest.model_dump_json().encode())
    return corpusmill.open(root)


def ids(corpus: corpusmill.Corpus, batch_size: int = 64, **options: object) -> list[int]:
    return [n for batch in corpus.stream(batch_size=batch_size, **options) for n in batch["id"]]


def record_reads(store: Store, monkeypatch: pytest.MonkeyPatch) -> list[int]:
    """A list that grows by the length of each read."""
    lengths, get = [], store.get

    def recorded(key: str, span: tuple[int, int] | None = None) -> bytes:
        data = get(key, span)
        lengths.append(len(data))
        return data

    monkeypatch.setattr(store, "get", recorded)
    return lengths
