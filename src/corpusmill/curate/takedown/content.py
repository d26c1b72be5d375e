"""Fingerprints by which a row's content is known after the row itself has gone."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.curate.text import strings_in
from corpusmill.dedup.fingerprint import fingerprints, text_buffers
from corpusmill.dedup.plan import DEFAULT_NEAR, Key, Plan
from corpusmill.dedup.tokens import Hashes, characters, room_for, shingle
from corpusmill.formats.lines import Bytes
from corpusmill.kernel import kernel
from corpusmill.schema.census import Indices
from corpusmill.schema.types import STRING

BINS = 1024
"""In a signature. Its estimate of a similarity has a standard deviation of 0.016 at most."""

Signatures = NDArray[np.uint8]

_TEXT_PLAN = Plan(Key(("text",), is_text=True), DEFAULT_NEAR)
_NOT_CONTENT = ("id", "url")


def content_of(rows: pa.Table, plan: Plan) -> pa.Table:
    """What a copy has in common with a row, whatever `[dedup]` compares.

    For a document, this is a column `text`. For a record, it is all but its id and URL.
    """
    if plan.documents:
        return pa.table({"text": rows[plan.content]})
    return rows.select([name for name in rows.column_names if name.lower() not in _NOT_CONTENT])


def fingerprint_content(content: pa.Table, *, documents: bool) -> pa.Table:
    """Columns: `hash_high`, and `sketch`, which is empty but for long documents."""
    columns = fingerprints(content, _TEXT_PLAN if documents else Plan(Key(None)))
    no_sketches = pa.repeat(pa.scalar(b"", pa.large_binary()), len(content))
    return pa.table(
        {"hash_high": columns["hash_high"], "sketch": columns.get("sketch", no_sketches)}
    )


def fingerprint_texts(texts: pa.Array) -> pa.Table:
    """As `fingerprint_content`, for bare texts."""
    return fingerprint_content(pa.table({"text": texts}), documents=True)


def longest_values(records: pa.Table) -> pa.Array:
    """Each record's longest string, at any depth."""
    longest = [""] * len(records)
    for texts, row_of in strings_in(records):
        rows = row_of(np.arange(len(texts))).tolist()
        for row, text in zip(rows, pc.fill_null(texts, "").to_pylist(), strict=True):
            longest[row] = max(longest[row], text, key=len)
    return pa.array(longest, STRING)


def signatures_of(texts: pa.ChunkedArray) -> Signatures:
    """One-permutation MinHashes (Li, Owen and Zhang, 2012): a byte a bin, zero if it is empty."""
    data, offsets = text_buffers(texts)
    signatures = np.zeros((len(texts), BINS), np.uint8)
    _sign(data, offsets, room_for(np.diff(offsets)), characters(), signatures)
    return signatures


def similarities(left: Signatures, right: Signatures) -> NDArray[np.float64]:
    """The estimated Jaccard similarity of each pair."""
    filled = (left | right) != 0
    shared = np.count_nonzero(filled & (left == right), axis=1)
    return np.asarray(shared / np.maximum(np.count_nonzero(filled, axis=1), 1))


@kernel
def _sign(data: Bytes, offsets: Indices, room: int, table: Hashes, out: Signatures) -> None:
    shingles = np.empty(room, np.uint64)
    least = np.empty(BINS, np.uint64)
    for row in range(len(out)):
        for index in range(shingle(data, offsets[row], offsets[row + 1], table, shingles)):
            value = shingles[index]
            slot = value >> np.uint64(54)  # its top 10 bits
            if out[row, slot] == 0 or value < least[slot]:
                least[slot] = value
                out[row, slot] = (value >> np.uint64(16)) % np.uint64(255) + np.uint64(1)
