"""Find the header and the separator of a table, as people and spreadsheets save them."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from corpusmill.errors import DataError
from corpusmill.ingest.formats.base import Piece, ReadOptions
from corpusmill.ingest.formats.lines import BOM, NOT_UTF8

log = logging.getLogger(__name__)

HEAD_BYTES = 1 << 20
SAMPLE_ROWS = 50
TITLE_ROWS = 10
DELIMITERS = "\t,;|"
_LONGEST_NAME = 64
_MOST_WORDS = 8


class Header(NamedTuple):
    """A table's column names and its CSV dialect."""

    names: tuple[str, ...]
    """One for each field. A field that the header leaves blank has an empty name."""
    delimiter: str
    quoting: bool
    spaced: bool = False
    """Whether a space belongs to each delimiter, as in `a, b`."""


class _Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """Without the empty cells that a spreadsheet adds on the right."""
        last = max((index for index, cell in enumerate(self.cells) if cell), default=-1)
        return self.cells[: last + 1]


def below_header(whole: Piece, options: ReadOptions, usual: str) -> Piece | None:
    """A file's rows, with its header as their layout. None for a file with no header or rows."""
    head = whole.head(HEAD_BYTES)
    start = len(BOM) if head.startswith(BOM) else 0
    lines = head[start:].split(b"\n", SAMPLE_ROWS * 20)[: SAMPLE_ROWS * 20]
    texts = [line.decode(errors="surrogateescape").removesuffix("\r") for line in lines]
    delimiter = options.delimiter or usual
    if isinstance(options.header, list):
        quoting = delimiter != "\t" if options.quoting is None else options.quoting
        header = Header(_unique(options.header, whole.file), delimiter, quoting)
        return whole.within(start, None, 1)._replace(layout=header)
    if not any(text.strip(DELIMITERS + ' "') for text in texts):
        if whole.size <= HEAD_BYTES:
            return None
        raise _no_header(whole.file, 1)
    if re.search("[\0\udc80-\udcff]", texts[0]):
        raise DataError(f"{whole.file}:1: {NOT_UTF8}")

    # The separator is the one that gives a header which the rows below it bear out.
    candidates = []
    for delimiter in options.delimiter or dict.fromkeys(usual + DELIMITERS):
        quoting = _quoting(texts, delimiter) if options.quoting is None else options.quoting
        records = _records(texts, delimiter, quoting, options.header or 1)
        index = 0 if options.header else _header_index(records)
        if records:
            record = records[index]
            rows = records[index + 1 :]
            width = _width(record, rows)
            fit = (_mostly_have_width(rows, width), delimiter == usual)
            score = (True, *fit) if len(record.filled) > 1 else (False, False, False)
            candidates.append((score, record, width, index, delimiter, quoting))
    if not candidates:
        raise _no_header(whole.file, options.header or 1)
    _, record, width, titles, delimiter, quoting = max(candidates, key=lambda option: option[0])

    place = f"{whole.file}:{record.line}"
    joined = "".join(record.cells)
    if "\r" in joined:
        raise DataError(f"{place}: the header holds a lone CR. Lines must end in LF or CRLF.")
    if re.search("[\0\udc80-\udcff]", joined):
        raise DataError(f"{place}: {NOT_UTF8}")
    if not options.header and not _are_names(record.filled):
        raise _no_header(whole.file, record.line)
    if titles:
        log.warning("%s: taken as the header; what stands above it is a title, not rows.", place)
    names = _unique((record.filled + [""] * width)[:width], place)
    start += sum(len(line) + 1 for line in lines[: record.last_line])
    rows_piece = whole.within(start, None, record.last_line + 1)
    others = texts[record.line - 1].split(delimiter)[1:]
    spaced = quoting and bool(others) and all(cell.startswith(" ") for cell in others)
    return rows_piece._replace(layout=Header(names, delimiter, quoting, spaced))


def _no_header(file: str, line: int) -> DataError:
    return DataError(
        f"{file}:{line}: this does not look like a header. In the [[source]], set `header` to the "
        'header\'s line number, or name the columns, as in header = ["src", "tgt"].'
    )


def _unique(names: list[str], place: str) -> tuple[str, ...]:
    for name, count in Counter(names).items():
        if name and count > 1:
            raise DataError(f"{place}: two columns are named `{name}`. Rename one.")
    return tuple(names)


def _quoting(texts: list[str], delimiter: str) -> bool:
    """Tabs need no quotes, so a TSV has quoting only if its header is quoted throughout."""
    if delimiter != "\t":
        return True
    first = next((text for text in texts if "\t" in text.strip()), "")
    return bool(re.fullmatch(r'"[^"\t]*"(\t"[^"\t]*")+', first))


def _records(texts: list[str], delimiter: str, quoting: bool, first_line: int) -> list[_Record]:
    """The first rows that are not empty."""
    texts = texts[first_line - 1 :]
    plain_rows = enumerate(text.split(delimiter) for text in texts)
    records: list[_Record] = []
    line = first_line
    for last, cells in _quoted_rows(texts, delimiter) if quoting else plain_rows:
        if any(cells := [cell.strip() for cell in cells]):
            records.append(_Record(line, first_line + last, cells))
        if len(records) == SAMPLE_ROWS:
            break
        line = first_line + last + 1
    return records


def _quoted_rows(texts: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each CSV record, with the index of its last line."""
    # The module takes a lone CR for a line's end. A stand-in keeps it inside its cell.
    lines = (f"{text}\n".replace("\r", "\ud800") for text in texts)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):  # a cell too long for the module ends the sample
        for cells in reader:
            yield reader.line_num - 1, [cell.replace("\ud800", "\r") for cell in cells]


def _header_index(records: list[_Record]) -> int:
    """The first row, unless the rows above a later one are plainly a title."""
    for index, record in enumerate(records[:TITLE_ROWS]):
        cells = record.filled
        rows = records[index + 1 :]
        if [cell.lower() for cell in cells] == ["text"]:
            return index
        if len(cells) > 1 and all(re.fullmatch(r"([^\W\d][\w.-]*)?", cell) for cell in cells):
            return index if index == 0 or _is_header_of(record, records[:index], rows) else 0
        if len(cells) > 1 and _are_names(cells) and _is_header_of(record, records[:index], rows):
            return index
    return 0


def _is_header_of(record: _Record, above: list[_Record], below: list[_Record]) -> bool:
    narrower = all(len(r.filled) < len(record.filled) or not _are_names(r.filled) for r in above)
    as_wide = any(len(row.filled) <= len(record.filled) for row in below)
    return narrower and as_wide and _mostly_have_width(below, _width(record, below))


def _mostly_have_width(rows: list[_Record], width: int) -> bool:
    return 4 * sum(len(row.cells) == width for row in rows) >= 3 * len(rows)


def _width(header: _Record, rows: list[_Record]) -> int:
    """The fields in a row: the header's, give or take empty ones that most rows end with."""
    named = len(header.filled)
    widths = Counter(
        len(row.cells) for row in rows if len(row.filled) <= named <= len(row.cells)
    ).most_common(1)
    return widths[0][0] if widths and 2 * widths[0][1] > len(rows) else len(header.cells)


def _are_names(cells: list[str]) -> bool:
    return not any(
        len(cell) > _LONGEST_NAME
        or len(cell.split()) > _MOST_WORDS
        or re.search(r"^[-+]?\d[\d.,:/ -]*$|[。！]|\[SEP\]", cell)
        for cell in cells
    )
