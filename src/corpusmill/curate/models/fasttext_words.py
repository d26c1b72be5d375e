"""Turn a text into the rows of a fastText model that stand for its words and n-grams."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Indices
from corpusmill.core.kernel import kernel

_ENTRY_TAIL = 10
"""Behind each word: a NUL, its count, and whether it is a label."""
_OFFSET_BASIS = 2166136261
_NGRAM_FACTOR = np.uint64(116049371)
_END = np.frombuffer(b"</s>", np.uint8)
_LABEL = np.frombuffer(b"__label__", np.uint8)
_OPEN, _CLOSE = b"<>"


class Vocabulary(NamedTuple):
    """A model's words, and how it hashes n-grams."""

    data: Bytes
    starts: Indices
    """Where each entry lies in `data`: the words, and then the labels."""
    slots: NDArray[np.int32]
    """A hash table of the entries."""
    words: int
    bucket_rows: Indices
    word_ngrams: int
    buckets: int
    shortest: int
    longest: int
    """The characters in a subword."""


@kernel
def index_words(data: Bytes, position: int, count: int) -> tuple[Indices, NDArray[np.int32]]:
    """The `starts` and the `slots` of a dictionary that lies at a position."""
    if not 0 < count < len(data):
        raise ValueError("the dictionary is damaged")
    starts = np.empty(count + 1, np.int64)
    size = 4
    while size < 2 * count:
        size *= 2
    slots = np.full(size, -1, np.int32)
    for entry in range(count):
        starts[entry] = position
        state = _OFFSET_BASIS
        while position < len(data) and data[position]:
            state = _add(state, data[position])
            position += 1
        position += _ENTRY_TAIL
        slot = state & (size - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = entry
    starts[count] = position
    return starts, slots


@kernel
def _add(state: int, byte: int) -> int:
    """FNV-1a, in which fastText takes bytes for signed."""
    signed = byte - 256 if byte > 127 else byte
    return ((state ^ signed) * 16777619) & 0xFFFFFFFF


@kernel
def _equal(one: Bytes, start: int, other: Bytes, other_start: int, size: int) -> bool:
    matched = 0
    while matched < size and one[start + matched] == other[other_start + matched]:
        matched += 1
    return matched == size


@kernel
def _is_space(byte: int) -> bool:
    return byte == 0x20 or byte == 0 or 9 <= byte <= 13


@kernel
def rows_of(vocabulary: Vocabulary, line: Bytes, rows: Indices, hashes: Indices) -> int:
    """Write the rows for a line that ends in ` </s>`, and return their number."""
    data, starts, slots, words, bucket_rows, word_ngrams, buckets, shortest, longest = vocabulary
    count = word_count = position = 0
    is_end = False
    while not is_end:
        while _is_space(line[position]):
            position += 1
        start = position
        state = _OFFSET_BASIS
        while position < len(line) and not _is_space(line[position]):
            state = _add(state, line[position])
            position += 1
        size = position - start
        is_end = size == len(_END) and _equal(line, start, _END, 0, size)

        slot = state & (len(slots) - 1)
        while slots[slot] >= 0:
            entry = slots[slot]
            has_size = starts[entry + 1] - starts[entry] == size + _ENTRY_TAIL
            if has_size and _equal(line, start, data, starts[entry], size):
                break
            slot = (slot + 1) & (len(slots) - 1)
        entry = slots[slot]
        is_like_label = size >= len(_LABEL) and _equal(line, start, _LABEL, 0, len(_LABEL))
        if entry >= words or (entry < 0 and is_like_label):
            continue
        if entry >= 0:
            rows[count] = entry
            count += 1
        hashes[word_count] = np.int32(state)
        word_count += 1

        # The subwords of `<word>`, whose brackets are at -1 and at `size`.
        for first in range(-1, size + 1 if longest and buckets and not is_end else -1):
            if 0 <= first < size and line[start + first] & 0xC0 == 0x80:
                continue
            state = _OFFSET_BASIS
            last = first
            length = 0
            while last <= size and length < longest:
                byte = _OPEN if last < 0 else _CLOSE if last == size else line[start + last]
                state = _add(state, byte)
                last += 1
                if 0 <= last < size and line[start + last] & 0xC0 == 0x80:
                    continue
                length += 1
                if length >= shortest and not (length == 1 and (first < 0 or last > size)):
                    count = _push(state % buckets, words, bucket_rows, rows, count)

    for first in range(word_count if buckets else 0):
        combined = np.uint64(hashes[first])
        for following in range(first + 1, min(first + word_ngrams, word_count)):
            combined = combined * _NGRAM_FACTOR + np.uint64(hashes[following])
            count = _push(int(combined % np.uint64(buckets)), words, bucket_rows, rows, count)
    return count


@kernel
def _push(bucket: int, words: int, bucket_rows: Indices, rows: Indices, count: int) -> int:
    row = bucket_rows[bucket] if len(bucket_rows) else bucket
    rows[count] = words + row
    return count + int(row >= 0)
