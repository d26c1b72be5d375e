"""Lines of text, which end at LF or CRLF and nowhere else."""

from collections.abc import Iterator
from dataclasses import dataclass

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
    """Equal pieces of up to this size, but for the ends of their last lines."""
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
    # In blocks, so that the mask stays in the processor's cache.
    found = [
        np.flatnonzero(data[start : start + _BLOCK] == byte) + start
        for start in range(0, len(data), _BLOCK)
    ]
    return np.concatenate(found or [np.empty(0, np.int64)])


def read_joined(spans: list[Span]) -> tuple[Bytes, Indices]:
    """The spans end to end, each followed by a spare LF, and where each starts."""
    starts = np.cumsum([0, *(span.size + 1 for span in spans)])
    data = np.frombuffer(pa.allocate_buffer(int(starts[-1])), np.uint8)
    view = data.data
    places = zip(spans, starts.tolist(), strict=False)
    read_into((span, view[start : start + span.size]) for span, start in places)
    data[starts[1:] - 1] = LF
    return data, starts


@dataclass
class Lines:
    """A part's pieces end to end, so that many small files are parsed at the speed of one."""

    data: Bytes
    offsets: Indices
    """Where each line starts, and where the last one ends. A line includes its LF."""
    counts: Indices

    @classmethod
    def read(cls, pieces: list[Piece]) -> "Lines":
        data, starts = read_joined([piece.span for piece in pieces])
        ends = find_byte(data, LF) + 1
        # A piece that had its own last LF does not gain a line: the spare one joins that line.
        spare = starts[1:][data[starts[1:] - 2] == LF]
        ends = np.delete(ends, np.searchsorted(ends, spare - 1))
        offsets = np.concatenate([[0], ends])
        return cls(data, offsets, np.diff(np.searchsorted(offsets, starts)))

    def stops(self) -> Indices:
        """Where each line's content ends."""
        stops = self.offsets[1:] - 1
        for byte in (LF, CR):
            stops -= (stops > self.offsets[:-1]) & (self.data[stops - 1] == byte)
        return stops

    def raw(self, at: int) -> bytes:
        line = self.data[self.offsets[at] : self.offsets[at + 1]].tobytes()
        return line.rstrip(b"\n").removesuffix(b"\r")

    def parsed(self) -> Parsed:
        return Parsed(self.counts, self.raw)

    def texts(self, parsed: Parsed) -> tuple[Indices, pa.LargeStringArray]:
        """The lines without their ends. Those that are not UTF-8 become rejects."""
        bounds = np.stack([self.offsets[:-1], self.stops()], axis=1).ravel()
        texts = binary_array(self.data, bounds).take(np.arange(0, len(bounds), 2))
        return decoded(np.arange(len(texts)), texts, parsed)


def decoded(at: Indices, raw: pa.Array, parsed: Parsed) -> tuple[Indices, pa.LargeStringArray]:
    """Bytes as text. Rows that are not UTF-8 are left out, and become rejects."""
    good = np.ones(len(raw), np.bool_)
    checks = isolate(lambda start, stop: raw[start:stop].cast(STRING), 0, len(raw))
    for index, _, text in checks:
        if text is None:
            good[index] = False
            parsed.rejects[int(at[index])] = NOT_UTF8
    return (at, raw.view(STRING)) if good.all() else (at[good], raw.filter(good).view(STRING))
