"""The shapes of fine-tuning rows, and how each becomes `messages` or `src` and `tgt`."""

import json
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import zip_longest
from typing import Any, Literal, TypeGuard

from corpusmill.core.schema.values import DecimalText, Row, json_text

Shape = Literal["messages", "src_tgt"]

CHAT_COLUMNS = frozenset(
    """
    messages conversations conversation src tgt instruction input output prompt completion
    query response system history context is_system
    """.split()  # noqa: SIM905
)
"""The columns that a conversion may use up."""

_ROLES = {"human": "user", "gpt": "assistant", "bot": "assistant", "observation": "tool"}


def convert(row: Row, shape: Shape) -> Row:
    """The row in that shape, with its unused columns. Raises ValueError, with a reason."""
    rest = {name: value for name, value in row.items() if value is not None}
    for required, read in _READERS:
        if required <= rest.keys():
            messages = list(read(rest))
            break
    else:
        raise ValueError(
            "The row has no shape that `convert` knows: src/tgt, messages, conversations, "
            "instruction/output or prompt/completion."
        )
    if not messages:
        raise ValueError("The row has no turns.")
    earlier = list(_preamble(rest))
    if messages[0]["role"] == "system":  # its own prompt outranks a column's
        earlier = [messages.pop(0), *(each for each in earlier if each["role"] != "system")]
    messages = earlier + messages
    return ({"messages": messages} if shape == "messages" else _rounds(messages)) | rest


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
        others = {key: value for key, value in row.pop("context").items() if value is not None}
        system = system or others.pop("system", "")
        row |= {"context": others} if others and context else {}
    if system:
        yield _message("system", system, "system")
    for pair in _list_of(row.pop("history", None) or [], "history", list):
        if len(pair) != 2:
            raise ValueError("`history` should be a list of pairs.")
        yield _message("user", pair[0], "history")
        yield _message("assistant", pair[1], "history")


def _turns(name: str, row: Row) -> Iterator[Row]:
    for turn in _list_of(row.pop(name), name, dict):
        extra = {key: value for key, value in turn.items() if value is not None}
        if "human" in extra:
            yield _message("user", extra["human"], name)
            yield _message("assistant", extra.get("assistant", ""), name)
            continue
        role = extra.pop("role", None) or extra.pop("from", None)
        if not isinstance(role, str):
            raise ValueError(f"A turn of `{name}` has no `role` or `from`.")
        content = extra.pop("content", None) if "content" in extra else extra.pop("value", None)
        if content is None and "tool_calls" in extra:
            content = ""
        yield _message(_ROLES.get(role.lower(), role.lower()), content, name) | _extra_keys(extra)


def _extra_keys(extra: Row) -> Row:
    """A turn's other keys. Tool calls differ in shape from row to row, so they become JSON text."""
    nested = {k: json_text(v).decode() for k, v in extra.items() if isinstance(v, list | dict)}
    return json.loads(json_text(extra | nested)) if extra else {}


def _pair(prompts: tuple[str, ...], answer: str, row: Row) -> Iterator[Row]:
    parts = (_text(row.pop(name, ""), name) for name in prompts)
    yield _message("user", "\n".join(filter(None, parts)), prompts[0])
    yield _message("assistant", row.pop(answer), answer)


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


_READERS: list[tuple[set[str], Callable[[Row], Iterator[Row]]]] = [
    *(({name}, partial(_turns, name)) for name in ("messages", "conversations", "conversation")),
    ({"src"}, _src_tgt),
    ({"instruction", "output"}, partial(_pair, ("instruction", "input"), "output")),
    ({"input", "output"}, partial(_pair, ("input",), "output")),
    ({"prompt", "completion"}, partial(_pair, ("prompt",), "completion")),
    ({"query", "response"}, partial(_pair, ("query",), "response")),
]


def is_chat(columns: Collection[str]) -> bool:
    """Whether these columns hold dialogues in a known shape.

    A `src` with no `tgt` more often says where a document came from.
    """
    return any(
        required <= set(columns)
        for required, _ in _READERS
        if "src" not in required or "tgt" in columns
    )


def turns_of(row: Row) -> list[tuple[str, str]]:
    """The roles and texts to train on. In a corpus of dialogues, a plain `text` is all answer."""
    if isinstance(row.get("text"), str) and not is_chat([n for n in row if row[n] is not None]):
        return [("text", row["text"])]
    return [
        (turn["role"], turn["content"] + turn.get("tool_calls", ""))
        for turn in convert(row, "messages")["messages"]
    ]


def is_answer(role: str) -> bool:
    """Whether a model is trained on the turns of this role."""
    return role in ("assistant", "text")
