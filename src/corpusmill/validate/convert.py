"""Apply `convert` to a part's rows."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices, walk_fields
from corpusmill.core.chat import (
    CHAT_COLUMNS,
    Shape,
    is_learnt,
    parse_json,
    pop_messages,
    without_nulls,
)
from corpusmill.core.preference import PAIR_COLUMNS, is_pair, is_transcript_pair, pop_pair
from corpusmill.core.schema.infer import by_path
from corpusmill.core.schema.isolate import isolate
from corpusmill.core.schema.json_fields import without_padding
from corpusmill.core.schema.tool_data import is_tool_path
from corpusmill.core.schema.types import JSON, stored
from corpusmill.core.schema.values import Row, json_text
from corpusmill.ingest.formats.base import Parsed

ROWS_AT_ONCE = 1 << 14
_TURN_COLUMNS = ("messages", "chosen", "rejected")


def convert(row: Row, shape: Shape) -> Row:
    """The row in that shape, with its unused columns. Raises ValueError, with a reason."""
    rest = without_nulls(row)
    if shape == "src_tgt":
        messages = pop_messages(rest, is_prompt=is_pair(rest))
        if not is_pair(row) and any(
            m["role"] == "assistant" and not is_learnt(m) for m in messages
        ):
            raise ValueError(
                'An answer is not to be learnt, which `tgt` cannot say. Use convert = "messages".'
            )
        return _rounds(messages) | rest
    if not is_pair(rest) or is_transcript_pair(rest):
        return {"messages": list(map(_storable, pop_messages(rest)))} | rest
    sides = ([_storable(message) for message in side] for side in pop_pair(rest))
    converted = dict(zip(_TURN_COLUMNS, sides, strict=True))
    return converted | {name: value for name, value in rest.items() if name not in converted}


def _storable(message: Row) -> Row:
    """What is nested differs from row to row, so it becomes JSON text. Calls stay values."""
    turn = {"role": message["role"], "content": ""} | message
    if len(turn) == 2:
        return turn
    calls = turn.pop("tool_calls", None)
    calls = parse_json(calls, "tool_calls") if calls and isinstance(calls, str) else calls
    nested = {k: json_text(v).decode() for k, v in turn.items() if isinstance(v, list | dict)}
    return dict(json.loads(json_text(turn | nested))) | ({"tool_calls": calls} if calls else {})


def _as_arrow(rows: list[Row]) -> pa.StructArray:
    """Converted rows, whose calls get the type `json`."""
    sides = (row.get(name) for row in rows for name in _TURN_COLUMNS)
    turns = [turn for side in sides if isinstance(side, list) for turn in side]
    for turn in turns:
        if isinstance(turn, dict) and not isinstance(turn.get("tool_calls", ""), str):
            turn["tool_calls"] = json_text(turn["tool_calls"]).decode()
    array = pa.array(rows)
    fields = {field.name: stored(field.type) for field in array.type}
    for name in fields.keys() & _TURN_COLUMNS:
        keys = by_path({name: fields[name]})
        if (name, None, "tool_calls") in keys:
            turn_fields = {field.name: field.type for field in fields[name].value_type}
            fields[name] = pa.large_list(pa.struct(turn_fields | {"tool_calls": JSON}))
    return array.cast(pa.struct(fields))


def _rounds(messages: list[Row]) -> Row:
    system = {"system": messages.pop(0)["content"]} if messages[0]["role"] == "system" else {}
    if messages and messages[0]["role"] == "assistant":
        messages.insert(0, {"role": "user", "content": ""})
    for index, message in enumerate(messages):
        if message["role"] != ("user", "assistant")[index % 2] or "tool_calls" in message:
            raise ValueError(
                f"Turn {index + 1} is by `{message['role']}` or calls a tool, but src and tgt hold "
                'only a user and an assistant in turn. Use convert = "messages".'
            )
    texts = [message["content"] for message in messages]
    return {"src": texts[::2], "tgt": texts[1::2], **system}


def convert_rows(parsed: Parsed, shape: Shape) -> None:
    """Bring dialogues to one shape, in place. Those that have no known shape become rejects."""
    parsed.python_rows = _converted(parsed.python_rows, shape, parsed)
    parsed.tables = [
        each
        for offsets, table in parsed.tables
        for start in range(0, len(offsets), ROWS_AT_ONCE)
        for each in _convert_table(
            offsets[start : start + ROWS_AT_ONCE], table.slice(start, ROWS_AT_ONCE), shape, parsed
        )
    ]


def _converted(rows: dict[int, Row], shape: Shape, parsed: Parsed) -> dict[int, Row]:
    good = {}
    for offset, row in rows.items():
        try:
            good[offset] = convert(row, shape)
        except ValueError as error:
            parsed.rejects[offset] = str(error)
    return good


def _convert_table(
    offsets: Indices, table: pa.Table, shape: Shape, parsed: Parsed
) -> Iterator[tuple[Indices, pa.Table]]:
    """Only the columns of the dialogue leave Arrow, so the others keep their types."""
    wanted = PAIR_COLUMNS if is_pair(table.column_names) else CHAT_COLUMNS
    names = [name for name in table.column_names if name in wanted]
    values = table.select(names).to_pylist() if names else [{}] * len(offsets)
    if any(is_tool_path(path) for path, *_ in walk_fields(table.slice(0, 0))):
        values = without_padding(values)
    good = _converted(dict(zip(offsets.tolist(), values, strict=True)), shape, parsed)
    kept_offsets, rows = np.fromiter(good, np.int64), list(good.values())
    others = table.drop_columns(names)

    def assemble(low: int, high: int) -> pa.Table:
        try:
            new = _as_arrow(rows[low:high])
        except (TypeError, OverflowError) as error:
            raise ValueError from error
        columns = dict(zip(new.type.names, new.flatten(), strict=True))
        taken = np.searchsorted(offsets, kept_offsets[low:high])
        return pa.table(columns | {name: others[name].take(taken) for name in others.column_names})

    for low, high, result in isolate(assemble, 0, len(rows)) if rows else ():
        if result is None:
            parsed.rejects[int(kept_offsets[low])] = (
                "The turns hold values of different types in one key."
            )
        else:
            yield kept_offsets[low:high], result
