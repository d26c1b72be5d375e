"""Fingerprints by which a row's content is known after the row itself has gone."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Hashes, Indices, as_array
from corpusmill.core.chat import CHAT_COLUMNS, is_chat
from corpusmill.core.kernel import kernel
from corpusmill.core.schema.types import STRING
from corpusmill.curate.text import strings_in
from corpusmill.dedup.fingerprint import fingerprints, hash_key, sketch_texts, text_buffers
from corpusmill.dedup.plan import DedupKey, DedupPlan
from corpusmill.dedup.tokens import character_table, max_tokens, shingle

BINS = 1024
"""In a signature. Its estimate of a similarity has a standard deviation of 0.016 at most."""

IDENTIFYING_BYTES = 100
"""A record with a text of this length is known by that text, whatever its other columns hold."""

Signatures = NDArray[np.uint8]

_NOT_CONTENT = ("id", "url")


def content_of(rows: pa.Table, plan: DedupPlan) -> pa.Table:
    """What a copy has in common with a row, whatever `[dedup]` compares.

    For a document, this is a column `text`. For a dialogue, it is its turns. For any other record,
    it is all but its id and URL.
    """
    if plan.documents:
        return pa.table({"text": rows[plan.content]})
    if not plan.content and is_chat(rows.column_names):
        return rows.select([name for name in rows.column_names if name in CHAT_COLUMNS])
    content = rows.select([name for name in rows.column_names if name.lower() not in _NOT_CONTENT])
    return content.rename_columns({plan.content: "text"}) if plan.content else content


def identifying_texts(content: pa.Table) -> pa.Array:
    """Each row's text, or null if the text alone does not say which row it is."""
    if "text" not in content.column_names or content["text"].type != STRING:
        return pa.nulls(len(content), STRING)
    texts = as_array(content["text"])
    if content.num_columns == 1:
        return texts
    is_long = pc.greater_equal(pc.binary_length(texts), IDENTIFYING_BYTES)
    return pc.if_else(is_long, texts, None)


def fingerprint_content(content: pa.Table) -> pa.Table:
    """Each row's `stable_hash`, and its `sketch`, which is empty but for long texts."""
    texts = identifying_texts(content)
    known = fingerprint_texts(texts)
    if not texts.null_count:
        return known
    of_records = hash_key(content, DedupKey(None), stable=True)[:, 0]
    hashes = pc.if_else(texts.is_valid(), known["stable_hash"], pa.array(of_records))
    return pa.table({"stable_hash": hashes, "sketch": known["sketch"]})


def fingerprint_texts(texts: pa.Array) -> pa.Table:
    """As `fingerprint_content`, for bare texts."""
    table = pa.table({"text": texts})
    sketches, has_sketch = sketch_texts(table["text"])
    hashes = hash_key(table, DedupKey(("text",), is_text=True), has_sketch, stable=True)
    return pa.table({"stable_hash": hashes[:, 0], "sketch": sketches})


def key_hashes(rows: pa.Table, plan: DedupPlan) -> Hashes:
    """The stable hashes of the columns that deduplication compares."""
    return np.asarray(fingerprints(rows, plan, stable=True)["stable_hash"])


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
    _sign(data, offsets, max_tokens(np.diff(offsets)), character_table(), signatures)
    return signatures


def similarities(left: Signatures, right: Signatures) -> NDArray[np.float64]:
    """The estimated Jaccard similarity of each pair."""
    filled = (left | right) != 0
    shared = np.count_nonzero(filled & (left == right), axis=1)
    return np.asarray(shared / np.maximum(np.count_nonzero(filled, axis=1), 1))


@kernel
def _sign(data: Bytes, offsets: Indices, token_limit: int, table: Hashes, out: Signatures) -> None:
    shingles = np.empty(token_limit, np.uint64)
    least = np.empty(BINS, np.uint64)
    for row in range(len(out)):
        for index in range(shingle(data, offsets[row], offsets[row + 1], table, shingles)):
            value = shingles[index]
            slot = value >> np.uint64(54)  # its top 10 bits
            if out[row, slot] == 0 or value < least[slot]:
                least[slot] = value
                out[row, slot] = (value >> np.uint64(16)) % np.uint64(255) + np.uint64(1)
