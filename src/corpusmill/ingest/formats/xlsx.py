"""Excel workbooks. A sheet is read as the CSV that it would be saved as."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.schema.infer import Declared
from corpusmill.core.splits import SPLITS, split_named
from corpusmill.errors import DataError
from corpusmill.ingest.formats import delimited
from corpusmill.ingest.formats.base import Format, Parsed, Piece, ReadOptions
from corpusmill.ingest.formats.header import Header
from corpusmill.ingest.formats.spans import Spool

MOST_UNPACKED_BYTES = 1 << 30
MOST_CELLS = 50_000_000
"""A sheet is held whole, with every cell up to the last one that is used."""

_LINE_BREAK = "\ufdd0"
"""A noncharacter that stands for a cell's line breaks, so that a row's line is its number."""
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


def cut(workbook: Piece, options: ReadOptions, spool: Spool) -> Iterator[Piece]:
    """Rewrite each visible sheet as CSV, and cut it. Of several, each is named like a member."""
    if workbook.file.rpartition("/")[2].startswith("~$"):  # Excel's lock on an open workbook
        return
    spans = {name: spool.add(_as_csv(rows)) for name, rows in _sheets(workbook, options)}
    as_csv = options.model_copy(update={"delimiter": ",", "quoting": True})
    headers: dict[str, set[str]] = {}
    for name, span in spans.items():
        sheet = workbook.with_span(span)
        if len(spans) > 1:
            sheet = sheet._replace(file=f"{workbook.file}/{name}")
            if not options.split and (split := split_named(name.strip())):
                sheet = sheet._replace(split=SPLITS.index(split))
        for piece in delimited.cut(sheet, as_csv, spool, ","):
            header = cast(Header, piece.layout)
            headers[name] = {column.lower() for column in header.names if column}
            yield piece._replace(layout=header._replace(spaced=False))
    if not options.members and len(set(map(frozenset, headers.values()))) > 1:
        raise DataError(
            f"{workbook.file}: its sheets {', '.join(headers)} have different columns. Name those "
            f'to read in its [[source]], as in members = ["{next(iter(headers))}"].'
        )


def _sheets(workbook: Piece, options: ReadOptions) -> Iterator[tuple[str, Iterable[list[Any]]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with workbook.span.open() as file:
            _check_size(zipfile.ZipFile(file), workbook.file)
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
        named = [name for name in book.sheet_names if name in (options.members or ())]
        visible = [
            each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible
        ]
        for name in named or visible:
            if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).start:
                yield name, sheet.iter_rows()
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{workbook.file} is damaged, has a password, or is no Excel workbook: {error}."
        ) from error


def _check_size(archive: zipfile.ZipFile, file: str) -> None:
    if sum(each.file_size for each in archive.infolist()) > MOST_UNPACKED_BYTES:
        raise DataError(
            f"{file} unpacks to over the limit of {MOST_UNPACKED_BYTES >> 30} GiB for a workbook. "
            "Save it as CSV."
        )
    for name in archive.namelist():
        with archive.open(name) as member:
            corner = _DIMENSION.search(member.read(4096)) if "worksheets/" in name else None
        if corner:
            letters = enumerate(reversed(corner[1]))
            columns = sum((letter - ord("A") + 1) * 26**place for place, letter in letters)
            if columns * int(corner[2]) > MOST_CELLS:
                raise DataError(
                    f"{file}: a sheet reaches to {(corner[1] + corner[2]).decode()}, past the "
                    f"limit of {MOST_CELLS:,} cells. Delete its stray cells, or save it as CSV."
                )


def _as_csv(rows: Iterable[list[Any]]) -> Iterator[bytes]:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    for row in rows:
        writer.writerow(map(_as_text, row))
        if text.tell() > io.DEFAULT_BUFFER_SIZE:
            yield text.getvalue().encode()
            text.seek(0)
            text.truncate()
    yield text.getvalue().encode()


def _as_text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"  # Excel keeps 15 digits
    if isinstance(cell, datetime):
        return cell.isoformat(" ")
    return str(cell).replace("\n", _LINE_BREAK)


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Parse the sheets' CSV, and put the cells' line breaks back."""
    parsed = delimited.parse(pieces, known)
    tables = [(offsets, _with_line_breaks(table)) for offsets, table in parsed.tables]

    def raw(offset: int) -> bytes:
        return parsed.raw(offset).replace(_LINE_BREAK.encode(), b"\n")

    return replace(parsed, tables=tables, raw=raw)


def _with_line_breaks(table: pa.Table) -> pa.Table:
    columns = [pc.replace_substring(column, _LINE_BREAK, "\n") for column in table.columns]
    return pa.table(columns, [name.replace(_LINE_BREAK, " ") for name in table.column_names])


XLSX = Format("xlsx", (".xlsx", ".xlsm"), cut, parse, is_text=False, recut=delimited.recut)
