"""Take down the copies of listed rows, and write the record of what is down."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from corpusmill.core.display import printable
from corpusmill.curate.takedown import older_versions
from corpusmill.curate.takedown.copies import find_copies, put_indices
from corpusmill.curate.takedown.in_force import Takedowns
from corpusmill.curate.takedown.matches import load_entries
from corpusmill.curate.takedown.record import carried_over, merged, record_entries
from corpusmill.errors import UsageError
from corpusmill.manifest import DataFile
from corpusmill.store import Store
from corpusmill.tasks import Executor, log, map_in_waves, stage
from corpusmill.tasks.curate import CuratedCorpus
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import TAKEDOWN_RECORD
from corpusmill.work.removals import RemovedBy
from corpusmill.write.parquet import put_table

UNMATCHED_SHOWN = 5


class RemovalStages(NamedTuple):
    """The stages since curation that have added to the removals table."""

    stages: tuple[RemovedBy, ...] = ()
    takedown_record: DataFile | None = None
    cache_keys: frozenset[str] = frozenset()
    dependencies: Mapping[str, str] = {}
    """What users' code has read for them."""
    cutoffs: Mapping[str, float] = {}


@stage()
def take_down(
    run: Executor,
    curated: CuratedCorpus,
    takedown: Takedowns,
    corpus: Store,
    store: PartStore,
    cache: BuildCache,
) -> RemovalStages:
    """Remove the copies of the rows that are listed now, or were in an older version."""
    if not takedown:
        return RemovalStages()
    entries = load_entries(store)
    previous = older_versions.previous_record(corpus)
    records = [record_entries(entries), carried_over(previous, entries)]
    records += (carried_over(each, entries) for each in takedown.inherited)
    matching = (part for part in curated.parts if part.outcome.takedown_entries)
    records += (store.get(TAKEDOWN_RECORD, part.key) for part in matching)

    # A page is often deleted upstream before it is listed. Then an older version still has it.
    added = older_versions.new_entries(entries, previous)
    if len(added.table):
        shards = older_versions.shards_gone_upstream(corpus, curated.valid.inputs)
        search = partial(older_versions.record_published, entries=added, store=corpus)
        records += run.map(search, shards)
        records.append(older_versions.record_removed(corpus, curated.valid.inputs, added))

    record = merged(records)
    has_rejects = any(part.rejected.any() for part in curated.valid.parts)
    put_indices(record, curated.curation, has_rejects, store)
    function = partial(find_copies, curation=curated.curation, store=store, cache=cache)
    found = map_in_waves(run, function, curated.parts, store.scratch, curated.resources)
    record = merged([record, *(copies for copies, _ in found)])

    if unmatched := older_versions.unmatched(list(map(str, takedown.listed)), entries, record):
        shown = unmatched[:UNMATCHED_SHOWN] + (["…"] if len(unmatched) > UNMATCHED_SHOWN else [])
        naming = {"id", "url", *entries.columns}
        if rewritten := [name for name in curated.curation.added if name.lower() in naming]:
            raise UsageError(
                f"These takedowns match no row: {printable(', '.join(shown))}. They go by the "
                f"sources' own values, but a [[column]] sets `{rewritten[0]}`, so the rows may "
                "be published under these names. List what the sources have, or remove them."
            )
        log.warning(
            "%s of %s takedowns match no row of the sources or of an older version: %s",
            f"{len(unmatched):,}",
            f"{len(takedown.listed):,}",
            printable(", ".join(shown)),
        )
    cache_keys = frozenset(key for _, key in found)
    return RemovalStages((RemovedBy.TAKEDOWN,), put_table(record, corpus), cache_keys)
