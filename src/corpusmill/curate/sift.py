"""Apply a recipe's filters to a part's rows, in order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, Mask, as_array
from corpusmill.core.schema.choose import Schema
from corpusmill.core.schema.conform import conform_table
from corpusmill.core.schema.sparse import rows_at_once
from corpusmill.core.schema.text import column_named
from corpusmill.curate.filters.base import Filter, StepError
from corpusmill.curate.filters.identify import are_in

BATCH_BYTES = 4 << 20
"""The rules hold several numbers for each word, so they are given little at a time."""


@dataclass
class Sifted:
    """Rows that are dropped stay in the table, as they were when that happened."""

    table: pa.Table
    spared: Mask
    """Rows that nothing may drop."""
    reasons: dict[str, list[Indices]] = field(default_factory=dict)
    edits: Counter[str] = field(default_factory=Counter)
    unmasked: dict[str, pa.Array] = field(default_factory=dict)
    """Columns as they were before masking."""

    def __post_init__(self) -> None:
        self.stays = np.ones(len(self.table), np.bool_)

    def drop(self, rows: Indices, reason: str) -> None:
        if len(rows := rows[self.stays[rows] & ~self.spared[rows]]):
            self.stays[rows] = False
            self.reasons.setdefault(reason, []).append(rows)

    def drop_spared(self, reason: str) -> None:
        """Drop the rows that have been spared so far."""
        rows = np.flatnonzero(self.spared)
        self.spared[:] = False
        self.drop(rows, reason)

    def replace(self, column: str, values: pa.Array) -> None:
        self.table = self.table.set_column(self.table.column_names.index(column), column, values)


def sift(sifted: Sifted, filters: Sequence[Filter], schema: Schema) -> None:
    """Raises UnfitError for a filter that cannot work on these columns."""
    for each in filters:
        try:
            _apply(sifted, each, schema)
        except StepError as error:
            raise StepError(f"The filter `{each.label}` failed: {error}.") from error


def _apply(sifted: Sifted, rule: Filter, schema: Schema) -> None:
    edited, texts = np.zeros(len(sifted.table), np.bool_), []
    for rows, batch in _batches(sifted, rows_at_once(schema.columns)):
        if rule.languages:
            meant = are_in(rule.words(batch), rule.languages, guess=True)
            rows, batch = rows[meant], batch.filter(meant)
        if not len(rows):
            continue
        judgement = rule.judge(conform_table(batch, schema)[0] if rule.reads_any_column else batch)
        for name, dropped in judgement.dropped.items():
            sifted.drop(rows[dropped], f"{rule.label}: {name}" if name else rule.label)
        if judgement.texts is not None:
            changed = pc.not_equal(judgement.texts, rule.texts(batch)).to_numpy(False)
            edited[rows] = changed = changed & sifted.stays[rows]
            texts.append(judgement.texts.filter(changed))
    if edited.any():
        column = column_named(rule.column, sifted.table.column_names) or ""
        old = as_array(sifted.table[column])
        sifted.replace(column, pc.replace_with_mask(old, edited, pa.concat_arrays(texts)))
        sifted.edits[f"{rule.label}: rows edited"] += int(edited.sum())


def _batches(sifted: Sifted, most_rows: int) -> Iterator[tuple[Indices, pa.Table]]:
    table = sifted.table
    count = max(table.nbytes // BATCH_BYTES, len(table) // most_rows) + 1
    cuts = np.linspace(0, len(table), count + 1).astype(int).tolist()
    for start, stop in pairwise(cuts):
        stays, batch = sifted.stays[start:stop], table.slice(start, stop - start)
        if stays.any():
            yield start + np.flatnonzero(stays), batch if stays.all() else batch.filter(stays)
