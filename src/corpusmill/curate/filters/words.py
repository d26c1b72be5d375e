"""Cut texts into words, as the quality rules count them.

Their papers do not say what a word is. The thresholds in common use were set with Treebank-style
tokens, so these are such tokens: punctuation at either end of a word stands alone, and so do
hyphens and slashes between words. In a script without spaces, each character is a token.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Hashes, Indices, Mask, bytes_and_offsets
from corpusmill.core.kernel import kernel, read_only
from corpusmill.core.unicode import CODE_POINTS, UNSPACED, character, runs_of

Points = NDArray[np.uint32]
Flags = NDArray[np.uint16]

LETTER, WORDY, _UNSPACED, _SPACE, _DIGIT, _LOWER, _UPPER = (1 << bit for bit in range(7))
"""A character's flags. A WORDY one is no punctuation, symbol or control character."""
_OPENS, _CLOSES, _QUOTE, _JOINS, _SYMBOL = (1 << bit for bit in range(7, 12))
"""The flags of punctuation, by where it is cut off a word."""
_EDGE = r"[\p{P}\p{So}<>`´～]--[\-./\\@%]"
_CLASSES = {
    r"\p{L}": LETTER,
    r"[^\p{P}\p{S}\p{Cc}]": WORDY,
    UNSPACED: _UNSPACED,
    r"\p{White_Space}": _SPACE,
    r"\p{Nd}": _DIGIT,
    r"[\p{Ll}\p{Lo}\p{M}]": _LOWER,
    r"[\p{Lu}\p{Lo}]": _UPPER,
    rf"[[{_EDGE}]\p{{Sc}}%=+]": _OPENS,
    f"[{_EDGE}]": _CLOSES,
    r"[\p{Quotation_Mark}`,]": _QUOTE,
    r"[\-–—~:<>=/]": _JOINS,
    r"[\p{So}…]": _SYMBOL,
}
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_DOT, _COMMA, _PLUS, _MINUS, _STAR, _SLASH, _COLON, _PERCENT, _N, _S, _T = b".,+-*/:%nst"


@cache
def _flags() -> Flags:
    table = np.zeros(CODE_POINTS, np.uint16)
    for pattern, flag in _CLASSES.items():
        for run in runs_of(pattern):
            table[run] |= flag
    return table


@kernel
def _strip(points: Points, flags: Flags, start: int, stop: int, cuts: Mask) -> tuple[int, int]:
    """Cut the punctuation off both ends of a stretch without spaces, and return what is left."""
    while stop - start > 1:
        if points[start] == _DOT and points[start + 1] == _DOT:
            while start < stop and points[start] == _DOT:
                start += 1
        elif flags[start] & _OPENS and not (points[start] == _PLUS and flags[start + 1] & _DIGIT):
            start += 1
        else:
            break
        cuts[start] = True
    while stop - start > 1:
        last = points[stop - 1]
        before = flags[stop - 2]
        if last == _DOT and points[stop - 2] == _DOT:
            while stop > start and points[stop - 1] == _DOT:
                stop -= 1
        elif last == _DOT:
            if before & LETTER and (stop - start == 2 or points[stop - 3] == _DOT):
                break  # an initial, or an abbreviation such as "e.g."
            capitals = stop - start > 2 and before & flags[stop - 3] & _UPPER
            if not (capitals or before & (_LOWER | _DIGIT | _CLOSES) or points[stop - 2] == _MINUS):
                break
            stop -= 1
        elif flags[stop - 1] & _CLOSES or (last in (_PERCENT, _PLUS) and before & _DIGIT):
            stop -= 1
        elif last == _S and before & _QUOTE:
            stop -= 2
        else:
            break
        cuts[stop] = True
    return start, stop


@kernel
def _split(points: Points, flags: Flags, start: int, stop: int, cuts: Mask) -> None:
    """Cut at the marks inside a word, unless it is a URL."""
    for i in range(start + 1, stop - 1):
        point = points[i]
        before = flags[i - 1]
        after = flags[i + 1]
        if flags[i] & (LETTER | _DIGIT):
            continue
        if point == _COLON and points[i + 1] == _SLASH and before & LETTER:
            return
        if point == _DOT and (points[i + 1] == _DOT or points[i - 1] == _DOT):
            cuts[i] |= points[i - 1] != _DOT
            cuts[i + 1] |= points[i + 1] != _DOT
        elif (
            flags[i] & _SYMBOL
            or (flags[i] & _JOINS and before & (LETTER | _DIGIT) and after & LETTER)
            or (point == _COMMA and before & after & LETTER)
            or (point == _DOT and before & (_LOWER | _QUOTE) and after & (_UPPER | _QUOTE))
            or (point in (_PLUS, _MINUS, _STAR) and before & after & _DIGIT)
        ):
            cuts[i] = cuts[i + 1] = True
        elif flags[i] & _QUOTE and before & after & _LOWER and stop - i <= 3:
            is_not = points[i - 1] == _N and points[i + 1] == _T
            cuts[i - 1 if is_not else i] = True  # do|n't, we|'ll


