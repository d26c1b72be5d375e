"""What a takedown needs of one part: its listed rows, and the content of all the others."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Hashes, Indices
from corpusmill.curate.takedown.content import content_of, fingerprint_content
from corpusmill.curate.takedown.names import Entries, RowHashes, names_in
from corpusmill.curate.takedown.record import merged, record_listed, record_texts
from corpusmill.curate.takedown.salvage import salvage
from corpusmill.dedup.plan import DedupPlan
from corpusmill.validate.rows import ValidRows
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import CONTENTS, TAKEDOWN_ENTRIES, TAKEDOWN_RECORD

TAKEDOWN = "takedown"
"""The reason of a listed row."""


class Matches(NamedTuple):
    """What a takedown's list finds in a part."""

    names: Hashes
    """All the names that the part has, listed or not."""
    entries: list[int]
    """The entries that could match one of those."""
    rows: RowHashes
    """The valid rows that are listed, with their entries."""
    rejects: list[int]
    """The offsets of the rejects that may be listed."""
    reject_record: pa.Table
    """The takedown record of the rejects that surely are."""


def put_entries(entries: Entries, store: PartStore) -> None:
    """Share the list with every task."""
    store.put(TAKEDOWN_ENTRIES, "all", entries.table)


def load_entries(store: PartStore) -> Entries:
    """The list that `put_entries` has shared."""
    return Entries(store.get(TAKEDOWN_ENTRIES, "all"))


def find_matches(valid: ValidRows, entries: Entries) -> Matches:
    """Match a part's valid rows and its rejects with the list."""
    names = names_in(valid.rows, entries.columns)
    salvaged = salvage(valid.rejects["raw"].to_pylist())
    all_names = np.unique(np.concatenate([names.hashes, salvaged.names(entries.columns)]))
    maybe_listed = salvaged.match(entries, sure=False)
    surely_listed = salvaged.match(entries, sure=True)
    return Matches(
        names=all_names,
        entries=entries.relevant_to(all_names),
        rows=entries.match(valid.rows, names),
        rejects=valid.rejects["offset"].take(maybe_listed.rows).to_pylist(),
        reject_record=record_texts(salvaged.texts.take(surely_listed.rows), surely_listed.hashes),
    )


def takedown_tables(
    matches: Matches, valid: ValidRows, edited: pa.Table, plan: DedupPlan, has_steps: bool
) -> dict[str, pa.Table]:
    """A part's names, the record of its listed rows, and what it takes to find their copies."""
    tables = {"names": pa.table({"name": matches.names})}
    if matches.entries:
        forms = [valid.rows] if edited is valid.rows else [valid.rows, edited]
        records = [record_listed(rows, matches.rows, plan) for rows in forms]
        tables[TAKEDOWN_RECORD.name] = merged([matches.reject_record, *records])
    # The fingerprints of deduplication will do if they are of every row's text, unchanged.
    if has_steps or not (plan.documents and plan.near and plan.text == plan.content):
        offsets, contents = both_forms(valid, edited, plan)
        tables[CONTENTS.name] = fingerprint_content(contents).append_column("offset", [offsets])
    return tables


def both_forms(valid: ValidRows, edited: pa.Table, plan: DedupPlan) -> tuple[Indices, pa.Table]:
    """The offset and the content of every valid row, and then of those that edits have changed.

    Edits make some rows alike, and hide the likeness of others, so both forms are matched.
    """
    offsets = valid.positions["offset"].to_numpy()
    before = content_of(valid.rows, plan)
    if edited is valid.rows:
        return offsets, before
    after = content_of(edited, plan)
    is_changed = np.ones(len(edited), np.bool_)
    if plan.documents:
        is_changed = pc.not_equal(before["text"], after["text"]).fill_null(False).to_numpy()
    contents = pa.concat_tables([before, after.filter(is_changed)])
    return np.append(offsets, offsets[is_changed]), contents
