"""Rows as Python values: the form of the few rows that no Arrow table could take as they are."""

import math
from typing import Any

import msgspec

Row = dict[str, Any]


class DecimalText:
    """A number with a point or an exponent, as it was typed: `1.10` is not `1.1` as text."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


_KINDS: dict[type, str] = {
    str: "string",
    int: "int64",
    DecimalText: "float64",
    float: "float64",
    bool: "bool",
    list: "list",
    dict: "struct",
}
_ENCODER = msgspec.json.Encoder(
    enc_hook=lambda value: (
        msgspec.Raw(value.text) if isinstance(value, DecimalText) else str(value)
    ),
    decimal_format="number",
)


def kind_of_value(value: object) -> str | None:
    """The name of a value's type. None if it is null or NaN, which pandas writes for null."""
    if value is None or (type(value) is float and math.isnan(value)):
        return None
    return _KINDS[type(value)]


def json_text(value: object) -> bytes:
    """Encode a value as JSON, with its numbers as they were typed."""
    return _ENCODER.encode(value)
