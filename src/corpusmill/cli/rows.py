"""Print rows, as JSON or as lines for a person to read."""

import json
import math
from collections.abc import Iterator
from decimal import Decimal

import pyarrow as pa

from corpusmill.core.display import printable

CELL_CHARACTERS = 200
BATCH_ROWS = 100


def _as_string(value: object) -> str:
    """The string that stands for a value of a type that JSON lacks, such as bytes or a date."""
    if isinstance(value, Decimal):
        raise ValueError("The json module can write a decimal only as a string or a float.")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_string)


def dumps(value: object) -> str:
    """A value as JSON. Decimals are numbers with all their digits; NaN and infinities are null."""
    if isinstance(value, Decimal):
        return format(value, "f") if value.is_finite() else "null"
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    try:
        return _ENCODER.encode(value)
    except ValueError:
        # It holds one of the two kinds above, so it is written member by member.
        if isinstance(value, dict):
            members = (f"{dumps(name)}: {dumps(member)}" for name, member in value.items())
            return "{" + ", ".join(members) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(dumps, value)) + "]"
        raise


def json_lines(table: pa.Table) -> Iterator[str]:
    """Each row as a JSON object."""
    for batch in table.to_batches(BATCH_ROWS):
        yield from map(dumps, batch.to_pylist())


def cell(value: object, size: int) -> str:
    """A value on one line, cut to `size` characters and safe to print on a terminal."""
    text = _as_string(value) if isinstance(value, str | bytes) else dumps(value)
    ellipsis = "…" if len(text) > size else ""
    return printable(text[:size]) + ellipsis


def row_lines(row: dict[str, object], size: int) -> Iterator[str]:
    """An indented line for each column of a row."""
    return (f"    {printable(name)}: {cell(value, size)}" for name, value in row.items())


def readable_lines(table: pa.Table) -> Iterator[str]:
    """The lines that show each row under the file and the line that it came from."""
    for row in table.to_pylist():
        yield printable(f"{row.pop('_file')}:{row.pop('_line')}")
        yield from row_lines(row, CELL_CHARACTERS)
