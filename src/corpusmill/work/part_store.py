"""The work store: Arrow tables under keys, by which one stage hands its results to the next."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from corpusmill.work.scratch import DOWNLOADS, open_scratch, writing_scratch

T = TypeVar("T")

FENCE = 512
"""Of a sorted table, the key of every so many rows is held in memory."""

PASSING = "passing"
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
    _fences: dict[str, tuple[np.dtype[np.void], NDArray[Any]]] = field(default_factory=dict)

    def put(self, key: str, table: pa.Table, *, private: bool = False, tight: bool = False) -> None:
        """A `private` table is for this machine alone. A `tight` one is compressed, not mapped."""
        options = pa.ipc.IpcWriteOptions(compression="lz4" if tight else None, use_threads=False)
        with (
            self._writing(key, private) as file,
            pa.ipc.new_stream(file, table.schema, options=options) as writer,
        ):
            writer.write_table(table.combine_chunks())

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
        with pa.memory_map(str(self._path(key))) as file:
            return pa.ipc.open_stream(file, options=_ONE_THREAD).read_all()

    def put_sorted(self, key: str, table: pa.Table) -> None:
        """Write a table of numbers for `gather`: row by row, in the order of its first column."""
        columns = {name: table[name].to_numpy() for name in table.column_names}
        order = np.argsort(columns[table.column_names[0]])
        rows = np.empty(len(order), [(name, column.dtype) for name, column in columns.items()])
        for name, column in columns.items():
            rows[name] = column[order]
        with self._writing(f"{key}.rows", False) as file:
            file.write(rows.view(np.uint8).data)
        self.put(f"{key}.fences", _as_table(rows[::FENCE]))

    def gather(self, keys: Iterable[str], low: int = 0, high: int = (1 << 64) - 1) -> pa.Table:
        """From sorted tables, the rows whose first column is in [low, high].

        This is the shuffle between stages: each task writes one sorted table, and each task of the
        next stage reads its own range from all of them.
        """
        return _as_table(np.concatenate(list(self._map(partial(self._range, low, high), keys))))

    def _range(self, low: int, high: int, key: str) -> NDArray[np.void]:
        if key not in self._fences:
            table = self.get(f"{key}.fences")
            kind = np.dtype([(name, table[name].to_numpy().dtype) for name in table.column_names])
            self._fences[key] = kind, table.column(0).to_numpy().copy()
        kind, fences = self._fences[key]
        least, most = fences.dtype.type(low), fences.dtype.type(high)
        start, stop = (
            max(int(fences.searchsorted(least)) - 1, 0),
            int(fences.searchsorted(most, "right")),
        )
        size = FENCE * kind.itemsize
        data = (
            self._read(f"{key}.rows", start * size, stop * size, len(fences) * size)
            if start < stop
            else b""
        )
        rows = np.frombuffer(data, kind)
        first = np.ascontiguousarray(rows[(kind.names or ())[0]])
        return rows[first.searchsorted(least) : first.searchsorted(most, "right")]

    def _map(self, call: Callable[[str], T], keys: Iterable[str]) -> Iterable[T]:
        return map(call, keys)

    def _path(self, key: str) -> Path:
        return self.root / key

    def _read(self, key: str, start: int, stop: int, about: int) -> bytes:
        """`about` is the size of the whole."""
        with self._path(key).open("rb") as file:
            file.seek(start)
            return file.read(stop - start)

    @contextmanager
    def _writing(self, key: str, private: bool) -> Iterator[Any]:
        with writing_scratch(self.root):
            with pa.OSFile(str(draft := self.root / uuid.uuid4().hex), "wb") as file:
                yield file
            draft.replace(self.root / key)

    def new_file(self) -> Path:
        """It lasts until `release`."""
        with writing_scratch(self.root):
            (folder := self.root / PASSING).mkdir(exist_ok=True)
        return folder / uuid.uuid4().hex

    def share_file(self, location: str) -> None:
        """Let every node have a file of this machine, by `local_file`."""

    def local_file(self, location: str) -> Path:
        return Path(location)

    def note(self, key: str, value: object) -> None:
        """Remember something about this machine's files, until `release`."""
        self._notes[key] = value

    def noted(self, key: str) -> Any:
        return self._notes.get(key)

    def release(self) -> None:
        self._notes.clear()
        shutil.rmtree(self.root / PASSING, ignore_errors=True)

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


def _as_table(rows: NDArray[np.void]) -> pa.Table:
    return pa.table({name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()})


@contextmanager
def open_work(scratch: str | None) -> Iterator[Work]:
    with open_scratch(scratch) as root:
        yield Work(root, root.parent / DOWNLOADS)
