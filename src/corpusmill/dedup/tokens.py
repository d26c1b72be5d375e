"""Turn texts into tokens and shingles, straight from Arrow's buffers.

A token is a lower-cased run of letters, marks and digits. In a script that is written without
spaces, each character is a token. A shingle is five tokens in a row.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Hashes, Indices
from corpusmill.core.kernel import kernel
from corpusmill.core.unicode import CODE_POINTS, UNSPACED, character, runs_of

SHINGLE_TOKENS = 5
MIN_TOKENS = 50
"""Below this, punctuation is too much of the meaning for texts to count as near each other."""

# A character's flags.
WORD = np.uint64(1)
"""It joins its neighbours in one token."""
TOKEN = np.uint64(2)
"""It is in a token."""
SPACE = np.uint64(4)

_U = np.uint64


def mix64(values: Hashes) -> Hashes:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014): a bijection that spreads every bit."""
    values = (values ^ (values >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> _U(27))) * _U(0x94D049BB133111EB)
    return values ^ (values >> _U(31))


def odd_constants(first: int, count: int) -> Hashes:
    """Fixed pseudo-random multipliers. Stored sketches depend on their values."""
    return mix64(np.arange(first, first + count, dtype=np.uint64)) | _U(1)


_TOKEN_WEIGHTS = odd_constants(1, SHINGLE_TOKENS)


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
    i = _U(start)
    count = _U(0)
    token = _U(0)
    previous = _U(0)
    # No branch depends on where a token ends: the processor could not foresee it. The token so
    # far is written at each character, and `count` moves on when a new one begins.
    while i < _U(stop):
        point, i = character(data, i)
        entry = table[point]
        joins = entry & previous & WORD
        in_token = entry >> _U(1) & _U(1)
        count += in_token - joins
        token = (token & (_U(0) - joins)) * _U(9) + entry
        out[count & (_U(0) - in_token)] = token  # any other character writes to out[0]
        previous = entry
    return np.int64(count)  # type: ignore[return-value]


@kernel
def shingle(data: Bytes, start: int, stop: int, table: Hashes, out: Hashes) -> int:
    """Write a text's shingles to `out`, and count them. A short text has none."""
    if stop - start < 2 * MIN_TOKENS - 1:
        return 0
    count = tokenize(data, start, stop, table, out)
    if count < MIN_TOKENS:
        return 0
    shingles = count - SHINGLE_TOKENS + 1
    for first in range(shingles):
        total = _U(0)
        for offset in range(SHINGLE_TOKENS):
            total += out[_U(first + offset + 1)] * _TOKEN_WEIGHTS[offset]
        out[_U(first)] = (total ^ total >> _U(32)) * _U(0x9E3779B97F4A7C15)
    return shingles


def max_tokens(sizes: Indices) -> int:
    """The most tokens that a text of any of these sizes can have, and a few to spare."""
    return int(sizes.max(initial=0)) // 2 + 8


@kernel
def squeeze_spaces(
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
