"""Shuffle long texts without copying them, as Arrow's string views: 16 bytes that point to each.

For short texts copying is faster, since it leaves them in the order in which they will be read.
"""

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices, as_array

LONG_ROW = 1024
"""The mean bytes in a row from which views are faster than copies."""

_VIEWS = {pa.large_string(): pa.string_view(), pa.large_binary(): pa.binary_view()}
_VIEW_TYPES = frozenset(_VIEWS.values())


def as_views(table: pa.Table) -> pa.Table:
    """Cast a table's strings and bytes to views."""
    columns = [c.cast(_VIEWS[c.type]) if c.type in _VIEWS else c for c in table.columns]
    return pa.table(columns, table.column_names)


def _views(array: pa.Array) -> np.typing.NDArray[np.int32]:
    """Four numbers for each text, of which the first is its length."""
    numbers = np.frombuffer(array.buffers()[1], np.int32, 4 * len(array), 16 * array.offset)
    return numbers.reshape(-1, 4)


def take(table: pa.Table, rows: Indices) -> pa.Table:
    """Select rows by number. `Table.take` has no kernel for views."""
    if _VIEW_TYPES.isdisjoint(table.schema.types):
        return table.take(rows)
    columns = []
    for column in table.columns:
        if column.type in _VIEW_TYPES:
            array = as_array(column)
            valid = array.is_valid().take(rows).buffers()[1] if array.null_count else None
            buffers = [valid, pa.py_buffer(_views(array).take(rows, axis=0)), *array.buffers()[2:]]
            columns.append(pa.Array.from_buffers(column.type, len(rows), buffers))
        else:
            columns.append(column.take(rows))
    return pa.table(columns, table.column_names)


def size_of(table: pa.Table) -> int:
    """The bytes of a table's own values, and not of all that its views' buffers hold."""
    arrays = (array for column in table.columns for array in column.chunks)
    return sum(
        int(_views(a)[:, 0].sum()) + 16 * len(a) if a.type in _VIEW_TYPES else a.nbytes
        for a in arrays
    )
