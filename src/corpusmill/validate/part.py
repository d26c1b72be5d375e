"""Validate one part, and fingerprint it while it is in memory."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.dedup.fingerprint import fingerprints
from corpusmill.dedup.plan import Plan, make_plan
from corpusmill.errors import DataError
from corpusmill.formats.base import Parsed
from corpusmill.parts import Part
from corpusmill.schema.assemble import assemble_table
from corpusmill.schema.census import Census, Indices, present, whole
from corpusmill.schema.choose import MAX_FIELDS, Schema, by_path, choose, opaque_paths
from corpusmill.schema.column import Column
from corpusmill.schema.conform import Faults, conform_table, shown
from corpusmill.schema.types import JSON, STRING
from corpusmill.splits import SPLITS
from corpusmill.validate.carve import carve
from corpusmill.validate.reshape import as_in_files, reshape
from corpusmill.validate.settings import Rules
from corpusmill.work import Work


@dataclass(frozen=True)
class Agreement:
    """The schema and the compared columns: of one part at first, then of the whole corpus."""

    schema: Schema
    plan: Plan


@dataclass(frozen=True)
class Checked:
    """What a part turned out to hold. Its rows, fingerprints and rejects are in the work store."""

    part: Part
    key: str
    """Where it is kept: the same for as long as its rows are."""
    given: Agreement | None
    census: Census
    used: Agreement
    respelt: bool
    """Whether a number may have become text in a spelling other than its own."""
    filled: frozenset[str]
    """The columns in which some good row has a value."""
    seen: frozenset[str]
    """The names that its columns had, before and after they were renamed and picked."""
    by_file: bool
    filtered: int
    lines: Indices
    rejected: Indices
    """For each piece."""
    rows: Indices
    """For each piece and split."""


def validate_part(
    part: Part, rules: Rules, work: Work, agreed: Agreement | None, key: str
) -> Checked:
    """With nothing `agreed` yet, the part goes by what its own rows suggest."""
    known = by_path(agreed.schema.columns) if agreed else rules.declared
    source = rules.sources[part.source]
    assert part.pieces, "its inputs are unpacked"
    parsed = part.pieces[0].format.parse(part.pieces, as_in_files(known, source))
    seen = reshape(parsed, source, rules.named)
    census = _take_census(parsed, rules, part)
    schema = choose(census, known)[0]
    schema = Schema(schema.columns, agreed.schema.lenient if agreed else schema.lenient)
    at, table = _conform(parsed, schema)
    at, table = _without(_check_values(table, rules.checks(part.source)), at, table, parsed)

    filled = {name for name in table.column_names if table[name].null_count < len(table)}
    columns = columns_in_use(schema, census, filled, rules)
    plan = agreed.plan if agreed else make_plan(rules.dedup, columns, rules.constants)
    if plan.text and plan.text.lower() == "text":
        at, table = _without(_missing(table, plan.text), at, table, parsed)

    starts = np.cumsum(parsed.lines) - parsed.lines
    pieces = np.searchsorted(starts, at, side="right") - 1
    splits = np.array([piece.split for piece in part.pieces], np.uint8)[pieces]
    if rules.carve:
        carve(splits, table, rules.carve, plan)
    work.put(part.key("rows"), table)
    work.put(part.key("prints"), pa.table({"at": at, "split": splits, **fingerprints(table, plan)}))
    bad = sorted(parsed.rejects)
    rejects = {
        "at": pa.array(bad, pa.int64()),
        "reason": pa.array([parsed.rejects[at] for at in bad], STRING),
        "raw": pa.array(map(parsed.raw, bad), pa.large_binary()),
    }
    work.put(part.key("rejects"), pa.table(rejects))
    left_out = sorted(parsed.filtered)
    reasons = pa.array([parsed.filtered[at] for at in left_out], STRING)
    work.put(
        part.key("filtered"), pa.table({"at": pa.array(left_out, pa.int64()), "reason": reasons})
    )

    rows = np.bincount(pieces * len(SPLITS) + splits, minlength=len(starts) * len(SPLITS))
    return Checked(
        part=part,
        key=key,
        given=agreed,
        census=census,
        used=agreed or Agreement(Schema(columns, schema.lenient), plan),
        respelt=not agreed
        and any(
            kind in (STRING, JSON) and path not in known and "float64" in census[path].kinds
            for path, kind in by_path(columns).items()
        ),
        filled=frozenset(filled),
        seen=seen,
        by_file=parsed.by_file,
        filtered=len(left_out),
        lines=parsed.lines,
        rejected=np.diff(np.searchsorted(bad, np.append(starts, parsed.lines.sum()))),
        rows=rows.reshape(-1, len(SPLITS)),
    )


def parse_again(checked: Checked, rules: Rules, work: Work) -> None:
    """Put the rows of a part that was only recalled into the work store."""
    validate_part(checked.part, rules, work, checked.given, checked.key)


def columns_in_use(
    schema: Schema, census: Census, filled: set[str], rules: Rules
) -> dict[str, pa.DataType]:
    """Without the columns that only rejected rows have values in."""
    return {
        name: kind
        for name, kind in schema.columns.items()
        if name in filled or name in rules.columns or not census.count((name,))
    }


def _take_census(parsed: Parsed, rules: Rules, part: Part) -> Census:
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
    rows = np.flatnonzero(~present(whole(table[name])))
    return dict.fromkeys(rows.tolist(), f"`{name}` is missing or null.")


def _check_values(table: pa.Table, columns: dict[str, Column]) -> Faults:
    faults: Faults = {}
    for name, column in columns.items():
        if column.required:
            faults = _missing(table, name) | faults
        if (allowed := column.allowed()) is not None:
            cells, options = whole(table[name]), ", ".join(map(shown, column.values or []))
            strays = present(cells) & ~pc.is_in(cells, allowed).to_numpy(False)
            for row in np.flatnonzero(strays).tolist():
                value = shown(cells[row].as_py())
                faults.setdefault(row, f"`{name}` is {value}, which is not one of {options}.")
    return faults
