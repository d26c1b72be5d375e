"""What a build keeps in the store for the next one. No reader needs it, and it may be deleted.

An entry's key is a hash of all that its content depends on, so if it exists, the work is done.
That is all there is to refreshing a corpus, and to resuming a build that was killed.
"""

import hashlib
import json
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec
import pyarrow as pa
from xxhash import xxh3_64_digest

from corpusmill.errors import NotFoundError
from corpusmill.store import Store

FOLDER = "kept"
LATEST = f"{FOLDER}/latest"

_LIBRARIES = ("duckdb", "jinja2", "pyarrow", "pycld2", "python-calamine", "regex", "tokenizers")
"""Those whose next release may give other rows."""


@cache
def _code() -> str:
    """Any other release starts afresh, so none has to know which of its changes matter."""
    package = Path(__file__).parents[1]
    files = sorted({*package.rglob("*.py"), *package.glob("*/*.py")})
    source = b"".join(path.read_bytes() for path in files)
    libraries = [*map(version, _LIBRARIES), sys.version_info[:2]]
    return f"{hashlib.sha256(source).hexdigest()} {libraries}"


def digest(*things: object) -> str:
    """Of this code, and of values that JSON or `repr` spells the same way in every process."""
    return hashlib.sha256(json.dumps([_code(), things], default=repr).encode()).hexdigest()[:40]


class BuildCache:
    """Without a store it keeps nothing."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self.used: set[str] = set()
        """The keys that this build has needed. Any others are stale."""

    def __reduce__(self) -> tuple[type["BuildCache"], tuple[Store | None]]:
        return BuildCache, (self._store,)

    def get(self, key: str) -> list[bytes] | None:
        """A damaged entry counts as missing."""
        self.used.add(key)
        with suppress(NotFoundError):
            data = memoryview(self._store.get(key) if self._store else b"")
            if data and xxh3_64_digest(data[8:]) == data[:8]:
                return msgspec.msgpack.decode(data[8:], type=list[bytes])
        return None

    def put(self, key: str, *blobs: bytes | memoryview) -> None:
        self.used.add(key)
        if self._store:
            data = msgspec.msgpack.encode(blobs)
            self._store.put(key, xxh3_64_digest(data) + data, durable=False)

    def forget(self, key: str) -> None:
        """Delete an entry."""
        if self._store:
            self._store.delete(key)


def key_for(kind: str, *things: object) -> str:
    return f"{FOLDER}/{kind}/{digest(*things)}"


def pack_table(table: pa.Table) -> memoryview:
    sink, options = (
        pa.BufferOutputStream(),
        pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False),
    )
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def unpack_table(blob: bytes) -> pa.Table:
    return pa.ipc.open_stream(blob, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
