"""What a takedown needs of one part: its listed rows, and the content of all the others."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Hashes, Indices
from corpusmill.curate.settings import Curation
from corpusmill.curate.takedown.content import content_of
from corpusmill.curate.takedown.names import Entries, RowHashes, names_in
from corpusmill.curate.takedown.record import merged, record_listed, record_texts
from corpusmill.curate.takedown.salvage import salvage
from corpusmill.dedup.plan import DedupPlan
from corpusmill.validate.rows import Good
from corpusmill.work.part_store import Work


@dataclass(frozen=True)
class Listed:
    """What a takedown's list finds in a part."""

    names: Hashes
    """All the names that the part has, listed or not."""
    rows: RowHashes
    """The good rows that are listed, with their entries."""
    rejects: list[int]
    """The `at` of the rejects that may be listed."""
    reject_record: pa.Table
    """The takedown record of the rejects that surely are."""


def entries_of(curation: Curation, work: Work) -> Entries:
    """The list. Without a takedown, it is empty."""
    return Entries(work.get(curation.listed)) if curation.listed else Entries.of([])


def find_listed(good: Good, curation: Curation, work: Work) -> Listed:
    """Match a part's good rows and its rejects with the list."""
    entries = entries_of(curation, work)
    names = names_in(good.table, entries.columns)
    bad = np.array(sorted(good.parsed.rejects), np.int64)
    salvaged = salvage(map(good.parsed.raw, bad.tolist()))
    sure = salvaged.match(entries, sure=True)
    return Listed(
        np.unique(np.concatenate([names.hashes, salvaged.names(entries.columns)])),
        entries.match(good.table, names),
        bad[salvaged.match(entries, sure=False).rows].tolist(),
        record_texts(salvaged.texts.take(sure.rows), sure.hashes),
    )


def listed_record(listed: Listed, good: Good, edited: pa.Table) -> pa.Table:
    """The takedown record of a part's listed rows, before their edits and after."""
    forms = [good.table] if edited is good.table else [good.table, edited]
    records = [record_listed(rows, listed.rows, good.used.plan) for rows in forms]
    return merged([listed.reject_record, *records])


def has_own_contents(plan: DedupPlan, curation: Curation, source: str) -> bool:
    """Whether the fingerprints of deduplication will not do to find a source's copies."""
    compares_content = plan.documents and plan.near and plan.text == plan.content
    return not compares_content or curation.hides_rows(source)


def contents(good: Good, edited: pa.Table) -> tuple[Indices, pa.Table]:
    """The `at` and the content of every good row, then of those that edits have changed.

    Edits make some rows alike, and hide the likeness of others, so both forms are matched.
    """
    plan = good.used.plan
    before = content_of(good.table, plan)
    if edited is good.table:
        return good.at, before
    after, changed = content_of(edited, plan), np.ones(len(edited), np.bool_)
    if plan.documents:
        changed = pc.not_equal(before["text"], after["text"]).fill_null(False).to_numpy()
    return np.append(good.at, good.at[changed]), pa.concat_tables([before, after.filter(changed)])
