"""Parse one part, and set its bad rows aside."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Indices, as_array, valid_mask
from corpusmill.core.schema.assemble import assemble_table
from corpusmill.core.schema.column import Column
from corpusmill.core.schema.conform import RowErrors, conform_table, show_value
from corpusmill.core.schema.infer import MAX_FIELDS, Schema, by_path, infer_schema, opaque_paths
from corpusmill.core.schema.sparse import check_cells, empty_cells, in_use
from corpusmill.core.schema.stats import SchemaStats
from corpusmill.core.schema.types import JSON, STRING
from corpusmill.dedup.layouts import is_text_name
from corpusmill.dedup.plan import DedupPlan, make_plan
from corpusmill.errors import DataError
from corpusmill.ingest.formats.base import Parsed
from corpusmill.ingest.parts import Part
from corpusmill.validate.carve import carve
from corpusmill.validate.reshape import as_in_files, reshape
from corpusmill.validate.settings import ValidationRules
from corpusmill.work.removals import RemovedBy, removal_table
from corpusmill.work.scratch import Scratch


@dataclass(frozen=True)
class ResolvedSchema:
    """The columns' types and how rows are compared: a part's own guess, or the corpus's."""

    schema: Schema
    plan: DedupPlan

    def key(self) -> list[object]:
        """What identifies it in a cache key."""
        plan = replace(self.plan, note=None)
        return [self.schema.type_names(), sorted(self.schema.lenient), plan]


class ValidRows(NamedTuple):
    """All the rows of a part. `work.products` has the tables' columns."""

    positions: pa.Table
    rejects: pa.Table
    removals: pa.Table
    rows: pa.Table


class Findings(NamedTuple):
    """What a part shows of the corpus's schema."""

    stats: SchemaStats
    schema_used: ResolvedSchema
    may_have_reformatted_numbers: bool
    """Whether a number may have become text in a spelling other than its own."""
    one_row_per_file: bool
    filled_columns: frozenset[str]
    """The columns in which some valid row has a value."""
    column_names: frozenset[str]
    """The names that its columns had, before and after they were renamed and picked."""


def parse_part(
    part: Part, rules: ValidationRules, given: ResolvedSchema | None, scratch: Scratch
) -> tuple[ValidRows, Findings, Indices]:
    """Parse and check a part's rows. Also returns the number of lines in each piece.

    With no schema `given`, the part goes by what its own rows suggest.
    """
    known_types = by_path(given.schema.columns) if given else rules.declared
    source = rules.sources[part.source]
    pieces = part.pieces(scratch)
    parsed = pieces[0].format.read(pieces, as_in_files(known_types, source), source.page_extractor)
    column_names = reshape(parsed, source, rules.named)
    stats = _take_census(parsed, rules, part)

    guess, _ = infer_schema(stats, known_types)
    needed = rules.needed(part.source, given.plan if given else None)
    lenient = (given.schema if given else guess).lenient
    schema = Schema(in_use(guess.columns, stats, needed), lenient)
    if not given and (len(pieces) > 1 or pieces[0].format.recut):
        row_count = len(parsed.python_rows) + sum(len(offsets) for offsets, _ in parsed.tables)
        check_cells(empty_cells(stats, row_count))
    offsets, table = _conform(parsed, schema)
    offsets, table = _reject(
        _check_values(table, rules.checks(part.source)), offsets, table, parsed
    )

    filled = frozenset(name for name in table.column_names if table[name].null_count < len(table))
    columns = columns_in_use(schema, stats, filled, rules)
    used = given or ResolvedSchema(
        Schema(columns, lenient),
        make_plan(
            rules.dedup,
            own_columns(columns, stats, filled),
            rules.constants,
            ignored=rules.uncompared(part.source),
        ),
    )
    plan = used.plan
    if plan.content and plan.documents and is_text_name(plan.content):
        offsets, table = _reject(_missing(table, plan.content), offsets, table, parsed)

    named_splits = _splits(offsets, part, parsed)
    splits = carve(named_splits, table, rules.carve, plan) if rules.carve else named_splits
    positions = pa.table({"offset": offsets, "split": splits, "carved": splits != named_splits})
    may_have_reformatted_numbers = not given and any(
        kind in (STRING, JSON) and path not in known_types and "float64" in stats[path].kinds
        for path, kind in by_path(columns).items()
    )
    valid = ValidRows(positions, _rejects(parsed, part), _removals(parsed, part), table)
    findings = Findings(
        stats, used, may_have_reformatted_numbers, parsed.by_file, filled, column_names
    )
    return valid, findings, parsed.lines


def piece_indices(offsets: Indices, lines: Indices) -> Indices:
    """The piece in which each row lies, given the number of lines in each piece."""
    return np.searchsorted(np.cumsum(lines) - lines, offsets, side="right") - 1


