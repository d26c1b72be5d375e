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
from corpusmill.core.schema.choose import Declared
from corpusmill.core.schema.types import STRING
from corpusmill.errors import DataError
from corpusmill.ingest.formats.base import MAX_ROW_BYTES, PART_BYTES, Format, Parsed, Piece
from corpusmill.ingest.formats.lines import LF, decoded, find_byte, read_joined

_COLUMNS = {
    "id": "WARC-Record-ID",
    "url": "WARC-Target-URI",
    "date": "WARC-Date",
    "language": "WARC-Identified-Content-Language",
}
_MAGIC = np.frombuffer(b"WARC/", np.uint8)
_LENGTH = np.frombuffer(b"content-length:", np.uint8)


@kernel
def _frame(data: Bytes, start: int, stop: int) -> Indices:
    """A row for each whole record from `start` on: where it and its body start, and where the
    body and the record end. It stops at the first that is cut off or damaged.
    """
    out = np.empty((1024, 4), np.int64)
    count = 0
    while start + len(_MAGIC) < stop and (data[start : start + len(_MAGIC)] == _MAGIC).all():
        i, length = start, -1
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
        if length < 0 or end + 2 > stop or (data[end] != 13 and data[end] != LF):
            break
        after = end
        while after < stop and (data[after] == 13 or data[after] == LF):
            after += 1
        if count == len(out):
            out = np.concatenate((out, out))
        out[count, 0], out[count, 1], out[count, 2], out[count, 3] = start, i, end, after
        count += 1
        start = after
    return out[:count]


def _damaged(piece: Piece, offset: int) -> DataError:
    return DataError(
        f"{piece.file}: there is no whole WARC record at byte {offset:,}. The file is cut off or "
        f"damaged, or the record is longer than the limit of {MAX_ROW_BYTES >> 20} MiB for a row."
    )


def cut(whole: Piece, *_: object) -> Iterator[Piece]:
    start, window, line = 0, PART_BYTES, whole.line
    while start < whole.size:
        data = np.frombuffer(whole.span.within(start, start + window).read(), np.uint8)
        ends = _frame(data, 0, len(data))[:, 3]
        if start + window < whole.size:
            ends = ends[ends < window]  # the line ends behind the last record may go on
        if len(ends):
            yield whole.within(start, start + int(ends[-1]), line)
            start, window, line = start + int(ends[-1]), PART_BYTES, None
        elif window < MAX_ROW_BYTES and start + window < whole.size:
            window *= 2
        else:
            raise _damaged(whole, start)


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    data, bounds = read_joined([piece.span for piece in pieces])
    records = _frame(data, 0, len(data))
    breaks = np.setdiff1d(find_byte(data, LF), bounds[1:] - 1, assume_unique=True)
    at = np.searchsorted(breaks, records[:, 0])

    def raw(place: int) -> bytes:
        start, _, end, _ = records[np.searchsorted(at, place)]
        return data[start:end].tobytes()

    parsed = Parsed(np.diff(np.searchsorted(breaks, bounds)), raw)
    stretches = binary_array(data, records.ravel())
    good, heads = decoded(at, stretches.take(np.arange(0, records.size, 4)), parsed)
    kinds = _field(heads, "WARC-Type").fill_null("")
    pages = pc.equal(kinds, "conversion").to_numpy(False)
    others = ~pages & pc.not_equal(kinds, "warcinfo").to_numpy(False)
    parsed.reject(good[others], "The record is no `conversion`: this is WARC or WAT, not WET.")
    bodies = stretches.take(np.searchsorted(at, good[pages]) * 4 + 1)
    rows, texts = decoded(good[pages], bodies, parsed)
    heads = heads.take(np.searchsorted(good, rows))
    columns = {name: _field(heads, key) for name, key in _COLUMNS.items()}
    parsed.tables.append((rows, pa.table({"text": texts, **columns})))
    return parsed


def _field(heads: pa.Array, key: str) -> pa.Array:
    pattern = rf"(?i)\n{re.escape(key)}:[ \t]*(?P<value>[^\r\n]*)"
    return pc.struct_field(pc.extract_regex(heads, pattern), "value").cast(STRING)


WET = Format("wet", (".wet",), cut, parse, is_text=False)
