"""Apply `html = "COLUMN"`: put each page's main text in the place of its HTML."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices
from corpusmill.ingest.formats.base import Parsed
from corpusmill.ingest.html.extractor import Extractor
from corpusmill.ingest.html.pages import Pages

BYTES_AT_ONCE = 8 << 20


def extract_column(parsed: Parsed, name: str, extractor: Extractor) -> None:
    """Give rows a `text` in place of this column, and a `title` if they have none."""
    tables = []
    for offsets, table in parsed.tables:
        count = table.nbytes // BYTES_AT_ONCE + 1
        for rows in np.array_split(np.arange(len(table)), count):
            tables.append(_extract_table(offsets[rows], table.take(rows), name, extractor, parsed))
    parsed.tables = tables
    pages = _extract(parsed.python_rows, name, extractor, parsed)
    parsed.python_rows = {
        offset: {"title": found["title"]}
        | {key: value for key, value in row.items() if key != name and value is not None}
        | {"text": found["text"]}
        for offset, row in parsed.python_rows.items()
        if (found := pages.rows.get(offset))
    }


def _extract_table(
    offsets: Indices, table: pa.Table, name: str, extractor: Extractor, parsed: Parsed
) -> tuple[Indices, pa.Table]:
    read = [each for each in dict.fromkeys((name, "url")) if each in table.column_names]
    values = table.select(read).to_pylist() if read else [{}] * len(table)
    pages = _extract(dict(zip(offsets.tolist(), values, strict=True)), name, extractor, parsed)
    kept, made = pages.table(("text", "title"))
    others = table.take(np.searchsorted(offsets, kept))
    columns = {each: others[each] for each in others.column_names if each not in (name, "text")}
    if "title" in columns and columns["title"].type in (pa.null(), made["title"].type):
        columns["title"] = pc.coalesce(columns["title"].cast(made["title"].type), made["title"])
    return kept, pa.table({"text": made["text"], "title": made["title"]} | columns)


def _extract(rows: dict[int, Any], name: str, extractor: Extractor, parsed: Parsed) -> Pages:
    given = {}
    for offset, row in rows.items():
        if isinstance(html := row.get(name), str | bytes):
            given[offset] = html, url if isinstance(url := row.get("url"), str) else None
        else:
            parsed.rejects[offset] = f"`{name}` is missing or no text, but should hold a page."
    size = sum(len(html) for html, _ in given.values())
    pages = extractor.run(partial(_read, given), size)
    parsed.rejects |= pages.rejects
    parsed.filtered |= pages.filtered
    return pages


def _read(given: dict[int, tuple[str | bytes, str | None]], extractor: Extractor) -> Pages:
    pages = Pages()
    for offset, (html, url) in given.items():
        pages.add(offset, extractor, html, url=url)
    return pages
