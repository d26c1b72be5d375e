"""A little of the text of rows that are not published, so that people can see what they were."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.curate.takedown.content import content_of, fingerprint_content
from corpusmill.curate.takedown.names import names_in
from corpusmill.dedup.plan import Plan
from corpusmill.schema.census import Indices
from corpusmill.schema.text import as_text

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
    plan: Plan,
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
            fingerprint_content(content_of(some, plan), documents=plan.documents)["hash_high"],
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
