"""Turn texts into shingles and MinHash sketches, straight from Arrow's buffers.

A token is a lower-cased run of letters, marks and digits. In a script that is written without
spaces, each character is a token. A shingle is five tokens in a row.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Hashes, Indices
from corpusmill.core.kernel import kernel
from corpusmill.core.unicode import CODE_POINTS, UNSPACED, character, runs_of

SHINGLE = 5
MIN_TOKENS = 50
"""Below this, punctuation is too much of the meaning for texts to count as near each other."""
NUM_PERM = 128

WORD, TOKEN, SPACE = np.uint64(1), np.uint64(2), np.uint64(4)
"""A character's flags: it joins its neighbours; it is in a token; it is white space."""

_U = np.uint64


def mix64(values: Hashes) -> Hashes:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014): a bijection that spreads every bit."""
    values = (values ^ (values >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> _U(27))) * _U(0x94D049BB133111EB)
    return values ^ (values >> _U(31))


_ODD = mix64(np.arange(1, 1 + NUM_PERM + SHINGLE, dtype=np.uint64)) | _U(1)
_WEIGHTS = _ODD[:SHINGLE]
_MULTIPLIERS = _ODD[SHINGLE:].astype(np.uint32)


@cache
def character_table() -> Hashes:
    """For each code point: random bits that stand for its lower case, above its flags."""
    classes = {r"[\p{L}\p{M}\p{N}]": WORD | TOKEN, UNSPACED: TOKEN, r"\p{White_Space}": SPACE}
    table = np.zeros(CODE_POINTS, np.uint64)
    for pattern, flags in classes.items():
        for run in runs_of(pattern):
            table[run] = flags
    points = np.flatnonzero(table & TOKEN)
    table[points] |= mix64(points.astype(np.uint64)) << _U(3)
    for run in runs_of(r"[\p{Changes_When_Lowercased}ς]"):
        for upper in range(run.start, run.stop):
            table[upper] = table[ord(chr(upper).lower()[0].replace("ς", "σ"))]
    return table


@kernel
def tokenize(data: Bytes, start: int, stop: int, table: Hashes, out: Hashes) -> int:
    """Write a text's tokens to `out`, from `out[1]` on, and count them."""
    i, end = _U(start), _U(stop)
    count, token, before = _U(0), _U(0), _U(0)
    # No branch depends on where a token ends: the processor could not foresee it. The token so
    # far is written at each character, and `count` moves on when a new one begins.
    while i < end:
        point, i = character(data, i)
        entry = table[point]
        joins = entry & before & WORD
        count += (entry >> _U(1) & _U(1)) - joins
        token = (token & (_U(0) - joins)) * _U(9) + entry
        out[count & (_U(0) - (entry >> _U(1) & _U(1)))] = token
        before = entry
    return np.int64(count)  # type: ignore[return-value]


@kernel
def shingle(data: Bytes, start: int, stop: int, table: Hashes, out: Hashes) -> int:
    """Write a text's shingles to `out`, and count them. A short text has none."""
    if stop - start < 2 * MIN_TOKENS - 1:
        return 0
    count = tokenize(data, start, stop, table, out)
    if count < MIN_TOKENS:
        return 0
    shingles = count - SHINGLE + 1
    for first in range(shingles):
        total = _U(0)
        for offset in range(SHINGLE):
            total += out[_U(first + offset + 1)] * _WEIGHTS[offset]
        out[_U(first)] = (total ^ total >> _U(32)) * _U(0x9E3779B97F4A7C15)
    return shingles


def max_tokens(sizes: Indices) -> int:
    """The most tokens that a text of any of these sizes can have, and a few to spare."""
    return int(sizes.max(initial=0)) // 2 + 8


