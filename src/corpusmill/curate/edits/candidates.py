"""Find the few stretches of folded text that could hold a private value.

Regular expressions are slow, so only these stretches meet them.
"""

from enum import IntEnum

import numpy as np

from corpusmill.core.arrays import Bytes, Indices, Mask
from corpusmill.core.kernel import kernel
from corpusmill.curate.edits.fold import TYPESET_DASH, TYPESET_SPACE, WIDE_DOT, WIDE_HYPHEN


class Candidate(IntEnum):
    """What a stretch could hold."""

    EMAIL = 0
    SPELLED_EMAIL = 1
    IPV4 = 2
    IPV6 = 3
    PHONE = 4


Stretch = tuple[int, int, int, int]
"""A `Candidate`, the row, and the start and the stop in that row."""

_EMAIL_REACH = 600
"""The most bytes of an address on either side of its @."""
_SPELLED_REACH = 80
_FEWEST_PHONE_DIGITS = 8
_IPV4_PARTS = 4
_SHORTEST_IPV6 = len("2001::")
_FEWEST_IPV6_COLONS = 6
"""Of an address without `::`, which ends in the four numbers of an IPv4 address."""
_MOST_BYTES_BEFORE_DIGITS = 4
"""As in `(+ 44`, or in `fe80:`."""
_LOOKAHEAD = 5
"""The bytes after a number that its pattern has to see."""


def _byte_set(characters: bytes, *others: int) -> Mask:
    members = np.zeros(256, np.bool_)
    members[[*characters, *others]] = True
    return members


_DIGIT = _byte_set(b"0123456789")
_DOT = _byte_set(b".", WIDE_DOT)
_LETTER = _byte_set(b"", *range(ord("a"), ord("z") + 1), *range(ord("A"), ord("Z") + 1))
_IN_NUMBER = _DIGIT | _DOT | _byte_set(b"+()- ", WIDE_HYPHEN, TYPESET_DASH, TYPESET_SPACE)
_IN_IPV6 = _DIGIT | _byte_set(b"abcdefABCDEF:.")
_IN_DOMAIN_LABEL = _DIGIT | _LETTER | _byte_set(b"-")
_IN_WORD = ~_byte_set(b"", *range(ord(" ") + 1))
_AROUND_AT = _byte_set(b" -_[]()<>{}")
_TRIGGER = _DIGIT | _byte_set(b"@%&:")

_AT_SIGN, _COLON = b"@:"
_URL_AT = tuple(b"%40")
_HTML_AT = tuple(b"&#64;")
_AT = tuple(b"at")
_SPELLED_DOT = tuple(b"dot")
_LOWER_CASE = 0x20
"""The bit that makes an ASCII letter lower case."""
_AT_PAIR = int.from_bytes(b"at")
_PAIR_MASK = 0xFFFF


@kernel
def find_candidates(data: Bytes, offsets: Indices) -> list[Stretch]:
    """The stretches of all rows. They may overlap."""
    found = [(0, 0, 0, 0)][:0]
    for row in range(len(offsets) - 1):
        text = data[offsets[row] : offsets[row + 1]]
        number_end = ipv6_end = 0
        position = _next_trigger(text, 0)
        while position < len(text):
            byte = text[position]
            if _DIGIT[byte]:
                if position >= number_end:
                    number_end = _add_number(found, row, text, position)
            elif byte == _COLON:
                if position >= ipv6_end:
                    ipv6_end = _add_ipv6(found, row, text, position)
            elif _LETTER[byte]:
                _add_spelled_email(found, row, text, position)
            elif (
                byte == _AT_SIGN
                or _starts_with(text, position, _URL_AT)
                or _starts_with(text, position, _HTML_AT)
            ):
                _add_email(found, row, text, position)
            position = _next_trigger(text, max(position + 1, number_end))
    return found


@kernel
def _next_trigger(text: Bytes, start: int) -> int:
    """The position of the next digit, colon, start of an @, or `t` of the word `at_sign`."""
    pair = 0
    # Unsigned positions spare Numba its check for negative ones.
    for position in range(np.uint64(start), np.uint64(len(text))):
        byte = text[position]
        pair = (pair << 8 | byte | _LOWER_CASE) & _PAIR_MASK
        if _TRIGGER[byte] or pair == _AT_PAIR:
            return np.int64(position).item()
    return len(text)


