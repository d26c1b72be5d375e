"""Rewrite a JSON array, or objects that span lines, as one row on each line, in bounded memory."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from corpusmill.core.arrays import Bytes, Indices
from corpusmill.core.kernel import kernel
from corpusmill.errors import DataError
from corpusmill.ingest.formats.base import Piece
from corpusmill.ingest.formats.lines import BOM, CR, LF
from corpusmill.ingest.formats.spans import Span, Spool

HEAD_BYTES = 1024
BLOCK = 1 << 20

_OPENING = re.compile(rb'\s*(?:(\[)\s*[{"\]]|\{[ \t\r]*\n\s*")')
_WRAPPER = re.compile(rb'\s*\{\s*"(?:data|rows|records|items|examples|instances)"\s*:\s*(\[)\s*\{')
_QUOTE, _BACKSLASH, _COMMA, _SPACE, _TAB = b'"\\, \t'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"

DEPTH, TEXT, PENDING, LINE, FAULT = range(5)
"""The scanner's state.

TEXT is 1 in a string, and 2 behind its backslash.
PENDING is 1 in a row, and 2 behind a space there.
"""
BROKEN_STRING, UNOPENED, AFTER_ARRAY = 1, 2, 3
_FAULTS = {
    BROKEN_STRING: "a string is not closed by the end of the line",
    UNOPENED: "a bracket closes that was not opened",
    AFTER_ARRAY: "text follows the end of the array",
}


class _NotAnArrayError(Exception):
    """The first line is a list, and more lines follow."""


@kernel
def _rewrite(data: Bytes, base: int, state: Indices, out: Bytes) -> int:
    """Rows lie at depth `base`. Each run of white space inside one becomes a space."""
    depth, text, pending, line, fault = state
    size = 0
    for byte in data:
        if text:
            if byte == LF:
                fault = BROKEN_STRING
                break
            out[size] = byte
            size += 1
            text = 1 if text == 2 else 2 if byte == _BACKSLASH else 0 if byte == _QUOTE else 1
        elif byte in (_SPACE, LF, _TAB, CR):
            line += byte == LF
            if pending == 1:
                out[size] = _SPACE
                pending = 2
                size += 1
        elif depth < base:
            fault = AFTER_ARRAY
            break
        else:
            closes = byte in (_CLOSE_OBJECT, _CLOSE_ARRAY)
            depth += 1 if byte in (_OPEN_OBJECT, _OPEN_ARRAY) else -1 if closes else 0
            if depth < 0 or (depth < base and byte == _CLOSE_OBJECT):
                fault = UNOPENED
                break
            between = depth < base or (depth == base and byte == _COMMA)
            if not between:
                out[size] = byte
                pending = 1
                text = int(byte == _QUOTE)
                size += 1
            if pending and (between or (closes and depth == base)):
                out[size] = LF
                pending = 0
                size += 1
    state[:] = depth, text, pending, line, fault
    return size


def as_lines(whole: Piece, spool: Spool) -> Span | None:
    """Rewrite a file as JSON Lines, in which a row's line is its number.

    None if it is so already.
    """
    head = whole.head(HEAD_BYTES)
    begin = len(BOM) if head.startswith(BOM) else 0

    def rewritten(piece: Piece, start: int, base: int) -> Span:
        return spool.add(_rows(piece, start, base, 1 + head.count(LF, 0, start)))

    if wrapper := _WRAPPER.match(head, begin):
        tail = whole.span.within(max(0, whole.size - HEAD_BYTES)).read()
        # If more than the wrapper's brace follows the array, the object is a row after all.
        with suppress(_NotAnArrayError, DataError):
            stop = whole.size - len(tail) + len(tail.rstrip().removesuffix(b"}"))
            return rewritten(whole.within(0, stop, 1), wrapper.end(1), 1)
    if opening := _OPENING.match(head, begin):
        with suppress(_NotAnArrayError):
            return rewritten(whole, opening.end(1), 1) if opening[1] else rewritten(whole, begin, 0)
    return None


def _rows(whole: Piece, start: int, base: int, first_line: int) -> Iterator[memoryview]:
    state = np.array([base, 0, 0, first_line, 0])
    for offset in range(start, whole.size, BLOCK):
        data = np.frombuffer(whole.span.within(offset, offset + BLOCK).read(), np.uint8)
        out = np.empty(2 * len(data) + 1, np.uint8)
        yield out[: _rewrite(data, base, state, out)].data
        if (state[FAULT], state[LINE]) == (AFTER_ARRAY, first_line + 1):
            raise _NotAnArrayError
        if state[FAULT]:
            raise _broken(whole, state, _FAULTS[state[FAULT]])
    if state[DEPTH] or state[TEXT]:
        raise _broken(whole, state, "the file ends before its brackets are closed")


def _broken(whole: Piece, state: Indices, cause: str) -> DataError:
    return DataError(
        f"{whole.file}:{state[LINE]}: {cause}, so its rows cannot be told apart. "
        "Mend it, or save it as JSON Lines, where a bad row costs no other."
    )
