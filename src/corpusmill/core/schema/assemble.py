"""Build Arrow columns of the corpus's types from rows of Python values."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.core.schema.conform import RowErrors, Target, as_json, cast_cells, conform, targets
from corpusmill.core.schema.infer import Schema
from corpusmill.core.schema.types import JSON, STRING, describe_kind, family, kind_of, stored
from corpusmill.core.schema.values import DecimalText, Row, kind_of_value


def assemble_table(rows: list[Row], schema: Schema) -> tuple[pa.Table, RowErrors]:
    """Build a table of the schema's types from Python rows, and say which rows do not fit."""
    errors: RowErrors = {}
    columns = [
        _assemble([row.get(name) for row in rows], target)
        for name, target in targets(schema, errors).items()
    ]
    return pa.Table.from_arrays(columns, schema=schema.arrow()), errors


def _assemble(values: list[Any], target: Target) -> pa.Array:
    if target.type == JSON:
        return as_json(values)
    # NaN is a value among floats, and a missing one anywhere else.
    nan = "float64" if pa.types.is_floating(target.type) else None
    by_kind: dict[str | None, list[int]] = defaultdict(list)
    for index, value in enumerate(values):
        by_kind[None if value is None else kind_of_value(value) or nan].append(index)
    arrays = [
        _of_one_kind(kind, [values[index] for index in indices], target.among(np.array(indices)))
        for kind, indices in by_kind.items()
    ]
    if len(arrays) <= 1:
        return arrays[0] if arrays else pa.array([], stored(target.type))
    return pa.concat_arrays(arrays).take(np.argsort(np.concatenate(list(by_kind.values()))))


def _of_one_kind(kind: str | None, values: list[Any], target: Target) -> pa.Array:
    want = kind_of(target.type)
    if kind == want == "struct":
        names = target.type.names
        children = [_assemble([v.get(name) for v in values], target.field(name)) for name in names]
        return pa.StructArray.from_arrays(children, names)
    if kind and want == "list" and (kind == "list" or target.lenient):
        lists = values if kind == "list" else [[value] for value in values]
        offsets = np.cumsum([0, *map(len, lists)])
        items = _assemble([item for items in lists for item in items], target.items(offsets))
        return pa.LargeListArray.from_arrays(offsets, items)
    if kind in ("string", "bool"):
        return conform(pa.array(values, STRING if kind == "string" else pa.bool_()), target)
    if kind in ("int64", "float64") and family(want) in ("number", "string"):
        texts = [value.text if isinstance(value, DecimalText) else str(value) for value in values]
        return cast_cells(pa.array(texts, STRING), target)
    if kind:
        for index in range(len(values)):
            target.refuse(index, describe_kind(kind))
    return pa.nulls(len(values), stored(target.type))
