"""Give a source's rows the corpus's columns: `rename`, `html`, `convert`, `columns` and `set`."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices, as_array, valid_mask
from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.types import stored
from corpusmill.ingest.formats.base import Parsed
from corpusmill.ingest.sources.settings import Source
from corpusmill.manifest import PROVENANCE
from corpusmill.validate.convert import convert_rows
from corpusmill.validate.html_column import extract_column


def folded(name: str) -> str:
    """A column's name without what people vary: letter case, and spaces at its ends."""
    return name.strip().lower()


def as_in_files(known: Declared, source: Source) -> Declared:
    """Types by the names that the source's files have for them."""
    rename = source.rename or {}
    own = {path: kind for path, kind in known.items() if path[0] not in rename}
    return own | {
        (old, *path[1:]): kind
        for old, new in rename.items()
        for path, kind in known.items()
        if path[0] == new
    }


def reshape(parsed: Parsed, source: Source, named: Collection[str]) -> frozenset[str]:
    """Reshape parsed rows in place, and return every name that a column had on the way.

    The `named` columns match in any letter case.
    """
    # Rows from another corpus's shards get their new `_file` and `_line`.
    _keep(parsed, _names(parsed) - set(PROVENANCE))
    wanted = {*named, *(source.rename or ()), *(source.columns or ()), *filter(None, [source.html])}
    spellings = {folded(name): name for name in sorted(wanted)}
    for name in sorted(_names(parsed) - wanted):
        if (usual := spellings.get(folded(name))) and not len(_with_both(parsed, name, usual)):
            _rename(parsed, {name: usual})
    seen = _names(parsed)
    if source.rename:
        _rename(parsed, source.rename)
    if source.html:
        extract_column(parsed, source.html, source.page_extractor)
    if source.convert:
        convert_rows(parsed, source.convert)
    seen |= _names(parsed)
    if source.columns:
        _pick(parsed, source.columns)
    for name, value in (source.set or {}).items():
        _set(parsed, name, value)
    return frozenset(seen)


def _names(parsed: Parsed) -> set[str]:
    return set().union(
        *(table.column_names for _, table in parsed.tables), *parsed.python_rows.values()
    )


def _keep(parsed: Parsed, names: set[str]) -> None:
    if names != _names(parsed):
        parsed.tables = [
            (offsets, t.select([n for n in t.column_names if n in names]))
            for offsets, t in parsed.tables
        ]
        parsed.python_rows = {
            offset: {n: v for n, v in row.items() if n in names}
            for offset, row in parsed.python_rows.items()
        }


def _filled(table: pa.Table, name: str) -> np.typing.NDArray[np.bool_]:
    return (
        valid_mask(as_array(table[name]))
        if name in table.column_names
        else np.zeros(len(table), np.bool_)
    )


def _with_both(parsed: Parsed, one: str, other: str) -> Indices:
    python_rows = [
        offset
        for offset, row in parsed.python_rows.items()
        if None not in (row.get(one), row.get(other))
    ]
    found = (
        offsets[_filled(table, one) & _filled(table, other)] for offsets, table in parsed.tables
    )
    return np.concatenate([np.array(python_rows, np.int64), *found])


def _rename(parsed: Parsed, rename: Mapping[str, str]) -> None:
    """Columns that get one name are joined. A row with a value in two of them is a reject."""
    claims: dict[str, list[str]] = {}
    for name in sorted(_names(parsed)):
        rivals = claims.setdefault(new := rename.get(name, name), [])
        for rival in rivals:
            reason = (
                f"The row has both `{rival}` and `{name}`, which `rename` would both call `{new}`."
            )
            parsed.reject(_with_both(parsed, rival, name), reason)
            parsed.tables = [
                each for offsets, t in parsed.tables for each in _apart(offsets, t, rival, name)
            ]
        rivals.append(name)
    parsed.tables = [
        (offsets, table.rename_columns([rename.get(name, name) for name in table.column_names]))
        for offsets, table in parsed.tables
    ]
    parsed.python_rows = {
        offset: {rename.get(name, name): value for name, value in row.items() if value is not None}
        for offset, row in parsed.python_rows.items()
        if offset not in parsed.rejects
    }


def _apart(
    offsets: Indices, table: pa.Table, one: str, other: str
) -> list[tuple[Indices, pa.Table]]:
    """Tables that have only one of the two columns. Rows that need both are left out."""
    if not {one, other} <= set(table.column_names):
        return [(offsets, table)]
    first, second = _filled(table, one), _filled(table, other)
    return [
        (offsets[rows], table.drop_columns(unused).filter(rows))
        for rows, unused in ((~second, other), (second & ~first, one))
    ]


def _pick(parsed: Parsed, names: list[str]) -> None:
    reason = f"The row has none of the `columns` {', '.join(names)}."
    tables = []
    for offsets, table in parsed.tables:
        good = np.any([_filled(table, name) for name in names], axis=0)
        parsed.reject(offsets[~good], reason)
        table = table.select([name for name in dict.fromkeys(names) if name in table.column_names])
        if good.any():
            tables.append((offsets[good], table if good.all() else table.filter(good)))
    rows = {
        offset: {n: row[n] for n in names if row.get(n) is not None}
        for offset, row in parsed.python_rows.items()
    }
    parsed.rejects |= {offset: reason for offset, row in rows.items() if not row}
    parsed.tables, parsed.python_rows = tables, {offset: row for offset, row in rows.items() if row}


def _set(parsed: Parsed, name: str, value: object) -> None:
    _keep(parsed, _names(parsed) - {name})
    cell = pa.scalar(value, stored(pa.scalar(value).type))
    parsed.tables = [
        (offsets, t.append_column(name, pa.repeat(cell, len(offsets))))
        for offsets, t in parsed.tables
    ]
    for row in parsed.python_rows.values():
        row[name] = value