@kernel
def _tokenize(
    data: Bytes, offsets: Indices, table: Flags, longest: int
) -> tuple[Hashes, NDArray[np.int32], Flags, Indices]:
    """The fields of `Words`, for texts of up to `longest` bytes."""
    most_words = offsets[-1] - offsets[0]
    hashes = np.empty(most_words, np.uint64)
    sizes = np.empty(most_words, np.int32)
    kinds = np.empty(most_words, np.uint16)
    ends = np.zeros(len(offsets), np.int64)
    points = np.empty(longest + 1, np.uint32)
    flags = np.empty(longest + 1, np.uint16)
    cuts = np.empty(longest + 1, np.bool_)
    count = 0
    for row in range(len(offsets) - 1):
        i = np.uint64(offsets[row])
        size = 0
        while i < np.uint64(offsets[row + 1]):
            point, i = character(data, i)
            points[size] = point
            flags[size] = table[point]
            cuts[size] = False
            size += 1
        flags[size] = _SPACE
        start = 0
        all_letters = LETTER
        for position in range(size + 1):
            if not flags[position] & (_SPACE | _UNSPACED):
                all_letters &= flags[position]
                continue
            cuts[start] = cuts[position] = True
            if not all_letters:
                low, high = _strip(points, flags, start, position, cuts)
                _split(points, flags, low, high, cuts)
            start = position + 1
            all_letters = LETTER
        for position in range(size):
            if flags[position] & _SPACE:
                continue
            if cuts[position]:
                hashes[count] = sizes[count] = kinds[count] = 0
                count += 1
            value = (hashes[count - 1] + np.uint64(points[position])) * _MULTIPLIER
            hashes[count - 1] = value ^ value >> np.uint64(29)
            sizes[count - 1] += 1
            kinds[count - 1] |= flags[position]
        ends[row + 1] = count
    return hashes[:count], sizes[:count], kinds[:count], ends


@kernel
def _sum(values: NDArray[Any], offsets: Indices) -> Indices:
    rows = range(len(offsets) - 1)
    return np.array([values[offsets[row] : offsets[row + 1]].sum() for row in rows], np.int64)


@kernel
def _count_distinct(hashes: Hashes, offsets: Indices, wanted: Hashes) -> Indices:
    counts = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(counts)):
        for word in wanted:
            counts[row] += word in hashes[offsets[row] : offsets[row + 1]]
    return counts


@dataclass(frozen=True)
class Words:
    """The words of some texts, end to end."""

    hashes: Hashes
    sizes: NDArray[np.int32]
    kinds: Flags
    offsets: Indices
    """Where each text's words start, and where the last one's end."""

    @classmethod
    def of(cls, texts: pa.Array) -> "Words":
        """Split texts into words."""
        data, offsets = bytes_and_offsets(texts)
        longest = np.diff(offsets).max(initial=0)
        return cls(*_tokenize(read_only(data), read_only(offsets), _flags(), longest))

    def having(self, flag: int) -> Mask:
        """Which words have a character with this flag."""
        return np.asarray(self.kinds & flag != 0)

    def total(self, values: NDArray[Any]) -> Indices:
        """Sum one value for each word over each text."""
        return _sum(values, self.offsets)

    def distinct(self, wanted: "Words") -> Indices:
        """Count how many of the wanted words each text has."""
        return _count_distinct(self.hashes, self.offsets, np.unique(wanted.hashes))

    def count(self, mask: Mask | None = None) -> NDArray[Any]:
        """Count each text's words, or those in the mask. An unspaced character is half a word."""
        unspaced = self.having(_UNSPACED)
        if mask is None:
            return np.diff(self.offsets) - self.total(unspaced) / 2
        return self.total(mask) - self.total(mask & unspaced) / 2

    def unspaced(self) -> Mask:
        """Which texts have most of their words in a script without spaces."""
        return 2 * self.total(self.having(_UNSPACED)) > self.total(self.having(WORDY))


@kernel
def _between_spaces(data: Bytes, offsets: Indices, table: Flags) -> Indices:
    counts = np.zeros((3, len(offsets) - 1), np.int64)
    spaced, longest, unspaced = counts
    for row in range(len(spaced)):
        i = np.uint64(offsets[row])
        size = 0
        while i < np.uint64(offsets[row + 1]):
            point, i = character(data, i)
            size = 0 if table[point] & (_SPACE | _UNSPACED) else size + 1
            spaced[row] += size == 1
            unspaced[row] += table[point] & _UNSPACED != 0
            longest[row] = max(longest[row], size)
    return counts


def spaced_words(lines: pa.Array) -> tuple[NDArray[Any], Indices, Indices]:
    """Split lines at spaces alone.

    Returns for each line its number of words, the length of the longest, and its number of
    characters in unspaced scripts.
    """
    data, offsets = bytes_and_offsets(lines)
    spaced, longest, unspaced = _between_spaces(read_only(data), read_only(offsets), _flags())
    return spaced + unspaced / 2, longest, unspaced
