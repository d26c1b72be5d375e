"""A little of the text of rows that are not published, so that people can see what they were."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, walk_fields
from corpusmill.core.schema.text import as_text
from corpusmill.core.schema.types import STRING
from corpusmill.curate.takedown.content import content_of, fingerprint_content
from corpusmill.curate.takedown.names import is_id_field, is_url_field, names_in
from corpusmill.dedup.plan import DedupPlan

FILTERED_SAMPLES, FILTERED_CHARACTERS = 3, 1000
"""For each part and reason."""
NEAR_SAMPLES, NEAR_CHARACTERS = 10, 20_000
"""For each part: a row from each of its largest groups of near-duplicates."""
START_CHARACTERS = 300
"""Of every other near-duplicate."""


def excerpts(
    table: pa.Table,
    rows: Indices,
    at: Indices,
    plan: DedupPlan,
    size: int,
    original: pa.Table | None = None,
) -> pa.Table:
    """Columns: `at`, `text`, whether it is `whole`, and `names`, by which a takedown finds it.

    Those are the hashes of its id and URLs. Given the rows before their edits, they are of those,
    with the row's own hash too.
    """
    texts = as_text(some := table.take(rows), plan.content or plan.text)
    if original is None or not len(rows):
        owners, hashes = names_in(some)
    else:
        owners, hashes = names_in(some := original.take(rows))
        owners = np.append(owners, np.arange(len(rows)))
        hashes = np.append(
            hashes,
            fingerprint_content(content_of(some, plan))["hash_high"],
        )
    offsets = np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=len(rows)))])
    heads = pc.utf8_slice_codeunits(texts, 0, size)
    return pa.table(
        {
            "at": at[rows],
            "text": heads,
            "whole": pc.equal(pc.binary_length(heads), pc.binary_length(texts)),
            "names": pa.LargeListArray.from_arrays(
                offsets, hashes[np.argsort(owners, kind="stable")]
            ),
        }
    )


def names_only(table: pa.Table, rows: Indices, at: Indices) -> pa.Table:
    """As `excerpts` without their text, for those of the rows that have an id or a URL.

    An exact duplicate needs no text, but a takedown may name it after it has gone upstream.
    """
    fields = walk_fields(table.slice(0, 0))
    named = {
        str(path[0]): None
        for path, _, array, _ in fields
        if is_id_field(path, array.type) or is_url_field(path, array.type)
    }
    owners, hashes = names_in(table.select(list(named)).take(rows))
    counts = np.bincount(owners, minlength=len(rows))
    rows, offsets = rows[counts > 0], np.concatenate([[0], np.cumsum(counts[counts > 0])])
    names = pa.LargeListArray.from_arrays(offsets, hashes[np.argsort(owners, kind="stable")])
    nothing = {"text": pa.nulls(len(rows), STRING), "whole": pa.nulls(len(rows), pa.bool_())}
    return pa.table({"at": at[rows], **nothing, "names": names})
