"""Print rows."""

import json
from collections.abc import Iterator

import pyarrow as pa

from corpusmill.rejects import visible

CELL = 200


def _plain(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def dumps(value: object) -> str:
    """NaN and the infinities are no JSON, and become null."""
    text = json.dumps(value, ensure_ascii=False, default=_plain)
    if "NaN" in text or "Infinity" in text:
        return json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
    return text


def json_lines(table: pa.Table) -> Iterator[str]:
    for batch in table.to_batches(100):
        yield from map(dumps, batch.to_pylist())


def print_json_lines(table: pa.Table) -> None:
    for line in json_lines(table):
        print(line)


def cell(value: object, size: int) -> str:
    text = _plain(value) if isinstance(value, str | bytes) else dumps(value)
    return visible(text[:size]) + "…" * (len(text) > size)


def row_lines(row: dict[str, object], size: int) -> Iterator[str]:
    return (f"    {visible(name)}: {cell(value, size)}" for name, value in row.items())


def print_rows(table: pa.Table) -> None:
    for row in table.to_pylist():
        print(visible(f"{row.pop('_file')}:{row.pop('_line')}"), *row_lines(row, CELL), sep="\n")
