"""A row's text."""

import json
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, as_array
from corpusmill.core.schema.types import STRING


def column_named(name: str, columns: Collection[str]) -> str | None:
    """The column that has this name in any letter case, or None."""
    spellings = (each for each in columns if each.lower() == name.lower())
    return name if name in columns else next(spellings, None)


def string_column(name: str, rows: pa.Table) -> str | None:
    """The column of strings that has this name in any letter case, or None."""
    found = column_named(name, rows.column_names)
    return found if found and rows[found].type == STRING else None


def as_text(rows: pa.Table, column: str | None) -> pa.Array:
    """A document's text, or a record as JSON."""
    name = string_column(column or "text", rows)
    if name and (column or rows[name].null_count < len(rows)):
        return as_array(rows[name]).fill_null("")
    lines = (json.dumps(row, ensure_ascii=False, default=str) for row in rows.to_pylist())
    return pa.array(lines, STRING)


def lengths(texts: pa.Array) -> Indices:
    """The length of each text in characters. That of a null is zero."""
    sizes: Indices = pc.utf8_length(texts).fill_null(0).to_numpy()
    return sizes
