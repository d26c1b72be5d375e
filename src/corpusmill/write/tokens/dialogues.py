"""The step that tokenizes dialogues and preference pairs.

It is part of curation, so that a row which the template refuses is a reject like any other, and
never stands in for a duplicate.
"""

from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import ConfigDict

from corpusmill.core.chat import CHAT_COLUMNS
from corpusmill.core.preference import PAIR_COLUMNS
from corpusmill.core.processes import off_the_gil
from corpusmill.core.token_index import TokenIndex
from corpusmill.curate.step import Batch, Step, StepResult
from corpusmill.manifest import PAIR_TOKEN_COLUMNS, TOKEN_COLUMNS
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.work.keys import library_version, package_digest
from corpusmill.write.tokens.chat_encoder import chat_encoder
from corpusmill.write.tokens.columns import TokenColumns
from corpusmill.write.tokens.render import render_rows
from corpusmill.write.tokens.tokenizer import Tokenizer

NOTHING_TO_LEARN = (
    "The row has nothing to learn: no turn by `assistant`, or only with a weight of 0."
)
FEW_ROWS = 500
"""So few are rendered before another process could start."""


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
        rows, types = _dialogue_columns(batch, PAIR_COLUMNS if self.has_pairs else CHAT_COLUMNS)
        render = partial(render_rows, encoder.form, rows, types, are_pairs=self.has_pairs)
        sides, documents, rejects = off_the_gil(render) if len(rows) > FEW_ROWS else render()
        columns = []
        for side in sides:
            (ids, offsets), mask = encoder.encode(side)
            mask[offsets[documents]] = True  # a document is learnt whole, with its BOS
            targets = TokenIndex.of(offsets, mask).targets_in(offsets[:-1], np.diff(offsets))
            useless = np.flatnonzero(targets < 1).tolist()
            rejects = dict.fromkeys(useless, NOTHING_TO_LEARN) | rejects
            columns += [pa.LargeListArray.from_arrays(offsets, values) for values in (ids, mask)]
        names = PAIR_TOKEN_COLUMNS if self.has_pairs else TOKEN_COLUMNS
        return StepResult(rejects=rejects, tokens=dict(zip(names, columns, strict=True)))


def _dialogue_columns(
    batch: Batch, wanted: frozenset[str]
) -> tuple[pa.Table, dict[str, pa.DataType]]:
    """The columns that make up the dialogues, and their types. A document's is called `text`."""
    own_names = {name: name for name in batch.rows.column_names if name in {*wanted, "tools"}}
    if batch.plan.content:
        own_names["text"] = batch.plan.content
    rows = batch.rows.select(list(own_names.values())).rename_columns(list(own_names))
    types = {name: batch.schema.columns[own] for name, own in own_names.items()}
    # A slice would be pickled with all of its part.
    return rows.take(np.arange(len(rows))) if own_names else batch.rows.select([]), types
