"""The work store: Arrow tables under keys, by which one stage hands its results to the next."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from corpusmill.errors import StoreError

_PASSING = "passing"
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


@dataclass(frozen=True)
class Work:
    """A key is written once, or again with the same table: what is under it is never stale."""

    root: Path
    downloads: Path
    """The cache that builds share."""
    started: float = field(default_factory=time.time)
    _notes: dict[str, Any] = field(default_factory=dict)
    node: int = 0
    """Which of a cluster's machines this is, or 0."""

    def put(self, key: str, table: pa.Table, *, private: bool = False, tight: bool = False) -> None:
        """A `private` table is for this machine alone. A `tight` one is compressed, not mapped."""
        options = pa.ipc.IpcWriteOptions(compression="lz4" if tight else None, use_threads=False)
        with writing_scratch(self.root):
            with (
                pa.OSFile(str(draft := self.root / uuid.uuid4().hex), "wb") as file,
                pa.ipc.new_stream(file, table.schema, options=options) as writer,
            ):
                writer.write_table(table.combine_chunks())
            draft.replace(self.root / key)

    def put_sorted(self, key: str, table: pa.Table) -> None:
        """Write a table in the order of its first column, as `gather` needs it."""
        self.put(key, table.take(np.argsort(table.column(0).to_numpy())))

    def has(self, key: str) -> bool:
        return self.is_here(key)

    def is_here(self, key: str) -> bool:
        return (self.root / key).exists()

    def made(self, key: str, make: Callable[[], pa.Table]) -> pa.Table:
        """A private table, which is made first if this machine lacks it."""
        if not self.is_here(key):
            with self.locked(key):
                if not self.is_here(key):
                    self.put(key, make(), private=True)
        return self.get(key)

    def discard(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def get(self, key: str) -> pa.Table:
        """Mapped, not read: a caller pays only for the columns and rows that it touches."""
        with pa.memory_map(str(self.root / key)) as file:
            return pa.ipc.open_stream(file, options=_ONE_THREAD).read_all()

    def gather(self, keys: Iterable[str], low: int, high: int) -> pa.Table:
        """From tables sorted by their first column, the rows where it is in [low, high].

        This is the shuffle between stages: each writes one sorted table, and each task of the
        next stage reads its own range from all of them.
        """
        slices = []
        for table in map(self.get, keys):
            column = table.column(0).to_numpy()
            start = np.searchsorted(column, column.dtype.type(low), side="left")
            stop = np.searchsorted(column, column.dtype.type(high), side="right")
            # Copied, so that thousands of files are not mapped at once.
            slices.append(table.take(np.arange(start, stop)))
        return pa.concat_tables(slices).combine_chunks()

    def new_file(self) -> Path:
        """It lasts until `release`."""
        with writing_scratch(self.root):
            (folder := self.root / _PASSING).mkdir(exist_ok=True)
        return folder / uuid.uuid4().hex

    def note(self, key: str, value: object) -> None:
        """Remember something about this machine's files, until `release`."""
        self._notes[key] = value

    def noted(self, key: str) -> Any:
        return self._notes.get(key)

    def release(self) -> None:
        self._notes.clear()
        shutil.rmtree(self.root / _PASSING, ignore_errors=True)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Against the other threads and processes of this machine."""
        lock = filelock.FileLock(self.root / f"{xxh3_128_hexdigest(name.encode())}.lock")
        with writing_scratch(self.root):
            lock.acquire(poll_interval=0.005)
        try:
            yield
        finally:
            lock.release()

    def below(self, name: str) -> "Work":
        """An empty work store inside this one."""
        with writing_scratch(self.root):
            (self.root / name).mkdir()
        return Work(self.root / name, self.downloads, self.started)


@contextmanager
def writing_scratch(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write to the scratch folder {folder}: {error.strerror or error}. "
            "Make room, or name another with --scratch."
        ) from error


@contextmanager
def open_work(scratch: str | None) -> Iterator[Work]:
    """An empty work store that is deleted afterwards, or by the next build if this is killed."""
    # Not the system's temporary folder, which is often held in memory.
    parent = Path(scratch).expanduser() if scratch else platformdirs.user_cache_path("corpusmill")
    root = parent.absolute() / f"corpusmill-{uuid.uuid4().hex}.work"
    lock = _lock(root)
    with writing_scratch(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for other in parent.glob("corpusmill-*.work"):
            with suppress(OSError), _lock(other):
                _remove(other)
        # The lock comes first, so a folder without a held lock has no living owner.
        lock.acquire()
        root.mkdir(mode=0o700)
    try:
        yield Work(root, root.parent / "downloads")
    finally:
        _remove(root)
        lock.release()


def _lock(root: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(root.with_suffix(".lock"), blocking=False, thread_local=False)


def _remove(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    root.with_suffix(".lock").unlink(missing_ok=True)