@kernel
def sketch(
    data: Bytes,
    offsets: Indices,
    room: int,
    table: Hashes,
    long: NDArray[np.bool_],
    out: NDArray[np.uint16],
) -> None:
    """Mark the texts that are `long` enough, and write their sketches to `out`, end to end."""
    shingles = np.empty(room, np.uint64)
    least = np.empty(NUM_PERM, np.uint32)
    written = 0
    for row in range(len(long)):
        count = shingle(data, offsets[row], offsets[row + 1], table, shingles)
        long[row] = count > 0
        if count == 0:
            continue
        for spare in range(count, count + 3):
            shingles[spare] = shingles[0]
        for slot in range(NUM_PERM):
            least[slot] = 0xFFFFFFFF
        # Four shingles at a time, so that the slots are loaded and stored a quarter as often.
        for first in range(0, count, 4):
            a = np.uint32(shingles[first] >> _U(32))
            b = np.uint32(shingles[first + 1] >> _U(32))
            c = np.uint32(shingles[first + 2] >> _U(32))
            d = np.uint32(shingles[first + 3] >> _U(32))
            for slot in range(NUM_PERM):
                m = _MULTIPLIERS[slot]
                ab = min(np.uint32(a * m), np.uint32(b * m))
                cd = min(np.uint32(c * m), np.uint32(d * m))
                least[slot] = min(least[slot], min(ab, cd))
        for slot in range(NUM_PERM):
            out[written + slot] = _U(least[slot]) * _U(0x9E3779B97F4A7C15) >> _U(48)
        written += NUM_PERM


@kernel
def _insert(
    members: NDArray[np.uint32], mask: np.uint64, shingles: Hashes, count: int, side: np.uint64
) -> tuple[int, int]:
    """Add one text's shingles to an open-addressed set, whose two low bits say who has each.

    Returns how many were new, and how many the other text alone had.
    """
    new, met = 0, 0
    for index in range(count):
        slot, tag = shingles[index] >> _U(32) & mask, shingles[index] & _U(0xFFFFFFFC)
        found = _U(members[slot])
        while min(found, (found ^ tag) >> _U(2)) != 0:
            slot = slot + _U(1) & mask
            found = _U(members[slot])
        new += found == 0
        met += found & _U(3) == _U(3) ^ side
        members[slot] = tag | found & _U(3) | side
    return new, met


@kernel
def jaccards(
    data: Bytes,
    offsets: Indices,
    rows: Indices,
    other_data: Bytes,
    other_offsets: Indices,
    other_rows: Indices,
    room: int,
    table: Hashes,
    out: NDArray[np.float64],
) -> None:
    """The exact similarity of each pair of texts. Pairs with one first text should be adjacent."""
    mine, theirs = np.empty(room, np.uint64), np.empty(room, np.uint64)
    members = np.empty(0, np.uint32)
    own = 0
    for pair in range(len(rows)):
        row, other = rows[pair], other_rows[pair]
        if pair == 0 or row != rows[pair - 1]:
            own = shingle(data, offsets[row], offsets[row + 1], table, mine)
        count = shingle(other_data, other_offsets[other], other_offsets[other + 1], table, theirs)
        size = 16
        while size < 3 * (own + count):
            size *= 2
        if len(members) < size:
            members = np.empty(size, np.uint32)
        for slot in range(size):
            members[slot] = 0
        distinct, _ = _insert(members, _U(size - 1), mine, own, _U(1))
        extra, shared = _insert(members, _U(size - 1), theirs, count, _U(2))
        out[pair] = shared / (distinct + extra)


@kernel
def squeeze(
    data: Bytes, offsets: Indices, skip: NDArray[np.bool_], table: Hashes, out: Bytes, ends: Indices
) -> None:
    """Copy texts without their white space, but for one space where it parts two words."""
    size = _U(0)
    for row in range(len(skip)):
        i, end = _U(offsets[row]), _U(offsets[row] if skip[row] else offsets[row + 1])
        last, gap = _U(0), _U(0)
        while i < end:
            point, after = character(data, i)
            entry = table[point]
            space = entry >> _U(2) & _U(1)
            keep = space - _U(1)  # all ones, or zero
            out[size] = 32
            size += gap & last & entry & WORD
            out[size] = data[i]
            if after - i > _U(1):
                out[size + _U(1)] = data[i + _U(1)]
                out[size + after - i - _U(2)] = data[after - _U(2)]
                out[size + after - i - _U(1)] = data[after - _U(1)]
            size += after - i & keep
            last, gap, i = entry & keep | last & ~keep, space, after
        ends[row + 1] = size
