"""Recover the values of rejects from their raw bytes, so that a takedown reaches those too."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Hashes, Indices
from corpusmill.core.schema.types import STRING
from corpusmill.curate.takedown.names import Entries, RowHashes, names_in

_JSON_STRING = r'"((?:[^"\\]|\\.)*+)(?:"|\\?$)'
_JSON_VALUE = re.compile(rf'(?:"([^"\\]*)"\s*:\s*)?(?:{_JSON_STRING}|(-?\d+))', re.DOTALL)
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_LONGEST_NAME = 2048


def unescaped(text: str) -> str:
    """Text with JSON's escapes undone, even if it is no valid JSON."""
    text = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return text.encode(errors="replace").decode()


class Salvaged(NamedTuple):
    """What could be made out in some rejects."""

    texts: pa.Array
    """Each row's longest value."""
    cells: pa.Table
    """All shorter values: `row`, `value`, and `key`, which is null where it is not known."""

    def names(self, columns: frozenset[str]) -> Hashes:
        """All that `names_in` could give for these rows, had they been parsed."""
        tables = (table for _, table in self._as_columns(columns, sure=False))
        return RowHashes.concat([names_in(table, columns) for table in tables]).hashes

    def match(self, entries: Entries, *, sure: bool) -> RowHashes:
        """The listed rows, with their entries. Unless `sure`, any value may be in any column."""
        found = []
        for rows, table in self._as_columns(entries.columns, sure=sure):
            listed = entries.match(table, names_in(table, entries.columns))
            found.append(RowHashes(rows[listed.rows], listed.hashes))
        return RowHashes.concat(found)

    def _as_columns(
        self, columns: frozenset[str], *, sure: bool
    ) -> Iterator[tuple[Indices, pa.Table]]:
        """For each column that an entry can name: rows, and a table of their values there."""
        for column in sorted({"id", "url", *columns}):
            fits = pc.field("key") == column.rpartition(".")[2]
            if column == "url":
                fits |= pc.field("key").is_null() & pc.match_substring(pc.field("value"), "://")
            cells = self.cells.filter(fits) if sure else self.cells
            yield cells["row"].to_numpy(), pa.table({column: cells["value"]})


def salvage(raws: Iterable[bytes]) -> Salvaged:
    """Cut rejects into values, as JSON or as a line of a table."""
    texts, rows, keys, values = [], [], [], []
    for row, raw in enumerate(raws):
        cells = list(_cells(raw.decode(errors="replace").lstrip("\ufeff \t\r\n")))
        texts.append(max((value for _, value in cells), key=len, default=""))
        for key, value in cells:
            if len(value) <= _LONGEST_NAME:
                rows.append(row)
                keys.append(key)
                values.append(value)
    columns = [pa.array(rows, pa.int64()), pa.array(keys, STRING), pa.array(values, STRING)]
    return Salvaged(pa.array(texts, STRING), pa.table(columns, ["row", "key", "value"]))


def _cells(text: str) -> Iterator[tuple[str | None, str]]:
    if text.startswith(("{", "[")):
        for key, string, number in _JSON_VALUE.findall(text):
            yield key.lower() or None, number or unescaped(string)
        return
    if text.startswith("WARC/"):
        head, _, body = text.partition("\r\n\r\n")
        yield from ((None, line.partition(":")[2].strip()) for line in head.splitlines())
        yield None, body
        return
    delimiter = "\t" if "\t" in text else max(",;|", key=text.count)
    cells = text.split(delimiter)
    if delimiter != "\t":
        with suppress(csv.Error):
            cells = next(csv.reader([text], delimiter=delimiter), cells)
    yield from ((None, cell) for cell in cells)
