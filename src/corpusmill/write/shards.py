"""Write a part's surviving rows as shards, with the record of those that did not survive."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from corpusmill.core.arrays import Indices, filtered_by
from corpusmill.core.row_ids import first_row_id
from corpusmill.core.schema.conform import conform_table
from corpusmill.core.schema.sparse import rows_at_once
from corpusmill.core.splits import SPLITS
from corpusmill.curate.curation import Curation
from corpusmill.curate.excerpts import FILTERED_CHARACTERS
from corpusmill.curate.excerpts import excerpts as excerpts_of
from corpusmill.curate.late import load_late_columns
from corpusmill.curate.part import CuratedPart, load_rows
from corpusmill.curate.rejects import without_content
from corpusmill.curate.takedown.matches import TAKEDOWN
from corpusmill.manifest import Counts, DataFile, Shard
from corpusmill.store import Store
from corpusmill.validate.locator import RowLocator
from corpusmill.work import products
from corpusmill.work.cache import BuildCache
from corpusmill.work.keys import cache_key
from corpusmill.work.part_store import PartStore
from corpusmill.work.removals import RemovedBy, get_removals
from corpusmill.write.parquet import put_shards, put_table
from corpusmill.write.removals import (
    count_rows,
    duplicate_excerpts,
    duplicate_groups,
    published_removals,
    unselected_samples,
)
from corpusmill.write.tokens.columns import TokenColumns

_REMOVED = -1
"""In place of a row's split."""
_CACHED = TypeAdapter(tuple[dict[str, list[Shard]], DataFile | None])

File = TypeVar("File", Shard, DataFile | None)


class Output(NamedTuple):
    """How and where rows are written."""

    corpus: Store
    locator: RowLocator
    tokens: TokenColumns | None


class _Rows(NamedTuple):
    """The rows of one part that go into one split."""

    table: pa.Table
    tokens: pa.Table | None
    """Their token columns, if curation has made them."""
    row_ids: Indices


@dataclass(frozen=True)
class WrittenPart:
    """The files of one part, and what became of its rows."""

    part: CuratedPart
    cache_key: str
    counts: dict[str, Counts]
    """For each split."""
    filtered: Counter[str]
    """By reason."""
    shards: dict[str, list[Shard]]
    rejects: DataFile | None
    removed: DataFile | None
    excerpts: DataFile | None
    takedown_files: set[str]
    """The files that hold text which is taken down."""


def write_part(
    part: CuratedPart,
    curation: Curation,
    stages: Sequence[RemovedBy],
    output: Output,
    store: PartStore,
    cache: BuildCache,
) -> WrittenPart:
    """Write the rows of a part that none of the `stages` has removed.

    Shards follow parts, so an input that has not changed keeps its shards.
    """
    corpus, locator, tokens = output
    index = part.summary.index
    source = part.summary.source
    removals = get_removals(store, part.key, stages).sort_by("offset")
    takedown_copies = np.empty(0, np.int64)
    if RemovedBy.TAKEDOWN in stages:
        takedown_copies = store.get(products.TAKEDOWN_COPIES, part.key)["offset"].to_numpy()
    fingerprints = store.get(products.FINGERPRINTS, part.key)
    offsets = fingerprints["offset"].to_numpy()
    splits = fingerprints["split"].to_numpy().astype(np.int8)
    splits[np.isin(offsets, removals["offset"].to_numpy())] = _REMOVED
    duplicates = duplicate_groups(removals, offsets)

    outcome = [
        hashlib.sha256(each.data).hexdigest() for each in (splits, takedown_copies, *duplicates)
    ]
    unselected = unselected_samples(removals, offsets)
    late = part.late and (part.late.cache_key, part.late.dependencies)
    columns = curation.schema.type_names(), late, tokens and tokens.key(source)
    key = cache_key("shards", part.key, source, outcome, unselected.tolist(), columns)
    cached = cache.get(key)
    shards, excerpts = _CACHED.validate_json(cached[0]) if cached else ({}, None)
    files = filter(None, [*chain(*shards.values()), excerpts])
    if not cached or any(corpus.size(file.path) != file.bytes for file in files):
        rows = load_rows(part, curation, store)
        has_tokens = tokens and source in tokens.dialogue_sources and len(rows)
        made = store.get(products.TOKENS, part.key) if has_tokens else None
        is_published = splits != _REMOVED
        added = load_late_columns(part, is_published, curation, store) if late else pa.table({})
        shards = {}
        for split in np.unique(splits[is_published]).tolist():
            chosen = splits == split
            row_ids = first_row_id(index) + offsets[chosen]
            table = filtered_by(rows, chosen)
            for name in added.column_names:
                table = table.append_column(name, added[name].filter(chosen[is_published]))
            own = _Rows(table, made and filtered_by(made, chosen), row_ids)
            shards[SPLITS[split]] = list(_write_rows(own, source, curation, output))
        samples = store.get(products.EXCERPTS, part.key)
        samples = samples.filter(~np.isin(samples["offset"].to_numpy(), takedown_copies))
        plan = curation.corpus_schema.plans[source]
        left_out = excerpts_of(rows, unselected, offsets, plan, FILTERED_CHARACTERS)
        table = pa.concat_tables(
            [samples, left_out, *duplicate_excerpts(rows, offsets, duplicates, plan)]
        )
        excerpts = put_table(locator.with_locations(table.sort_by("offset"), index), corpus)
        cache.put(key, _CACHED.dump_json((shards, excerpts)))
    store.discard(products.ROWS, part.key)
    store.discard(products.TOKENS, part.key)

    def covering(file: File) -> File:
        return file and file.model_copy(update={"covers": locator.range_of(index)})

    rejects = store.get(products.REJECTS, part.key)
    counts, filtered = count_rows(part, rejects, removals)
    rejects = without_content(rejects, takedown_copies).drop_columns("split")
    listed = removals.filter(pc.field("reason") == TAKEDOWN)["offset"].to_numpy()
    takedown_files, _ = locator.locate(first_row_id(index) + np.append(listed, takedown_copies))
    return WrittenPart(
        part=part,
        cache_key=key,
        counts=counts,
        filtered=filtered,
        shards={split: [covering(shard) for shard in some] for split, some in shards.items()},
        rejects=covering(put_table(locator.with_locations(rejects, index), corpus)),
        removed=covering(put_table(published_removals(removals, index, locator), corpus)),
        excerpts=covering(excerpts),
        takedown_files=set(takedown_files.unique().to_pylist()),
    )


def _write_rows(rows: _Rows, source: str, curation: Curation, output: Output) -> Iterator[Shard]:
    """Give rows all the corpus's columns, their provenance and their tokens, and write them."""
    corpus, locator, tokens = output
    schema = curation.schema.once_stored()
    step = rows_at_once(schema.columns)
    for start in range(0, len(rows.table), step):
        some, _ = conform_table(rows.table.slice(start, step), schema)
        some = locator.with_provenance(some, rows.row_ids[start : start + step])
        if tokens:
            some = tokens.add_to(some, source, rows.tokens and rows.tokens.slice(start, step))
        yield from put_shards(some, source, tokens.names if tokens else (), corpus)
