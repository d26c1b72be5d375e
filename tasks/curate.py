"""The steps of curation that span the corpus. Those for a row alone are part of `validate`."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from corpusmill.core.display import printable
from corpusmill.curate.decontaminate import index_runs
from corpusmill.curate.edits import boilerplate
from corpusmill.curate.takedown import search as taken
from corpusmill.curate.takedown.names import Entries
from corpusmill.curate.takedown.settings import Entry
from corpusmill.manifest import DataFile
from corpusmill.store import Store
from corpusmill.tasks import Task, log, task
from corpusmill.validate.keeping import list_or_recall
from corpusmill.work.part_store import Work
from corpusmill.write.shards import put_table

LISTED = "listed"
UNMET_SHOWN = 5

list_lines = Task("curate: lines", list_or_recall)
count_lines = Task("curate: boilerplate", boilerplate.count_lines)


@task("curate: benchmarks")
def index_benchmarks(tables: Callable[[], Iterable[pa.Table]], length: int, work: Work) -> str:
    key, rows, short = index_runs(tables(), length, work)
    log.info("Looking for %s benchmark rows.", f"{rows - short:,}")
    if short:
        log.warning("%s more have no text of %s tokens, and cannot be found.", f"{short:,}", length)
    return key


@task("curate: takedowns")
def list_takedowns(entries: list[Entry], work: Work) -> str:
    work.put(LISTED, Entries.of(entries).table)
    return LISTED


@task("curate: record takedowns")
def record(entries: list[Entry], record: pa.Table, store: Store) -> DataFile | None:
    if unmatched := taken.unmatched(list(map(str, entries)), Entries.of(entries), record):
        log.warning(
            "%s of %s takedowns match no row of the sources or of an older version: %s",
            f"{len(unmatched):,}",
            f"{len(entries):,}",
            printable(", ".join(unmatched[:UNMET_SHOWN])) + ", …" * (len(unmatched) > UNMET_SHOWN),
        )
    return put_table(record, store)


record_published = Task("curate: takedowns in older versions", taken.record_published)
find_copies = Task("curate: copies of takedowns", taken.find_copies)
