"""What a format does: cut a file into pieces, and parse a list of pieces into rows."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
from pydantic import Field, PositiveInt

from corpusmill.formats.spans import Span, Spool
from corpusmill.schema.census import Indices
from corpusmill.schema.choose import Declared
from corpusmill.schema.values import Row
from corpusmill.settings import Settings

PART_BYTES = 32 << 20
MAX_ROW_BYTES = 128 << 20


class Reading(Settings):
    """The keys of a `[[source]]` that its format reads."""

    delimiter: str | None = Field(None, pattern=r"^[\x01-\x09 !#-~]$")
    quoting: bool | None = None
    header: PositiveInt | list[str] | None = None
    """The header's line, or the columns' names for files that have none."""


class Piece(NamedTuple):
    """A stretch of one file that holds whole rows."""

    file: str
    split: int
    format: str
    span: Span
    size: int
    """About how many bytes its rows take."""
    line: int | None = 1
    """The number of its first line, or None if it goes on from the piece before."""
    layout: Hashable = None
    """What the format needs to parse it, such as a header. A part's pieces all have the same."""
    rows: tuple[int, ...] = ()
    """Which blocks of rows it covers, in a format that cannot be cut by bytes."""

    def within(self, start: int, stop: int | None, line: int | None) -> "Piece":
        span = self.span.within(start, stop)
        return self._replace(span=span, size=span.size, line=line)


@dataclass
class Parsed:
    """A part's rows. Each is known by `at`: the lines of the part that come before it."""

    lines: Indices
    """The number of lines in each piece."""
    raw: Callable[[int], bytes]
    """The bytes of the row at a place."""
    tables: list[tuple[Indices, pa.Table]] = field(default_factory=list)
    loose: dict[int, Row] = field(default_factory=dict)
    """Rows too odd for any of the tables."""
    rejects: dict[int, str] = field(default_factory=dict)


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    cut: Callable[[Piece, Reading, Spool], Iterable[Piece]]
    """Cut a whole file into pieces of about PART_BYTES, by its content alone."""
    parse: Callable[[list[Piece], Declared], Parsed]
    """Types that are already known may guide the parser. It need not apply them."""
