"""Give a stored dialogue the form in which chat templates expect it."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from corpusmill.core.chat import parse_json
from corpusmill.core.schema.values import Row
from corpusmill.write.tokens.markup import Markup

_THINKING = ("<think>", "</think>")
"""Templates look for these in an answer, so there they are markup."""
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
"""Templates read one of the first two, so transformers fills both in."""


class Dialogue(NamedTuple):
    """The arguments of a chat template."""

    messages: list[Row]
    tools: list[Any] | None = None


def for_template(messages: list[Row], tools: object, markup: Markup) -> Dialogue:
    """Parse the tools and the calls, and hide each special token that a text spells."""
    spells_special = markup.special.search
    prepared = []
    for message in messages:
        is_plain = len(message) == 2 and "content" in message
        if is_plain and not spells_special(f"{message['role']} {message['content']}"):
            prepared.append(message)
            continue
        turn = dict(message)
        if calls := _objects(turn.pop("tool_calls", None), "tool_calls"):
            turn["tool_calls"] = list(map(_with_parsed_arguments, calls))
        if given := [turn[key] for key in _REASONING_KEYS if key in turn]:
            turn = {"thinking": given[0]} | turn | {"reasoning_content": given[0]}
        prepared.append(_hidden(turn, markup, _THINKING if turn["role"] == "assistant" else ()))
    return Dialogue(prepared, _hidden(_objects(tools, "tools"), markup, ()) if tools else None)


def spellings(dialogue: Dialogue) -> Iterator[Dialogue]:
    """The dialogue, then the other ways to write tools and calls that some templates insist on."""
    yield dialogue
    messages, tools = dialogue
    if not tools and not any("tool_calls" in message for message in messages):
        return
    wrapped = tools and [_wrapped(tool) for tool in tools]
    for arguments_as_text in (False, True):
        for no_content in ("", None):
            turns = [_respelt(message, no_content, arguments_as_text) for message in messages]
            yield Dialogue(turns, wrapped)


def function_of(call: Row) -> Row:
    """The name and the arguments of a call, be it in OpenAI's wrapper or not."""
    function = call.get("function")
    return function if isinstance(function, dict) else call


def _objects(value: object, name: str) -> list[Row] | None:
    """A list of objects, which may be stored as JSON text. None if it is empty."""
    while isinstance(value, str) and value.strip():
        value = parse_json(value, name)
    if not value or isinstance(value, str):
        return None
    items = value if isinstance(value, list) else [value]
    objects = [parse_json(item, name) if isinstance(item, str) else item for item in items]
    if not all(isinstance(each, dict) for each in objects):
        raise ValueError(f"`{name}` should be a list of objects.")
    return cast(list[Row], objects)


def _with_parsed_arguments(call: Row) -> Row:
    """OpenAI's API has the arguments as JSON text, which most templates would quote again."""
    function = function_of(call)
    if isinstance(text := function.get("arguments"), str):
        function["arguments"] = parse_json(text, "arguments") if text.strip() else {}
    return call


def _hidden(value: Any, markup: Markup, but: tuple[str, ...]) -> Any:
    if isinstance(value, str):
        return markup.hide(value, but)
    if isinstance(value, dict):
        return {markup.hide(key): _hidden(each, markup, but) for key, each in value.items()}
    return [_hidden(each, markup, but) for each in value] if isinstance(value, list) else value


def _wrapped(function: Row) -> Row:
    return function if "function" in function else {"type": "function", "function": function}


def _respelt(message: Row, no_content: str | None, arguments_as_text: bool) -> Row:
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        function = function_of(call)
        if arguments_as_text:
            text = json.dumps(function.get("arguments", {}), ensure_ascii=False)
            function = function | {"arguments": text}
        calls.append({"type": "function"} | call | {"function": function})
    return message | {"content": message.get("content") or no_content, "tool_calls": calls}
