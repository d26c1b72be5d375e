"""Plain text: a row for each line, or for each file."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, binary_array, bytes_and_offsets
from corpusmill.core.schema.choose import Declared
from corpusmill.ingest.formats.base import Format, Parsed, Piece, Reading, uncut
from corpusmill.ingest.formats.lines import (
    NOT_UTF8,
    Lines,
    cut_lines,
    decoded,
    find_byte,
    read_joined,
)
from corpusmill.ingest.formats.spans import Spool


def cut(whole: Piece, reading: Reading, spool: Spool) -> Iterable[Piece]:
    return uncut(whole._replace(layout="file")) if reading.unit == "file" else cut_lines(whole)


def file_texts(pieces: list[Piece]) -> tuple[Parsed, Indices, pa.Array]:
    """Each piece as one text. Those that are not UTF-8 become rejects."""
    data, starts = read_joined([piece.span for piece in pieces])
    bounds = np.stack([starts[:-1], starts[1:] - 1], axis=1).ravel()
    files = binary_array(data, bounds).take(np.arange(0, len(bounds), 2))
    parsed = Parsed(np.ones(len(pieces), np.int64), lambda at: files[at].as_py(), by_file=True)
    return parsed, *decoded(np.arange(len(pieces)), files, parsed)


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    if pieces[0].layout == "file":
        parsed, at, texts = file_texts(pieces)
    else:
        lines = Lines.read(pieces)
        parsed = lines.parsed()
        at, texts = lines.texts(parsed)
    if pc.any(pc.starts_with(texts, "\ufeff")).as_py():
        texts = pc.utf8_ltrim(texts, "\ufeff")
    data, offsets = bytes_and_offsets(texts)
    # UTF-16 without accents is valid UTF-8, but for the NULs that no text has.
    nuls = find_byte(data[offsets[0] : offsets[-1]], 0) + offsets[0]
    binary = np.unique(np.searchsorted(offsets, nuls, side="right") - 1)
    parsed.reject(at[binary], NOT_UTF8)
    good = (np.diff(offsets) > 0) & ~pc.utf8_is_space(texts).to_numpy(False)
    if parsed.by_file:  # a blank line is no row, but an empty file is a document
        good[:] = True
    good[binary] = False
    parsed.tables.append(
        (at[good], pa.table({"text": texts if good.all() else texts.filter(good)}))
    )
    return parsed


TEXT = Format("text", (".txt", ".text"), cut, parse)
