"""The columns `input_ids` and, for dialogues, `loss_mask`."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa

from corpusmill.core.chat import CHAT_COLUMNS, is_answer, is_chat, turns_of
from corpusmill.core.schema.text import column_named
from corpusmill.core.schema.types import STRING
from corpusmill.errors import DataError, UsageError
from corpusmill.manifest import TOKEN_COLUMNS, TokensEntry
from corpusmill.write.tokens.frames import Frames
from corpusmill.write.tokens.tokenizer import Ids, Tokenizer

BYTES_AT_ONCE = 4 << 20


class TokenColumns:
    """A tokenizer, applied to a corpus's columns."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        columns: Mapping[str, pa.DataType],
        contents: Mapping[str, str | None],
    ) -> None:
        """`contents` has the column that holds each source's text, if one does."""
        self.tokenizer = tokenizer
        self.masked = not tokenizer.column and is_chat(columns)
        usual = column_named("text", columns) or next(filter(None, contents.values()), "text")
        self._columns = {name: tokenizer.column or own or usual for name, own in contents.items()}
        column = tokenizer.column or usual
        self._frames = Frames(tokenizer)
        if taken := [name for name in TOKEN_COLUMNS if name in columns]:
            raise UsageError(
                f"[tokenize] makes `{taken[0]}`, which the data has. Drop it with `columns`."
            )
        if not self.masked and columns.get(column) != STRING:
            raise UsageError(
                f"[tokenize] finds no dialogues and no string column `{column}` among: "
                f'{", ".join(columns)}. Name one, as in column = "article".'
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
            chat_template=own.template if self.masked else None,
        )

    def key(self, source: str) -> str:
        """The column that a source's documents are tokenized from."""
        return self._columns[source]

    def add_to(self, rows: pa.Table, source: str) -> pa.Table:
        """Append the token columns to a source's rows, which must have `_file` and `_line`."""
        view = rows
        if (column := self._columns[source]) != "text" and column in rows.column_names:
            others = [name for name in rows.column_names if name != "text"]
            view = rows.select(others).append_column("text", rows[column])
        count = rows.nbytes // BYTES_AT_ONCE + 1
        cuts = sorted({len(rows) * n // count for n in range(count + 1)})
        make = self._dialogues if self.masked else self._documents
        made = [make(view.slice(start, stop - start)) for start, stop in pairwise(cuts)]
        for name, chunks in zip(TOKEN_COLUMNS, zip(*made, strict=True), strict=False):
            field = _never_null(name, chunks[0].type)
            rows = rows.append_column(field, pa.chunked_array(c.cast(field.type) for c in chunks))
        return rows

    def _documents(self, rows: pa.Table) -> list[pa.Array]:
        ids = self.tokenizer.encode([text or "" for text in rows["text"].to_pylist()])
        return [pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, ids)]), _joined(ids))]

    def _dialogues(self, rows: pa.Table) -> list[pa.Array]:
        dialogues = list(self._turns(rows))
        texts = iter(self.tokenizer.encode([text for turns in dialogues for _, text in turns]))
        pieces = []
        in_loss = []
        ends = [0]
        for turns in dialogues:
            frame = self._frames[tuple(role for role, _ in turns)]
            pieces.append(frame.opening)
            in_loss.append(False)
            for (role, _), closing in zip(turns, frame.closings, strict=True):
                pieces += next(texts), *closing
                in_loss += is_answer(role), True, False
            ends.append(len(pieces))
        sizes = np.fromiter(map(len, pieces), np.int64)
        offsets = np.append(0, np.cumsum(sizes))[ends]
        columns = _joined(pieces), np.repeat(in_loss, sizes)
        return [pa.LargeListArray.from_arrays(offsets, values) for values in columns]

    def _turns(self, rows: pa.Table) -> Iterator[list[tuple[str, str]]]:
        names = [name for name in rows.column_names if name in CHAT_COLUMNS or name == "text"]
        for index, row in enumerate(rows.select(names).to_pylist()):
            try:
                turns = turns_of(row)
                self._frames[tuple(role for role, _ in turns)]
            except ValueError as error:
                raise DataError(
                    f"{rows['_file'][index].as_py()}:{rows['_line'][index].as_py()} cannot be "
                    f"tokenized. {error} With `convert` set, rows of no known shape are rejects."
                ) from error
            yield turns


def _never_null(name: str, kind: pa.DataType) -> pa.Field:
    """So Parquet need not record for each token that it is there."""
    return pa.field(name, pa.large_list(kind.value_field.with_nullable(False)), nullable=False)


def _joined(pieces: list[Ids]) -> Ids:
    return np.concatenate(pieces, dtype=np.int32, casting="unsafe")
