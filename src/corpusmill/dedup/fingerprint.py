"""What deduplication needs to know of each row: a hash, and for a long text a MinHash sketch."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import (
    Bytes,
    Hashes,
    Indices,
    Mask,
    as_array,
    binary_array,
    bytes_and_offsets,
    valid_mask,
)
from corpusmill.core.kernel import read_only
from corpusmill.dedup import hashing, stable_hash
from corpusmill.dedup.minhash import NUM_PERM, minhash
from corpusmill.dedup.plan import DedupKey, DedupPlan
from corpusmill.dedup.tokens import MIN_TOKENS, character_table, max_tokens, squeeze_spaces

Sketches = NDArray[np.uint16]
"""A row of NUM_PERM MinHashes for each text."""


def fingerprints(table: pa.Table, plan: DedupPlan, *, stable: bool = False) -> dict[str, pa.Array]:
    """The fingerprints of rows, as columns.

    `hash` is of the compared columns, and `leak` of those of `leak_on`; each has two halves.
    `sketch` is empty but for long texts. With `stable`, `stable_hash` is as `hash`, for takedowns.
    """
    columns = {}
    has_sketch = None
    if plan.text and plan.near:
        columns["sketch"], has_sketch = sketch_texts(table[plan.text])
    keys = {"hash": hash_key(table, plan.on, has_sketch)}
    if plan.leak_on:
        keys["leak"] = hash_key(table, plan.leak_on)
    for name, hashes in keys.items():
        columns[f"{name}_high"], columns[f"{name}_low"] = map(pa.array, hashes.T)
    if stable:
        columns["stable_hash"] = pa.array(hash_key(table, plan.on, has_sketch, stable=True)[:, 0])
    return columns


def sketch_texts(texts: pa.ChunkedArray) -> tuple[pa.Array, Mask]:
    """Each text's sketch as bytes, and which texts are long enough to have one."""
    data, offsets = text_buffers(texts)
    sizes = np.diff(offsets)
    has_sketch = np.zeros(len(texts), np.bool_)
    most_sketches = np.count_nonzero(sizes >= 2 * MIN_TOKENS - 1)
    minhashes = np.empty(most_sketches * NUM_PERM, np.uint16)
    minhash(data, offsets, max_tokens(sizes), character_table(), has_sketch, minhashes)
    ends = np.concatenate([[0], np.cumsum(has_sketch)]) * (NUM_PERM * minhashes.itemsize)
    return binary_array(minhashes.view(np.uint8)[: ends[-1]], ends), has_sketch


def hash_key(
    table: pa.Table, key: DedupKey, has_sketch: Mask | None = None, *, stable: bool = False
) -> Hashes:
    """Hash the rows' values in a key's columns. In a text, white space does not count.

    Texts that have a sketch are hashed as they are: their sketches see past white space.
    """
    hasher = stable_hash if stable else hashing
    names = key.among(table.column_names)
    if not key.is_text:
        hashes: Hashes = hasher.hash_columns(((n, as_array(table[n])) for n in names), len(table))
        return hashes
    texts = table[names[0]]
    data, offsets = text_buffers(texts)
    if has_sketch is None:
        has_sketch = np.zeros(len(table), np.bool_)
    squeezed = np.empty(np.diff(offsets)[~has_sketch].sum() + 8, np.uint8)
    ends = np.zeros(len(offsets), np.int64)
    squeeze_spaces(data, offsets, has_sketch, character_table(), squeezed, ends)
    hashes = hasher.hash_spans(squeezed, ends)
    if has_sketch.any():
        hashes[has_sketch] = hasher.hash_spans(data, offsets)[has_sketch]
    if texts.null_count:
        hashes[~valid_mask(as_array(texts))] = 0
    return np.asarray(hashes)


def text_buffers(column: pa.ChunkedArray) -> tuple[Bytes, Indices]:
    """A string column's bytes and offsets, as a kernel takes them."""
    data, offsets = bytes_and_offsets(as_array(column))
    return read_only(data), read_only(offsets)


def sketches_of(fingerprints: pa.Table) -> tuple[Indices, Sketches]:
    """The rows that have a sketch, and those sketches."""
    if "sketch" not in fingerprints.column_names:  # these rows are records
        return np.empty(0, np.int64), np.empty((0, NUM_PERM), np.uint16)
    data, offsets = bytes_and_offsets(as_array(fingerprints["sketch"]))
    sketches = data[offsets[0] : offsets[-1]].view(np.uint16).reshape(-1, NUM_PERM)
    return np.flatnonzero(np.diff(offsets)), sketches
