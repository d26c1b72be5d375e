"""The step that tokenizes dialogues and preference pairs.

It is part of curation, so that a row which the template refuses is a reject like any other, and
never stands in for a duplicate.
"""

from collections.abc import Iterator
from functools import partial
from os.path import commonprefix
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import ConfigDict

from corpusmill.core.chat import CHAT_COLUMNS, is_chat, parse_json, pop_messages, without_nulls
from corpusmill.core.preference import PAIR_COLUMNS, is_transcript_pair, pop_pair
from corpusmill.core.schema.infer import by_path
from corpusmill.core.schema.json_fields import has_json, restored
from corpusmill.core.schema.values import Row
from corpusmill.core.token_index import TokenIndex
from corpusmill.curate.step import Batch, Step, StepResult
from corpusmill.manifest import PAIR_TOKEN_COLUMNS, TOKEN_COLUMNS
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.work.keys import library_version, package_digest
from corpusmill.write.tokens.chat_encoder import ChatEncoder, Pieces, chat_encoder
from corpusmill.write.tokens.columns import TokenColumns
from corpusmill.write.tokens.tokenizer import Tokenizer

NOTHING_TO_LEARN = "The row has nothing to learn: no answer, or only answers with a weight of 0."
_TURN_DEPTH = len(("messages", None, "content"))


class TokenizeDialogues(Step):
    """Gives dialogues and pairs their tokens. Documents get theirs when they are written."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    tokenizer: Tokenizer
    has_pairs: bool = False

    def for_corpus(self, corpus: CorpusSchema) -> Self | None:
        """This step for the sources that hold dialogues, if any do."""
        columns = TokenColumns(self.tokenizer, corpus.schema, corpus)
        if not columns.dialogue_sources:
            return None
        found = {"sources": columns.dialogue_sources, "has_pairs": columns.has_pairs}
        return self.model_copy(update=found)

    def cache_key(self) -> list[object]:
        """The tokenizer, and the code that applies it."""
        code = package_digest("write/tokens"), library_version("jinja2")
        return [self.tokenizer.identity(), self.has_pairs, code]

    def apply(self, batch: Batch) -> StepResult:
        """Tokenize the rows, and reject those that cannot be learnt from."""
        encoder = chat_encoder(self.tokenizer)
        names = PAIR_TOKEN_COLUMNS if self.has_pairs else TOKEN_COLUMNS
        sides: list[list[Pieces]] = [[] for _ in names[::2]]
        rejects = {}
        documents = []
        for index, row in enumerate(_rows(batch, PAIR_COLUMNS if self.has_pairs else CHAT_COLUMNS)):
            try:
                if self.has_pairs:
                    texts = _render_pair(row, encoder)
                elif isinstance(text := row.get("text"), str) and not is_chat(row):
                    texts = [encoder.continuation("", text)]
                    documents.append(index)
                else:
                    texts = [encoder.render(pop_messages(row), row.get("tools"))]
            except ValueError as error:
                rejects[index] = str(error)
                texts = [[""]] * len(sides)
            for side, pieces in zip(sides, texts, strict=True):
                side.append(pieces)

        columns = []
        for side in sides:
            (ids, offsets), mask = encoder.encode(side)
            mask[offsets[documents]] = True  # a document is learnt whole, with its BOS
            targets = TokenIndex.of(offsets, mask).targets_in(offsets[:-1], np.diff(offsets))
            rejects = (
                dict.fromkeys(np.flatnonzero(targets < 1).tolist(), NOTHING_TO_LEARN) | rejects
            )
            columns += [pa.LargeListArray.from_arrays(offsets, values) for values in (ids, mask)]
        return StepResult(rejects=rejects, tokens=dict(zip(names, columns, strict=True)))


def _rows(batch: Batch, wanted: frozenset[str]) -> Iterator[Row]:
    """The columns that make up each row's dialogue, as they were in its file."""
    values = {}
    for name in wanted.union(["tools"]).intersection(batch.rows.column_names):
        values[name] = batch.rows[name].to_pylist()
        kind = batch.schema.columns[name]
        if name == "tools" or not _is_plain(kind):
            parse = partial(parse_json, name=name)
            values[name] = [restored(value, kind, parse) for value in values[name]]
    if content := batch.plan.content:
        values["text"] = batch.rows[content].to_pylist()
    for index in range(len(batch.rows)):
        yield without_nulls({name: column[index] for name, column in values.items()})


def _is_plain(kind: pa.DataType) -> bool:
    """Whether a column has no JSON, and no object deeper than a turn."""
    return not has_json(kind) and all(len(path) <= _TURN_DEPTH for path in by_path({"": kind}))


def _render_pair(row: Row, encoder: ChatEncoder) -> list[Pieces]:
    """The chosen side and the rejected one, each behind the prompt."""
    if is_transcript_pair(row):
        texts = row["chosen"], row["rejected"]
        shared = commonprefix(texts)
        prompt = shared[: max(shared.rfind(" "), 0)]
        return [encoder.continuation(prompt, text[len(prompt) :]) for text in texts]
    messages, *answers = pop_pair(row)
    return [encoder.render(messages + answer, row.get("tools")) for answer in answers]
