"""Common Crawl's WET. Records are framed by their lengths: a page may itself hold `WARC/1.0`."""

# Why not FastWARC (2.1): on 7 KB pages it cuts and parses 200 MB/s a core against our 540, since it
# makes a Python object for each record. It also takes a record that is cut off for a whole one,
# and refuses a header of over 32 KiB, so we would still have to check every frame ourselves.

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Bytes, Indices, binary_array
from corpusmill.core.kernel import kernel
from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.types import STRING
from corpusmill.errors import DataError
from corpusmill.ingest.formats.base import MAX_ROW_BYTES, PART_BYTES, Format, Parsed, Piece
from corpusmill.ingest.formats.lines import CR, LF, decoded, find_byte, read_joined, slices

_COLUMNS = {
    "id": "WARC-Record-ID",
    "url": "WARC-Target-URI",
    "date": "WARC-Date",
    "language": "WARC-Identified-Content-Language",
}
_MAGIC = np.frombuffer(b"WARC/", np.uint8)
_LENGTH = np.frombuffer(b"content-length:", np.uint8)


@kernel
def _find_records(data: Bytes) -> Indices:
    """For each record: where it starts, where its body starts and ends, and where it ends.

    It stops at the first record that is cut off or damaged.
    """
    start = 0
    stop = len(data)
    records = [0][:0]
    while start + len(_MAGIC) < stop and (data[start : start + len(_MAGIC)] == _MAGIC).all():
        i = start
        length = -1
        while True:
            line = i
            while i < stop and data[i] != LF:
                i += 1
            i += 1
            if i > stop or i - line <= 2:
                break
            matched = 0
            while matched < len(_LENGTH) and data[line + matched] | 32 == _LENGTH[matched]:
                matched += 1
            if matched == len(_LENGTH) and i - line < 36:
                length = 0
                for j in range(line + matched, i):
                    if 48 <= data[j] <= 57:
                        length = length * 10 + data[j] - 48
        end = i + length
        if length < 0 or end + 2 > stop or (data[end] != CR and data[end] != LF):
            break
        after = end
        while after < stop and (data[after] == CR or data[after] == LF):
            after += 1
        records.extend((start, i, end, after))
        start = after
    return np.array(records).reshape(-1, 4)


def cut(whole: Piece, *_: object) -> Iterator[Piece]:
    """Cut a file at the ends of records. Raises DataError at the first that is not whole."""
    rest = whole
    window = PART_BYTES
    while rest.size:
        ends = _find_records(np.frombuffer(rest.span.within(0, window).read(), np.uint8))[:, 3]
        if window < rest.size:
            ends = ends[ends < window]  # the line ends behind the last record may go on
        if len(ends):
            yield rest.within(0, int(ends[-1]), rest.line)
            rest = rest.within(int(ends[-1]), None, None)
            window = PART_BYTES
        elif window < min(MAX_ROW_BYTES, rest.size):
            window *= 2
        else:
            raise DataError(
                f"{whole.file}: there is no whole WARC record at byte {whole.size - rest.size:,}. "
                "The file is cut off or damaged, or the record is longer than the limit of "
                f"{MAX_ROW_BYTES >> 20} MiB for a row."
            )


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Parse each `conversion` record into a page's text, id, URL, date and language."""
    data, bounds = read_joined([piece.span for piece in pieces])
    records = _find_records(data)
    breaks = np.setdiff1d(find_byte(data, LF), bounds[1:] - 1, assume_unique=True)
    offsets = np.searchsorted(breaks, records[:, 0])

    def raw(offset: int) -> bytes:
        start, _, end, _ = records[np.searchsorted(offsets, offset)]
        return data[start:end].tobytes()

    parsed = Parsed(np.diff(np.searchsorted(breaks, bounds)), raw)
    good, headers = decoded(offsets, slices(data, records[:, 0], records[:, 1]), parsed)
    kinds = _field(headers, "WARC-Type").fill_null("")
    pages = pc.equal(kinds, "conversion").to_numpy(False)
    others = ~pages & pc.not_equal(kinds, "warcinfo").to_numpy(False)
    parsed.reject(good[others], "The record is no `conversion`: this is WARC or WAT, not WET.")
    stretches = binary_array(data, records.ravel())
    bodies = stretches.take(np.searchsorted(offsets, good[pages]) * 4 + 1)
    rows, texts = decoded(good[pages], bodies, parsed)
    headers = headers.take(np.searchsorted(good, rows))
    columns = {name: _field(headers, key) for name, key in _COLUMNS.items()}
    parsed.tables.append((rows, pa.table({"text": texts, **columns})))
    return parsed


def _field(headers: pa.Array, key: str) -> pa.Array:
    pattern = rf"(?i)\n{re.escape(key)}:[ \t]*(?P<value>[^\r\n]*)"
    return pc.struct_field(pc.extract_regex(headers, pattern), "value").cast(STRING)


WET = Format("wet", (".wet",), cut, parse, is_text=False)
