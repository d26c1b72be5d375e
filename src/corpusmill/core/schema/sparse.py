"""Bound the memory of sparse rows. In Arrow, a field that a row lacks still takes 8 bytes."""

from collections.abc import Collection, Mapping
from math import ceil

import pyarrow as pa

from corpusmill.core.arrays import FieldPath
from corpusmill.core.schema.infer import by_path
from corpusmill.core.schema.stats import SchemaStats

CELLS_AT_ONCE = 4_000_000
"""Empty cells that a table is meant to hold at most."""
MOST_CELLS = 3 * CELLS_AT_ONCE
"""A part with more than this is divided."""

_NARROW_STRUCT = 64
"""A struct with up to this many fields keeps them all."""


class TooSparseError(Exception):
    """A part would take too much memory as one table."""

    def __init__(self, cells: float) -> None:
        super().__init__(cells)
        self.parts = ceil(cells / CELLS_AT_ONCE)
        """How many to divide it into."""


def check_cells(cells: float) -> None:
    """Raise TooSparseError if these are too many for one table."""
    if cells > MOST_CELLS:
        raise TooSparseError(cells)


def empty_cells(stats: SchemaStats, rows: int) -> int:
    """How many nulls a table of these rows would hold, at any depth."""

    def length(path: FieldPath) -> int:
        in_list = None in path
        return stats.count(path[: len(path) - path[::-1].index(None)]) if in_list else rows

    return sum(length(path) - field_stats.count for path, field_stats in stats.items())


def rows_at_once(columns: Mapping[str, pa.DataType]) -> int:
    """How many rows may be given all these columns at a time."""
    fields = len(by_path(columns))
    return CELLS_AT_ONCE // fields if fields > _NARROW_STRUCT else 1 << 62


def in_use(
    columns: Mapping[str, pa.DataType], stats: SchemaStats, needed: Collection[str]
) -> dict[str, pa.DataType]:
    """The columns that the rows have or that are `needed`. Wide structs lose fields too."""

    def pruned(path: FieldPath, kind: pa.DataType) -> pa.DataType:
        if pa.types.is_large_list(kind):
            return pa.large_list(pruned((*path, None), kind.value_type))
        if not pa.types.is_struct(kind):
            return kind
        fields = list(kind)
        if len(fields) > _NARROW_STRUCT:
            fields = [field for field in fields if (*path, field.name) in stats] or fields[:1]
        return pa.struct([(each.name, pruned((*path, each.name), each.type)) for each in fields])

    return {
        name: pruned((name,), kind)
        for name, kind in columns.items()
        if (name,) in stats or name in needed
    }
