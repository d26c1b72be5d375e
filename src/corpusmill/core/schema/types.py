"""Column types, and how recipes and manifests spell them."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import pyarrow as pa

STRING = pa.large_string()
JSON = pa.json_(STRING)
"""Any value, kept as its JSON text. Shards hold it as a string."""

_NUMBERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NUMBERS += ["float16", "float32", "float64"]
_SIMPLE = {
    "string": STRING,
    "binary": pa.large_binary(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "json": JSON,
    "null": pa.null(),
    **{name: pa.type_for_alias(name) for name in _NUMBERS},
}
_NAMES = {kind: name for name, kind in _SIMPLE.items()}
_SYNONYMS = {
    "str": "string",
    "int": "int64",
    "integer": "int64",
    "float": "float64",
    "double": "float64",
    "boolean": "bool",
    "timestamp": "timestamp[us]",
}
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|\w+(?:\[[^\]]*\]|\([^)]*\))?|\S')


def _rebuilt(kind: pa.DataType, inner: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The same container, with `inner` applied to what it holds."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, inner(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_type), inner(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.large_list(inner(kind.value_type))
    return kind


def stored(kind: pa.DataType) -> pa.DataType:
    """The one Arrow type in which we hold a type: plain, nullable, with 64-bit offsets."""
    if isinstance(kind, pa.BaseExtensionType):
        return stored(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return stored(kind.value_type)
    if kind in (pa.string(), pa.string_view()):
        return STRING
    if kind in (pa.binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        return pa.large_binary()
    if pa.types.is_decimal(kind):
        return _decimal(kind.precision, kind.scale)
    return pa.date32() if kind == pa.date64() else _rebuilt(kind, stored)


def _decimal(precision: int, scale: int) -> pa.DataType:
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def type_name(kind: pa.DataType) -> str:
    """The spelling that `parse_type` reads back."""
    if pa.types.is_struct(kind):
        fields = (f"{_quoted(field.name)}: {type_name(field.type)}" for field in kind)
        return f"struct<{', '.join(fields)}>"
    if pa.types.is_map(kind):
        return f"map<{type_name(kind.key_type)}, {type_name(kind.item_type)}>"
    if pa.types.is_large_list(kind):
        return f"list<{type_name(kind.value_type)}>"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    return _NAMES.get(kind) or str(kind)


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else json.dumps(name, ensure_ascii=False)


@cache
def parse_type(spelling: str) -> pa.DataType:
    """Read a type from its spelling. Raises ValueError, with the known spellings, if it is none."""
    words = _WORD.findall(spelling)[::-1]

    def expect(mark: str) -> None:
        if words.pop() != mark:
            raise ValueError(mark)

    def field() -> tuple[str, pa.DataType]:
        name = words.pop()
        expect(":")
        return json.loads(name) if name.startswith('"') else name, read()

    def read() -> pa.DataType:
        word = words.pop()
        container = word.lower()
        if container not in ("list", "map", "struct"):
            return _scalar(word)
        items: list[object] = []
        while not items or words[-1] == ",":
            expect("," if items else "<")
            items.append(field() if container == "struct" else read())
        expect(">")
        if container == "struct":
            return pa.struct(items)
        return pa.large_list(*items) if container == "list" else pa.map_(*items)

    with suppress(ValueError, IndexError, TypeError, RecursionError):
        kind = read()
        if not words:
            return kind
    raise ValueError(
        f"{spelling!r} is not a type. Use string, int64, float64, bool, date, timestamp, json, "
        "list<TYPE> or struct<NAME: TYPE, ...>"
    )


def _scalar(word: str) -> pa.DataType:
    if zoned := re.fullmatch(r"timestamp\[(\w+),\s*tz=(.+)\]", word):
        return pa.timestamp(*zoned.groups())
    if decimal := re.fullmatch(r"decimal\((\d+),\s*(-?\d+)\)", word):
        return _decimal(*map(int, decimal.groups()))
    word = _SYNONYMS.get(word.lower(), word.lower())
    return _SIMPLE[word] if word in _SIMPLE else stored(pa.type_for_alias(word))


def kind_of(kind: pa.DataType) -> str:
    """A type's name, without what a struct or a list holds."""
    if pa.types.is_struct(kind):
        return "struct"
    return "list" if pa.types.is_large_list(kind) else type_name(kind)


def family(kind: str) -> str:
    """The family of a type's name, such as `number`.

    Types of one family differ in width or unit alone, so they can share a column.
    """
    if kind in _NUMBERS or kind.startswith("decimal"):
        return "number"
    return re.split(r"\d|\W", kind)[0]


def describe_kind(kind: str) -> str:
    """A type's name as a message has it, such as "a number" or "an object"."""
    name = family(kind)
    return {"struct": "an object", "bool": "true or false"}.get(name, f"a {name}")
