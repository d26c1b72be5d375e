"""The takedown record: hashes of what is listed, and of the content that went with it.

Each version stores one, and the next build starts from it. docs/store.md has the format.
"""

from enum import StrEnum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Hashes, binary_array
from corpusmill.core.schema.types import STRING
from corpusmill.curate.takedown.content import (
    BINS,
    content_of,
    fingerprint_content,
    fingerprint_texts,
    identifying_texts,
    key_hashes,
    longest_values,
    signatures_of,
)
from corpusmill.curate.takedown.names import Entries, RowHashes
from corpusmill.dedup.plan import DedupPlan
from corpusmill.work.products import TAKEDOWN_RECORD


class Kind(StrEnum):
    """What a row of the record stands for."""

    ENTRY = "entry"
    LISTED = "listed"
    """A listed row. Its copies and near-copies go."""
    COPY = "copy"
    """A row that went as one of those. Only its exact copies go, so that no chain forms."""
    VALUE = "value"
    """A listed record's longest string, by which a reject that holds it is known."""
    INHERITED = "inherited"
    """An entry that the rows of UNKNOWN_ENTRY may belong to."""


UNKNOWN_ENTRY = 0
"""The first records did not say which entry a row went for."""

SCHEMA = pa.schema(TAKEDOWN_RECORD.columns)
EMPTY = SCHEMA.empty_table()


def record_rows(kind: Kind, entries: Hashes, **columns: Any) -> pa.Table:
    """Rows for the record. The columns that are not given are null."""
    given = {"kind": pa.repeat(kind.value, len(entries)), "entry": entries, **columns}
    nulls = pa.nulls(len(entries))
    return pa.table({name: given.get(name, nulls) for name in SCHEMA.names}).cast(SCHEMA)


def of_kind(record: pa.Table, *kinds: Kind) -> pa.Table:
    """The record's rows of these kinds."""
    return record.filter(pc.is_in(record["kind"], pa.array([kind.value for kind in kinds], STRING)))


def record_listed(rows: pa.Table, listed: RowHashes, plan: DedupPlan) -> pa.Table:
    """The record of the `listed` ones among these rows."""
    rows, entries = rows.take(listed.rows), listed.hashes
    content = content_of(rows, plan)
    records = [record_texts(identifying_texts(content), entries)]
    if not plan.documents:
        hashes = fingerprint_content(content)["stable_hash"]
        values = fingerprint_texts(longest_values(content))
        records += [
            record_rows(Kind.LISTED, entries, hash=hashes),
            record_rows(Kind.VALUE, entries, hash=values["stable_hash"], sketch=values["sketch"]),
        ]
    if plan.on.columns != (plan.content,):
        records.append(record_rows(Kind.LISTED, entries, hash=key_hashes(rows, plan)))
    return pa.concat_tables(records)


def record_texts(texts: pa.Array, entries: Hashes) -> pa.Table:
    """The record of listed documents."""
    known = fingerprint_texts(texts)
    is_long = pc.binary_length(known["sketch"]).to_numpy() > 0
    signatures = signatures_of(pa.chunked_array([texts.filter(is_long)]))
    offsets = np.concatenate([[0], np.cumsum(is_long)]) * BINS
    # A listed row with no text has no copies, and a hash of zero matches nothing.
    has_text = pc.not_equal(pc.utf8_trim_whitespace(texts), "").fill_null(False)
    return record_rows(
        Kind.LISTED,
        entries,
        hash=known["stable_hash"].to_numpy() * has_text.to_numpy(zero_copy_only=False),
        sketch=known["sketch"],
        signature=binary_array(signatures.ravel(), offsets),
    )


def record_entries(entries: Entries) -> pa.Table:
    """The record of the list itself."""
    table = entries.table
    columns = {name: table[name] for name in ("probe", "column", "length")}
    return record_rows(Kind.ENTRY, table["entry"].to_numpy(), hash=table["name"], **columns)


def entries_in(record: pa.Table) -> Entries:
    """The list that a record was made for."""
    rows = of_kind(record, Kind.ENTRY).rename_columns({"hash": "name"})
    return Entries(rows.select(["entry", "name", "probe", "column", "length"]).combine_chunks())


def upgraded(stored: pa.Table) -> pa.Table:
    """A stored record in today's form.

    One without `kind` does not tell names from rows, so each of its hashes counts as both.
    """
    if "kind" in stored.column_names:
        return stored
    stored = stored.filter(stored["hash"].to_numpy() != 0)
    hashes = stored["hash"].to_numpy()
    sketches = {"sketch": stored["sketch"]} if "sketch" in stored.column_names else {}
    unknown = np.full(len(hashes), UNKNOWN_ENTRY, np.uint64)
    return pa.concat_tables(
        [
            record_rows(
                Kind.ENTRY, hashes, hash=hashes, probe=hashes, length=np.zeros(len(hashes))
            ),
            record_rows(Kind.INHERITED, hashes),
            record_rows(Kind.LISTED, unknown, hash=hashes, **sketches),
        ]
    )


def carried_over(previous: pa.Table, entries: Entries) -> pa.Table:
    """What the last version's record holds for the entries that are still listed."""
    still_listed = np.append(entries.table["entry"].to_numpy(), np.uint64(UNKNOWN_ENTRY))
    rows = of_kind(previous, Kind.LISTED, Kind.COPY, Kind.VALUE, Kind.INHERITED)
    return rows.filter(np.isin(rows["entry"].to_numpy(), still_listed))


def merged(records: list[pa.Table]) -> pa.Table:
    """One record with each row once, in an order that depends on nothing else."""
    record = pa.concat_tables([EMPTY, *records])
    keys = ["kind", "entry", "hash"]
    numbered = record.select(keys).append_column("row", pa.array(np.arange(len(record))))
    firsts = numbered.group_by(keys, use_threads=False).aggregate([("row", "min")])
    firsts = firsts.sort_by([(key, "ascending") for key in keys])
    return _without_explained(record.take(firsts["row_min"])).combine_chunks()


def _without_explained(record: pa.Table) -> pa.Table:
    """Rows of no known entry stay only while an entry that they may belong to has none."""
    entries, hashes = record["entry"].to_numpy(), record["hash"].fill_null(0).to_numpy()
    kinds = record["kind"].to_numpy()
    is_unknown = entries == UNKNOWN_ENTRY
    is_attributed = ~is_unknown & np.isin(kinds, [Kind.LISTED, Kind.COPY])
    is_inherited = kinds == Kind.INHERITED
    is_waiting = is_inherited & ~np.isin(entries, entries[is_attributed])
    is_unexplained = is_unknown & ~np.isin(hashes, hashes[is_attributed]) & is_waiting.any()
    return record.filter(is_waiting | is_unexplained | ~(is_unknown | is_inherited))
