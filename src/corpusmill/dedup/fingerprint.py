"""What deduplication needs to know of a part's rows, taken while they are in memory."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Hashes, Indices, as_array, binary_array, bytes_and_offsets
from corpusmill.core.kernel import read_only
from corpusmill.dedup.hashing import hash_columns, hash_spans, only_present
from corpusmill.dedup.plan import DedupKey, DedupPlan
from corpusmill.dedup.tokens import (
    MIN_TOKENS,
    NUM_PERM,
    character_table,
    max_tokens,
    sketch,
    squeeze,
)

Sketches = NDArray[np.uint16]


def fingerprints(table: pa.Table, plan: DedupPlan) -> dict[str, pa.Array]:
    """Columns: `hash` and `leak`, each in two halves, and `sketch`, empty but for long texts."""
    columns = {}
    long = np.zeros(len(table), np.bool_)
    if plan.text and plan.near:
        data, offsets = text_buffers(table[plan.text])
        most = np.count_nonzero(np.diff(offsets) >= 2 * MIN_TOKENS - 1)
        slots = np.empty(most * NUM_PERM, np.uint16)
        sketch(data, offsets, max_tokens(np.diff(offsets)), character_table(), long, slots)
        ends = np.concatenate([[0], np.cumsum(long)]) * (NUM_PERM * slots.itemsize)
        columns["sketch"] = binary_array(slots.view(np.uint8)[: ends[-1]], ends)
    keys = {"hash": hash_key(table, plan.on, long)}
    if plan.leak_on:
        keys["leak"] = hash_key(table, plan.leak_on, np.zeros_like(long))
    for name, hashes in keys.items():
        columns[f"{name}_high"], columns[f"{name}_low"] = map(pa.array, hashes.T)
    return columns


def text_buffers(column: pa.ChunkedArray) -> tuple[Bytes, Indices]:
    data, offsets = bytes_and_offsets(as_array(column))
    return read_only(data), read_only(offsets)


def hash_key(table: pa.Table, key: DedupKey, sketched: NDArray[np.bool_]) -> Hashes:
    """Texts that are `sketched` are hashed as they are: their sketches see past white space."""
    names = key.among(table.column_names)
    if not key.is_text:
        return hash_columns(((name, as_array(table[name])) for name in names), len(table))
    data, offsets = text_buffers(table[names[0]])
    squeezed = np.empty(np.diff(offsets)[~sketched].sum() + 8, np.uint8)
    ends = np.zeros(len(offsets), np.int64)
    squeeze(data, offsets, sketched, character_table(), squeezed, ends)
    hashes = hash_spans(squeezed, ends)
    if sketched.any():
        hashes[sketched] = hash_spans(data, offsets)[sketched]
    return only_present(hashes, as_array(table[names[0]]))


def sketches_of(prints: pa.Table) -> tuple[Indices, Sketches]:
    """The rows that have a sketch, and those sketches."""
    if "sketch" not in prints.column_names:  # these rows are records
        return np.empty(0, np.int64), np.empty((0, NUM_PERM), np.uint16)
    data, offsets = bytes_and_offsets(as_array(prints["sketch"]))
    slots = data[offsets[0] : offsets[-1]].view(np.uint16).reshape(-1, NUM_PERM)
    return np.flatnonzero(np.diff(offsets)), slots
