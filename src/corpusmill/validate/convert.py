"""Apply `convert` to a part's rows."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.core.chat import CHAT_COLUMNS, Shape, convert
from corpusmill.core.schema.isolate import isolate
from corpusmill.core.schema.types import stored
from corpusmill.core.schema.values import Row
from corpusmill.ingest.formats.base import Parsed

ROWS_AT_ONCE = 1 << 14


def convert_rows(parsed: Parsed, shape: Shape) -> None:
    """Bring dialogues to one shape, in place. Those that have no known shape become rejects."""
    parsed.python_rows = _converted(parsed.python_rows, shape, parsed)
    parsed.tables = [
        each
        for offsets, table in parsed.tables
        for start in range(0, len(offsets), ROWS_AT_ONCE)
        for each in _convert_table(
            offsets[start : start + ROWS_AT_ONCE], table.slice(start, ROWS_AT_ONCE), shape, parsed
        )
    ]


def _converted(rows: dict[int, Row], shape: Shape, parsed: Parsed) -> dict[int, Row]:
    good = {}
    for offset, row in rows.items():
        try:
            good[offset] = convert(row, shape)
        except ValueError as error:
            parsed.rejects[offset] = str(error)
    return good


def _convert_table(
    offsets: Indices, table: pa.Table, shape: Shape, parsed: Parsed
) -> Iterator[tuple[Indices, pa.Table]]:
    """Only the columns of the dialogue leave Arrow, so the others keep their types."""
    names = [name for name in table.column_names if name in CHAT_COLUMNS]
    values = table.select(names).to_pylist() if names else [{}] * len(offsets)
    good = _converted(dict(zip(offsets.tolist(), values, strict=True)), shape, parsed)
    kept_offsets, rows = np.fromiter(good, np.int64), list(good.values())
    others = table.drop_columns(names)

    def assemble(low: int, high: int) -> pa.Table:
        try:
            new = pa.array(rows[low:high])
        except (TypeError, OverflowError) as error:
            raise ValueError from error
        columns = dict(zip(new.type.names, new.cast(stored(new.type)).flatten(), strict=True))
        taken = np.searchsorted(offsets, kept_offsets[low:high])
        return pa.table(columns | {name: others[name].take(taken) for name in others.column_names})

    for low, high, result in isolate(assemble, 0, len(rows)) if rows else ():
        if result is None:
            parsed.rejects[int(kept_offsets[low])] = (
                "The turns hold values of different types in one key."
            )
        else:
            yield kept_offsets[low:high], result
