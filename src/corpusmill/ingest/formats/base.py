"""What a format does: cut a file into pieces, and parse a list of pieces into rows."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import pyarrow as pa
from pydantic import Field, PositiveInt

from corpusmill.core.arrays import Indices, Mask
from corpusmill.core.schema.column import Column
from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.values import Row
from corpusmill.core.settings import Names, Settings
from corpusmill.core.splits import Split
from corpusmill.errors import DataError
from corpusmill.ingest.formats.spans import Span, Spool
from corpusmill.ingest.html.extractor import Extractor
from corpusmill.ingest.html.pages import Pages

PART_BYTES = 32 << 20
MAX_ROW_BYTES = 128 << 20


class ReadOptions(Settings):
    """The keys of a `[[source]]` that its format or dataset reads."""

    delimiter: str | None = Field(None, pattern=r"^[\x01-\x09 !#-~]$")
    quoting: bool | None = None
    header: PositiveInt | list[str] | None = None
    """The header's line, or the columns' names for files that have none."""
    encoding: str | None = None
    unit: Literal["line", "file"] | None = None
    """What makes a row of plain text."""
    split: Split | None = None
    members: Names | None = None
    """What to read of an archive, or which sheets of a workbook."""
    languages: Names | None = None
    aligned: bool | None = None


class Piece(NamedTuple):
    """A byte range of one file that holds whole rows."""

    file: str
    split: int
    format: "Format"
    span: Span
    size: int
    """About how many bytes its rows take."""
    line: int | None = 1
    """The number of its first line, or None if it goes on from the piece before."""
    layout: Hashable = None
    """What the format needs to parse it, such as a header. A part's pieces all have the same."""
    rows: tuple[int, ...] = ()
    """What it covers, if it needs all of its file: blocks of rows, or a range of bytes."""

    def within(self, start: int, stop: int | None, line: int | None) -> "Piece":
        """A smaller piece, by offsets from its start. `line` is the number of its first line."""
        return self.with_span(self.span.within(start, stop))._replace(line=line)

    def with_span(self, span: Span) -> "Piece":
        """The same piece with other bytes, such as those of a rewritten copy."""
        return self._replace(span=span, size=span.size)

    def head(self, size: int) -> bytes:
        """Read its first bytes."""
        return bytes(self.span.within(0, size).read())


@dataclass
class Parsed:
    """A part's rows and rejects.

    Each is known by its offset: the part's lines that come before it.
    """

    lines: Indices
    """The number of lines in each piece."""
    raw: Callable[[int], bytes]
    """Gives the bytes of the row at an offset."""
    tables: list[tuple[Indices, pa.Table]] = field(default_factory=list)
    python_rows: dict[int, Row] = field(default_factory=dict)
    """Rows that fit none of the tables' schemas, as Python values."""
    rejects: dict[int, str] = field(default_factory=dict)
    filtered: dict[int, str] = field(default_factory=dict)
    """Valid rows that a rule leaves out, each with the reason."""
    by_file: bool = False
    """Whether a file is no more than one row, so that one bad file is no worse than one bad row."""

    @classmethod
    def of_pages(
        cls, pages: Pages, columns: tuple[str, ...], lines: Indices, *, by_file: bool = False
    ) -> "Parsed":
        """The rows that some pages have become."""
        tables = [pages.table(columns)]
        return cls(
            lines,
            lambda n: pages.raws.get(n, b""),
            tables,
            {},
            pages.rejects,
            pages.filtered,
            by_file,
        )

    def add(self, offsets: Indices, table: pa.Table, keep: Mask) -> None:
        """Add the rows of a table that `keep` marks."""
        self.tables.append((offsets, table) if keep.all() else (offsets[keep], table.filter(keep)))

    def reject(self, offsets: Indices, reason: str) -> None:
        """Reject the rows at these offsets. A row keeps the first reason that it was given."""
        for offset in offsets.tolist():
            self.rejects.setdefault(offset, reason)


def uncut(whole: Piece, *_: object) -> Iterable[Piece]:
    """Keep a file as one piece, for a format in which a file is one row."""
    if whole.size > MAX_ROW_BYTES:
        raise DataError(
            f"{whole.file} is longer than the limit of {MAX_ROW_BYTES >> 20} MiB for a row."
        )
    return [whole]


@dataclass(frozen=True, eq=False)
class Format:
    """A file format: how a file is cut into pieces, and how pieces are parsed into rows."""

    name: str
    suffixes: tuple[str, ...]
    cut: Callable[[Piece, ReadOptions, Spool], Iterable[Piece]]
    """Cut a whole file into pieces of about PART_BYTES, by its content alone."""
    parse: Callable[[list[Piece], Declared], Parsed] | None = None
    """Types that are already known may guide the parser. It need not apply them."""
    is_text: bool = True
    """Whether `encoding` applies."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """The schema that its rows have, where the data alone might not show it."""
    recut: Callable[[Piece, int], Iterable[Piece]] | None = None
    """Cut a piece into smaller ones of about this many bytes."""
    parse_pages: Callable[[list[Piece], Extractor], Parsed] | None = None
    """In place of `parse`, for a format of web pages."""
    reads_compressed: Callable[[Span, str], bool] | None = None
    """Whether it takes a compressed file of this name as it is."""

    def read(self, pieces: list[Piece], known: Declared, extractor: Extractor) -> Parsed:
        """Parse some pieces."""
        if self.parse_pages:
            return self.parse_pages(pieces, extractor)
        assert self.parse
        return self.parse(pieces, known)
