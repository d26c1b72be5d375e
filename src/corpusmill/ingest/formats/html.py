"""HTML files: a row for each, with its main text and its title."""

from functools import partial

import numpy as np

from corpusmill.ingest.formats.base import Format, Parsed, Piece, ReadOptions
from corpusmill.ingest.html.extractor import MOST_PAGE_BYTES, Extractor
from corpusmill.ingest.html.pages import Pages


def cut(whole: Piece, options: ReadOptions, *_: object) -> list[Piece]:
    """A file is one piece. One with the source's `encoding` has become UTF-8 by now."""
    return [whole._replace(layout=options.encoding and "utf-8")]


def parse(pieces: list[Piece], extractor: Extractor) -> Parsed:
    """Extract each file."""
    pages = extractor.run(partial(_read, pieces), sum(piece.size for piece in pieces))
    return Parsed.of_pages(pages, ("text", "title"), np.ones(len(pieces), np.int64), by_file=True)


def _read(pieces: list[Piece], extractor: Extractor) -> Pages:
    pages = Pages()
    for offset, piece in enumerate(pieces):
        charset = str(piece.layout) if piece.layout else None
        pages.add(offset, extractor, piece.head(MOST_PAGE_BYTES + 1), charset)
    return pages


HTML = Format("html", (".html", ".htm", ".xhtml"), cut, parse_pages=parse)
