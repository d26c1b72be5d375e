"""A little of the text of rows that are not published, so that people can see what they were."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.curate.takedown import names_in
from corpusmill.schema.census import Indices
from corpusmill.schema.text import as_text

FILTERED_SAMPLES, FILTERED_CHARACTERS = 3, 1000
"""For each part and reason."""
NEAR_SAMPLES, NEAR_CHARACTERS = 10, 20_000
"""For each part: a row from each of its largest groups of near-duplicates."""
START_CHARACTERS = 300
"""Of every other near-duplicate."""


def excerpts(
    table: pa.Table, rows: Indices, at: Indices, column: str | None, size: int
) -> pa.Table:
    """Columns: `at`, `text`, whether it is `whole`, and `names`, by which a takedown finds it."""
    some = table.take(rows)
    texts, (owners, hashes) = as_text(some, column), names_in(some)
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
