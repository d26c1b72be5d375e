"""A little of the text of rows that are not published, so that people can see what they were."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Indices, walk_fields
from corpusmill.core.schema.text import as_text
from corpusmill.core.schema.types import STRING
from corpusmill.curate.takedown.content import content_of, fingerprint_content
from corpusmill.curate.takedown.names import RowHashes, is_id_field, is_url_field, names_in
from corpusmill.dedup.plan import DedupPlan

FILTERED_SAMPLES = 3
"""For each part and reason."""
FILTERED_CHARACTERS = 1000
NEAR_SAMPLES = 10
"""For each part: a row from each of its largest groups of near-duplicates."""
NEAR_CHARACTERS = 20_000
START_CHARACTERS = 300
"""Of every other near-duplicate."""


def spread_samples(groups: Iterable[Indices]) -> Indices:
    """The first, the last and evenly spaced rows of each group, all in order."""
    chosen = [rows[np.linspace(0, len(rows) - 1, FILTERED_SAMPLES).astype(int)] for rows in groups]
    return np.unique(np.concatenate([np.empty(0, np.int64), *chosen]))


def closest(values: NDArray[Any], thresholds: NDArray[Any] | float) -> Indices:
    """The row whose value lies closest to its threshold, as an array."""
    return np.argsort(np.abs(values - thresholds), kind="stable")[:1]


def excerpts(
    table: pa.Table,
    rows: Indices,
    offsets: Indices,
    plan: DedupPlan,
    size: int,
    original: pa.Table | None = None,
) -> pa.Table:
    """The first `size` characters of some rows of a table, with their `names` for takedowns.

    Those are the hashes of a row's id and URLs. Given the `original` rows before their edits, they
    are of those, with the hash of the row's content too.
    """
    chosen = table.take(rows)
    texts = as_text(chosen, plan.content or plan.text)
    if original is None or not len(rows):
        names = names_in(chosen)
    else:
        chosen = original.take(rows)
        hashes = fingerprint_content(content_of(chosen, plan))["stable_hash"].to_numpy()
        names = RowHashes.concat([names_in(chosen), RowHashes(np.arange(len(rows)), hashes)])
    starts = pc.utf8_slice_codeunits(texts, 0, size)
    is_whole = pc.equal(pc.binary_length(starts), pc.binary_length(texts))
    columns = {"offset": offsets[rows], "text": starts, "whole": is_whole}
    return pa.table(columns | {"names": names.as_lists(len(rows))})


def names_only(table: pa.Table, rows: Indices, offsets: Indices) -> pa.Table:
    """As `excerpts` without their text, for those of the rows that have an id or a URL.

    An exact duplicate needs no text, but a takedown may name it after it has gone upstream.
    """
    named = {
        str(path[0]): None
        for path, _, array, _ in walk_fields(table.slice(0, 0))
        if is_id_field(path, array.type) or is_url_field(path, array.type)
    }
    names = names_in(table.select(list(named)).take(rows)).as_lists(len(rows))
    nothing = {"text": pa.nulls(len(rows), STRING), "whole": pa.nulls(len(rows), pa.bool_())}
    table = pa.table({"offset": offsets[rows], **nothing, "names": names})
    return table.filter(pc.list_value_length(names).to_numpy() > 0)
