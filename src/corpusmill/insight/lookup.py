"""Find rows by their file and line, reading only the files and row groups that may hold them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusmill import reader
from corpusmill.core.schema.text import as_text
from corpusmill.errors import NotFoundError
from corpusmill.manifest import PROVENANCE, DataFile, Location
from corpusmill.reader import Corpus
from corpusmill.reader.fetch import read_checked, read_whole

Row = dict[str, Any]


def _rows_at(table: pa.Table, locations: Collection[Location]) -> Iterator[tuple[int, Location]]:
    """Which rows of a table of files and lines are at these locations."""
    files, lines = table.columns[:2]
    wanted_lines = pa.array([line for _, line in locations], pa.int64())
    rows = pc.indices_nonzero(pc.is_in(lines, wanted_lines))
    found = zip(files.take(rows).to_pylist(), lines.take(rows).to_pylist(), strict=True)
    return (pair for pair in zip(rows.to_pylist(), found, strict=True) if pair[1] in locations)


def find_records(
    corpus: Corpus, files: Iterable[DataFile], locations: Iterable[Location]
) -> dict[Location, Row]:
    """Find the rows for some locations in files of rejects, removals or excerpts."""
    found: dict[Location, Row] = {}
    wanted = set(locations)
    for file in files:
        if inside := set(filter(file.may_hold, wanted)):
            table = read_whole(corpus.store, file)
            for row, location in _rows_at(table, inside):
                found[location] = table.slice(row, 1).to_pylist()[0]
    return found


def find_published(corpus: Corpus, locations: Iterable[Location]) -> dict[Location, Row]:
    """Find published rows, each as its `split`, `shard`, `index` there, `row` and `text`."""
    manifest = corpus.manifest
    wanted = set(locations)
    found = {}
    for split, entry in manifest.splits.items():
        for shard in entry.shards:
            if not (inside := set(filter(shard.may_hold, wanted))):
                continue
            parquet = pq.ParquetFile(pa.BufferReader(read_checked(corpus.store, shard)))
            for index, location in _rows_at(parquet.read(list(PROVENANCE)), inside):
                starts = [0, *accumulate(shard.row_groups)]
                group = bisect_right(starts, index) - 1
                row = index - starts[group]
                table = parquet.read_row_group(group, list(manifest.columns)).slice(row, 1)
                found[location] = {
                    "split": split,
                    "shard": corpus.store.url(shard.path),
                    "index": index,
                    "row": table.to_pylist()[0],
                    "text": as_text(table, text_column(corpus, shard.source))[0].as_py(),
                }
    return found


def kept_rows(corpus: Corpus, locations: Iterable[Location]) -> dict[Location, Row]:
    """Find the rows that were kept in the place of duplicates, in other corpora too.

    The rows of another corpus that is no longer there are left out.
    """
    against = corpus.manifest.dedup.against
    by_prefix = defaultdict(list)
    for file, line in locations:
        prefix = next((each for each in against if file.startswith(each)), "")
        by_prefix[prefix].append((file.removeprefix(prefix), line))
    found: dict[Location, Row] = {}
    for prefix, own in by_prefix.items():
        try:
            rows = find_published(reader.open(against[prefix]) if prefix else corpus, own)
        except NotFoundError:
            if not prefix:
                raise
            rows = {}
        found |= {(prefix + file, line): row for (file, line), row in rows.items()}
    return found


def text_column(corpus: Corpus, source: str) -> str | None:
    """The column on which a source's rows were compared as documents, if they were."""
    dedup = corpus.manifest.dedup_of(source)
    return dedup.on[0] if dedup.documents else None
