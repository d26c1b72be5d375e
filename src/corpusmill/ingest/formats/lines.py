"""Lines of text, which end at LF or CRLF and nowhere else."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Bytes, Indices, binary_array
from corpusmill.core.schema.isolate import isolate
from corpusmill.core.schema.types import STRING
from corpusmill.errors import DataError
from corpusmill.ingest.formats.base import MAX_ROW_BYTES, PART_BYTES, Parsed, Piece
from corpusmill.ingest.formats.spans import Span, read_into

LF, CR = b"\n\r"
BOM = b"\xef\xbb\xbf"
NOT_UTF8 = (
    "The bytes are not UTF-8, or not what the source's `encoding` says. "
    'Set it, as in encoding = "gb18030" or "utf-16".'
)
_BLOCK = 1 << 18


def cut_lines(whole: Piece, *_: object) -> Iterator[Piece]:
    """Cut a file at the ends of lines, into pieces that each fill a part."""
    return cut_lines_every(whole, PART_BYTES)


def cut_lines_every(whole: Piece, size: int) -> Iterator[Piece]:
    """Cut at the ends of lines, into equal pieces of about this size at most."""
    count = -(-whole.size // size)
    if count == 1:
        yield whole
        return
    start = 0
    for index in range(1, count + 1):
        if (goal := whole.size * index // count) > start:
            stop = _end_of_line(whole, goal - 1)
            yield whole.within(start, stop, whole.line if start == 0 else None)
            start = stop


def _end_of_line(whole: Piece, inside: int) -> int:
    for start in range(inside, min(inside + MAX_ROW_BYTES, whole.size), _BLOCK):
        if (found := whole.span.within(start, start + _BLOCK).read().find(LF)) >= 0:
            return start + found + 1
    if inside + MAX_ROW_BYTES < whole.size:
        raise DataError(
            f"{whole.file}: the line at byte {inside:,} is longer than the limit of "
            f"{MAX_ROW_BYTES >> 20} MiB for a row. Lines must end in LF or CRLF."
        )
    return whole.size


def find_byte(data: Bytes, byte: int) -> Indices:
    """The positions at which a byte occurs."""
    # In blocks, so that the mask stays in the processor's cache.
    found = [
        np.flatnonzero(data[start : start + _BLOCK] == byte) + start
        for start in range(0, len(data), _BLOCK)
    ]
    return np.concatenate(found or [np.empty(0, np.int64)])


def read_joined(spans: list[Span]) -> tuple[Bytes, Indices]:
    """Read spans end to end, with a spare LF after each.

    Returns the bytes, and where each starts.
    """
    starts = np.cumsum([0, *(span.size + 1 for span in spans)])
    data = np.frombuffer(pa.allocate_buffer(int(starts[-1])), np.uint8)
    view = data.data
    places = zip(spans, starts.tolist(), strict=False)
    read_into((span, view[start : start + span.size]) for span, start in places)
    data[starts[1:] - 1] = LF
    return data, starts


def read_lines(pieces: list[Piece]) -> tuple[Parsed, Bytes, Indices, Indices]:
    """Read pieces end to end, so that many small files are parsed at the speed of one.

    Returns a `Parsed` with no rows yet, the bytes, the bounds of the lines with their LFs, and
    where each line's content stops.
    """
    data, starts = read_joined([piece.span for piece in pieces])
    ends = find_byte(data, LF) + 1
    # A piece that had its own last LF does not gain a line: the spare one joins that line.
    spare = starts[1:][data[starts[1:] - 2] == LF]
    bounds = np.append(0, np.delete(ends, np.searchsorted(ends, spare - 1)))
    stops = bounds[1:] - 1
    for byte in (LF, CR):
        stops -= (stops > bounds[:-1]) & (data[stops - 1] == byte)

    def raw(offset: int) -> bytes:
        return data[bounds[offset] : stops[offset]].tobytes()

    return Parsed(np.diff(np.searchsorted(bounds, starts)), raw), data, bounds, stops


def line_texts(pieces: list[Piece]) -> tuple[Parsed, Indices, pa.Array]:
    """Read each line as a text, without its end. Those that are not UTF-8 become rejects."""
    parsed, data, bounds, stops = read_lines(pieces)
    return parsed, *decoded(np.arange(len(stops)), slices(data, bounds[:-1], stops), parsed)


def file_texts(pieces: list[Piece]) -> tuple[Parsed, Indices, pa.Array]:
    """Read each piece as one text. Those that are not UTF-8 become rejects."""
    data, starts = read_joined([piece.span for piece in pieces])
    files = slices(data, starts[:-1], starts[1:] - 1)
    lines = np.ones(len(pieces), np.int64)
    parsed = Parsed(lines, lambda offset: files[offset].as_py(), by_file=True)
    return parsed, *decoded(np.arange(len(pieces)), files, parsed)


def slices(data: Bytes, starts: Indices, stops: Indices) -> pa.Array:
    """Copy ranges of the bytes, which are in order, into a binary array."""
    bounds = np.stack([starts, stops], axis=1).ravel()
    return binary_array(data, bounds).take(np.arange(0, len(bounds), 2))


def decoded(offsets: Indices, raw: pa.Array, parsed: Parsed) -> tuple[Indices, pa.LargeStringArray]:
    """Decode bytes as text. Rows that are not UTF-8 are left out, and become rejects."""
    good = np.ones(len(raw), np.bool_)
    checks = isolate(lambda start, stop: raw[start:stop].cast(STRING), 0, len(raw))
    for index, _, text in checks:
        if text is None:
            good[index] = False
            parsed.rejects[int(offsets[index])] = NOT_UTF8
    if good.all():
        return offsets, raw.view(STRING)
    return offsets[good], raw.filter(good).view(STRING)
