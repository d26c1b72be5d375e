"""The steps of curation that span the corpus. Those for a row alone are part of `validate`."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from corpusmill.curate.decontaminate import index_runs
from corpusmill.curate.edits import boilerplate
from corpusmill.curate.takedown import either_way
from corpusmill.manifest import DataFile
from corpusmill.publish import record_takedown
from corpusmill.store import Store
from corpusmill.tasks import Task, log, task
from corpusmill.validate.keeping import list_or_recall
from corpusmill.validate.part import Checked
from corpusmill.work import Work

LISTED = "listed"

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
def list_takedowns(entries: list[str], work: Work) -> str:
    work.put(LISTED, pa.table({"name": np.unique(either_way(entries))}))
    return LISTED


@task("curate: record takedowns")
def record(entries: list[str], checked: list[Checked], work: Work, store: Store) -> DataFile | None:
    met = np.array([name for each in checked for name in each.listed], np.uint64)
    if unmet := int((~np.isin(either_way(entries), met).any(axis=1)).sum()):
        log.warning(
            "%s of %s takedowns match no row's id or url.", f"{unmet:,}", f"{len(entries):,}"
        )
    return record_takedown(checked, LISTED, work, store)
