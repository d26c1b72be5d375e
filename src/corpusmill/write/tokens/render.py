"""Turn rows of dialogues into the texts that a model sees.

Jinja holds the GIL, so this may run in another process. It needs neither Numba nor the tokenizer.
"""

import datetime
import json
from collections.abc import Iterator, Mapping
from functools import partial
from os.path import commonprefix
from threading import Lock
from typing import NamedTuple

import pyarrow as pa
from cachetools import LRUCache, cached

from corpusmill.core.chat import is_chat, is_learnt, parse_json, pop_messages
from corpusmill.core.preference import is_transcript_pair, pop_pair
from corpusmill.core.schema.infer import by_path
from corpusmill.core.schema.json_fields import has_json, restored
from corpusmill.core.schema.types import STRING
from corpusmill.core.schema.values import Row
from corpusmill.write.tokens.markup import Markup
from corpusmill.write.tokens.messages import Dialogue, for_template
from corpusmill.write.tokens.template import ChatTemplate, pieces_of

Pieces = list[str]
"""A text, cut so that every second piece is learnt. The first and the last are not."""

_TURN_DEPTH = len(("messages", None, "content"))


class ChatFormat(NamedTuple):
    """All that rendering needs of a tokenizer."""

    markup: Markup
    bos: str
    templates: dict[str, str]
    names: dict[str, str]
    date: datetime.date | None


class Texts(NamedTuple):
    """Some rows, rendered."""

    sides: list[pa.LargeListArray]
    """The pieces of each row. Preference pairs have two sides."""
    documents: list[int]
    rejects: dict[int, str]


def render_rows(
    form: ChatFormat, rows: pa.Table, types: Mapping[str, pa.DataType], *, are_pairs: bool
) -> Texts:
    """Render rows whose columns have these types. A rejected row has an empty text."""
    renderer = _renderer(form)
    sides: list[list[Pieces]] = [[], []] if are_pairs else [[]]
    documents = []
    rejects = {}
    for index, row in enumerate(_as_in_files(rows, types)):
        try:
            if are_pairs:
                texts = renderer.pair(row)
            elif isinstance(text := row.get("text"), str) and not is_chat(row):
                texts = [renderer.continuation("", text)]
                documents.append(index)
            else:
                texts = [renderer.dialogue(pop_messages(row), row.get("tools"))]
        except ValueError as error:
            rejects[index] = str(error)
            texts = [[""]] * len(sides)
        for side, pieces in zip(sides, texts, strict=True):
            side.append(pieces)
    return Texts([pa.array(side, pa.large_list(STRING)) for side in sides], documents, rejects)


class _Renderer:
    """A format's compiled templates."""

    def __init__(self, form: ChatFormat) -> None:
        self._markup = form.markup
        self._bos = form.bos
        self._templates = {
            name: ChatTemplate(source, form.names, form.date, form.markup)
            for name, source in form.templates.items()
        }

    def dialogue(self, messages: list[Row], tools: object) -> Pieces:
        dialogue = for_template(messages, tools, self._markup)
        template = self._templates.get("tool_use") if dialogue.tools else None
        if template := template or self._templates.get("default"):
            return pieces_of(template.render(dialogue))
        return self._without_template(dialogue)

    def pair(self, row: Row) -> list[Pieces]:
        """The chosen side and the rejected one, each behind the prompt."""
        if is_transcript_pair(row):
            texts = row["chosen"], row["rejected"]
            shared = commonprefix(texts)
            prompt = shared[: max(shared.rfind(" "), 0)]
            return [self.continuation(prompt, text[len(prompt) :]) for text in texts]
        messages, *answers = pop_pair(row)
        return [self.dialogue(messages + answer, row.get("tools")) for answer in answers]

    def continuation(self, prompt: str, answer: str) -> Pieces:
        """A plain text of which the end is learnt. A document has no `prompt`."""
        hide = self._markup.hide
        return [self._bos + hide(prompt), hide(answer) + self._markup.end, ""]

    def _without_template(self, dialogue: Dialogue) -> Pieces:
        """A line break follows each prompt, and the end token each answer."""
        pieces = [self._bos]
        if dialogue.tools:
            pieces[0] += json.dumps(dialogue.tools, ensure_ascii=False) + "\n"
        for message in dialogue.messages:
            text = message.get("content", "")
            if calls := message.get("tool_calls"):
                text += json.dumps(calls, ensure_ascii=False)
            text += self._markup.end if message["role"] == "assistant" else "\n"
            if is_learnt(message):
                pieces += text, ""
            else:
                pieces[-1] += text
        return pieces


@cached(LRUCache(1), key=lambda form: form.markup.secret, lock=Lock())
def _renderer(form: ChatFormat) -> _Renderer:
    return _Renderer(form)


def _as_in_files(rows: pa.Table, types: Mapping[str, pa.DataType]) -> Iterator[Row]:
    """Each row with its JSON parsed, and without the keys that it has only because others do."""
    columns = {}
    for name in rows.column_names:
        columns[name] = rows[name].to_pylist()
        if name == "tools" or not _is_plain(types[name]):
            parse = partial(parse_json, name=name)
            columns[name] = [restored(value, types[name], parse) for value in columns[name]]
    for index in range(len(rows)):
        yield {name: cells[index] for name, cells in columns.items() if cells[index] is not None}


def _is_plain(kind: pa.DataType) -> bool:
    """Whether a column has no JSON, and no object deeper than a turn."""
    return not has_json(kind) and all(len(path) <= _TURN_DEPTH for path in by_path({"": kind}))
