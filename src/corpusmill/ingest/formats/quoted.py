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
    """A row for each record in the stretches given: its start, stop, lines, and fields or fault.

    Unless the data is `final`, a record that may go on beyond it is left out. If it is `spaced`,
    the space before an opening quote is moved inside it, where Arrow's parser can follow.
    """
    out = np.empty((1024, 4), np.int64)
    count = 0
    for stretch in range(len(starts)):
        start, end = starts[stretch], stops[stretch]
        while start < end:
            i, lines, fields, fault = start, 1, 1, 0
            while True:
                if spaced and i + 1 < end and data[i] == SPACE and data[i + 1] == QUOTE:
                    data[i], data[i + 1] = QUOTE, SPACE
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
                i, lines = start, 1
                while i < end and data[i] != LF:
                    i += 1
                if i == end and not final:
                    break
            if count == len(out):
                out = np.concatenate((out, out))
            out[count, 0], out[count, 1], out[count, 2] = start, i + 1, lines
            out[count, 3] = fault if fault else fields
            count += 1
            start = i + 1
    return out[:count]


def cut_records(whole: Piece, delimiter: str, spaced: bool, size: int) -> Iterator[Piece]:
    """Pieces of about this size that end where a record does."""
    start, window, line = 0, size, whole.line
    while whole.size - start > window:
        data = np.frombuffer(whole.span.within(start, start + window).read(), np.uint8)
        records = scan(data, np.array([0]), np.array([window]), ord(delimiter), spaced, False)
        if len(records):
            piece = whole.within(start, start + int(records[-1, 1]), line)
        elif window < MAX_ROW_BYTES:
            window *= 2
            continue
        else:  # no row may be this long, so the quote is a stray one and any line's end will do
            piece = next(cut_lines(whole.within(start, None, line)))
        yield piece
        start, window, line = start + piece.size, size, None
    if start < whole.size:
        yield whole.within(start, None, line)
