"""Find what a takedown lists in the versions that are already published."""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from corpusmill.curate.takedown.names import Entries, RowHashes, names_in
from corpusmill.curate.takedown.record import (
    EMPTY,
    Kind,
    merged,
    of_kind,
    record_listed,
    upgraded,
)
from corpusmill.curate.takedown.stored import plan_of
from corpusmill.ingest.sources.inputs import Input
from corpusmill.manifest import PROVENANCE, DataFile, Manifest, Shard
from corpusmill.reader.fetch import read_whole
from corpusmill.store import Store
from corpusmill.store.versions import all_versions, newest_version, read_manifest

File = TypeVar("File", bound=DataFile)


class OldShard(NamedTuple):
    """A published shard, with what it takes to read its rows as they were compared."""

    shard: Shard
    manifest: Manifest


def previous_record(store: Store) -> pa.Table:
    """The takedown record of the newest version."""
    version = newest_version(store)
    file = read_manifest(store, version).takedown if version else None
    return upgraded(read_whole(store, file)) if file else EMPTY


def new_entries(entries: Entries, previous: pa.Table) -> Entries:
    """The entries that no earlier build has looked for in the older versions."""
    searched, inherited = (
        of_kind(previous, kind)["entry"] for kind in (Kind.ENTRY, Kind.INHERITED)
    )
    listed = entries.table["entry"].to_numpy()
    is_new = ~np.isin(listed, searched.to_numpy()) | np.isin(listed, inherited.to_numpy())
    return Entries(entries.table.filter(is_new))


def _versions(store: Store, inputs: Iterable[Input]) -> Iterator[tuple[Manifest, list[str]]]:
    """Each published version, with those of its input files that have since changed or gone."""
    current = {(each.file, each.sha256) for each in inputs}
    for version in all_versions(store):
        manifest = read_manifest(store, version)
        then = (each for source in manifest.sources for each in source.inputs)
        yield manifest, [each.file for each in then if (each.file, each.sha256) not in current]


def shards_gone_upstream(store: Store, inputs: Iterable[Input]) -> list[OldShard]:
    """The published shards that may hold rows of files which have since changed or gone."""
    shards = {}
    for manifest, gone in _versions(store, inputs):
        slim = manifest.model_copy(update={"splits": {}, "removed": [], "excerpts": []})
        for shard in manifest.shards():
            if any(map(shard.may_hold_file, gone)):
                shards[shard.path] = OldShard(shard, slim)
    return list(shards.values())


def record_removed(store: Store, inputs: Iterable[Input], entries: Entries) -> pa.Table:
    """The takedown record of the rows that older versions kept in place of listed duplicates."""
    records: list[pa.Table] = []
    listed: dict[str, pa.Table] = {}
    for manifest, gone in _versions(store, inputs):
        for file in manifest.excerpts:
            if any(map(file.may_hold_file, gone)):
                if file.path not in listed:
                    listed[file.path] = _listed_excerpts(store, file, entries)
                records += _record_kept_rows(store, manifest, listed[file.path])
    return merged(records)


def _listed_excerpts(store: Store, file: DataFile, entries: Entries) -> pa.Table:
    """The `file`, `line` and `entry` of the listed rows among some excerpts."""
    excerpts = read_whole(store, file).combine_chunks()
    listed = entries.look_up(RowHashes.of_lists(excerpts["names"]))
    locations = excerpts.select(["file", "line"]).take(listed.rows)
    return locations.append_column("entry", pa.array(listed.hashes))


def _record_kept_rows(store: Store, manifest: Manifest, listed: pa.Table) -> Iterator[pa.Table]:
    for removals in _files_with(manifest.removed, listed["file"], listed["line"]):
        kept = listed.join(read_whole(store, removals), ["file", "line"], join_type="inner")
        kept = kept.select(["entry", "kept_file", "kept_line"]).drop_null()
        for shard in _files_with(manifest.shards(), kept["kept_file"], kept["kept_line"]):
            rows = read_whole(store, shard, [*manifest.columns, *PROVENANCE]).combine_chunks()
            locations = rows.select(PROVENANCE).append_column("row", pa.array(np.arange(len(rows))))
            found = locations.join(kept, list(PROVENANCE), ["kept_file", "kept_line"], "inner")
            rows, plan = plan_of(rows.drop_columns(PROVENANCE), manifest.dedup_of(shard.source))
            names = RowHashes(found["row"].to_numpy(), found["entry"].to_numpy())
            yield record_listed(rows, names, plan) if len(found) else EMPTY


def _files_with(files: list[File], names: pa.ChunkedArray, lines: pa.ChunkedArray) -> list[File]:
    locations = list(zip(names.to_pylist(), lines.to_pylist(), strict=True))
    return [file for file in files if any(map(file.may_hold, locations))]


def record_published(old: OldShard, entries: Entries, store: Store) -> pa.Table:
    """The takedown record of the listed rows in a published shard."""
    rows = read_whole(store, old.shard, list(old.manifest.columns)).combine_chunks()
    listed = entries.match(rows, names_in(rows, entries.columns))
    rows, plan = plan_of(rows, old.manifest.dedup_of(old.shard.source))
    return record_listed(rows, listed, plan) if len(listed.rows) else EMPTY


def unmatched(listed: list[str], entries: Entries, record: pa.Table) -> list[str]:
    """Those of the listed entries that have never matched a row."""
    rows = of_kind(record, Kind.LISTED, Kind.INHERITED)
    has_rows = np.isin(entries.table["entry"].to_numpy()[: len(listed)], rows["entry"].to_numpy())
    return list(compress(listed, ~has_rows))
