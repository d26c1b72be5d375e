"""Read row groups by byte range, and check them before use."""

import mmap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import sha256
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.errors import StoreError
from corpusmill.manifest import DataFile, Shard
from corpusmill.reader.memo import Memo
from corpusmill.reader.order import LANES, Visit
from corpusmill.store import Store

SHARED_GROUPS = 16

DECODERS = 2
"""Arrow's allocator keeps some 50 MB for each thread that decodes, so callers' threads do not."""


class _Footer(NamedTuple):
    metadata: pq.FileMetaData
    leaves: list[int]
    """The Parquet columns that make up the wanted ones: a struct has several."""


class Fetcher:
    """Reads some columns of a split's shards. Thread-safe. Damage is a `StoreError`."""

    def __init__(self, store: Store, shards: Sequence[Shard], columns: Sequence[str]) -> None:
        self._store = store
        self._shards = shards
        self._columns = list(columns)
        self._footers: Memo[int, _Footer] = Memo(2 * LANES)
        self._shared: Memo[tuple[int, int], mmap.mmap] = Memo(SHARED_GROUPS)
        self._decoders = ThreadPoolExecutor(DECODERS, thread_name_prefix="corpusmill-decoder")

    def cost(self, visit: Visit) -> int:
        """About how many bytes `read` returns, at most."""
        shard = self._shards[visit.shard]
        # Row groups are alike in bytes, not in rows.
        group_bytes = shard.arrow_bytes // len(shard.row_groups)
        return group_bytes * len(visit.rows) // shard.row_groups[visit.group]

    def read(self, visit: Visit) -> pa.Table:
        """A visit's rows, in its order."""
        shard, place = self._shards[visit.shard], (visit.shard, visit.group)
        with _blamed_on(self._store, shard):
            footer = self._footers.get(visit.shard, lambda: self._read_footer(shard))
            if len(visit.rows) == shard.row_groups[visit.group]:
                image = self._download(shard, footer, visit.group)
            else:
                # In a small split, many lanes begin in one row group.
                image = self._shared.get(place, lambda: self._download(shard, footer, visit.group))
            return self._decoders.submit(self._decode, image, footer, visit).result()

    def close(self) -> None:
        self._decoders.shutdown(wait=False, cancel_futures=True)

    def _download(self, shard: Shard, footer: _Footer, group: int) -> mmap.mmap:
        """The shard, blank but for the wanted columns of one row group."""
        # Arrow wants a whole file. Untouched pages of a mapping take no memory, and unlike a
        # Python file object it lets Arrow decode without calling back for the GIL.
        image = mmap.mmap(-1, shard.bytes, flags=mmap.MAP_PRIVATE)
        for start, stop in _spans(footer, group):
            image[start:stop] = self._get(shard, start, stop)
        return image

    def _decode(self, image: mmap.mmap, footer: _Footer, visit: Visit) -> pa.Table:
        reader = pq.ParquetReader()
        reader.open(
            pa.BufferReader(image), metadata=footer.metadata, page_checksum_verification=True
        )
        table = reader.read_row_group(visit.group, column_indices=footer.leaves, use_threads=False)
        if table.num_rows != self._shards[visit.shard].row_groups[visit.group]:
            raise ValueError(f"row group {visit.group} does not have the rows that were published")
        table = table.select(self._columns)
        if visit.key is None and len(visit.rows) == table.num_rows:
            return table
        return table.take(visit.indices())

    def _read_footer(self, shard: Shard) -> _Footer:
        tail = self._get(shard, shard.bytes - shard.footer_bytes, shard.bytes)
        if sha256(tail).hexdigest() != shard.footer_sha256:
            raise ValueError("its footer is not the one that was published")
        reader = pq.ParquetReader()
        reader.open(pa.BufferReader(tail))
        # By path and not by dotted name: a column's own name may hold a dot.
        leaves = [i for i, path in enumerate(reader.column_paths) if path[0] in self._columns]
        return _Footer(reader.metadata, leaves)

    def _get(self, shard: Shard, start: int, stop: int) -> bytes:
        if not 0 <= start < stop <= shard.bytes:
            raise ValueError("its footer points outside the file")
        data = self._store.get(shard.path, (start, stop))
        if len(data) != stop - start:
            raise ValueError(f"it is shorter than the {shard.bytes:,} bytes that were published")
        return data


def read_whole(store: Store, file: DataFile) -> pa.Table:
    """All of a file, checked against the manifest's SHA-256."""
    data = store.get(file.path)
    with _blamed_on(store, file):
        if sha256(data).hexdigest() != file.sha256:
            raise ValueError("its SHA-256 is not the one that was published")
        return pq.ParquetFile(pa.BufferReader(data)).read()


def _spans(footer: _Footer, group: int) -> list[tuple[int, int]]:
    """The byte ranges of a row group's wanted columns. Neighbours share one."""
    spans: list[tuple[int, int]] = []
    for chunk in map(footer.metadata.row_group(group).column, footer.leaves):
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        stop = start + chunk.total_compressed_size
        if spans and spans[-1][1] == start:
            start = spans.pop()[0]
        spans.append((start, stop))
    return spans


@contextmanager
def _blamed_on(store: Store, file: DataFile) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError) as error:
        raise StoreError(
            f"{store.url(file.path)} is damaged: {str(error).strip().rstrip('.')}. "
            "Restore it from a copy, or delete it and build the corpus again."
        ) from error
