"""The steps of curation that span the corpus. Those for a row alone are part of `validate`."""

from collections.abc import Callable, Iterable
from itertools import compress

import numpy as np
import pyarrow as pa

from corpusmill.curate.decontaminate import index_runs
from corpusmill.curate.edits import boilerplate
from corpusmill.curate.takedown import either_way
from corpusmill.manifest import DataFile
from corpusmill.publish import record_takedown
from corpusmill.rejects import visible
from corpusmill.shard import Written
from corpusmill.store import Store
from corpusmill.tasks import Task, log, task
from corpusmill.validate.keeping import list_or_recall
from corpusmill.validate.part import Checked
from corpusmill.work import Work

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
def list_takedowns(entries: list[str], work: Work) -> str:
    work.put(LISTED, pa.table({"name": np.unique(either_way(entries))}))
    return LISTED


@task("curate: record takedowns")
def record(
    entries: list[str], checked: list[Checked], written: list[Written], store: Store
) -> DataFile | None:
    names, met = either_way(entries), np.array([n for c in checked for n in c.met], np.uint64)
    if unmet := list(compress(entries, np.isin(names, met).sum(axis=1) == 0)):
        log.warning(
            "%s of %s takedowns match no good row's id or url, so their duplicates are unknown: %s",
            f"{len(unmet):,}",
            f"{len(entries):,}",
            visible(", ".join(unmet[:UNMET_SHOWN])) + ", …" * (len(unmet) > UNMET_SHOWN),
        )
    return record_takedown(np.unique(names), written, store)
