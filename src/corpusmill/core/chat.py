"""The shapes of fine-tuning rows, and how each is read as a list of messages."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, TypeGuard

import msgspec

from corpusmill.core.schema.values import DecimalText, Row, json_text

Shape = Literal["messages", "src_tgt"]

CHAT_COLUMNS = frozenset(
    """
    messages conversations conversation src tgt instruction input output prompt completion
    query response system history context is_system
    """.split()  # noqa: SIM905
)
"""The columns that a conversion may use up. Takedowns store hashes of them, so add none."""

NO_SHAPE = (
    "The row has no known shape of dialogue: src/tgt, messages, conversations, "
    "instruction/output or prompt/completion."
)

_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "observation": "tool",
    "function": "tool",
    "tool_response": "tool",
}
_USUAL_ROLES = ("user", "assistant", "system")
_CALL_ROLES = ("function_call", "tool_call")
"""Of ShareGPT and ms-swift: turns whose text is the JSON of the assistant's calls."""
_WEIGHT_KEYS = ("weight", "loss_weight", "loss", "train")
_NO_WEIGHT = (0, "0", "0.0", "false")
"""One weight in quotes makes text of all the others."""


def without_nulls(row: Row) -> Row:
    """A copy of a row or a turn, without the keys that it has only because others do."""
    return {name: value for name, value in row.items() if value is not None}


def pop_messages(row: Row, *, is_prompt: bool = False) -> list[Row]:
    """Take the dialogue out of a row that has no nulls. Raises ValueError, with a reason.

    With `is_prompt`, its last answer lies in other columns, as in a preference pair.
    """
    for required, read in _PROMPT_READERS if is_prompt else _READERS:
        if required <= row.keys():
            messages = list(read(row))
            break
    else:
        raise ValueError(NO_SHAPE)
    if not messages:
        raise ValueError("The row has no turns.")
    if not row:
        return messages
    earlier = list(_preamble(row))
    if messages[0]["role"] == "system":  # its own prompt outranks a column's
        earlier = [messages.pop(0), *(each for each in earlier if each["role"] != "system")]
    return earlier + messages


def has_prompt(columns: Collection[str]) -> bool:
    """Whether these columns hold the prompt of a preference pair."""
    return any(required <= set(columns) for required, _ in _PROMPT_READERS)


def messages_in(value: object, role: str, name: str) -> list[Row]:
    """The messages in a column that holds several turns, one turn, or the text of one by `role`."""
    turns = [value] if isinstance(value, dict) else value
    if _is_list_of(turns, dict) and not any(turn.get("type") == "text" for turn in turns):
        return _messages(turns, name)
    return [_message(role, value, name)]


def is_learnt(message: Row) -> bool:
    """Whether a model is trained on a message: an answer that has no weight of 0."""
    return message["role"] == "assistant" and (
        len(message) == 2 or all(message.get(key) not in _NO_WEIGHT for key in _WEIGHT_KEYS)
    )


def as_prompt(messages: list[Row]) -> list[Row]:
    """The same messages, with a weight of 0 for each answer."""
    return [each | {"weight": 0} if is_learnt(each) else each for each in messages]


def parse_json(text: str, name: str) -> Any:
    """The value of a field that holds JSON text. Raises ValueError, with a reason."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"`{name}` is not valid JSON: {error}.") from None


def _text(value: object, name: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, DecimalText) or type(value) in (int, float):
        return json_text(value).decode()
    if _is_list_of(value, dict) and all(part.get("type") == "text" for part in value):
        return "".join(_text(part.get("text") or part.get("value") or "", name) for part in value)
    raise ValueError(f"`{name}` should be text, or a list of parts that are all text.")


def _message(role: str, value: object, name: str) -> Row:
    return {"role": role, "content": _text(value, name)}


def _is_list_of(value: object, kind: type) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _list_of(value: object, name: str, kind: type) -> list[Any]:
    if _is_list_of(value, kind):
        return value
    raise ValueError(f"`{name}` should be a list of {'objects' if kind is dict else 'pairs'}.")


def _preamble(row: Row) -> Iterator[Row]:
    """The system prompt and the earlier rounds, which any shape may have beside it."""
    system = row.pop("system", "")
    if isinstance(context := row.get("context"), dict):
        others = without_nulls(row.pop("context"))
        system = system or others.pop("system", "")
        row |= {"context": others} if others and context else {}
    if system:
        yield _message("system", system, "system")
    for pair in _list_of(row.pop("history", None) or [], "history", list):
        if len(pair) != 2:
            raise ValueError("`history` should be a list of pairs.")
        yield _message("user", pair[0], "history")
        yield _message("assistant", pair[1], "history")


def _turns(name: str, row: Row) -> list[Row]:
    return _messages(_list_of(row.pop(name), name, dict), name)


def _messages(turns: list[Row], name: str) -> list[Row]:
    """Turns as `role`, `content` and their other keys. A tool call may have no `content`."""
    messages: list[Row] = []
    for turn in turns:
        if len(turn) == 2 and turn.get("role") in _USUAL_ROLES and type(turn.get("content")) is str:
            messages.append(dict(turn))
            continue
        rest = without_nulls(turn)
        if "human" in rest:
            messages.append(_message("user", rest["human"], name))
            messages.append(_message("assistant", rest.get("assistant", ""), name))
            continue
        role = rest.pop("role", None) or rest.pop("from", None)
        if not isinstance(role, str):
            raise ValueError(f"A turn of `{name}` has no `role` or `from`.")
        role = role.lower()
        role = _ROLES.get(role, role)
        content = rest.pop("content") if "content" in rest else rest.pop("value", None)
        if "function_call" in rest:  # OpenAI's older spelling
            rest["tool_calls"] = _tool_calls(rest.pop("function_call"))
        if role in _CALL_ROLES:
            _add_calls(messages, _tool_calls(content), rest)
        elif content is None and "tool_calls" in rest:
            messages.append({"role": role, **rest})
        else:
            messages.append({"role": role, "content": _content(content, role, name), **rest})
    return messages


def _content(value: object, role: str, name: str) -> str:
    """A turn's text. A tool's result may be any JSON."""
    try:
        return _text(value, name)
    except ValueError:
        if role != "tool" or value is None:
            raise
        return msgspec.json.format(json_text(value), indent=0).decode()


def _tool_calls(value: object) -> list[Row]:
    """One `{"name": …, "arguments": …}` or several, or their JSON, in OpenAI's shape."""
    parsed = parse_json(value, "function_call") if isinstance(value, str) else value
    functions = _list_of(parsed if isinstance(parsed, list) else [parsed], "function_call", dict)
    return [{"type": "function", "function": function} for function in functions]


