"""Rewrite every string of some rows, at any depth."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import FieldPath, as_array
from corpusmill.core.schema.infer import Declared, by_path
from corpusmill.core.schema.tool_data import is_tool_path
from corpusmill.core.schema.types import JSON, STRING
from corpusmill.curate.step import Batch

Rewrite = Callable[[pa.Array], pa.Array]
"""Returns the very same array if it changes nothing."""

_JSON_STRING = re.compile(r'("(?:[^"\\]|\\.)*+")')


def rewrite_strings(batch: Batch, names: Iterable[str], rewrite: Rewrite) -> dict[str, pa.Array]:
    """Those of these columns that may have changed, with their strings rewritten."""
    types = by_path(batch.schema.columns)
    columns = {}
    for name in names:
        before = as_array(batch.rows[name])
        after = _rewritten(before, rewrite, (name,), types)
        if after is not before:
            columns[name] = after
    return columns


def _rewritten(array: pa.Array, rewrite: Rewrite, path: FieldPath, types: Declared) -> pa.Array:
    kind = array.type
    if kind == STRING:
        if is_tool_path(path):
            return _rewritten_nested(array, rewrite)
        return _rewritten_json(array, rewrite) if types.get(path) == JSON else rewrite(array)
    if not kind.num_fields:
        return array
    array = pa.concat_arrays([array])  # so that it is no slice
    nulls = array.is_null()
    if pa.types.is_struct(kind):
        fields = [
            _rewritten(field, rewrite, (*path, name), types)
            for name, field in zip(kind.names, array.flatten(), strict=True)
        ]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=nulls)
    children = (array.keys, array.items) if pa.types.is_map(kind) else (array.values,)
    changed = (_rewritten(child, rewrite, (*path, None), types) for child in children)
    return type(array).from_arrays(array.offsets, *changed, type=kind, mask=nulls)


def _rewritten_nested(texts: pa.Array, rewrite: Rewrite) -> pa.Array:
    """For tool calls, whose JSON often has the arguments as more JSON inside a string."""
    is_json = pa.array(map(_is_json, texts.to_pylist()), pa.bool_())
    if not is_json.true_count:
        return rewrite(texts)
    inner = _rewritten_json(texts.filter(is_json), partial(_rewritten_nested, rewrite=rewrite))
    return pc.replace_with_mask(rewrite(pc.if_else(is_json, "", texts)), is_json, inner)


def _is_json(text: str | None) -> bool:
    if text and text.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            json.loads(text)
            return True
    return False


def _rewritten_json(texts: pa.Array, rewrite: Rewrite) -> pa.Array:
    """String by string, so that it stays JSON and an escape hides nothing."""
    rows = [None if text is None else _JSON_STRING.split(text) for text in texts.to_pylist()]
    literals = [(row, index) for row in filter(None, rows) for index in range(1, len(row), 2)]
    old = [json.loads(row[index]) for row, index in literals]
    new = rewrite(pa.array(old, STRING)).to_pylist()
    for (row, index), before, after in zip(literals, old, new, strict=True):
        if before != after:
            row[index] = json.dumps(after, ensure_ascii=False)
    return pa.array([row and "".join(row) for row in rows], STRING)
