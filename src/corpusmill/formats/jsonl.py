"""JSON Lines: one object on each line."""

import numpy as np
import pyarrow.compute as pc

from corpusmill.formats.base import Format, Parsed, Piece
from corpusmill.formats.json_rows import parse_rows
from corpusmill.formats.lines import Lines, binary_array, cut_lines
from corpusmill.schema.choose import Declared
from corpusmill.schema.types import STRING

OPEN, CLOSE = b"{}"


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    lines = Lines.read(pieces)
    texts = binary_array(lines.data, lines.offsets)
    # Arrow reads objects, not lines. If each line runs from { to }, no object can span two.
    framed = (lines.data[lines.offsets[:-1]] == OPEN) & (lines.data[lines.stops() - 1] == CLOSE)
    if len(others := np.flatnonzero(~framed)):
        trimmed = pc.ascii_trim(texts.take(others).view(STRING), " \t\r\n")
        padded = pc.and_(pc.starts_with(trimmed, "{"), pc.ends_with(trimmed, "}"))
        framed[others] = padded.to_numpy(zero_copy_only=False)
    parsed = lines.parsed()
    parse_rows(texts, framed, known, parsed)
    return parsed


JSONL = Format((".jsonl", ".ndjson", ".json"), cut_lines, parse)
