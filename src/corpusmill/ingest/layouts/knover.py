"""Knover's dialogues: raw, tokenized and numerical. What would crash its reader is a reject."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, list_offsets
from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.types import STRING
from corpusmill.errors import DataError
from corpusmill.ingest.formats.base import Format, Parsed, Piece
from corpusmill.ingest.formats.delimited import plain_cells
from corpusmill.ingest.formats.header import Header
from corpusmill.ingest.formats.lines import BOM, NOT_UTF8, cut_lines, line_texts

HEAD_BYTES = 1 << 16
ID_COLUMNS = ("token_ids", "type_ids", "pos_ids", "role_ids")

_GROUP = r"\d{1,18}( \d{1,18})*"
_ROLE = r"^(?s)(?P<text>[^\x01]*)\x01\s*(?P<role>-?\d{1,9})$"


def cut(whole: Piece, *_: object) -> Iterator[Piece]:
    """Cut a file at the ends of lines.

    The header stays in the first piece, so that what is wrong with it has a line.
    """
    head = whole.head(HEAD_BYTES).removeprefix(BOM)
    first = re.split(rb"[\r\n]", head.lstrip(b"\r\n"))[0].decode(errors="replace")
    if not first:
        return
    if re.fullmatch(r"[\d ;]+", first):
        yield from cut_lines(whole)
        return
    names = tuple(name.strip() for name in first.split("\t"))
    if re.search("[\0\ufffd]", first):
        raise DataError(f"{whole.file}:1: {NOT_UTF8}")
    usable = {name for name in names if name.isidentifier() and name != "data_id"}
    if len(usable) < len(names) or "src" not in names:
        raise DataError(
            f"{whole.file}:1: Knover needs a header with `src`, such as src⇥tgt. Its names must be "
            "different Python identifiers, and none of them data_id."
        )
    yield from cut_lines(whole._replace(layout=Header(names, "\t", False)))


def _reject_where(
    bad: pa.Array, reason: str, offsets: Indices, texts: pa.Array, parsed: Parsed
) -> tuple[Indices, pa.Array]:
    mask = bad.to_numpy(False)
    parsed.reject(offsets[mask], reason)
    return (offsets[~mask], texts.filter(~mask)) if mask.any() else (offsets, texts)


def _valid_lines(pieces: list[Piece]) -> tuple[Parsed, Indices, pa.Array]:
    parsed, offsets, texts = line_texts(pieces)
    for pattern, reason in (
        (r"^\s*$", "The line is blank, which crashes Knover's reader."),
        ("\r", "A lone CR, where Knover's reader would end the row."),
        ("^\ufeff", "A byte order mark, which crashes Knover's reader. Save it as plain UTF-8."),
    ):
        bad = pc.match_substring_regex(texts, pattern)
        offsets, texts = _reject_where(bad, reason, offsets, texts, parsed)
    return parsed, offsets, texts


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Parse dialogues into turns, or a file with no header into lists of ids."""
    parsed, offsets, texts = _valid_lines(pieces)
    if pieces[0].layout is None:
        _add_numerical(offsets, texts, parsed)
        return parsed
    header = cast(Header, pieces[0].layout)
    offsets, cells = plain_cells(offsets, texts, header, parsed)
    is_header = np.ones(len(offsets), np.bool_)
    columns: dict[str, pa.Array] = {}
    for name, column in zip(header.names, cells, strict=True):
        is_header &= pc.equal(pc.utf8_trim_whitespace(column), name).to_numpy(False)
        has_turns = name in ("src", "tgt", "knowledge")
        columns |= _turns(name, column, offsets, parsed) if has_turns else {name: column}
    parsed.add(offsets, pa.table(columns), ~is_header & ~np.isin(offsets, list(parsed.rejects)))
    return parsed


def _turns(name: str, cells: pa.Array, offsets: Indices, parsed: Parsed) -> dict[str, pa.Array]:
    """The column's turns, and their roles if any has one. `tgt` is one turn, never cut."""
    lists = None if name == "tgt" else pc.split_pattern(cells, "[SEP]").cast(pa.large_list(STRING))
    bounds = np.arange(len(cells) + 1) if lists is None else list_offsets(lists)
    turns = pc.utf8_trim_whitespace(cells if lists is None else lists.flatten())

    def grouped(values: pa.Array, absent: pa.Array | None = None) -> pa.Array:
        if lists is None:
            return values
        return pa.LargeListArray.from_arrays(bounds, values, mask=absent)

    def per_row(marks: pa.Array) -> Indices:
        return np.diff(np.append(0, np.cumsum(marks.to_numpy(False)))[bounds])

    marked = pc.match_substring(turns, "\x01")
    if not pc.any(marked).as_py():
        return {name: grouped(turns)}
    found = pc.extract_regex(turns, _ROLE)
    count = per_row(found.is_valid())
    parsed.reject(
        offsets[count < per_row(marked)], f"A turn of `{name}` should end in one 0x01 and a number."
    )
    if name == "src":
        mixed = (count > 0) & (count < np.diff(bounds))
        parsed.reject(offsets[mixed], "Some turns of `src` have a role, and some have none.")
    texts = pc.coalesce(pc.utf8_trim_whitespace(pc.struct_field(found, "text")), turns)
    roles = grouped(pc.struct_field(found, "role").cast(pa.int64()), pa.array(count == 0))
    return {name: grouped(texts), f"{name}_role" if lists is None else f"{name}_roles": roles}


def _add_numerical(offsets: Indices, texts: pa.Array, parsed: Parsed) -> None:
    texts = pc.ascii_trim(texts, " ")
    malformed = pc.invert(pc.match_substring_regex(texts, f"^{_GROUP}(;{_GROUP}){{2,}}$"))
    reason = (
        "A row should be three or more groups of integers: `;` between groups, one space within."
    )
    offsets, texts = _reject_where(malformed, reason, offsets, texts, parsed)
    rows = pc.split_pattern(texts, ";")
    starts = rows.offsets.to_numpy()[:-1]
    counts = pc.list_value_length(rows).to_numpy()
    columns = {}
    good = np.ones(len(offsets), np.bool_)
    for index, name in enumerate(ID_COLUMNS[: counts.max(initial=0)]):
        cells = rows.values.take(pa.array(starts + index, mask=counts <= index))
        columns[name] = pc.split_pattern(cells, " ").cast(pa.large_list(pa.int64()))
        lengths = [pc.list_value_length(columns[each]) for each in (name, ID_COLUMNS[0])]
        good &= pc.equal(*lengths).fill_null(True).to_numpy(False)
    parsed.reject(offsets[~good], "The groups of integers differ in length.")
    if columns:
        parsed.add(offsets, pa.table(columns), good)


def _parse_list(pieces: list[Piece], known: Declared) -> Parsed:
    """A file list has no rows, but a line of it can crash Knover too."""
    return replace(_valid_lines(pieces)[0], by_file=True)


KNOVER = Format("knover", (), cut, parse)
FILE_LIST = Format("knover file list", (), cut_lines, _parse_list)
