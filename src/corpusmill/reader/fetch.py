"""Read row groups by byte range, and check them before use."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.chunk_sums import Tail, checksum
from corpusmill.errors import StoreError
from corpusmill.manifest import DataFile, Shard
from corpusmill.reader.lanes import LANES
from corpusmill.reader.memo import Memo
from corpusmill.reader.order import Visit
from corpusmill.reader.plan import Source
from corpusmill.store import Store

SHARED_GROUPS = 16

_Chunk = tuple[int, int, int]


class _Footer(NamedTuple):
    tail: Tail
    leaves: list[int]
    """The Parquet columns that make up the wanted ones."""


class Download(NamedTuple):
    footer: _Footer
    image: mmap.mmap
    """The shard, blank but for the wanted columns of one row group."""


class Fetcher:
    """Reads some columns of the sources' shards. Thread-safe. Damage is a `StoreError`."""

    def __init__(self, sources: Sequence[Source], columns: list[str]) -> None:
        self._sources, self._columns = sources, columns
        self._footers: Memo[tuple[int, int], _Footer] = Memo(2 * LANES)
        # In a small split, many lanes have rows in one row group.
        self._downloads: Memo[tuple[int, int, int], Download] = Memo(SHARED_GROUPS)
        self._tables: Memo[tuple[int, int, int], pa.Table] = Memo(SHARED_GROUPS)

    def cost(self, visit: Visit) -> int:
        """About how many bytes a visit holds: first as it was fetched, then decoded."""
        shard = self._shard(visit)
        # Row groups are alike in bytes, not in rows.
        share = len(visit.rows) / shard.row_groups[visit.group]
        size = max(shard.bytes * visit.whole, shard.arrow_bytes * share) / len(shard.row_groups)
        return int(size) + visit.positions.nbytes + visit.rows.nbytes

    def download(self, visit: Visit) -> Download:
        if visit.whole:
            return self._download(visit)
        place = visit.source, visit.shard, visit.group
        return self._downloads.get(place, lambda: self._download(visit))

    def decode(self, visit: Visit, download: Download) -> pa.Table:
        """A visit's rows, in its order."""
        if visit.whole:
            return self._decode(visit, download).take(visit.rows)
        place = visit.source, visit.shard, visit.group
        return self._tables.get(place, lambda: self._decode(visit, download)).take(visit.rows)

    def _shard(self, visit: Visit) -> Shard:
        return self._sources[visit.source].shards[visit.shard]

    def _download(self, visit: Visit) -> Download:
        source, shard = self._sources[visit.source], self._shard(visit)
        with _blamed_on(source.store, shard):
            footer = self._footers.get((visit.source, visit.shard), lambda: _footer(source, shard))
            # Arrow wants a whole file. Untouched pages of a mapping take no memory, and unlike a
            # Python file object it lets Arrow decode without calling back for the GIL.
            image = mmap.mmap(-1, shard.bytes, flags=mmap.MAP_PRIVATE)
            for chunks in _neighbours(footer.tail.chunks(visit.group, footer.leaves)):
                start, stop = chunks[0][0], chunks[-1][1]
                image[start:stop] = _get(source, shard, start, stop, partial(_matches, chunks))
        return Download(footer, image)

    def _decode(self, visit: Visit, download: Download) -> pa.Table:
        (tail, leaves), image = download
        reader = pq.ParquetReader()
        reader.open(pa.BufferReader(image), metadata=tail.metadata)
        table = reader.read_row_group(visit.group, column_indices=leaves, use_threads=False)
        if table.column_names == self._columns:
            return table
        own = dict(zip(table.column_names, table.columns, strict=True))
        return pa.table(
            {n: own[n] if n in own else pa.nulls(table.num_rows) for n in self._columns}
        )


def _footer(source: Source, shard: Shard) -> _Footer:
    def matches(data: bytes) -> bool:
        return sha256(data).hexdigest() == shard.footer_sha256

    tail = Tail(_get(source, shard, shard.bytes - shard.footer_bytes, shard.bytes, matches))
    return _Footer(tail, [n for n, name in enumerate(tail.columns) if name in source.columns])


def _neighbours(chunks: list[_Chunk]) -> list[list[_Chunk]]:
    """Runs that one request can fetch."""
    runs: list[list[_Chunk]] = []
    for chunk in chunks:
        if not runs or runs[-1][-1][1] != chunk[0]:
            runs.append([])
        runs[-1].append(chunk)
    return runs


def _matches(chunks: list[_Chunk], data: bytes) -> bool:
    view, base = memoryview(data), chunks[0][0]
    return all(checksum(view[start - base : stop - base]) == sum for start, stop, sum in chunks)


def _get(
    source: Source, shard: Shard, start: int, stop: int, matches: Callable[[bytes], bool]
) -> bytes:
    cache, key = source.cache, f"{shard.sha256}-{start}-{stop}"
    if cache and (data := cache.get(key)) and len(data) == stop - start and matches(data):
        return data
    for _ in range(2):  # the damage may have happened on the way
        if matches(data := source.store.get(shard.path, (start, stop))):
            if cache:
                cache.put(key, data)
            return data
    raise ValueError(f"bytes {start:,} to {stop:,} are missing, or fail their checksum")


def read_whole(store: Store, file: DataFile) -> pa.Table:
    """All of a file, checked against the manifest's SHA-256."""
    data = store.get(file.path)
    with _blamed_on(store, file):
        if sha256(data).hexdigest() != file.sha256:
            raise ValueError("its SHA-256 is not the one that was published")
        return pq.ParquetFile(pa.BufferReader(data)).read()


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
