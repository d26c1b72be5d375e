"""Plain text: a row for each line, or for each file."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import bytes_and_offsets
from corpusmill.core.schema.infer import Declared
from corpusmill.ingest.formats.base import Format, Parsed, Piece, ReadOptions, uncut
from corpusmill.ingest.formats.lines import NOT_UTF8, cut_lines, file_texts, find_byte, line_texts
from corpusmill.ingest.formats.spans import Spool


def cut(whole: Piece, options: ReadOptions, spool: Spool) -> Iterable[Piece]:
    """Cut a file at the ends of lines, or keep it whole if a file is one row."""
    return uncut(whole._replace(layout="file")) if options.unit == "file" else cut_lines(whole)


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Parse each line or file into a `text`. Blank lines give no row."""
    read = file_texts if pieces[0].layout == "file" else line_texts
    parsed, offsets, texts = read(pieces)
    if pc.any(pc.starts_with(texts, "\ufeff")).as_py():
        texts = pc.utf8_ltrim(texts, "\ufeff")
    data, text_bounds = bytes_and_offsets(texts)
    # UTF-16 without accents is valid UTF-8, but for the NULs that no text has.
    nuls = find_byte(data[text_bounds[0] : text_bounds[-1]], 0) + text_bounds[0]
    binary = np.unique(np.searchsorted(text_bounds, nuls, side="right") - 1)
    parsed.reject(offsets[binary], NOT_UTF8)
    is_blank = (np.diff(text_bounds) == 0) | pc.utf8_is_space(texts).to_numpy(False)
    good = ~is_blank | parsed.by_file  # a blank line is no row, but an empty file is a document
    good[binary] = False
    parsed.add(offsets, pa.table({"text": texts}), good)
    return parsed


TEXT = Format("text", (".txt", ".text"), cut, parse)
