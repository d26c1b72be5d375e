"""Read row groups by byte range, and check them before use."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from itertools import groupby
from threading import Condition
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache, cached

from corpusmill.core.chunk_checksums import Tail, checksum
from corpusmill.errors import StoreError
from corpusmill.manifest import DataFile, File, Shard
from corpusmill.reader.lanes import LANES
from corpusmill.reader.order import Visit
from corpusmill.reader.plan import Source
from corpusmill.reader.views import as_views
from corpusmill.store import Store

SHARED_GROUPS = 16
WIDE_FOOTER = 1500
"""The bytes of footer for each row group from which a shard is wide: about 16 Parquet columns."""
PAIR_BYTES = 800_000
"""The most that one request for two neighbouring row groups fetches."""
PAIR_WASTE = 1.15
"""The most that it fetches for each byte that is wanted."""

_Chunk = tuple[int, int, int]
"""The start, end and checksum of a column chunk."""
T = TypeVar("T")


class _Footer(NamedTuple):
    tail: Tail
    leaves: list[int]
    """The Parquet columns that make up the wanted ones."""


Download = list[tuple[pq.ParquetReader, list[int]]]
"""For each run of neighbouring leaves, a reader over its bytes."""


class Fetcher:
    """Reads some columns of the sources' shards. Thread-safe. Damage is a `StoreError`."""

    def __init__(self, sources: Sequence[Source], columns: list[str], views: bool) -> None:
        self._sources = sources
        self._columns = columns
        self._views = views
        self.near = all(source.store.near for source in sources)
        self._footers = _memo(LANES + LANES // 8)
        # Footers are large and long-lived. Made on one thread, each reuses the last one's memory.
        self._parser = ThreadPoolExecutor(1, "corpusmill-footers")
        self._other_halves: dict[tuple[int, int, int], Future[bytes]] = {}
        # In a small split, many lanes have rows in one row group.
        self._downloads = _memo(SHARED_GROUPS)
        self._tables = _memo(SHARED_GROUPS)

    def close(self) -> None:
        """End the thread that parses footers."""
        self._parser.shutdown(wait=False)

    def cost(self, visit: Visit) -> int:
        """About how many bytes a visit holds: first as it was fetched, then decoded."""
        shard = self._shard(visit)
        share = self._sources[visit.source].layout.share_of_group(visit)
        if self._views and visit.whole:
            share = 1  # The views keep the whole row group alive.
        size = max(shard.bytes if visit.whole else 0, shard.arrow_bytes * share) / len(
            shard.row_groups
        )
        # Many small arrays take the allocator twice their bytes.
        is_wide = shard.footer_bytes > WIDE_FOOTER * len(shard.row_groups)
        return int(size) * (2 if is_wide else 1) + 2 * visit.positions.nbytes

    def download(self, visit: Visit) -> Download:
        """Fetch and check the wanted columns of a visit's row group."""
        if visit.whole:
            return self._download(visit)
        key = visit.source, visit.shard, visit.group
        return self._downloads(key, lambda: self._download(visit))

    def decode(self, visit: Visit, download: Download) -> pa.Table:
        """Decode a download. Pass the result to `finish`."""
        if visit.whole:
            table = self._decode(visit, download)
        else:
            key = visit.source, visit.shard, visit.group
            table = self._tables(key, lambda: self._decode(visit, download))
        return table if self._views and visit.whole else self._select(visit, table)

    def finish(self, visit: Visit, table: pa.Table) -> pa.Table:
        """A visit's rows, in its order. It is for the consumer's thread.

        A consumer of long texts holds the GIL for long, and a decoder would wait for it after each
        call to Arrow. So the cheap calls are left until here.
        """
        return self._select(visit, table) if self._views and visit.whole else table

    def _select(self, visit: Visit, table: pa.Table) -> pa.Table:
        if table.column_names != self._columns:
            present = dict(zip(table.column_names, table.columns, strict=True))
            nulls = pa.nulls(table.num_rows)
            table = pa.table({name: present.get(name, nulls) for name in self._columns})
        return visit.pick(as_views(table) if self._views else table)

    def _shard(self, visit: Visit) -> Shard:
        return self._sources[visit.source].shards[visit.shard]

    def _download(self, visit: Visit) -> Download:
        source = self._sources[visit.source]
        shard = self._shard(visit)
        download = []
        with _reported_as_damage(source.store, shard):
            footer = self._footers((visit.source, visit.shard), lambda: self._footer(source, shard))
            for leaves in _neighbours(footer.leaves):
                chunks = footer.tail.chunks(visit.group, leaves)
                start, stop = chunks[0][0], chunks[-1][1]
                matches = partial(_matches, chunks)
                data = self._from_pair(visit, footer, start, stop)
                if data is None or not matches(data):
                    data = _get(source, shard, start, stop, matches)
                # Arrow wants the whole file, but reads only the chunks that it is asked for. So it
                # gets a buffer that would be the file if the bytes before them were there.
                file = pa.foreign_buffer((pa.py_buffer(data).address - start) % 2**64, stop, data)
                reader = pq.ParquetReader()
                reader.open(pa.BufferReader(file), metadata=footer.tail.metadata, pre_buffer=False)
                download.append((reader, leaves))
        return download

    def _from_pair(self, visit: Visit, footer: _Footer, start: int, stop: int) -> bytes | None:
        """From a far store, the first of a pair fetches both, if that wastes and holds little."""
        source = self._sources[visit.source]
        leaves = footer.leaves
        has_gaps = leaves[-1] - leaves[0] >= len(leaves)
        if not visit.paired or source.store.near or source.cache or has_gaps:
            return None
        other = footer.tail.chunks(visit.group ^ 1, [leaves[0], leaves[-1]])
        theirs = other[0][0], other[1][1]
        low, high = min(start, theirs[0]), max(stop, theirs[1])
        if high - low > min(PAIR_BYTES, PAIR_WASTE * (stop - start + theirs[1] - theirs[0])):
            return None
        key = visit.source, visit.shard, visit.group // 2
        mine = Future[bytes]()
        if (waiting := self._other_halves.setdefault(key, mine)) is not mine:
            return self._other_halves.pop(key, waiting).result()
        try:
            data = source.store.get(self._shard(visit).path, (low, high))
        except BaseException as error:
            mine.set_exception(error)
            raise
        mine.set_result(data[theirs[0] - low : theirs[1] - low])
        return data[start - low : stop - low]

    def _decode(self, visit: Visit, download: Download) -> pa.Table:
        table, *others = [
            reader.read_row_group(visit.group, column_indices=leaves, use_threads=False)
            for reader, leaves in download
        ]
        for other in others:
            for field, column in zip(other.schema, other.columns, strict=True):
                table = table.append_column(field, column)
        source = self._sources[visit.source]
        table = source.blocks.cells(table) if source.blocks else table
        return source.layout.items(visit.shard, visit.group, table)

    def _footer(self, source: Source, shard: Shard) -> _Footer:
        matches = partial(_has_sha256, shard.footer_sha256)
        data = _get(source, shard, shard.bytes - shard.footer_bytes, shard.bytes, matches)
        tail = self._parser.submit(Tail, data).result()
        return _Footer(tail, [n for n, name in enumerate(tail.columns) if name in source.columns])


def _memo(size: int) -> Callable[[Hashable, Callable[[], T]], T]:
    """A look-up of the latest `size` results. Threads that miss one key at once share one call.

    It is given the function at each call, so it holds no reference to the `Fetcher` that owns it.
    """

    @cached(LRUCache(size), key=lambda key, _: key, condition=Condition())
    def look_up(key: Hashable, compute: Callable[[], T]) -> T:
        return compute()

    return look_up


def _neighbours(leaves: list[int]) -> Iterator[list[int]]:
    for _, run in groupby(enumerate(leaves), lambda pair: pair[1] - pair[0]):
        yield [leaf for _, leaf in run]


def _matches(chunks: list[_Chunk], data: bytes) -> bool:
    view = memoryview(data)
    base = chunks[0][0]
    return all(checksum(view[start - base : stop - base]) == sum for start, stop, sum in chunks)


def _has_sha256(digest: str | None, data: bytes) -> bool:
    return sha256(data).hexdigest() == digest


def _get(
    source: Source, shard: Shard, start: int, stop: int, matches: Callable[[bytes], bool]
) -> bytes:
    cache = source.cache
    key = f"{shard.sha256}-{start}-{stop}"
    if cache and (data := cache.get(key)) and len(data) == stop - start and matches(data):
        return data
    for _ in range(2):  # the damage may have happened on the way
        if matches(data := source.store.get(shard.path, (start, stop))):
            if cache:
                cache.put(key, data)
            return data
    raise ValueError(f"bytes {start:,} to {stop:,} are missing, or fail their checksum")


def read_index(source: Source, shard: Shard) -> bytes:
    """The index of a shard's tokens, checked against the manifest's SHA-256."""
    stop = shard.bytes - shard.footer_bytes
    start = stop - (shard.index_bytes or 0)
    with _reported_as_damage(source.store, shard):
        return _get(source, shard, start, stop, partial(_has_sha256, shard.index_sha256))


def read_checked(store: Store, file: File) -> bytes:
    """All of a file, checked against the manifest's SHA-256."""
    data = store.get(file.path)
    with _reported_as_damage(store, file):
        if sha256(data).hexdigest() != file.sha256:
            raise ValueError("its SHA-256 is not the one that was published")
    return data


def read_whole(store: Store, file: DataFile, columns: list[str] | None = None) -> pa.Table:
    """Read a Parquet file, checked against the manifest's SHA-256."""
    return pq.ParquetFile(pa.BufferReader(read_checked(store, file))).read(columns)


@contextmanager
def _reported_as_damage(store: Store, file: File) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError) as error:
        raise StoreError(
            f"{store.url(file.path)} is damaged: {str(error).strip().rstrip('.')}. "
            "Restore it from a copy, or delete it and build the corpus again."
        ) from error
