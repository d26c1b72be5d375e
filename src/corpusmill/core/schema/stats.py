"""Count the kinds of value at each place in the rows. Counts add up in any order."""

from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import FieldPath, Indices, valid_mask, walk_fields
from corpusmill.core.schema.tool_data import is_tool_data
from corpusmill.core.schema.types import family, kind_of
from corpusmill.core.schema.values import Row, kind_of_value

FEWEST_TO_DOMINATE = 3


@dataclass
class TypeStats:
    """Statistics of the values of one type in one field."""

    count: int
    first: int
    """Where the first such value is."""
    low: int = 0
    high: int = 0
    """The range of the integers."""
    dominates: bool = False
    """Whether it is the usual kind in some part, and so no accident."""


@dataclass
class FieldStats:
    """Statistics of one column or nested field, by the type of its values."""

    position: int
    """The earliest that the key comes among its siblings."""
    kinds: dict[str, TypeStats] = field(default_factory=dict)

    @property
    def count(self) -> int:
        """The number of values that are not null."""
        return sum(counts.count for counts in self.kinds.values())


def path_name(path: FieldPath) -> str:
    """Spell a field's path for a message, as in `turns[].role`."""
    return "".join("[]" if key is None else f".{key}" for key in path).removeprefix(".")


class SchemaStats(dict[FieldPath, FieldStats]):
    """Statistics of every column and nested field of some rows, from which a schema is inferred."""

    def count(self, path: FieldPath) -> int:
        """The number of values of a field that are not null."""
        return self[path].count if path in self else 0

    def columns(self) -> set[str]:
        """The columns that hold a value."""
        return {str(path[0]) for path, entry in self.items() if len(path) == 1 and entry.kinds}

    def add_table(self, table: pa.Table, offsets: Indices) -> None:
        """Count the values of a table whose rows have these line offsets."""
        for path, position, array, row_of in walk_fields(table):
            entry = self._entry(path, position)
            if count := len(array) - array.null_count:
                first = valid_mask(array).argmax(axis=0, keepdims=True)
                counts = TypeStats(count, int(offsets[row_of(first)[0]]))
                if pa.types.is_integer(array.type):
                    counts.low, counts.high = pc.min_max(array).as_py().values()
                _add(entry, kind_of(array.type), counts)

    def add_row(
        self, row: Row, offset: int, opaque: frozenset[FieldPath], path: FieldPath = ()
    ) -> None:
        """Count the values of one Python row. What lies below an `opaque` path is not counted."""
        for position, (key, value) in enumerate(row.items()):
            self._add_value((*path, key), position, value, offset, opaque)

    def _add_value(
        self,
        path: FieldPath,
        position: int,
        value: object,
        offset: int,
        opaque: frozenset[FieldPath],
    ) -> None:
        entry = self._entry(path, position)
        if (kind := kind_of_value(value)) is None:
            return
        if kind in ("list", "struct") and is_tool_data(path, value):
            _add(entry, "json", TypeStats(1, offset))
            return
        number = value if type(value) is int else 0
        _add(entry, kind, TypeStats(1, offset, low=number, high=number))
        if isinstance(value, dict) and path not in opaque:
            self.add_row(value, offset, opaque, path)
        elif isinstance(value, list) and path not in opaque:
            for item in value:
                self._add_value((*path, None), 0, item, offset, opaque)

    def add_part(self, part: "SchemaStats", base: int) -> None:
        """Add a part's statistics. `base` is added to its line offsets to give row ids."""
        for path, theirs in part.items():
            entry = self._entry(path, theirs.position)
            for kind, counts in theirs.kinds.items():
                related = sum(t.count for k, t in theirs.kinds.items() if family(k) == family(kind))
                dominates = related >= FEWEST_TO_DOMINATE and 2 * related > theirs.count
                _add(entry, kind, replace(counts, first=base + counts.first, dominates=dominates))

    def _entry(self, path: FieldPath, position: int) -> FieldStats:
        entry = self.get(path) or self.setdefault(path, FieldStats(position))
        entry.position = min(entry.position, position)
        return entry


def _add(entry: FieldStats, kind: str, new: TypeStats) -> None:
    counts = entry.kinds.setdefault(kind, new)
    if counts is not new:
        counts.count += new.count
        counts.first = min(counts.first, new.first)
        counts.low = min(counts.low, new.low)
        counts.high = max(counts.high, new.high)
        counts.dominates |= new.dominates
