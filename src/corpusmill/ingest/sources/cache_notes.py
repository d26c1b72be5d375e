"""Notes in a corpus of the download caches that hold its sources, so that a purge finds them."""

import socket
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from corpusmill.errors import NotFoundError
from corpusmill.ingest.sources.cache import readable_entries
from corpusmill.ingest.sources.evict import size_limit
from corpusmill.store import Store
from corpusmill.work.scratch import writing_scratch

FOLDER = "work/downloads"
_ID_FILE = "id"
"""In a cache. It stays the same when the cache is mounted in a container with a new host name."""

Files = dict[str, int]
"""Sizes by SHA-256."""


class CacheNote(msgspec.Struct):
    """The files that a corpus's builds have downloaded to one cache."""

    id: str
    host: str
    folder: str
    files: Files

    @property
    def key(self) -> str:
        """Where it lies in the corpus."""
        return f"{FOLDER}/{self.id}"

    @property
    def is_here(self) -> bool:
        """Whether this machine has the cache, or had it."""
        return self.host == socket.gethostname() or _read_id(Path(self.folder)) == self.id

    def save(self, corpus: Store) -> None:
        """Write it, or delete it if it lists nothing."""
        if self.files:
            corpus.put(self.key, msgspec.json.encode(self))
        else:
            corpus.delete(self.key)


def note_downloads(corpus: Store, cache: Path, inputs: Mapping[str, int]) -> None:
    """Add a build's inputs to the note of this cache, and drop those that it no longer holds."""
    entries = list(readable_entries(cache))
    sizes = {status.st_size for entry in entries for status in entry.files.values()}
    if not sizes or size_limit(cache, sum(entry.size for entry in entries)) == 0:
        return
    cache_id = _read_id(cache) or _write_id(cache)
    earlier: Files = {}
    with suppress(NotFoundError):
        earlier = _read_note(corpus, cache_id).files
    files = {sha256: size for sha256, size in {**earlier, **inputs}.items() if size in sizes}
    if files != earlier:
        CacheNote(cache_id, socket.gethostname(), str(cache), files).save(corpus)


def all_notes(corpus: Store) -> list[CacheNote]:
    """The notes of every machine that has built this corpus."""
    return [_read_note(corpus, name) for name in corpus.names(FOLDER) if not name.startswith(".")]


def _read_note(corpus: Store, cache_id: str) -> CacheNote:
    return msgspec.json.decode(corpus.get(f"{FOLDER}/{cache_id}"), type=CacheNote)


def _read_id(cache: Path) -> str | None:
    with suppress(OSError):
        return (cache / _ID_FILE).read_text("ascii")
    return None


def _write_id(cache: Path) -> str:
    cache_id = uuid.uuid4().hex
    with writing_scratch(cache):
        (cache / _ID_FILE).write_text(cache_id, "ascii")
    return cache_id
