"""Fold full-width and typeset characters to single bytes, so that one pattern finds every form."""

from dataclasses import dataclass

import numpy as np

from corpusmill.core.arrays import Bytes, Indices
from corpusmill.core.kernel import kernel, read_only
from corpusmill.core.unicode import character

# These four keep an identity of their own, as bytes that UTF-8 never uses: `1.13800138000` is a
# fraction, but `1．13800138000` is the first item of a list.
WIDE_DOT = 0xF8
WIDE_HYPHEN = 0xF9
TYPESET_DASH = 0xFA
TYPESET_SPACE = 0xFB

# Pieces of regular expressions, for folded text.
DOT = r"[.\xf8]"
DASH = r"[-\xf9\xfa]"
SPACE = r"[ \xfb]"

_FULL_WIDTH_SHIFT = ord("！") - ord("!")
_FOLDED = np.zeros(1 << 16, np.uint8)
"""For each code point, the byte that replaces it, or zero."""
for _code in range(ord("!"), ord("~") + 1):
    _FOLDED[_code + _FULL_WIDTH_SHIFT] = _code
_FOLDED[ord("．")] = WIDE_DOT
_FOLDED[ord("－")] = WIDE_HYPHEN
_FOLDED[list(map(ord, "\u2010\u2011\u2012\u2013\u2212"))] = TYPESET_DASH
_FOLDED[list(map(ord, "\xa0\u2009\u202f\u3000"))] = TYPESET_SPACE

_MAY_FOLD = np.zeros(256, np.bool_)
"""The first bytes of those characters."""
_MAY_FOLD[[chr(code).encode()[0] for code in np.flatnonzero(_FOLDED)]] = True


@dataclass(frozen=True)
class Folded:
    """Folded texts end to end, with the way back to the original bytes."""

    data: Bytes
    offsets: Indices
    """Where each text starts, and the last one ends."""
    fold_ends: Indices
    """The position after each folded character."""
    shifts: Indices
    """How far the original is ahead: at the start, and then after each folded character."""

    def original(self, positions: Indices) -> Indices:
        """The same positions in the bytes that were folded."""
        return positions + self.shifts[np.searchsorted(self.fold_ends, positions, "right")]


def fold(data: Bytes, offsets: Indices) -> Folded:
    """Fold the UTF-8 texts that lie between the offsets."""
    start = offsets[0]
    used = read_only(data[start : offsets[-1]])
    folded, fold_ends, saved = _fold(used)
    shifts = start + np.concatenate([[0], np.cumsum(saved)])
    folds_before = np.searchsorted(fold_ends + shifts[1:], offsets, "right")
    return Folded(folded, offsets - shifts[folds_before], fold_ends, shifts)


@kernel
def _fold(data: Bytes) -> tuple[Bytes, Indices, Indices]:
    """The folded bytes, the position after each folded character, and the bytes that it saved."""
    folded = np.empty(len(data), np.uint8)
    ends = []
    saved = []
    # Unsigned positions spare Numba its check for negative ones, which is half of this loop.
    read = written = np.uint64(0)
    one = np.uint64(1)
    while read < np.uint64(len(data)):
        byte = data[read]
        if _MAY_FOLD[byte]:
            code, following = character(data, read)
            if _FOLDED[code]:
                byte = _FOLDED[code]
                ends.append(np.int64(written + one).item())
                saved.append(np.int64(following - one - read).item())
                read = following - one
        folded[written] = byte
        read += one
        written += one
    return folded[:written], np.array(ends), np.array(saved)
