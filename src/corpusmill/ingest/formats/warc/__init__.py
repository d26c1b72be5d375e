"""WARC files (ISO 28500): a row for each HTML response with status 200. A *line* is a record."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from corpusmill.ingest.formats.base import PART_BYTES, Format, Parsed, Piece
from corpusmill.ingest.formats.warc.frames import WarcFile, is_read_in_place
from corpusmill.ingest.html.extractor import Extractor
from corpusmill.ingest.html.pages import Pages

COLUMNS = ("text", "url", "title", "date", "id")
PIECES = 16
"""A file is cut into so many, so that it fills the cores, within the bounds below."""
LEAST_PIECE_BYTES = 16 << 20
MOST_PIECE_BYTES = 160 << 20
"""Both are of HTML, of which a thirtieth is text."""
COMPRESSION_RATIO = 5


def cut(whole: Piece, *_: object) -> Iterator[Piece]:
    """Cut a file at the starts of records, without decompressing it."""
    with WarcFile(whole.span, whole.file) as file:
        html_bytes = whole.size * (COMPRESSION_RATIO if file.is_compressed else 1)
        goal = min(max(html_bytes // PIECES, LEAST_PIECE_BYTES), MOST_PIECE_BYTES)
        count = max(round(html_bytes / goal), 1)
        edges = file.cuts([whole.size * n // count for n in range(1, count)])
    size = max(min(html_bytes // count * PART_BYTES // LEAST_PIECE_BYTES, PART_BYTES), 1)
    for start, stop in pairwise(edges):
        yield whole._replace(rows=(start, stop), size=size, line=None if start else 1)


def parse(pieces: list[Piece], extractor: Extractor) -> Parsed:
    """Extract each page as it is read, so that memory goes by one page."""
    pages, lines = extractor.run(partial(_read, pieces), sum(piece.size for piece in pieces))
    return Parsed.of_pages(pages, COLUMNS, np.array(lines, np.int64))


def _read(pieces: list[Piece], extractor: Extractor) -> tuple[Pages, list[int]]:
    from corpusmill.ingest.formats.warc.responses import add_record  # slow to import

    pages = Pages()
    ends = [0]
    for piece in pieces:
        offset = ends[-1]
        with WarcFile(piece.span, piece.file) as file:
            for frame in file.frames(*piece.rows):
                add_record(frame, offset, pages, extractor)
                offset += 1
        ends.append(offset)
    return pages, np.diff(ends).tolist()


WARC = Format(
    "warc", (".warc",), cut, parse_pages=parse, is_text=False, reads_compressed=is_read_in_place
)
