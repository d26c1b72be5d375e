"""Parse one part, and set its bad rows aside."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Indices, as_array, valid_mask
from corpusmill.core.schema.assemble import assemble_table
from corpusmill.core.schema.census import Census
from corpusmill.core.schema.choose import MAX_FIELDS, Schema, by_path, choose, opaque_paths
from corpusmill.core.schema.column import Column
from corpusmill.core.schema.conform import Faults, conform_table, shown
from corpusmill.core.schema.sparse import check_cells, empty_cells, in_use
from corpusmill.core.schema.types import JSON, STRING
from corpusmill.dedup.layouts import is_text_name
from corpusmill.dedup.plan import DedupPlan, make_plan
from corpusmill.errors import DataError
from corpusmill.ingest.formats.base import Parsed
from corpusmill.ingest.parts import Part
from corpusmill.validate.carve import carve
from corpusmill.validate.reshape import as_in_files, reshape
from corpusmill.validate.settings import ValidationRules
from corpusmill.work.part_store import Work


@dataclass(frozen=True)
class ResolvedSchema:
    """The schema and the compared columns: a part's own at first, then the settled ones."""

    schema: Schema
    plan: DedupPlan


@dataclass(frozen=True)
class Good:
    """A part's good rows. Its rejects are in `parsed`."""

    parsed: Parsed
    at: Indices
    table: pa.Table
    splits: NDArray[np.uint8]
    census: Census
    used: ResolvedSchema
    respelt: bool
    """Whether a number may have become text in a spelling other than its own."""
    filled: frozenset[str]
    seen: frozenset[str]
    all_columns: Schema
    """As they are stored, with those that this part lacks and `table` leaves out."""
    carved: NDArray[np.bool_]


def good_rows(
    part: Part, rules: ValidationRules, work: Work, agreed: ResolvedSchema | None
) -> Good:
    """With nothing `agreed` yet, the part goes by what its own rows suggest."""
    known = by_path(agreed.schema.columns) if agreed else rules.declared
    source, pieces = rules.sources[part.source], part.pieces(work)
    parsed = pieces[0].format.parse(pieces, as_in_files(known, source))
    seen = reshape(parsed, source, rules.named)
    census = _take_census(parsed, rules, part)
    schema = choose(census, known)[0]
    schema = Schema(schema.columns, agreed.schema.lenient if agreed else schema.lenient)
    needed = rules.needed(part.source, agreed.plan if agreed else None)
    all_columns = schema.once_stored()
    schema = Schema(in_use(schema.columns, census, needed), schema.lenient)
    if not agreed and (len(pieces) > 1 or pieces[0].format.recut):
        check_cells(
            empty_cells(census, len(parsed.loose) + sum(len(at) for at, _ in parsed.tables))
        )
    at, table = _conform(parsed, schema)
    at, table = _without(_check_values(table, rules.checks(part.source)), at, table, parsed)

    filled = {name for name in table.column_names if table[name].null_count < len(table)}
    columns = columns_in_use(schema, census, filled, rules)
    plan = (
        agreed.plan
        if agreed
        else make_plan(rules.dedup, own_columns(columns, census, filled), rules.constants)
    )
    if plan.content and plan.documents and is_text_name(plan.content):
        at, table = _without(_missing(table, plan.content), at, table, parsed)

    named_splits = splits_at(at, part, parsed.lines)
    splits = carve(named_splits, table, rules.carve, plan) if rules.carve else named_splits
    used = agreed or ResolvedSchema(Schema(columns, schema.lenient), plan)
    respelt = not agreed and any(
        kind in (STRING, JSON) and path not in known and "float64" in census[path].kinds
        for path, kind in by_path(columns).items()
    )
    return Good(
        parsed,
        at,
        table,
        splits,
        census,
        used,
        respelt,
        frozenset(filled),
        seen,
        all_columns,
        splits != named_splits,
    )


