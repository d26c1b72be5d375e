"""The part store: Arrow tables on disk, by which one stage hands its results to the next."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.work.products import Product
from corpusmill.work.scratch import Scratch, writing_scratch

Records = NDArray[np.void]

INDEX_STRIDE = 512
"""A sorted table's sparse index has one of every so many rows."""

_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class PartStore:
    """Tables by product and key, for the length of one build.

    A key is written once, or again with the same table, so nothing is ever stale.
    """

    def __init__(self, scratch: Scratch) -> None:
        self.scratch = scratch
        self._indices: dict[str, Records] = {}

    def put(self, product: Product, key: str, table: pa.Table, *, compress: bool = False) -> None:
        """Write a table. A compressed one takes less room, but is read and not mapped."""
        product.check(table)
        self._write_table(_name(product, key), table, product.is_local, compress)

    def get(self, product: Product, key: str) -> pa.Table:
        """Map a table, so that a caller pays only for the columns and rows that it touches."""
        return self._read_table(_name(product, key))

    def has(self, product: Product, key: str) -> bool:
        """Whether `get` would find the table."""
        return self._path(_name(product, key)).exists()

    def ensure(self, product: Product, key: str, make: Callable[[], object]) -> None:
        """Call `make`, which puts this table, unless it is there. Of racing tasks, one does."""
        if not self.has(product, key):
            with self.scratch.locked(_name(product, key)):
                if not self.has(product, key):
                    make()

    def move(self, product: Product, key: str, new_product: Product, new_key: str) -> None:
        """Give a local table another name, without copying it."""
        self._path(_name(product, key)).replace(self._path(_name(new_product, new_key)))

    def discard(self, product: Product, key: str) -> None:
        """Delete a local table, if it is there."""
        self._path(_name(product, key)).unlink(missing_ok=True)

    def put_sorted(self, product: Product, key: str, table: pa.Table) -> None:
        """Write a table of numbers for `gather`: row by row, in the order of its first column."""
        product.check(table)
        records = _as_records(table, order=np.argsort(table.column(0).to_numpy()))
        name = _name(product, key)
        with self._writing(f"{name}.rows", is_local=False) as file:
            file.write(records.view(np.uint8).data)
        self._write_table(f"{name}.index", _as_table(records[::INDEX_STRIDE]), False, False)

    def gather(
        self, product: Product, keys: Iterable[str], low: int = 0, high: int = (1 << 64) - 1
    ) -> pa.Table:
        """From sorted tables, the rows whose first column is in [low, high].

        This is the shuffle between stages: each task writes one sorted table, and each task of the
        next stage reads its own range from all of them.
        """
        names = [_name(product, key) for key in keys]
        ranges = self._read_all(partial(self._read_range, low, high), names)
        return _as_table(np.concatenate(ranges))

    def _read_range(self, low: int, high: int, name: str) -> Records:
        if name not in self._indices:
            self._indices[name] = _as_records(self._read_table(f"{name}.index"))
        index = self._indices[name]
        first_block, stop_block = _between(index, low, high)
        first_block = max(first_block - 1, 0)
        if first_block >= stop_block:
            return index[:0]
        block_bytes = INDEX_STRIDE * index.itemsize
        span = first_block * block_bytes, stop_block * block_bytes
        data = self._read_bytes(f"{name}.rows", span, len(index) * block_bytes)
        records = np.frombuffer(data, index.dtype)
        return records[slice(*_between(records, low, high))]

    def _read_all(self, read: Callable[[str], Records], names: list[str]) -> list[Records]:
        return list(map(read, names))

    def _read_bytes(self, name: str, span: tuple[int, int], file_size: int) -> bytes:
        start, stop = span
        with self._fetch(name).open("rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def _read_table(self, name: str) -> pa.Table:
        with pa.memory_map(str(self._fetch(name))) as file:
            return pa.ipc.open_stream(file, options=_ONE_THREAD).read_all()

    def _write_table(self, name: str, table: pa.Table, is_local: bool, compress: bool) -> None:
        options = pa.ipc.IpcWriteOptions(compression="lz4" if compress else None, use_threads=False)
        with (
            self._writing(name, is_local) as file,
            pa.ipc.new_stream(file, table.schema, options=options) as writer,
        ):
            writer.write_table(table.combine_chunks())

    @contextmanager
    def _writing(self, name: str, is_local: bool) -> Iterator[Any]:
        """A file that takes its name only once it is whole."""
        draft = self._path(uuid.uuid4().hex)
        with writing_scratch(self.scratch.root):
            with pa.OSFile(str(draft), "wb") as file:
                yield file
            draft.replace(self._path(name))

    def _fetch(self, name: str) -> Path:
        return self._path(name)

    def _path(self, name: str) -> Path:
        return self.scratch.root / name


def _name(product: Product, key: str) -> str:
    return f"{product.name}-{key}"


def _between(records: Records, low: int, high: int) -> tuple[int, int]:
    """The start and the stop of the sorted records whose first field is in [low, high]."""
    keys = np.ascontiguousarray(records[(records.dtype.names or ())[0]])
    start = keys.searchsorted(keys.dtype.type(low))
    stop = keys.searchsorted(keys.dtype.type(high), "right")
    return int(start), int(stop)


def _as_records(table: pa.Table, order: Any = slice(None)) -> Records:
    columns = {name: table[name].to_numpy() for name in table.column_names}
    records = np.empty(len(table), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        records[name] = column[order]
    return records


def _as_table(records: Records) -> pa.Table:
    names = records.dtype.names or ()
    return pa.table({name: np.ascontiguousarray(records[name]) for name in names})
