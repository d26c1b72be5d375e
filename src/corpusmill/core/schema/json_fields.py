"""Give stored values the form that they had as JSON."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import msgspec
import pyarrow as pa

from corpusmill.core.schema.types import JSON
from corpusmill.core.schema.values import json_text


def without_padding(value: Any) -> Any:
    """A value from Arrow, without the keys that its objects have only because other rows do."""
    if isinstance(value, dict):
        return {key: without_padding(each) for key, each in value.items() if each is not None}
    return [without_padding(each) for each in value] if isinstance(value, list) else value


@cache
def has_json(kind: pa.DataType) -> bool:
    """Whether a type is `json`, or has such a field at any depth."""
    return kind == JSON or any(has_json(kind.field(n).type) for n in range(kind.num_fields))


def restored(value: Any, kind: pa.DataType, parse: Callable[[str], Any]) -> Any:
    """As `without_padding`, and with `parse` applied to the text of each field of type `json`."""
    if value is None or not has_json(kind):
        return without_padding(value)
    if kind == JSON:
        return parse(value)
    if pa.types.is_struct(kind):
        present = ((name, each) for name, each in value.items() if each is not None)
        return {name: restored(each, kind.field(name).type, parse) for name, each in present}
    if pa.types.is_large_list(kind):
        return [restored(each, kind.value_type, parse) for each in value]
    return value


def json_rows(rows: pa.Table, types: Mapping[str, pa.DataType]) -> Iterator[bytes]:
    """Each row as JSON, without its nulls."""
    kind = pa.struct({name: types[name] for name in rows.column_names})
    restore = partial(restored, kind=kind, parse=msgspec.Raw) if has_json(kind) else without_padding
    return (json_text(restore(row)) for row in rows.to_pylist())
