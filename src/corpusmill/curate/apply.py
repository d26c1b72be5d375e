"""Apply steps to a part's rows, in order."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices, Mask, as_array, concat_promoted
from corpusmill.core.schema.infer import Schema
from corpusmill.core.schema.sparse import rows_at_once
from corpusmill.curate.step import Batch, Measure, Step, StepError

BATCH_BYTES = 4 << 20
"""Some filters hold several numbers for each word, so steps are given little at a time."""

_Changes = list[tuple[Indices, pa.Array]]
"""New values of one column, a batch at a time, with their rows."""


class Dropped(NamedTuple):
    """Rows that were dropped for one reason."""

    reason: str
    rows: Indices
    matches: pa.Table | None = None
    measure: Measure | None = None


class Applied(NamedTuple):
    """A part after its steps."""

    rows: pa.Table
    """All of them. A dropped row is as it was when that happened."""
    is_kept: Mask
    dropped: list[Dropped]
    edits: Counter[str]
    rejects: dict[int, str]
    tokens: pa.Table | None
    """For all rows, with nulls for those that are not kept."""
    schema: Schema
    """With the types that added columns have turned out to have."""
    measures: dict[str, list[Measure]]


def apply_steps(
    steps: Sequence[Step],
    part: Batch,
    protected: Mask | None = None,
    *,
    keeps_measures: bool = False,
) -> Applied:
    """Run each step on the rows that the steps before it have kept.

    `protected` rows are edited like any other, but never dropped.
    """
    is_kept = np.ones(len(part.rows), np.bool_)
    may_drop = is_kept.copy() if protected is None else ~protected
    dropped = []
    edits: Counter[str] = Counter()
    rejects = {}
    tokens = None
    measures = defaultdict(list)
    for step in steps:
        changes: dict[str, _Changes] = defaultdict(list)
        token_changes: dict[str, _Changes] = defaultdict(list)
        for rows, batch in _batches(part, is_kept):
            result = step.apply(batch)
            for reason, mask in result.drop.items():
                goes = mask & is_kept[rows] & may_drop[rows]
                if goes.any():
                    is_kept[rows[goes]] = False
                    matches = result.matches and result.matches.filter(goes)
                    measure = result.measures.get(reason)
                    measure = measure and measure._replace(values=measure.values[goes])
                    dropped.append(Dropped(reason, rows[goes], matches, measure))
            for reason, measure in result.measures.items() if keeps_measures else ():
                measures[reason].append(measure)
            for index, reason in result.rejects.items():
                if may_drop[row := int(rows[index])]:
                    is_kept[row] = False
                    rejects[row] = reason
            _note_changes(changes, result.columns, rows, is_kept[rows])
            _note_changes(token_changes, result.tokens, rows, is_kept[rows])
            edits.update(result.counts)
        for name, values in changes.items():
            part = replace(part, rows=_with_values(part.rows, name, values))
            if name in step.adds:
                columns = part.schema.columns | {name: part.rows[name].type}
                part = replace(part, schema=Schema(columns, part.schema.lenient))
        for name, values in token_changes.items():
            tokens = _with_values(tokens or part.rows.select([]), name, values)
    part.scores.save()
    return Applied(part.rows, is_kept, dropped, +edits, rejects, tokens, part.schema, measures)


def select_rows(batch: Batch, start: int, mask: Mask) -> Batch:
    """The rows of a batch, from `start` on, that a mask marks."""
    rows = batch.rows.slice(start, len(mask))
    indices = start + np.flatnonzero(mask)
    return replace(
        batch,
        rows=rows if mask.all() else rows.filter(mask),
        splits=batch.splits[indices],
        files=batch.files and batch.files.take(indices),
    )


def _batches(part: Batch, is_kept: Mask) -> Iterator[tuple[Indices, Batch]]:
    by_bytes = part.rows.nbytes // BATCH_BYTES
    by_cells = len(part.rows) // rows_at_once(part.schema.columns)
    cuts = np.linspace(0, len(part.rows), max(by_bytes, by_cells) + 2).astype(int).tolist()
    for start, stop in pairwise(cuts):
        mask = is_kept[start:stop]
        if mask.any():
            yield start + np.flatnonzero(mask), select_rows(part, start, mask)


def _note_changes(
    changes: Mapping[str, _Changes], columns: Mapping[str, pa.Array], rows: Indices, stays: Mask
) -> None:
    for name, column in columns.items():
        values = as_array(column) if isinstance(column, pa.ChunkedArray) else column
        changes[name].append((rows[stays], values if stays.all() else values.filter(stays)))


def _with_values(table: pa.Table, name: str, changes: _Changes) -> pa.Table:
    """A table with new values in some rows of a column. A new column has nulls in the others."""
    rows = np.concatenate([some for some, _ in changes])
    try:
        column = concat_promoted([values for _, values in changes])
    except pa.ArrowTypeError as error:
        raise StepError(f"`{name}` got values of different types: {error}.") from error
    is_new = name not in table.column_names
    if len(rows) < len(table):
        keeps_old = not is_new and table[name].type == column.type
        old = as_array(table[name]) if keeps_old else pa.nulls(len(table), column.type)
        positions = np.arange(len(table))
        positions[rows] = len(table) + np.arange(len(rows))
        column = pa.concat_arrays([old, column]).take(positions)
    if is_new:
        return table.append_column(name, column)
    return table.set_column(table.column_names.index(name), name, column)
