"""Find the records of a CSV file, so that a stray quote costs one line and no other.

Arrow and DuckDB parse the cells well, but both let an open quote swallow the rows that follow, and
neither knows a record's physical line.
"""

from collections.abc import Iterator

import numpy as np

from corpusmill.core.arrays import Bytes, Indices
from corpusmill.core.kernel import kernel
from corpusmill.ingest.formats.base import MAX_ROW_BYTES, Piece
from corpusmill.ingest.formats.lines import CR, LF, cut_lines

QUOTE, SPACE = b'" '
BAD_QUOTE, LONE_CR = -1, -2


@kernel
def scan(
    data: Bytes, starts: Indices, stops: Indices, delimiter: int, spaced: bool, final: bool
) -> Indices:
    """Find the records in these byte ranges: for each its start, stop, lines, and fields or fault.

    Unless the data is `final`, a record that may go on beyond it is left out. If it is `spaced`,
    the space before an opening quote is moved inside it, where Arrow's parser can follow.
    """
    records = np.empty((1024, 4), np.int64)
    count = 0
    for start, end in zip(starts, stops):  # noqa: B905 (Numba's zip has no `strict`)
        while start < end:
            i = start
            lines = 1
            fields = 1
            fault = 0
            while True:
                if spaced and i + 1 < end and data[i] == SPACE and data[i + 1] == QUOTE:
                    data[i : i + 2] = QUOTE, SPACE
                if i < end and data[i] == QUOTE:
                    i += 1
                    while i < end:
                        if data[i] == QUOTE:
                            if i + 1 == end or data[i + 1] != QUOTE:
                                break
                            i += 1
                        lines += data[i] == LF
                        i += 1
                    if i == end:
                        fault = BAD_QUOTE
                        break
                    i += 1
                    if i < end and data[i] == CR and (i + 1 == end or data[i + 1] == LF):
                        i += 1
                    if i < end and data[i] != delimiter and data[i] != LF:
                        fault = BAD_QUOTE
                        break
                while i < end and data[i] != delimiter and data[i] != LF:
                    if data[i] == CR and i + 1 < end and data[i + 1] != LF:
                        fault = LONE_CR
                    i += 1
                if i == end or data[i] == LF:
                    break
                fields += 1
                i += 1
            if i == end and not final:
                break
            if fault == BAD_QUOTE:
                i = start
                lines = 1
                while i < end and data[i] != LF:
                    i += 1
                if i == end and not final:
                    break
            if count == len(records):
                records = np.concatenate((records, records))
            records[count] = start, i + 1, lines, fault if fault else fields
            count += 1
            start = i + 1
    return records[:count]


def cut_records(whole: Piece, delimiter: str, spaced: bool, size: int) -> Iterator[Piece]:
    """Cut CSV into pieces of about this size that end where a record does."""
    rest = whole
    while rest.size:
        piece = _first_records(rest, delimiter, spaced, size)
        yield piece
        rest = rest.within(piece.size, None, None)


def _first_records(rest: Piece, delimiter: str, spaced: bool, size: int) -> Piece:
    """The records that end within `size` bytes, or within more if there are none."""
    if rest.size <= size:
        return rest
    data = np.frombuffer(rest.span.within(0, size).read(), np.uint8)
    records = scan(data, np.array([0]), np.array([size]), ord(delimiter), spaced, False)
    if len(records):
        return rest.within(0, int(records[-1, 1]), rest.line)
    if size < MAX_ROW_BYTES:
        return _first_records(rest, delimiter, spaced, 2 * size)
    # No row may be this long, so the quote is a stray one and any line's end will do.
    return next(cut_lines(rest))
