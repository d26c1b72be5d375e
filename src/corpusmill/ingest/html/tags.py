"""Read one start tag of well-formed HTML, in which every attribute is `name="value"`."""

import numpy as np

from corpusmill.core.arrays import Bytes
from corpusmill.core.kernel import kernel
from corpusmill.ingest.html.vocabulary import (
    CLASS_TABLE,
    HIDING,
    HINT_TABLE,
    TAG_TABLE,
    UNSEEN,
    Table,
    add_to_hash,
    look_up,
)

SPACE, QUOTE, EQUALS, CLOSE, COLON = b' "=>:'
_CLASS, _ID, _ROLE, _ITEMPROP = (
    np.frombuffer(name, np.uint8) for name in (b"class=", b"id=", b"role=", b"itemprop=")
)
_SHOWN_WHEN_WIDE = tuple(np.frombuffer(f"d-{size}-".encode(), np.uint8) for size in ("md", "lg"))


@kernel
def comes_at(html: Bytes, position: int, word: Bytes) -> bool:
    """Whether these bytes come next."""
    matched = 0
    while (
        matched < min(len(word), len(html) - position) and html[position + matched] == word[matched]
    ):
        matched += 1
    return matched == len(word)


@kernel
def is_letter(byte: int) -> bool:
    """Whether a byte is an ASCII letter."""
    return 0x61 <= byte | 0x20 <= 0x7A


@kernel
def read_tag(html: Bytes, position: int, tables: Table) -> tuple[int, int, int, int, bool]:
    """Read the tag whose name starts at a position.

    Returns where it ends, its kind, its hints as bits, a hash of its name and first class, and
    whether a class hides it.
    """
    signature = 0
    while html[position] != SPACE and html[position] != CLOSE:
        signature = add_to_hash(signature, html[position])
        position += 1
    kind = look_up(tables[TAG_TABLE], signature)
    hints = look_up(tables[HINT_TABLE], signature)
    is_hidden = False
    while position < len(html) and html[position] == SPACE:
        name = position + 1
        start = name + len('x="')
        while start < len(html) and (html[start - 1] != QUOTE or html[start - 2] != EQUALS):
            start += 1
        stop = start
        while stop < len(html) and html[stop] != QUOTE:
            stop += 1
        if comes_at(html, name, _CLASS):
            first_class, is_hidden = _read_classes(html, start, stop, tables[CLASS_TABLE])
            signature = add_to_hash(signature + first_class, 0)
        elif not (
            comes_at(html, name, _ID)
            or comes_at(html, name, _ROLE)
            or comes_at(html, name, _ITEMPROP)
        ):
            start = stop
        hints |= _hints_in(html, start, stop, tables[HINT_TABLE])
        position = stop + 1
    return position + 1, kind, hints, signature, is_hidden


@kernel
def _read_classes(html: Bytes, start: int, stop: int, table: Table) -> tuple[int, bool]:
    """A hash of the first class, and whether the classes hide their element."""
    first = name = found = 0
    is_responsive = False
    for position in range(start, stop + 1):
        if position < stop and html[position] > SPACE:
            if name == 0:
                for prefix in _SHOWN_WHEN_WIDE:
                    is_responsive |= comes_at(html, position, prefix)
            is_responsive |= html[position] == COLON
            name = add_to_hash(name, html[position])
        elif name:
            found |= look_up(table, name)
            first = first or name
            name = 0
    return first, bool(found & UNSEEN or (found & HIDING and not is_responsive))


@kernel
def _hints_in(html: Bytes, start: int, stop: int, table: Table) -> int:
    """A word ends at anything but a letter, and where camelCase has a hump."""
    hints = word = 0
    for position in range(start, stop + 1):
        byte = html[position] if position < stop else SPACE
        if word and (not is_letter(byte) or byte < 0x61 <= html[position - 1]):
            hints |= look_up(table, word)
            word = 0
        if is_letter(byte):
            word = add_to_hash(word, byte)
    return hints
