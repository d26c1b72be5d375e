"""Parse many JSON rows at Arrow's speed, whatever a few of them hold.

Arrow is always given a schema, guessed from a sample, so it never turns text into a date or rounds
an integer. It refuses a whole block for one row that differs. A typed msgspec decoder then picks
out those rows, and they get a schema of their own. What is left in the end is parsed row by row.
"""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from corpusmill.core.arrays import FieldPath, Indices, Mask, bytes_and_offsets, walk_fields
from corpusmill.core.schema.infer import (
    EXACT_IN_FLOAT,
    MAX_FIELDS,
    Declared,
    infer_schema,
    opaque_paths,
    pads_to,
)
from corpusmill.core.schema.isolate import isolate
from corpusmill.core.schema.sparse import check_cells, empty_cells
from corpusmill.core.schema.stats import SchemaStats
from corpusmill.core.schema.types import JSON, STRING, stored
from corpusmill.ingest.formats.base import Parsed
from corpusmill.ingest.formats.json_row import parse_row

SAMPLES = (16, 64, 256, 1024)
"""The rows sampled for each guess in turn."""

FEW_ROWS = 32
"""This many rows cost as much one by one as a call to Arrow does."""

LONGEST_ROW = 1_000_000
"""Arrow's parser takes no longer row, whatever its block size."""

_CHECKS_UTF8 = int(pa.__version__.partition(".")[0]) >= 27
"""PaddleFormers holds NumPy, and so Arrow, back to releases whose parser does not."""

_SCALARS = {
    STRING: str,
    pa.int64(): Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)],
    pa.uint64(): Annotated[int, msgspec.Meta(ge=0)],
    pa.float64(): float,
    pa.bool_(): bool,
    pa.null(): None,
}


def parse_rows(texts: pa.Array, framed: Mask, known: Declared, parsed: Parsed) -> None:
    """Add to `parsed` the rows in `texts`, where `framed` marks those from `{` to `}`."""
    left = np.ones(len(texts), np.bool_)
    framed = framed & (np.diff(bytes_and_offsets(texts)[1]) < LONGEST_ROW)
    schema = pa.schema([])
    for size in SAMPLES:
        pending = np.flatnonzero(left & framed)
        if len(pending) <= (0 if size == SAMPLES[0] else FEW_ROWS):
            break
        rows = texts if len(pending) == len(texts) else texts.take(pending)
        schema = _guess_schema(rows, size, known, schema)
        if not schema.names:
            break
        for indices, table in _read_fitting(rows, schema):
            sure = ~_needs_row_parser(table)
            left[pending[indices][sure]] = False
            parsed.add(pending[indices], table, sure)
    for offset in np.flatnonzero(left).tolist():
        try:
            if row := parse_row(parsed.raw(offset)):
                parsed.python_rows[offset] = row
        except ValueError as error:
            parsed.rejects[offset] = str(error)


def _guess_schema(rows: pa.Array, size: int, known: Declared, before: pa.Schema) -> pa.Schema:
    stats = SchemaStats()
    opaque = opaque_paths(known)
    for index in np.unique(np.linspace(0, len(rows) - 1, size).astype(int)).tolist():
        with suppress(ValueError):
            row = parse_row(rows[index].as_py()) or {}
            stats.add_row(row, index, opaque)
    if len(stats) > MAX_FIELDS:
        return pa.schema([])
    if len(rows) > size:
        check_cells(empty_cells(stats, size) * len(rows) / size)
    # Where text is wanted, a row that Arrow would respell has to fail the guess.
    fixed: dict[FieldPath, pa.DataType] = {
        path: STRING
        for path in opaque & stats.keys()
        if known[path] in (STRING, JSON) and "float64" in stats[path].kinds
    }
    guess = infer_schema(stats, fixed, empty=pa.struct([]))[0].arrow()
    # A sample may show a list only empty, where the declared type already says what it holds.
    for index, field in enumerate(guess):
        full = known.get((field.name,))
        if full is not None and full.num_fields and _is_plain(full) and pads_to(field.type, full):
            guess = guess.set(index, field.with_type(full))
    with suppress(pa.ArrowException):
        return pa.unify_schemas([guess, before], promote_options="permissive")
    return guess


