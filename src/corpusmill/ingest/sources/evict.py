"""Keep the download cache within its size limit, by evicting the least recently used entries."""

import atexit
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from pydantic import ByteSize, TypeAdapter, ValidationError

from corpusmill.errors import UsageError
from corpusmill.ingest.sources.cache import CacheEntry, delete_entry, readable_entries

SIZE_VARIABLE = "CORPUSMILL_DOWNLOAD_CACHE_SIZE"
SHARE_OF_DISK = 0.2
SHARE_OF_ROOM = 0.5
"""Of the space that would be free if the cache were empty. Builds need the rest for scratch."""
GROWTH_BETWEEN_SCANS = 0.05
"""As a share of the limit. Listing the cache before every download would take quadratic time."""


def size_limit(folder: Path, cached_bytes: int) -> int:
    """The most bytes that the cache in this folder may keep."""
    if setting := os.environ.get(SIZE_VARIABLE):
        try:
            return int(TypeAdapter(ByteSize).validate_python(setting))
        except ValidationError:
            raise UsageError(
                f"{SIZE_VARIABLE} is {setting!r}, but should be a size such as 50GB."
            ) from None
    disk = shutil.disk_usage(folder)
    return int(min(SHARE_OF_DISK * disk.total, SHARE_OF_ROOM * (disk.free + cached_bytes)))


class Evictor:
    """Makes room in one cache for the downloads of this process. Its threads may share it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mutex = threading.RLock()
        self._incoming = 0
        """The bytes of the downloads that are under way."""
        self._until_scan = 0.0
        """How many more bytes may arrive before the cache is listed again."""

    @contextmanager
    def room_for(self, size: int) -> Iterator[None]:
        """Evict enough for a download of this many bytes, which runs inside the block."""
        try:
            with self._mutex:
                self._incoming += size
                self.count(size)
            yield
        finally:
            with self._mutex:
                self._incoming -= size

    def count(self, size: int) -> None:
        """Note that the cache grows by this many bytes, and evict if it is time to."""
        with self._mutex:
            self._until_scan -= size
            if self._until_scan <= 0:
                self.trim()

    def trim(self) -> None:
        """Evict down to the limit, or until only entries that builds are using are left."""
        with self._mutex:
            entries = list(readable_entries(self._folder))
            cached = sum(entry.size for entry in entries)
            limit = size_limit(self._folder, cached)
            cached += self._incoming
            for entry in sorted(entries, key=lambda entry: entry.last_used):
                # A download that never began leaves an empty folder.
                if cached > limit or not entry.files:
                    cached -= _evict(entry)
            # Where pinned files exceed the limit, scans thin out as those grow.
            self._until_scan = GROWTH_BETWEEN_SCANS * max(limit, cached)


def _evict(entry: CacheEntry) -> int:
    """The bytes that were freed."""
    if not entry.is_pinned:
        with suppress(OSError):
            with suppress(FileNotFoundError):  # another process was first
                delete_entry(entry.folder)
            return entry.size
    return 0


@cache
def evictor_for(folder: Path) -> Evictor:
    """This process's evictor for a cache. It trims once more at exit, when no file is pinned."""
    evictor = Evictor(folder)

    @atexit.register
    def trim_at_exit() -> None:
        with suppress(OSError, UsageError):
            evictor.trim()

    return evictor
