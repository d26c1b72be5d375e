"""Find rows by their file and line, reading only the files and row groups that may hold them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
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


def _marks(table: pa.Table, places: Collection[Location]) -> Iterator[tuple[int, Location]]:
    """Which rows of a table of files and lines are at these places."""
    files, lines = table.columns[:2]
    rows = pc.indices_nonzero(pc.is_in(lines, pa.array([line for _, line in places], pa.int64())))
    found = zip(files.take(rows).to_pylist(), lines.take(rows).to_pylist(), strict=True)
    return (pair for pair in zip(rows.to_pylist(), found, strict=True) if pair[1] in places)


def listed(
    corpus: Corpus, files: Iterable[DataFile], places: Iterable[Location]
) -> dict[Location, Row]:
    """From rejects, removals or excerpts."""
    found: dict[Location, Row] = {}
    wanted = set(places)
    for file in files:
        if here := set(filter(file.may_hold, wanted)):
            table = read_whole(corpus.store, file)
            found |= {
                place: table.slice(row, 1).to_pylist()[0] for row, place in _marks(table, here)
            }
    return found


def published(corpus: Corpus, places: Iterable[Location]) -> dict[Location, Row]:
    """For each place that is published: its `split`, `shard`, `index` there, `row` and `text`."""
    found, wanted, manifest = {}, set(places), corpus.manifest
    for split, entry in manifest.splits.items():
        for shard in entry.shards:
            if not (here := set(filter(shard.may_hold, wanted))):
                continue
            parquet = pq.ParquetFile(pa.BufferReader(read_checked(corpus.store, shard)))
            for index, place in _marks(parquet.read(list(PROVENANCE)), here):
                group, row = 0, index
                while row >= shard.row_groups[group]:
                    group, row = group + 1, row - shard.row_groups[group]
                table = parquet.read_row_group(group, list(manifest.columns)).slice(row, 1)
                found[place] = {
                    "split": split,
                    "shard": corpus.store.url(shard.path),
                    "index": index,
                    "row": table.to_pylist()[0],
                    "text": as_text(table, text_column(corpus, shard.source))[0].as_py(),
                }
    return found


def kept_rows(corpus: Corpus, places: Iterable[Location]) -> dict[Location, Row]:
    """As `published`, also for the rows of other corpora, if those are still there."""
    against, by_prefix = corpus.manifest.dedup.against, defaultdict(list)
    for file, line in places:
        prefix = next((each for each in against if file.startswith(each)), "")
        by_prefix[prefix].append((file.removeprefix(prefix), line))
    found: dict[Location, Row] = {}
    for prefix, some in by_prefix.items():
        try:
            rows = published(reader.open(against[prefix]) if prefix else corpus, some)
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
