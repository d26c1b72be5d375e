"""Print rows."""

import json
from collections.abc import Iterator

import pyarrow as pa

from corpusmill.rejects import visible

CELL = 200


def _plain(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def json_lines(table: pa.Table) -> Iterator[str]:
    for batch in table.to_batches(100):
        yield from map(_dumps, batch.to_pylist())


def print_json_lines(table: pa.Table) -> None:
    for line in json_lines(table):
        print(line)


def print_rows(table: pa.Table) -> None:
    for row in table.to_pylist():
        print(visible(f"{row.pop('_file')}:{row.pop('_line')}"))
        for name, value in row.items():
            text = value if isinstance(value, str) else _dumps(value)
            print("   ", visible(f"{name}: {text[:CELL]}{'…' * (len(text) > CELL)}"))
