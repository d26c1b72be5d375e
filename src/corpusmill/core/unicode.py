"""Characters, as kernels see them."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import regex
from numpy.typing import NDArray

from corpusmill.core.kernel import kernel

CODE_POINTS = 0x110000
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
"""The scripts that are written without spaces."""

_PLANES_IN_USE = ((0, 0x34000), (0xE0000, 0xE0200))
_U = np.uint64


@cache
def _plane(start: int, stop: int) -> str:
    return np.arange(start, stop, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def runs_of(pattern: str) -> Iterator[slice]:
    """The ranges of code points that a character class matches."""
    for start, stop in _PLANES_IN_USE:
        for run in regex.finditer(f"{pattern}+", _plane(start, stop), regex.V1):
            yield slice(start + run.start(), start + run.end())


@kernel
def character(data: NDArray[np.uint8], i: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The code point at a byte of valid UTF-8, and where the next one starts."""
    lead = _U(data[i])
    if lead < _U(0x80):
        return lead, i + _U(1)
    point = lead << _U(6) | _U(data[i + _U(1)]) & _U(0x3F)
    if lead < _U(0xE0):
        return point & _U(0x7FF), i + _U(2)
    point = point << _U(6) | _U(data[i + _U(2)]) & _U(0x3F)
    if lead < _U(0xF0):
        return point & _U(0xFFFF), i + _U(3)
    return (point << _U(6) | _U(data[i + _U(3)]) & _U(0x3F)) & _U(0x1FFFFF), i + _U(4)