def pieces_at(at: Indices, lines: Indices) -> Indices:
    return np.searchsorted(np.cumsum(lines) - lines, at, side="right") - 1


def splits_at(at: Indices, part: Part, lines: Indices) -> NDArray[np.uint8]:
    return np.array([each.split for each in part.outlines], np.uint8)[pieces_at(at, lines)]


def columns_in_use(
    schema: Schema, census: Census, filled: set[str], rules: ValidationRules
) -> dict[str, pa.DataType]:
    """Without the columns that only rejected rows have values in."""
    return {
        name: kind
        for name, kind in schema.columns.items()
        if name in filled or name in rules.columns or not census.count((name,))
    }


def own_columns(
    columns: Mapping[str, pa.DataType], census: Census, filled: Collection[str]
) -> dict[str, pa.DataType]:
    """The columns that some rows have values in, and their `text` even if it is always null."""
    return {
        name: kind
        for name, kind in columns.items()
        if name in filled or (name.lower() == "text" and (name,) in census)
    }


def _take_census(parsed: Parsed, rules: ValidationRules, part: Part) -> Census:
    census, opaque = Census(), opaque_paths(rules.declared)
    for at, table in parsed.tables:
        census.add_table(table, at)
    for place, row in parsed.loose.items():
        census.add_row(row, place, opaque)
        if len(census) > MAX_FIELDS:
            break
    check_width(census, part.outlines[0].file)
    return census


def check_width(census: Census, place: str) -> None:
    if len(census) <= MAX_FIELDS:
        return
    columns = [path[0] for path in census]
    widest = max(dict.fromkeys(columns), key=columns.count)
    advice = (
        f'To keep `{widest}` as JSON text, put {widest} = "json" under [schema].'
        if columns.count(widest) > MAX_FIELDS // 2
        else "Pick the ones you need with `columns`."
    )
    raise DataError(f"{place}: the rows have over {MAX_FIELDS:,} different fields. {advice}")


def _conform(parsed: Parsed, schema: Schema) -> tuple[Indices, pa.Table]:
    """All good rows as one table, in order."""
    groups = [(at, *conform_table(table, schema)) for at, table in parsed.tables]
    if parsed.loose or not groups:
        at = np.fromiter(parsed.loose, np.int64)
        groups.append((at, *assemble_table(list(parsed.loose.values()), schema)))
    good = [_without(faults, at, table, parsed) for at, table, faults in groups]
    at, table = np.concatenate([at for at, _ in good]), pa.concat_tables(t for _, t in good)
    if (np.diff(at) < 0).any():
        order = np.argsort(at, kind="stable")
        return at[order], table.take(order)
    return at, table.combine_chunks()


def _without(
    faults: Faults, at: Indices, table: pa.Table, parsed: Parsed
) -> tuple[Indices, pa.Table]:
    if not faults:
        return at, table
    parsed.rejects |= {int(at[row]): reason for row, reason in faults.items()}
    good = np.ones(len(at), np.bool_)
    good[list(faults)] = False
    return at[good], table.filter(good)


def _missing(table: pa.Table, name: str) -> Faults:
    rows = np.flatnonzero(~valid_mask(as_array(table[name])))
    return dict.fromkeys(rows.tolist(), f"`{name}` is missing or null.")


def _check_values(table: pa.Table, columns: dict[str, Column]) -> Faults:
    faults: Faults = {}
    for name, column in columns.items():
        if column.required:
            faults = _missing(table, name) | faults
        if (allowed := column.allowed()) is not None:
            cells, options = as_array(table[name]), ", ".join(map(shown, column.values or []))
            strays = valid_mask(cells) & ~pc.is_in(cells, allowed).to_numpy(False)
            for row in np.flatnonzero(strays).tolist():
                value = shown(cells[row].as_py())
                faults.setdefault(row, f"`{name}` is {value}, which is not one of {options}.")
    return faults
