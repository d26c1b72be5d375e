"""Parse one JSON row with care: slowly, but with every number intact and a reason for each no."""

import json
import re
from typing import Any

from corpusmill.core.schema.types import describe_kind
from corpusmill.core.schema.values import DecimalText, Row, json_text, kind_of_value
from corpusmill.ingest.formats.lines import NOT_UTF8

MAX_DEPTH = 32
_TOO_DEEP = f"The row nests deeper than the limit of {MAX_DEPTH} levels."
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Row:
    row = dict(pairs)
    if len(row) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"The key `{key}` comes twice in one object.")
            seen.add(key)
    return row


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=DecimalText)


def parse_row(raw: bytes) -> Row | None:
    """Parse one line. A blank one gives None, and a bad one raises ValueError with the reason."""
    try:
        # Files that were joined with `cat` have a byte order mark in the middle too.
        text = raw.decode("utf-8-sig")
        if not text.strip():
            return None
        row = _DECODER.decode(text)
        if _SURROGATE.search(raw):
            json_text(row)
    except UnicodeDecodeError:
        raise ValueError(NOT_UTF8) from None
    except UnicodeEncodeError:
        raise ValueError("A string holds half of a \\ud800 to \\udfff surrogate pair.") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise ValueError(_explained(error)) from None
    if not isinstance(row, dict):
        kind = describe_kind(kind_of_value(row) or "null")
        raise ValueError(f"The row is {kind}, not an object.")
    if not row:
        raise ValueError("The row is an empty object.")
    if raw.count(b"{") + raw.count(b"[") > MAX_DEPTH and _deeper(row, MAX_DEPTH):
        raise ValueError(_TOO_DEEP)
    return row


def _explained(error: json.JSONDecodeError) -> str:
    if "\0" in error.doc[:4]:
        return NOT_UTF8
    cause = error.msg.removesuffix(" at")
    reason = f"Not valid JSON: {cause[0].lower()}{cause[1:]} at character {error.pos + 1}."
    if "\r" in error.doc:
        return f"{reason} It holds a lone CR, and lines end at LF or CRLF only."
    if error.doc[error.pos : error.pos + 1] == "\t":
        return f"{reason} A tab inside a string must be written \\t."
    return reason


def _deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper(item, levels - 1) for item in inner)
