"""JSON: one object on each line, or an array of them."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from corpusmill.core.arrays import binary_array
from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.types import STRING
from corpusmill.ingest.formats.base import Format, Parsed, Piece, ReadOptions
from corpusmill.ingest.formats.json_array import as_lines
from corpusmill.ingest.formats.json_rows import parse_rows
from corpusmill.ingest.formats.lines import cut_lines, cut_lines_every, read_lines
from corpusmill.ingest.formats.spans import Spool

OPEN, CLOSE = b"{}"


def cut(whole: Piece, options: ReadOptions, spool: Spool) -> Iterator[Piece]:
    """Cut a file at the ends of lines. A JSON array is first rewritten as one row on each line."""
    return cut_lines(whole.with_span(as_lines(whole, spool) or whole.span))


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Parse each line as a JSON object. Any other line that is not blank becomes a reject."""
    parsed, data, bounds, stops = read_lines(pieces)
    texts = binary_array(data, bounds)
    # Arrow reads objects, not lines. If each line runs from { to }, no object can span two.
    framed = (data[bounds[:-1]] == OPEN) & (data[stops - 1] == CLOSE)
    if len(others := np.flatnonzero(~framed)):
        trimmed = pc.ascii_trim(texts.take(others).view(STRING), " \t\r\n")
        padded = pc.and_(pc.starts_with(trimmed, "{"), pc.ends_with(trimmed, "}"))
        framed[others] = padded.to_numpy(zero_copy_only=False)
    parse_rows(texts, framed, known, parsed)
    return parsed


JSONL = Format("jsonl", (".jsonl", ".ndjson", ".json"), cut, parse, recut=cut_lines_every)
