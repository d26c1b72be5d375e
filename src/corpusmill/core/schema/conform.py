"""Give Arrow columns the corpus's types. A value that does not fit is a fault of its row alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import FieldPath, Indices, as_array, list_offsets, valid_mask
from corpusmill.core.schema.infer import Schema
from corpusmill.core.schema.isolate import isolate
from corpusmill.core.schema.json_fields import has_json, without_padding
from corpusmill.core.schema.stats import path_name
from corpusmill.core.schema.tool_data import is_tool_path
from corpusmill.core.schema.types import (
    JSON,
    STRING,
    describe_kind,
    family,
    kind_of,
    stored,
    type_name,
)
from corpusmill.core.schema.values import json_text

RowErrors = dict[int, str]
"""Why each bad row is bad, by its index."""

SHOWN = 40
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"


@dataclass(frozen=True)
class Target:
    """A column or nested field to be filled, and where to report the values that do not fit."""

    type: pa.DataType
    path: FieldPath
    lenient: bool
    report: Callable[[int, str], object]

    def field(self, name: str) -> "Target":
        """The target for one field of this struct."""
        return replace(self, type=self.type.field(name).type, path=(*self.path, name))

    def items(self, offsets: Indices) -> "Target":
        """The target for the items of these lists. An item's error is reported for its list."""

        def report(item: int, reason: str) -> None:
            self.report(int(np.searchsorted(offsets, item, side="right")) - 1, reason)

        return Target(self.type.value_type, (*self.path, None), self.lenient, report)

    def among(self, indices: Indices) -> "Target":
        """The target for a selection of the values. Errors are reported by the original index."""
        return replace(self, report=lambda index, reason: self.report(int(indices[index]), reason))

    def refuse(self, index: int, found: str) -> None:
        """Report that a value does not fit. `found` says what it is instead."""
        wanted = type_name(self.type) if not pa.types.is_struct(self.type) else "an object"
        self.report(index, f"`{path_name(self.path)}` is {found}, but should be {wanted}.")


def targets(schema: Schema, errors: RowErrors) -> dict[str, Target]:
    """The target for each column of a schema. All of them report to `errors`."""
    return {
        name: Target(kind, (name,), name in schema.lenient, errors.setdefault)
        for name, kind in schema.columns.items()
    }


def conform_table(table: pa.Table, schema: Schema) -> tuple[pa.Table, RowErrors]:
    """Give a table the schema's types, and say which rows do not fit.

    No row moves. Columns that the table lacks are null.
    """
    errors: RowErrors = {}
    names = set(table.column_names)
    columns = [
        conform(as_array(table[name]) if name in names else pa.nulls(len(table)), target)
        for name, target in targets(schema, errors).items()
    ]
    return pa.Table.from_arrays(columns, schema=schema.arrow()), errors


def conform(array: pa.Array, target: Target) -> pa.Array:
    """Convert an array to the target's type.

    Values that do not fit are reported and become null.
    """
    if array.type == target.type:
        return array.cast(stored(array.type)) if has_json(array.type) else array
    if array.null_count == len(array):
        return pa.nulls(len(array), stored(target.type))
    if target.type == JSON:
        values = array.to_pylist()
        return as_json(without_padding(values) if is_tool_path(target.path) else values)
    have = kind_of(array.type)
    want = kind_of(target.type)
    if have == want == "struct":
        fields = dict(zip(array.type.names, array.flatten(), strict=True))
        names = target.type.names
        children = [conform(fields.get(n, pa.nulls(len(array))), target.field(n)) for n in names]
        return pa.StructArray.from_arrays(children, names, mask=array.is_null())
    if want == "list" and (have == "list" or target.lenient):
        is_list = have == "list"
        offsets = list_offsets(array) if is_list else np.append(0, np.cumsum(valid_mask(array)))
        items = conform(array.flatten() if is_list else array.drop_null(), target.items(offsets))
        return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null())
    if _converts(family(have), family(want), target.lenient):
        return cast_cells(array, target)
    for index in np.flatnonzero(valid_mask(array)).tolist():
        target.refuse(index, describe_kind(have))
    return pa.nulls(len(array), stored(target.type))


def as_json(values: list[object]) -> pa.Array:
    """An array of each value's JSON text. None stays null."""
    return pa.array([None if value is None else json_text(value) for value in values], STRING)


def _converts(have: str, want: str, lenient: bool) -> bool:
    pair = {have, want}
    if have == want or (have, want) == ("number", "string"):
        return True
    if not lenient or pair & {"struct", "list", "map"}:
        return False
    return "string" in pair or pair == {"date", "timestamp"}


def cast_cells(array: pa.Array, target: Target) -> pa.Array:
    """Cast scalars without loss. An empty cell of text is a missing number, date or bool."""
    kind = target.type
    cells = array
    if array.type == STRING and family(kind_of(kind)) not in ("string", "binary"):
        cells = pc.utf8_trim_whitespace(array)
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    with suppress(pa.ArrowException):
        return cells.cast(kind)
    wanted = valid_mask(cells)
    if array.type == STRING and family(kind_of(kind)) == "number":
        # One pass settles the usual bad cells, and leaves little to be found by halving.
        cells = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
        cells = pc.utf8_ltrim(cells, "+")
        if pa.types.is_integer(kind):
            cells = pc.replace_substring_regex(cells, r"\.0*$", "")
    encoded = cells.dictionary_encode()

    def attempt(start: int, stop: int) -> pa.Array:
        try:
            return encoded.dictionary[start:stop].cast(kind)
        except pa.ArrowNotImplementedError as error:
            raise ValueError from error

    done = isolate(attempt, 0, len(encoded.dictionary))
    values = [pa.nulls(1, kind) if cast is None else cast for _, _, cast in done]
    result = pa.concat_arrays(values).take(encoded.indices)
    for index in np.flatnonzero(wanted & ~valid_mask(result)).tolist():
        target.refuse(index, show_value(array[index].as_py()))
    return result


def show_value(value: object) -> str:
    """A value, short enough for a message."""
    text = json_text(value).decode()
    return text if len(text) <= SHOWN else f"{text[:SHOWN]}…"
