"""A disk cache of fetched bytes, which any number of processes share.

diskcache is not used, because every hit writes to its SQLite index. With 5.6.4, a hit of 250 kB
took 220 to 450 µs on 1 to 32 threads, and 95 to 140 µs here. And a damaged index makes its whole
cache fail to open, while damage here costs one entry.
"""

import os
from contextlib import suppress
from pathlib import Path

import filelock
from pydantic import ByteSize, TypeAdapter, ValidationError

from corpusmill.errors import UsageError

KEPT_SHARE = 0.9
"""What is left after an eviction, so that the folder is not listed for each new entry."""


class DiskCache:
    """Bytes under keys in a folder, with the least recently used evicted beyond a size.

    It only ever saves time: a full disk or a lost entry is a miss. Callers check the bytes.
    """

    def __init__(self, folder: str | os.PathLike[str], size: int | str) -> None:
        try:
            self._limit = int(TypeAdapter(ByteSize).validate_python(size))
        except ValidationError:
            raise UsageError(
                f"cache_size is {size!r}, but should be a size such as 20GB."
            ) from None
        # A folder of our own, since eviction deletes whatever is in it.
        self._root = Path(folder).expanduser().absolute() / "corpusmill-ranges"
        self._entries = self._root / "entries"
        try:
            self._entries.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot use {folder} as a cache: {error.strerror}.") from error

    def get(self, key: str) -> bytes | None:
        """Return an entry and mark it as used, or None on a miss."""
        with suppress(OSError):
            os.utime(self._entries / key)
            return (self._entries / key).read_bytes()
        return None

    def put(self, key: str, data: bytes) -> None:
        """Store an entry, unless it is too large or the cache is busy or cannot be written."""
        if len(data) > self._limit * (1 - KEPT_SHARE):
            return
        tally = self._root / "bytes"
        draft = self._root / "draft"
        lock = filelock.FileLock(self._root / "lock")
        # filelock's `Timeout` is an `OSError` too.
        with suppress(OSError), lock.acquire(timeout=1, poll_interval=0.002):
            used = self._limit
            with suppress(OSError, ValueError):
                used = int(tally.read_bytes())
            if used + len(data) > self._limit:
                used = self._evict()
            # Counted first, so that a process that dies here leaves the tally too high.
            tally.write_bytes(b"%d" % (used + len(data)))
            draft.write_bytes(data)
            draft.replace(self._entries / key)

    def _evict(self) -> int:
        """Delete the entries that were used longest ago. Returns the bytes that are left."""
        entries = sorted(
            (e.stat().st_mtime_ns, e.stat().st_size, e.path) for e in os.scandir(self._entries)
        )
        used = sum(size for _, size, _ in entries)
        for _, size, path in entries:
            if used <= self._limit * KEPT_SHARE:
                break
            Path(path).unlink()
            used -= size
        return used
