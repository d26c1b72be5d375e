"""Read a DuckDB result as Python values, with every number exact."""

import json
from collections.abc import Iterator
from decimal import Decimal

from duckdb import DuckDBPyRelation
from duckdb.sqltypes import DuckDBPyType

BATCH_ROWS = 1000

_NESTED = frozenset({"list", "array", "struct", "tuple", "map", "union"})
_LOST_IN_ARROW = frozenset({"uhugeint", "bignum", "variant", "bit", "timestamp_ns", "time_ns"})
"""By way of Arrow, these reach Python as raw bytes, with the wrong sign, or not at all."""


def result_rows(result: DuckDBPyRelation) -> Iterator[tuple[object, ...]]:
    """Stream the rows of a result."""
    as_json = [_is_lost_in_arrow(kind) for kind in result.types]
    if any(as_json):
        expressions = (
            f"to_json(#{number})" if needed else f"#{number}"
            for number, needed in enumerate(as_json, 1)
        )
        result = result.project(", ".join(expressions))
    for batch in result.to_arrow_reader(BATCH_ROWS):
        columns = (
            map(_parsed, column.to_pylist()) if needed else column.to_pylist()
            for column, needed in zip(batch.columns, as_json, strict=True)
        )
        yield from zip(*columns, strict=True)


def _is_lost_in_arrow(kind: DuckDBPyType) -> bool:
    if kind.id not in _NESTED:
        return kind.id in _LOST_IN_ARROW
    children = (child for _, child in kind.children if isinstance(child, DuckDBPyType))
    return any(map(_is_lost_in_arrow, children))


def _parsed(text: str | None) -> object:
    return None if text is None else json.loads(text, parse_float=Decimal, parse_int=Decimal)
