"""The build cache: results that one build leaves in the store for the next.

An entry's key is a hash of all that its content depends on, so if it exists, the work is done.
That is all there is to refreshing a corpus, and to resuming a build that was killed.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import pyarrow as pa
from xxhash import xxh3_64_digest

from corpusmill.errors import NotFoundError
from corpusmill.store import Store

FOLDER = "kept"
LATEST = f"{FOLDER}/latest"
"""The entry in which the last build says what it was made from, and which entries it used."""

_CHECKSUM_BYTES = 8


@dataclass(frozen=True)
class BuildCache:
    """Lists of byte strings, by keys from `work.keys`.

    Deleting it costs only time. With `store=None`, every look-up misses.
    """

    store: Store | None

    def get(self, key: str) -> list[bytes] | None:
        """An entry, or None if it is missing or damaged."""
        with suppress(NotFoundError):
            entry = memoryview(self.store.get(key) if self.store else b"")
            checksum, data = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if entry and xxh3_64_digest(data) == checksum:
                return msgspec.msgpack.decode(data, type=list[bytes])
        return None

    def put(self, key: str, *blobs: bytes | memoryview) -> None:
        """Write an entry."""
        if self.store:
            data = msgspec.msgpack.encode(blobs)
            self.store.put(key, xxh3_64_digest(data) + data, durable=False)

    def get_tables(self, key: str) -> dict[str, pa.Table] | None:
        """The tables that `put_tables` wrote, or None."""
        blobs = self.get(key)
        if not blobs:
            return None
        names = blobs[0].decode().split()
        return dict(zip(names, map(unpack_table, blobs[1:]), strict=True))

    def put_tables(self, key: str, tables: Mapping[str, pa.Table]) -> None:
        """Write an entry of named tables."""
        self.put(key, " ".join(tables).encode(), *map(pack_table, tables.values()))

    def delete(self, key: str) -> None:
        """Delete an entry."""
        if self.store:
            self.store.delete(key)


def pack_table(table: pa.Table) -> memoryview:
    """A table as compressed bytes."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def unpack_table(blob: bytes) -> pa.Table:
    """The table that `pack_table` packed."""
    return pa.ipc.open_stream(blob, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
