"""The work store: Arrow tables under keys, by which one stage hands its results to the next."""

import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import filelock
import numpy as np
import platformdirs
import pyarrow as pa

from corpusmill.errors import StoreError


@dataclass(frozen=True)
class Work:
    root: Path
    started: float = field(default_factory=time.time)

    def put(self, key: str, table: pa.Table) -> None:
        # A new file, since a table that is still mapped may be read from the old one.
        self.discard(key)
        with (
            writing_scratch(self.root),
            pa.OSFile(str(self.root / key), "wb") as file,
            pa.ipc.new_stream(file, table.schema) as writer,
        ):
            writer.write_table(table.combine_chunks())

    def has(self, key: str) -> bool:
        return (self.root / key).exists()

    def discard(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def get(self, key: str) -> pa.Table:
        """Mapped, not read: a caller pays only for the columns and rows that it touches."""
        with pa.memory_map(str(self.root / key)) as file:
            return pa.ipc.open_stream(file).read_all()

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
        return self.root / uuid.uuid4().hex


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
        yield Work(root)
    finally:
        _remove(root)
        lock.release()


def _lock(root: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(root.with_suffix(".lock"), blocking=False, thread_local=False)


def _remove(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    root.with_suffix(".lock").unlink(missing_ok=True)
