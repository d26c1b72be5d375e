"""TSV and CSV. Every cell is text, as it was typed, unless `[schema]` gives its column a type."""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from corpusmill.core.arrays import Indices, as_array, binary_array, bytes_and_offsets
from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.sparse import check_cells
from corpusmill.core.schema.types import STRING
from corpusmill.ingest.formats.base import PART_BYTES, Format, Parsed, Piece, ReadOptions
from corpusmill.ingest.formats.header import HEAD_BYTES, Header, below_header
from corpusmill.ingest.formats.lines import cut_lines_every, decoded, line_texts, read_joined
from corpusmill.ingest.formats.quoted import BAD_QUOTE, LONE_CR, cut_records, scan
from corpusmill.ingest.formats.spans import Spool

_DELIMITER_NAMES = {"\t": "tab", ",": "comma", ";": "semicolon"}
_FAULTS = {
    BAD_QUOTE: 'A quote is not closed, or text follows it. Write " inside a quoted value as "", '
    "or set `quoting = false`.",
    LONE_CR: "A lone CR stands outside quotes. Lines end at LF or CRLF only.",
}


def cut(file: Piece, options: ReadOptions, spool: Spool, usual: str) -> Iterator[Piece]:
    """Find the header, and cut the rows below it.

    `usual` is the delimiter that the suffix implies.
    """
    rows = below_header(_with_line_feeds(file, spool), options, usual)
    if rows and rows.size:
        yield from recut(rows, PART_BYTES)


def recut(rows: Piece, size: int) -> Iterator[Piece]:
    """Cut rows below a header into pieces of about this size."""
    header = cast(Header, rows.layout)
    if header.quoting:
        return cut_records(rows, header.delimiter, header.spaced, size)
    return cut_lines_every(rows, size)


def _with_line_feeds(file: Piece, spool: Spool) -> Piece:
    """A file whose lines end in a lone CR, as Excel saves them on a Mac, with LF in its place."""
    head = file.head(HEAD_BYTES)
    unquoted = re.sub(rb'"[^"]*(?:"|$)', b"", head).rstrip(b"\r\n")
    if b"\n" in unquoted or b"\r" not in unquoted:
        return file
    with io.TextIOWrapper(file.span.open(), "latin-1", newline=None) as universal:
        blocks = iter(partial(universal.read, HEAD_BYTES), "")
        return file.with_span(spool.add(block.encode("latin-1") for block in blocks))


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Parse records into columns of text. Those with the wrong number of fields become rejects."""
    header = cast(Header, pieces[0].layout)
    if header.quoting:
        parsed, offsets, cells = _quoted_cells(pieces, header)
    else:
        parsed, offsets, texts = line_texts(pieces)
        check_cells(len(header.names) * parsed.lines.sum())
        offsets, cells = plain_cells(offsets, texts, header, parsed)
    _add_cells(offsets, cells, header, parsed)
    return parsed


def plain_cells(
    offsets: Indices, texts: pa.Array, header: Header, parsed: Parsed
) -> tuple[Indices, list[pa.Array]]:
    """Cut lines at every delimiter. Quotes are text."""
    rows = pc.split_pattern(texts, header.delimiter)
    good = _valid_records(offsets, texts, pc.list_value_length(rows).to_numpy(), header, parsed)
    starts = rows.offsets.to_numpy()[good]
    return offsets[good], [rows.values.take(starts + index) for index in range(len(header.names))]


def _quoted_cells(pieces: list[Piece], header: Header) -> tuple[Parsed, Indices, list[pa.Array]]:
    data, bounds = read_joined([piece.span for piece in pieces])
    original = data.copy() if header.spaced else data
    records = scan(data, bounds[:-1], bounds[1:] - 1, ord(header.delimiter), header.spaced, True)
    starts, stops, lines, fields = records.T
    check_cells(len(header.names) * len(records))
    before = np.concatenate([[0], np.cumsum(lines)])

    def raw(offset: int) -> bytes:
        index = np.searchsorted(before, offset)
        return original[starts[index] : stops[index] - 1].tobytes().removesuffix(b"\r")

    parsed = Parsed(np.diff(before[np.searchsorted(starts, bounds)]), raw)
    offsets, texts = decoded(before[:-1], binary_array(data, np.append(starts, len(data))), parsed)
    good = _valid_records(offsets, texts, fields[np.searchsorted(before, offsets)], header, parsed)
    if not len(good):
        return parsed, offsets[good], [pa.array([], STRING) for _ in header.names]
    data, text_bounds = bytes_and_offsets(texts if len(good) == len(texts) else texts.take(good))
    names = [str(index) for index in range(len(header.names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(data[: text_bounds[-1]])),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, STRING), check_utf8=False),
    )
    cells = [as_array(column) for column in table.columns]
    if header.spaced:
        cells[1:] = [pc.replace_substring_regex(c, "^ ", "", max_replacements=1) for c in cells[1:]]
    return parsed, offsets[good], cells


def _valid_records(
    offsets: Indices, texts: pa.Array, fields: Indices, header: Header, parsed: Parsed
) -> Indices:
    """The records with the right number of fields. The others are empty, or become rejects."""
    marks = " \t\r\n" + header.delimiter + ('"' if header.quoting else "")
    data, text_bounds = bytes_and_offsets(texts)
    empty = text_bounds[1:] == text_bounds[:-1]
    filled = np.flatnonzero(~empty)
    maybe = filled[np.isin(data[text_bounds[filled]], list(marks.encode()))]
    blank = rf"^[\s\x{ord(header.delimiter):02x}]*$"
    if header.quoting:
        blank = rf'^(\s*("")?\s*\x{ord(header.delimiter):02x})*\s*("")?\s*$'
    empty[maybe] = pc.match_substring_regex(texts.take(maybe), blank).to_numpy(False)
    fits = fields == len(header.names)
    for index in np.flatnonzero(~fits & ~empty).tolist():
        parsed.rejects[int(offsets[index])] = _reject_reason(int(fields[index]), header)
    return np.flatnonzero(fits & ~empty)


def _reject_reason(count: int, header: Header) -> str:
    if count in _FAULTS:
        return _FAULTS[count]
    mark = _DELIMITER_NAMES.get(header.delimiter, f"`{header.delimiter}`")
    names = ", ".join(filter(None, header.names))
    cause = (
        f"A value probably holds a {mark}."
        if count > len(header.names)
        else f"A {mark} is missing, or a value holds a line break."
    )
    fields = "1 field" if count == 1 else f"{count} fields"
    return f"{fields}, but the header has {len(header.names)} ({names}). {cause}"


def _add_cells(offsets: Indices, cells: list[pa.Array], header: Header, parsed: Parsed) -> None:
    columns = {}
    repeats = np.full(len(offsets), len(header.names) > 1)
    for index, (name, column) in enumerate(zip(header.names, cells, strict=True)):
        if name:
            columns[name] = column
            if repeats.any():
                repeats &= pc.equal(column, name).to_numpy(False)
        elif pc.any(filled := pc.not_equal(column, "")).as_py():
            columns[f"column{index + 1}"] = pc.if_else(filled, column, None)
    parsed.reject(offsets[repeats], "The row repeats the header.")
    parsed.add(offsets, pa.table(columns), ~repeats)


TSV = Format("tsv", (".tsv", ".tab"), partial(cut, usual="\t"), parse, recut=recut)
CSV = Format("csv", (".csv",), partial(cut, usual=","), parse, recut=recut)
