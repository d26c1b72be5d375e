"""Mask e-mail addresses, IP addresses and phone numbers.

A kernel finds the few places where one could be, and only those meet the regular expressions.
"""

import ipaddress
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.errors import UsageError
from corpusmill.formats.lines import Bytes, binary_array, contents
from corpusmill.kernel import kernel, read_only
from corpusmill.schema.census import Indices, Path
from corpusmill.schema.types import STRING

Kind = Literal["email", "ip", "phone"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# Latin, Greek and Cyrillic letters. Chinese ones are the text around an address.
_LETTER = r"(?:[A-Za-z0-9]|[\xc3-\xd4][\x80-\xbf])"
_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
# With their no-break and typeset forms.
_SPACE, _DASH = r"(?: |\xc2\xa0|\xe2\x80[\x89\xaf])", r"(?:-|\xe2\x80[\x90-\x93])"
_GAP, _ANY_GAP = f"(?:{_SPACE}|{_DASH})", rf"(?:{_SPACE}|{_DASH}|\.)"
_PHONES = (
    rf"\(?\+(?!\d+\.\d{{1,8}}(?![.-]?\d)|{_IPV4}(?!\.?\d))"
    rf"[1-9](?:(?:{_ANY_GAP}|[()]){{0,2}}\d){{7,14}}",
    rf"(?:1{_ANY_GAP}?)?\(\d{{3}}\){_GAP}?\d{{3}}{_ANY_GAP}?\d{{4}}",
    rf"(?:1[.-])?\d{{3}}(?:{_DASH}|\.)\d{{3}}(?:{_DASH}|\.)\d{{4}}",
    rf"(?<!\d )[2-9]\d\d{_SPACE}\d{{3}}{_GAP}\d{{4}}(?! \d)",
    rf"(?:(?:00)?86{_GAP}?)?1[3-9]\d{_GAP}?\d{{4}}{_GAP}?\d{{4}}",
    rf"(?<!\d )(?:\(0[1-9]\d{{0,3}}\){_SPACE}?|0[1-9]\d{{0,3}}{_GAP})\d{{3,4}}{_GAP}?\d{{3,4}}",
    rf"(?<!\d[ :])0[1-9](?:(?:{_SPACE}|\.)\d\d){{4}}(?! \d)",
)
_PATTERNS = {
    "email": rf"(?:{_LETTER}|_)(?:{_LETTER}|[._%+'-]){{0,63}}(?:@|%40)"
    rf"(?:(?:{_LETTER}|-){{1,63}}\.){{1,8}}(?!\d){_LETTER}{{2,24}}",
    "ip": rf"(?<![0-9A-Za-z])(?:[0-9A-Fa-f]{{4}}:(?:[0-9A-Fa-f]{{0,4}}:){{1,6}}"
    rf"(?:{_IPV4}|[0-9A-Fa-f]{{0,4}})(?!\w)|(?<!\d\.){_IPV4}(?![0-9A-Za-z]|\.\d))",
    "phone": rf"(?:(?=[(+])|(?<!\w)(?<!\d[.-]))(?<!\d)(?:{'|'.join(_PHONES)})"
    r"(?![0-9A-Za-wyz_]|[.-]\d|-[0-9a-fA-F]{4})",
}
_REACH = 600
"""The most bytes of an address on either side of its @."""

_NUMERIC, _HEX = np.zeros((2, 256), np.bool_)
_NUMERIC[list("0123456789.+()- \xa0\u2009\u202f\u2010\u2011\u2012\u2013".encode())] = True
_HEX[list(b"0123456789abcdefABCDEF:.")] = True


@cache
def _pattern(kinds: tuple[Kind, ...]) -> re.Pattern[bytes]:
    return re.compile("|".join(f"(?P<{k}>{_PATTERNS[k]})" for k in KINDS if k in kinds).encode())


@kernel
def _suspects(data: Bytes, offsets: Indices) -> list[tuple[int, int, int]]:
    """Rows, and stretches of them with a byte or two to spare. They may overlap."""
    found = [(0, 0, 0)][:0]
    for row in range(len(offsets) - 1):
        first, stop = offsets[row], offsets[row + 1]
        i = first
        while i < stop:
            byte, low, high = data[i], i, i + 1
            if byte == 64 or (
                byte == 37 and i + 2 < stop and data[i + 1] == 52 and data[i + 2] == 48
            ):
                while low > max(first, i - _REACH) and data[low - 1] > 32:
                    low -= 1
                while high < min(stop, i + _REACH) and data[high] > 32:
                    high += 1
                found.append((row, low, high))
                high = i + 1
            elif 48 <= byte <= 58:
                allowed, digits, marks = _HEX if byte == 58 else _NUMERIC, 0, 0
                while low > max(first, i - 4) and allowed[data[low - 1]]:
                    low -= 1
                high = i
                while high < stop and allowed[data[high]]:
                    digits += 48 <= data[high] <= 57
                    marks += data[high] == (58 if byte == 58 else 46)
                    high += 1
                if byte == 58 and (marks < 2 or i - low < 4):
                    high = i + 1
                elif byte == 58 or digits >= 8 or marks >= 3:
                    end = high
                    while end < min(stop, high + 24) and _NUMERIC[data[end]]:
                        end += 1
                    found.append((row, low, min(stop, end + 5)))
            i = high
    return found


def masked(kinds: Sequence[Kind], counts: Counter[str], texts: pa.Array) -> pa.Array:
    """Each value becomes `<EMAIL>`, `<IP>` or `<PHONE>`, and is counted."""
    data, offsets = contents(texts)
    stretches: list[list[int]] = []
    for row, low, high in sorted(_suspects(read_only(data), read_only(offsets))):
        if stretches and stretches[-1][0] == row and low <= stretches[-1][2]:
            stretches[-1][2] = max(high, stretches[-1][2])
        else:
            stretches.append([row, low, high])
    pattern, view, cuts, names = _pattern(tuple(kinds)), data.data, [], []
    for row, low, high in stretches:
        first = int(offsets[row])
        for match in pattern.finditer(view[first:high], low - first):
            if match.lastgroup != "ip" or _is_address(match[0]):
                cuts += [first + match.start(), first + match.end()]
                names.append(match.lastgroup or "")
    counts.update(names)
    return _spliced(texts, np.array(cuts), [f"<{n.upper()}>" for n in names]) if cuts else texts


def _is_address(text: bytes) -> bool:
    with suppress(ValueError):
        return b":" not in text or bool(ipaddress.IPv6Address(re.sub(rb"\b:$", b"", text).decode()))
    return False


def _spliced(texts: pa.Array, cuts: Indices, fills: list[str]) -> pa.Array:
    """`cuts` has the start and the end of each stretch that a fill replaces."""
    data, offsets = contents(texts)
    stretches = binary_array(data, np.concatenate([offsets[:1], cuts, offsets[-1:]]))
    order = np.arange(len(stretches))
    order[1::2] = len(stretches) + np.arange(len(fills))
    joined = pa.concat_arrays([stretches, pa.array(fills, stretches.type)]).take(order)
    growth = np.cumsum([0, *(np.array([len(fill) for fill in fills]) - np.diff(cuts)[::2])])
    moved = offsets - offsets[0] + growth[np.searchsorted(cuts[::2], offsets)]
    result = binary_array(contents(joined)[0], moved).view(STRING)
    return pc.if_else(texts.is_valid(), result, None) if texts.null_count else result


_QUOTED = re.compile(r"""(?<= is )(?:"(?:[^"\\]|\\.)*(?:"|…)|[\[{].*…|[\d+-][\d.]{7,})""")


def without_values(reason: str) -> str:
    """A reject's reason may quote a value, cut off where no pattern would know it."""
    return _QUOTED.sub("…", reason)


def check_names(kinds: Sequence[Kind], paths: Collection[Path], file: str) -> None:
    """A field's name cannot be masked: rows would no longer agree on their fields."""
    names = pa.array((str(path[-1]) for path in paths), STRING)
    for path, before, after in zip(paths, names, masked(kinds, Counter(), names), strict=True):
        if before != after:
            column = after if len(path) == 1 else path[0]
            raise UsageError(
                f"{file}: `{column}` has a value that is to be masked as the name of a field. Give "
                'that column the type "json" under [schema], or leave it out with `columns`.'
            )
