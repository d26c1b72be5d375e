"""Copy the text between two tags as a browser would show it."""

from corpusmill.core.arrays import Bytes
from corpusmill.core.kernel import kernel

LF, SPACE, AMPERSAND, OPEN, CLOSE, SEMICOLON = b"\n &<>;"

NO_GAP, SPACE_GAP, LINE_GAP = range(3)
"""The white space that is waiting for the next character."""

_NO_BREAK_SPACE = 0xA0
_IDEOGRAPHIC_SPACE = 0x3000
_SHARED_MARKS = tuple(map(ord, "“”‘’…—·"))
"""Chinese has these in common with other scripts."""
_UNSEEN = (0xAD, 0x200B, 0xFEFF)
"""A soft hyphen, a zero-width space and a byte order mark."""


@kernel
def copy_text(
    html: Bytes, start: int, stop: int, text: Bytes, line: int, size: int, gap: int, verbatim: bool
) -> tuple[int, int]:
    """Append to the `size` bytes of `text`, whose last block began at `line`.

    Returns the new size and gap. White space is collapsed, unless it is to be kept `verbatim`.
    """
    position = start
    while position < stop:
        first = position
        character, position = character_at(html, position)
        if character == AMPERSAND:
            character, position = _entity_at(html, first, stop)
        if character == _NO_BREAK_SPACE:
            character = SPACE
        if character in _UNSEEN or (character == _IDEOGRAPHIC_SPACE and size == line):
            continue
        if character <= SPACE and not verbatim:
            gap = max(gap, LINE_GAP if character == LF else SPACE_GAP)
            continue
        if gap and size > line and not (gap == LINE_GAP and _joins(text, size, character)):
            text[size] = SPACE
            size += 1
        gap = NO_GAP
        if character < 0x80:
            text[size] = character
            size += 1
        else:
            for byte in range(first, position):
                text[size] = html[byte]
                size += 1
    return size, gap


@kernel
def character_at(data: Bytes, position: int) -> tuple[int, int]:
    """The code point at a position in valid UTF-8, and where the next one starts."""
    character = int(data[position])
    if character < 0x80:
        return character, position + 1
    count = 2 if character < 0xE0 else 3 if character < 0xF0 else 4
    character &= 0x7F >> count
    for byte in range(position + 1, position + count):
        character = character << 6 | data[byte] & 0x3F
    return character, position + count


@kernel
def is_ideographic(character: int) -> bool:
    """Whether it is Chinese or Japanese, or their punctuation. No spaces part their words."""
    return (
        0x2E80 <= character <= 0x9FFF
        or 0xFF00 <= character <= 0xFF9F
        or 0x20000 <= character < 0x40000
    )


@kernel
def _joins(text: Bytes, size: int, following: int) -> bool:
    """Whether a line break in the source lies between two such characters (CSS Text 3, 4.1.3)."""
    last = size - 1
    while text[last] & 0xC0 == 0x80:
        last -= 1
    previous = character_at(text, last)[0]
    if is_ideographic(previous):
        return is_ideographic(following) or following in _SHARED_MARKS
    return previous in _SHARED_MARKS and is_ideographic(following)


@kernel
def _entity_at(html: Bytes, position: int, stop: int) -> tuple[int, int]:
    """A serializer writes only &amp;, &lt;, &gt; and &nbsp;, so the first letter tells which."""
    for letter, size, character in (
        (0x61, 5, AMPERSAND),
        (0x6C, 4, OPEN),
        (0x67, 4, CLOSE),
        (0x6E, 6, SPACE),
    ):
        end = position + size
        if end <= stop and html[position + 1] == letter and html[end - 1] == SEMICOLON:
            return character, end
    return AMPERSAND, position + 1
