"""Infer each column's type from its statistics. docs/validation.md states the rules."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from corpusmill.core.arrays import FieldPath
from corpusmill.core.schema.stats import SchemaStats, TypeStats
from corpusmill.core.schema.tool_data import is_tool_path
from corpusmill.core.schema.types import (
    JSON,
    STRING,
    family,
    kind_of,
    parse_type,
    stored,
    type_name,
)

RARE_SHARE = 0.05
LONE_AMONG = 5
"""One value is rare among this many or more, so that small files behave as large ones do."""

EXACT_IN_FLOAT = 2**53
MAX_FIELDS = 1000

TURNS = (("src",), ("tgt",))
"""PaddleNLP takes a string here as a dialogue of one round, so the two forms may mix."""

Declared = Mapping[FieldPath, pa.DataType]
_NO_FIELDS = pa.struct([])


class Conflict(NamedTuple):
    """A field whose values have types that cannot share a column."""

    path: FieldPath
    sides: list[tuple[str, TypeStats]]
    """The kinds that disagree, the most common first."""


@dataclass(frozen=True)
class Schema:
    """The names and types of a corpus's columns."""

    columns: dict[str, pa.DataType]
    lenient: frozenset[str]
    """Columns whose values are converted where they can be: text to a number, and so on."""

    def arrow(self) -> pa.Schema:
        """The Arrow schema in which the rows are held."""
        return pa.schema([(name, stored(kind)) for name, kind in self.columns.items()])

    def type_names(self) -> dict[str, str]:
        """Each column's type, as `[schema]` and the manifest spell it."""
        return {name: type_name(kind) for name, kind in self.columns.items()}

    def once_stored(self) -> "Schema":
        """The schema for rows that were conformed before, whose JSON is text already."""
        return Schema({name: stored(kind) for name, kind in self.columns.items()}, frozenset())


def by_path(columns: Mapping[str, pa.DataType]) -> dict[FieldPath, pa.DataType]:
    """The type of each column and nested field. Those of type null are left out."""

    def below(path: FieldPath, kind: pa.DataType) -> Iterator[tuple[FieldPath, pa.DataType]]:
        if kind != pa.null():
            yield path, kind
        if pa.types.is_struct(kind):
            for field in kind:
                yield from below((*path, field.name), field.type)
        elif pa.types.is_large_list(kind):
            yield from below((*path, None), kind.value_type)

    return dict(item for name, kind in columns.items() for item in below((name,), kind))


def opaque_paths(declared: Declared) -> frozenset[FieldPath]:
    """The fields that are declared as scalars or JSON, so that their contents need no type."""
    return frozenset(path for path, kind in declared.items() if not pa.types.is_nested(kind))


def infer_schema(
    stats: SchemaStats, declared: Declared, *, empty: pa.DataType = JSON
) -> tuple[Schema, list[Conflict]]:
    """Infer a schema from the statistics. Declared types win.

    In a conflict, the most common type stands in.

    `empty` is the type for objects that never hold a key, which Parquet cannot store.
    """
    conflicts: list[Conflict] = []
    lenient = {str(path[0]) for path in declared}
    children: dict[FieldPath, dict[str, int]] = defaultdict(dict)
    for path, field_stats in stats.items():
        if path[-1] is not None:
            children[path[:-1]][path[-1]] = field_stats.position
    for index, path in enumerate(declared):
        if len(path) == 1:
            children[()].setdefault(str(path[0]), len(stats) + index)
        elif path[-1] is not None:
            children[path[:-1]][path[-1]] = index - len(declared)

    def fields(path: FieldPath) -> dict[str, pa.DataType]:
        names = sorted(children[path], key=lambda name: (children[path][name], name))
        return {name: type_of((*path, name)) for name in names}

    def type_of(path: FieldPath) -> pa.DataType:
        kind = declared[path] if path in declared else inferred(path)
        if pa.types.is_struct(kind):
            return pa.struct(fields(path)) if children[path] else empty
        if pa.types.is_large_list(kind):
            items = type_of((*path, None))
            return kind if items == pa.null() else pa.large_list(items)
        return kind

    def inferred(path: FieldPath) -> pa.DataType:
        kinds = stats[path].kinds if path in stats else {}
        if "json" in kinds and is_tool_path(path):
            return JSON
        usual = _usual_families(kinds)
        if "string" in usual and "number" in usual:
            del usual["number"]
        if path in TURNS and {"string", "list"} <= kinds.keys():
            lenient.add(str(path[0]))
            return pa.large_list(STRING)
        if len(usual) > 1:
            sides = [next(iter(members.items())) for members in usual.values()]
            conflicts.append(Conflict(path, sides))
        return _widest(next(iter(usual.values()))) if usual else pa.null()

    columns = fields(())
    return Schema(columns, frozenset(lenient)), conflicts


def _usual_families(kinds: dict[str, TypeStats]) -> dict[str, dict[str, TypeStats]]:
    """The families that are not rare, the most common first."""
    families: dict[str, dict[str, TypeStats]] = defaultdict(dict)
    for kind, type_stats in sorted(kinds.items()):
        families[family(kind)][kind] = type_stats
    counts = {name: sum(t.count for t in members.values()) for name, members in families.items()}
    total = sum(counts.values())
    rare = max(RARE_SHARE * total, 1 if total >= LONE_AMONG else 0)
    ranked = sorted(counts, key=lambda name: -counts[name])
    return {
        name: families[name]
        for name in ranked
        if name == ranked[0]
        or counts[name] > rare
        or any(t.dominates for t in families[name].values())
    }


def _widest(kinds: dict[str, TypeStats]) -> pa.DataType:
    """The type that holds every value of one family exactly. Text always can."""
    if "struct" in kinds or "list" in kinds:
        return _NO_FIELDS if "struct" in kinds else pa.large_list(pa.null())
    types = [parse_type(kind) for kind in kinds]
    low = min(t.low for t in kinds.values())
    high = max(t.high for t in kinds.values())
    if len(types) > 1 and any(map(pa.types.is_floating, types)):
        exact = max(-low, high) <= EXACT_IN_FLOAT and not any(map(pa.types.is_decimal, types))
        return pa.float64() if exact else STRING
    if low < -(2**63) or high >= 2**63:
        return pa.uint64() if low >= 0 and high < 2**64 else STRING
    try:
        schemas = [pa.schema([("", kind)]) for kind in types]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return JSON


def pads_to(have: pa.DataType, want: pa.DataType) -> bool:
    """Whether `want` only adds fields to `have`, or gives a type to its fields of type null."""
    if have == pa.null() or kind_of(have) != kind_of(want):
        return bool(have == pa.null())
    if pa.types.is_struct(have):
        wanted = {field.name: field.type for field in want}
        return all(f.name in wanted and pads_to(f.type, wanted[f.name]) for f in have)
    return not pa.types.is_large_list(have) or pads_to(have.value_type, want.value_type)
