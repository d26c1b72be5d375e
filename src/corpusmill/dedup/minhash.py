"""MinHash sketches of texts' shingles (Broder, 1997), and their exact Jaccard similarity."""

import numpy as np
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Hashes, Indices, Mask
from corpusmill.core.kernel import kernel
from corpusmill.dedup.tokens import SHINGLE_TOKENS, odd_constants, shingle

NUM_PERM = 128
"""The MinHashes in a sketch. Each keeps 16 bits."""

_U = np.uint64
_MULTIPLIERS = odd_constants(1 + SHINGLE_TOKENS, NUM_PERM).astype(np.uint32)


@kernel
def minhash(
    data: Bytes,
    offsets: Indices,
    token_limit: int,
    table: Hashes,
    has_sketch: Mask,
    out: NDArray[np.uint16],
) -> None:
    """Mark the texts that are long enough for a sketch, and write the sketches to `out`."""
    shingles = np.empty(token_limit, np.uint64)
    minima = np.empty(NUM_PERM, np.uint32)
    written = 0
    for row in range(len(has_sketch)):
        count = shingle(data, offsets[row], offsets[row + 1], table, shingles)
        has_sketch[row] = count > 0
        if count == 0:
            continue
        for padding in range(count, count + 3):
            shingles[padding] = shingles[0]
        for permutation in range(NUM_PERM):
            minima[permutation] = 0xFFFFFFFF
        # Four shingles at a time, so that the minima are loaded and stored a quarter as often.
        for first in range(0, count, 4):
            a = np.uint32(shingles[first] >> _U(32))
            b = np.uint32(shingles[first + 1] >> _U(32))
            c = np.uint32(shingles[first + 2] >> _U(32))
            d = np.uint32(shingles[first + 3] >> _U(32))
            for permutation in range(NUM_PERM):
                factor = _MULTIPLIERS[permutation]
                ab = min(np.uint32(a * factor), np.uint32(b * factor))
                cd = min(np.uint32(c * factor), np.uint32(d * factor))
                minima[permutation] = min(minima[permutation], min(ab, cd))
        for permutation in range(NUM_PERM):
            out[written + permutation] = _U(minima[permutation]) * _U(0x9E3779B97F4A7C15) >> _U(48)
        written += NUM_PERM


@kernel
def _insert(
    members: NDArray[np.uint32], mask: np.uint64, shingles: Hashes, count: int, side: np.uint64
) -> tuple[int, int]:
    """Add one text's shingles to an open-addressed set, whose two low bits say who has each.

    Returns how many were new, and how many the other text alone had.
    """
    new = 0
    shared = 0
    for index in range(count):
        slot = shingles[index] >> _U(32) & mask
        tag = shingles[index] & _U(0xFFFFFFFC)
        found = _U(members[slot])
        while min(found, (found ^ tag) >> _U(2)) != 0:
            slot = slot + _U(1) & mask
            found = _U(members[slot])
        new += found == 0
        shared += found & _U(3) == _U(3) ^ side
        members[slot] = tag | found & _U(3) | side
    return new, shared


@kernel
def jaccards(
    data: Bytes,
    offsets: Indices,
    rows: Indices,
    other_data: Bytes,
    other_offsets: Indices,
    other_rows: Indices,
    token_limit: int,
    table: Hashes,
    out: NDArray[np.float64],
) -> None:
    """The exact similarity of each pair of texts. Pairs with one first text should be adjacent."""
    left = np.empty(token_limit, np.uint64)
    right = np.empty(token_limit, np.uint64)
    members = np.empty(0, np.uint32)
    left_count = 0
    for pair in range(len(rows)):
        row, other = rows[pair], other_rows[pair]
        if pair == 0 or row != rows[pair - 1]:
            left_count = shingle(data, offsets[row], offsets[row + 1], table, left)
        right_count = shingle(
            other_data, other_offsets[other], other_offsets[other + 1], table, right
        )
        size = 16
        while size < 3 * (left_count + right_count):
            size *= 2
        if len(members) < size:
            members = np.empty(size, np.uint32)
        for slot in range(size):
            members[slot] = 0
        distinct, _ = _insert(members, _U(size - 1), left, left_count, _U(1))
        extra, shared = _insert(members, _U(size - 1), right, right_count, _U(2))
        out[pair] = shared / (distinct + extra)
