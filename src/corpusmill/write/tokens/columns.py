"""The token columns of a corpus: which it has, and how documents get theirs."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from corpusmill.core.chat import is_chat
from corpusmill.core.preference import holds_pairs
from corpusmill.core.schema.infer import Schema
from corpusmill.core.schema.text import column_named
from corpusmill.core.schema.types import STRING
from corpusmill.errors import UsageError
from corpusmill.manifest import TokensEntry
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.write.tokens.tokenizer import Tokenizer

BYTES_AT_ONCE = 4 << 20


class TokenColumns:
    """A tokenizer, applied to a corpus's columns."""

    def __init__(self, tokenizer: Tokenizer, schema: Schema, corpus: CorpusSchema) -> None:
        """`schema` has the published columns, which steps may have added to those of `corpus`."""
        self.tokenizer = tokenizer
        columns = schema.columns
        contents = {source: plan.content for source, plan in corpus.plans.items()}
        usual = column_named("text", columns) or next(filter(None, contents.values()), "text")
        self._columns = {name: tokenizer.column or own or usual for name, own in contents.items()}
        self.has_pairs = not tokenizer.column and holds_pairs(schema.type_names())
        self.masked = self.has_pairs or (not tokenizer.column and is_chat(columns))
        self.dialogue_sources = [
            source
            for source, own in corpus.source_columns.items()
            if self.masked and (self.has_pairs or is_chat(own) or not contents[source])
        ]
        """The sources whose rows get their tokens in curation."""
        self.names = self.describe().columns

    def check(self, schema: Schema) -> None:
        """Raise UsageError if the corpus has nothing to tokenize, or has token columns already."""
        if taken := [name for name in self.names if name in schema.columns]:
            raise UsageError(
                f"[tokenize] makes `{taken[0]}`, which the data has. Drop it with `columns`."
            )
        for column in () if self.masked else self._columns.values():
            if schema.columns.get(column) != STRING:
                raise UsageError(
                    f"[tokenize] finds no dialogues and no string column `{column}` among: "
                    f'{", ".join(schema.columns)}. Name one, as in column = "article".'
                )

    def describe(self) -> TokensEntry:
        """The manifest's entry for the tokenizer."""
        own = self.tokenizer
        return TokensEntry(
            path=f"data/{own.sha256}.json",
            bytes=len(own.data),
            sha256=own.sha256,
            vocab_size=own.vocab_size,
            eos=own.eos,
            masked=self.masked,
            pairs=self.has_pairs,
            chat_template=own.templates.get("default") if self.masked else None,
            tool_template=own.templates.get("tool_use") if self.masked else None,
            special_tokens=own.names,
            adds_bos=bool(own.bos),
        )

    def key(self, source: str) -> list[object]:
        """All that a source's tokens depend on, beside its rows."""
        return [self.tokenizer.identity(), self._columns[source], self.names]

    def add_to(self, rows: pa.Table, source: str, made: pa.Table | None) -> pa.Table:
        """Append the token columns to a source's rows: those `made` in curation, or new ones."""
        if made is None:
            texts = rows[self._columns[source]]
            count = texts.nbytes // BYTES_AT_ONCE + 1
            cuts = sorted({len(rows) * n // count for n in range(count + 1)})
            made = pa.concat_tables(self._documents(texts[a:b]) for a, b in pairwise(cuts))
        for name in self.names:
            field = _never_null(name, made[name].type)
            rows = rows.append_column(field, made[name].cast(field.type))
        return rows

    def _documents(self, texts: pa.ChunkedArray) -> pa.Table:
        ids, offsets = self.tokenizer.encode([text or "" for text in texts.to_pylist()])
        columns = [ids]
        if self.masked:  # beside dialogues, every row holds its own end token
            ids = np.insert(ids, offsets[1:], self.tokenizer.eos)
            offsets = offsets + np.arange(len(offsets))
            columns = [ids, np.ones(len(ids), np.bool_)]
        return pa.table([pa.LargeListArray.from_arrays(offsets, c) for c in columns], self.names)


def _never_null(name: str, kind: pa.DataType) -> pa.Field:
    """So Parquet need not record for each token that it is there."""
    return pa.field(name, pa.large_list(kind.value_field.with_nullable(False)), nullable=False)