@kernel
def _starts_with(text: Bytes, position: int, word: tuple[int, ...]) -> bool:
    """Whether a word, in any letter case, starts at a position."""
    if position + len(word) > len(text):
        return False
    for index in range(len(word)):  # noqa: SIM110 (Numba has no `all` over a generator)
        if text[position + index] | _LOWER_CASE != word[index]:
            return False
    return True


@kernel
def _run_start(text: Bytes, position: int, members: Mask, reach: int) -> int:
    limit = max(0, position - reach)
    while position > limit and members[text[position - 1]]:
        position -= 1
    return position


@kernel
def _add(found: list[Stretch], candidate: Candidate, row: int, start: int, stop: int) -> None:
    """A stretch that overlaps the last one, and is of its kind, extends it."""
    if found and found[-1][:2] == (candidate.value, row) and start < found[-1][3]:
        start = found.pop()[2]
    found.append((candidate.value, row, start, stop))


@kernel
def _add_email(found: list[Stretch], row: int, text: Bytes, at_sign: int) -> None:
    """The word around an @, if something comes before it and a dot after it."""
    stop = at_sign
    has_dot = False
    while stop < min(len(text), at_sign + _EMAIL_REACH) and _IN_WORD[text[stop]]:
        has_dot |= _DOT[text[stop]]
        stop += 1
    start = _run_start(text, at_sign, _IN_WORD, _EMAIL_REACH)
    if has_dot and start < at_sign:
        _add(found, Candidate.EMAIL, row, start, stop)


@kernel
def _add_spelled_email(found: list[Stretch], row: int, text: Bytes, last: int) -> None:
    """The text around the word `at_sign`, if the next word has a dot in it or `dot` after it."""
    if last < len(_AT) or last + 1 >= len(text):
        return
    if not (_AROUND_AT[text[last - len(_AT)]] and _AROUND_AT[text[last + 1]]):
        return
    stop = min(len(text), last + _SPELLED_REACH)
    position = last + 1
    while position < stop and _AROUND_AT[text[position]]:
        position += 1
    while position < stop and _IN_DOMAIN_LABEL[text[position]]:
        position += 1
    has_dot = position + 1 < stop and _DOT[text[position]] and _LETTER[text[position + 1]]
    while position < stop and _AROUND_AT[text[position]]:
        position += 1
    if has_dot or _starts_with(text, position, _SPELLED_DOT):
        _add(found, Candidate.SPELLED_EMAIL, row, max(0, last - _SPELLED_REACH), stop)


@kernel
def _add_number(found: list[Stretch], row: int, text: Bytes, first: int) -> int:
    """A run of digits and separators, if it has enough of them. Returns its end."""
    end = first
    digits = dots = 0
    while end < len(text) and _IN_NUMBER[text[end]]:
        digits += _DIGIT[text[end]]
        dots += _DOT[text[end]]
        end += 1
    if digits >= _IPV4_PARTS:
        start = _run_start(text, first, _IN_NUMBER, _MOST_BYTES_BEFORE_DIGITS)
        stop = min(len(text), end + _LOOKAHEAD)
        if dots >= _IPV4_PARTS - 1:
            _add(found, Candidate.IPV4, row, first, stop)
        if digits >= _FEWEST_PHONE_DIGITS:
            found.append((Candidate.PHONE.value, row, start, stop))
    return end


@kernel
def _add_ipv6(found: list[Stretch], row: int, text: Bytes, colon: int) -> int:
    """A run of hexadecimal groups, if it has `::` or enough colons. Returns its end."""
    start = _run_start(text, colon, _IN_IPV6, _MOST_BYTES_BEFORE_DIGITS)
    end = colon
    colons = 0
    shortened = False
    while end < len(text) and _IN_IPV6[text[end]]:
        if text[end] == _COLON:
            colons += 1
            shortened |= end > colon and text[end - 1] == _COLON
        end += 1
    if end - start >= _SHORTEST_IPV6 and (shortened or colons >= _FEWEST_IPV6_COLONS):
        _add(found, Candidate.IPV6, row, start, min(len(text), end + _LOOKAHEAD))
    return end