def _splits(offsets: Indices, part: Part, parsed: Parsed) -> NDArray[np.uint8]:
    of_pieces = np.array([piece_info.split for piece_info in part.piece_infos], np.uint8)
    return of_pieces[piece_indices(offsets, parsed.lines)]


def _rejects(parsed: Parsed, part: Part) -> pa.Table:
    offsets = np.array(sorted(parsed.rejects), np.int64)
    reasons = pa.array(map(parsed.rejects.get, offsets.tolist()), STRING)
    raws = pa.array(map(parsed.raw, offsets.tolist()), pa.large_binary())
    splits = _splits(offsets, part, parsed)
    return pa.table({"offset": offsets, "split": splits, "reason": reasons, "raw": raws})


def _removals(parsed: Parsed, part: Part) -> pa.Table:
    offsets = np.fromiter(parsed.filtered, np.int64)
    reasons = pa.array(parsed.filtered.values(), STRING)
    return removal_table(RemovedBy.CURATION, offsets, _splits(offsets, part, parsed), reasons)


def columns_in_use(
    schema: Schema, stats: SchemaStats, filled: Collection[str], rules: ValidationRules
) -> dict[str, pa.DataType]:
    """The schema's columns, without those that only rejected rows have values in."""
    return {
        name: kind
        for name, kind in schema.columns.items()
        if name in filled or name in rules.columns or not stats.count((name,))
    }


def own_columns(
    columns: Mapping[str, pa.DataType], stats: SchemaStats, filled: Collection[str]
) -> dict[str, pa.DataType]:
    """The columns that some rows have values in, and their `text` even if it is always null."""
    return {
        name: kind
        for name, kind in columns.items()
        if name in filled or (name.lower() == "text" and (name,) in stats)
    }


def _take_census(parsed: Parsed, rules: ValidationRules, part: Part) -> SchemaStats:
    stats, opaque = SchemaStats(), opaque_paths(rules.declared)
    for offsets, table in parsed.tables:
        stats.add_table(table, offsets)
    for offset, row in parsed.python_rows.items():
        stats.add_row(row, offset, opaque)
        if len(stats) > MAX_FIELDS:
            break
    check_width(stats, part.piece_infos[0].file)
    for check in rules.field_checks.get(part.source, ()):
        check(stats.keys(), part.piece_infos[0].file)
    return stats


def check_width(stats: SchemaStats, file: str) -> None:
    """Refuse rows with more than MAX_FIELDS different fields."""
    if len(stats) <= MAX_FIELDS:
        return
    columns = [path[0] for path in stats]
    widest = max(dict.fromkeys(columns), key=columns.count)
    advice = (
        f'To keep `{widest}` as JSON text, put {widest} = "json" under [schema].'
        if columns.count(widest) > MAX_FIELDS // 2
        else "Pick the ones you need with `columns`."
    )
    raise DataError(f"{file}: the rows have over {MAX_FIELDS:,} different fields. {advice}")


def _conform(parsed: Parsed, schema: Schema) -> tuple[Indices, pa.Table]:
    """All valid rows as one table, in order."""
    groups = [(offsets, *conform_table(table, schema)) for offsets, table in parsed.tables]
    if parsed.python_rows or not groups:
        offsets = np.fromiter(parsed.python_rows, np.int64)
        groups.append((offsets, *assemble_table(list(parsed.python_rows.values()), schema)))
    good = [_reject(errors, offsets, table, parsed) for offsets, table, errors in groups]
    offsets = np.concatenate([some for some, _ in good])
    table = pa.concat_tables(rows for _, rows in good)
    if (np.diff(offsets) < 0).any():
        order = np.argsort(offsets, kind="stable")
        return offsets[order], table.take(order)
    return offsets, table.combine_chunks()


def _reject(
    errors: RowErrors, offsets: Indices, table: pa.Table, parsed: Parsed
) -> tuple[Indices, pa.Table]:
    """Add the faulty rows to the rejects, and return the others."""
    if not errors:
        return offsets, table
    parsed.rejects |= {int(offsets[row]): reason for row, reason in errors.items()}
    good = np.ones(len(offsets), np.bool_)
    good[list(errors)] = False
    return offsets[good], table.filter(good)


def _missing(table: pa.Table, name: str) -> RowErrors:
    rows = np.flatnonzero(~valid_mask(as_array(table[name])))
    return dict.fromkeys(rows.tolist(), f"`{name}` is missing or null.")


def _check_values(table: pa.Table, columns: dict[str, Column]) -> RowErrors:
    errors: RowErrors = {}
    for name, column in columns.items():
        if column.required:
            errors = _missing(table, name) | errors
        if (allowed := column.allowed()) is not None:
            cells = as_array(table[name])
            options = ", ".join(map(show_value, column.values or []))
            strays = valid_mask(cells) & ~pc.is_in(cells, allowed).to_numpy(False)
            for row in np.flatnonzero(strays).tolist():
                value = show_value(cells[row].as_py())
                errors.setdefault(row, f"`{name}` is {value}, which is not one of {options}.")
    return errors