def _add_calls(messages: list[Row], calls: list[Row], other_keys: Row) -> None:
    """Calls that follow the assistant's text, or its other calls, belong to that turn."""
    if not messages or messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": ""})
    earlier = messages[-1].get("tool_calls", [])
    messages[-1] |= other_keys | {"tool_calls": [*_list_of(earlier, "tool_calls", dict), *calls]}


def _question(names: tuple[str, ...], row: Row) -> Iterator[Row]:
    parts = (_text(row.pop(name, ""), name) for name in names)
    yield _message("user", "\n".join(filter(None, parts)), names[0])


def _round(prompts: tuple[str, ...], answer: str, row: Row) -> Iterator[Row]:
    yield from _question(prompts, row)
    yield _message("assistant", row.pop(answer), answer)


def _prompt(row: Row) -> list[Row]:
    return as_prompt(messages_in(row.pop("prompt"), "user", "prompt"))


def _prompt_completion(row: Row) -> list[Row]:
    return _prompt(row) + messages_in(row.pop("completion"), "assistant", "completion")


def _src_tgt(row: Row) -> Iterator[Row]:
    src = row.pop("src")
    tgt = row.pop("tgt", [])
    if isinstance(src, list) and not isinstance(tgt, list):
        # Knover: every earlier turn is in `src`, and the last of them is the user's.
        for back, turn in zip(range(len(src), 0, -1), src, strict=True):
            yield _message("user" if back % 2 else "assistant", turn, "src")
        yield _message("assistant", tgt, "tgt")
        return
    src, tgt = (side if isinstance(side, list) else [side] for side in (src, tgt))
    if len(src) - len(tgt) not in (0, 1):
        raise ValueError(f"`src` has {len(src)} rounds, but `tgt` has {len(tgt)}.")
    if row.pop("is_system", 0) and tgt:
        yield _message("system", src[0], "src")
        src = src[1:]
        tgt = tgt[1:]
    for index, (prompt, answer) in enumerate(zip_longest(src, tgt)):
        yield _message("user", prompt, "src")
        if index < len(tgt):
            yield _message("assistant", answer, "tgt")


_Readers = list[tuple[set[str], Callable[[Row], Iterator[Row] | list[Row]]]]
"""Shapes, each with the columns that it needs. A row has the first that it can."""

_TURN_READERS: _Readers = [
    *(({name}, partial(_turns, name)) for name in ("messages", "conversations", "conversation")),
    ({"src"}, _src_tgt),
]
_READERS: _Readers = [
    *_TURN_READERS,
    ({"instruction", "output"}, partial(_round, ("instruction", "input"), "output")),
    ({"input", "output"}, partial(_round, ("input",), "output")),
    ({"prompt", "completion"}, _prompt_completion),
    ({"query", "response"}, partial(_round, ("query",), "response")),
]
_PROMPT_READERS: _Readers = [
    ({"prompt"}, _prompt),
    *_TURN_READERS,
    ({"instruction"}, partial(_question, ("instruction", "input"))),
    *(({name}, partial(_question, (name,))) for name in ("input", "query", "question")),
]


def is_chat(columns: Collection[str]) -> bool:
    """Whether these columns hold dialogues in a known shape.

    A `src` with no `tgt` more often says where a document came from.
    """
    names = set(columns)
    return any(
        required <= names for required, _ in _READERS if "src" not in required or "tgt" in names
    )


class PlainTurn(NamedTuple):
    """A turn for a reader that has no chat template."""

    text: str
    """With its calls, as JSON."""
    is_answer: bool
    is_learnt: bool


def plain_turns(row: Row) -> list[PlainTurn]:
    """A row's turns. In a corpus of dialogues, a plain `text` is all answer."""
    row = without_nulls(row)
    if isinstance(row.get("text"), str) and not is_chat(row):
        return [PlainTurn(row["text"], is_answer=True, is_learnt=True)]
    turns = []
    for message in pop_messages(row):
        calls = message.get("tool_calls") or ""
        calls = calls if isinstance(calls, str) else json_text(calls).decode()
        is_answer = message["role"] == "assistant"
        turns.append(PlainTurn(message.get("content", "") + calls, is_answer, is_learnt(message)))
    return turns