def _is_plain(kind: pa.DataType) -> bool:
    """Whether JSON spells its values as they are."""
    if pa.types.is_struct(kind) or pa.types.is_large_list(kind):
        return all(_is_plain(kind.field(index).type) for index in range(kind.num_fields))
    return kind in (STRING, pa.int64(), pa.bool_())


def _read_fitting(rows: pa.Array, schema: pa.Schema) -> list[tuple[Indices, pa.Table]]:
    """The rows that fit a schema, and which they are."""
    with suppress(ValueError):
        return [(np.arange(len(rows)), _read(rows, schema))]
    fitting = np.flatnonzero(_may_fit(rows, schema))
    rows = rows.take(fitting)
    reads = isolate(lambda low, high: _read(rows[low:high], schema), 0, len(rows), least=FEW_ROWS)
    return [(fitting[low:high], table) for low, high, table in reads if table is not None]


def _read(rows: pa.Array, schema: pa.Schema) -> pa.Table:
    data, offsets = bytes_and_offsets(rows)
    block = pa.py_buffer(data[offsets[0] : offsets[-1]])
    table = pyarrow.json.read_json(
        pa.BufferReader(block),
        pyarrow.json.ReadOptions(use_threads=False, block_size=block.size + 1),
        pyarrow.json.ParseOptions(
            explicit_schema=pa.schema([(field.name, _small_lists(field.type)) for field in schema]),
            unexpected_field_behavior="error",
        ),
    )
    if len(table) != len(rows):
        raise ValueError("two objects on one line")
    if not _CHECKS_UTF8:
        table.validate(full=True)
    return table.cast(schema)


def _small_lists(kind: pa.DataType) -> pa.DataType:
    """Arrow's JSON reader has no 64-bit lists. A part is far too small to overflow the others."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _small_lists(field.type)) for field in kind])
    return pa.list_(_small_lists(kind.value_type)) if pa.types.is_large_list(kind) else kind


def _may_fit(rows: pa.Array, schema: pa.Schema) -> Mask:
    """Which rows may fit. Arrow still has the last word."""
    fits = np.ones(len(rows), np.bool_)
    try:
        decode = msgspec.json.Decoder(_python_type(pa.struct(schema))).decode_lines
    except ValueError:  # msgspec takes no key that needs an escape
        return fits
    data, offsets = bytes_and_offsets(rows)
    view = data.data
    bounds = offsets.tolist()

    def attempt(low: int, high: int) -> bool:
        try:
            return bool(decode(view[bounds[low] : bounds[high]]))
        except (msgspec.MsgspecError, RecursionError) as error:
            raise ValueError from error

    for start in range(0, len(rows), 64):
        for index, _, passed in isolate(attempt, start, min(start + 64, len(rows))):
            fits[index] = bool(passed)
    return fits


def _python_type(kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        names = {f"f{index}": name for index, name in enumerate(kind.names)}
        fields = [(ours, _nullable(kind.field(name).type), None) for ours, name in names.items()]
        return msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    if pa.types.is_large_list(kind):
        return list.__class_getitem__(_nullable(kind.value_type))
    return _SCALARS[stored(kind)]


def _nullable(kind: pa.DataType) -> Any:
    return None if kind == pa.null() else _python_type(kind) | None


def _needs_row_parser(table: pa.Table) -> Mask:
    """Rows that need a second look: empty ones, and those where an integer may be rounded."""
    doubtful = np.ones(len(table), np.bool_)
    for column in table.columns:
        doubtful &= column.is_null().to_numpy()
    for _, _, array, row_of in walk_fields(table):
        if array.type == pa.float64():
            large = pc.greater_equal(pc.abs(array), float(EXACT_IN_FLOAT))
            doubtful[row_of(pc.indices_nonzero(large).to_numpy().astype(np.int64))] = True
    return doubtful
