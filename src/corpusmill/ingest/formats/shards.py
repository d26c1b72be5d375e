"""The shards of a corpus that is a source. Its rows keep the files and lines that they had."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusmill.core.arrays import as_array
from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.json_fields import json_rows
from corpusmill.core.schema.types import parse_type
from corpusmill.ingest.formats.base import Format, Parsed, Piece
from corpusmill.manifest import Shard

_FILE, _LINE = "_file", "_line"


def cut_shard(whole: Piece, shard: Shard, columns: dict[str, str], prefix: str) -> Iterator[Piece]:
    """A piece for each run of rows that came from one file, whose name gets a prefix."""
    files, lines = _read(whole, [_FILE, _LINE]).columns
    changes = pc.not_equal(files[1:], files[:-1]).to_numpy() | (np.diff(lines.to_numpy()) <= 0)
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(files)]
    names, firsts = (column.take(edges[:-1]).to_pylist() for column in (files, lines))
    layout = tuple(columns.items())
    for (start, stop), file, line in zip(pairwise(edges), names, firsts, strict=True):
        size = shard.arrow_bytes * (stop - start) // shard.rows
        yield whole._replace(
            file=prefix + file, size=size, line=line, layout=layout, rows=(start, stop)
        )


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Read the rows, each at the offset of its own line. The lines between have no rows."""
    assert isinstance(pieces[0].layout, tuple)
    types = {name: parse_type(kind) for name, kind in pieces[0].layout}
    tables, offsets, counts = [], [], []
    lines_so_far = 0
    for _, run in groupby(pieces, lambda piece: piece.span):
        own = list(run)
        table = _read(own[0], [*types, _LINE])
        lines = table[_LINE].to_numpy()
        for start, stop in (piece.rows for piece in own):
            offsets.append(lines_so_far + lines[start:stop] - lines[start])
            counts.append(int(lines[stop - 1] - lines[start]) + 1)
            lines_so_far += counts[-1]
        tables.append(table.slice(own[0].rows[0], own[-1].rows[1] - own[0].rows[0]))
    rows = pa.concat_tables(tables).drop_columns(_LINE)
    all_offsets = np.concatenate(offsets)

    def raw(offset: int) -> bytes:
        return next(json_rows(rows.slice(np.searchsorted(all_offsets, offset), 1), types))

    typed = pa.table({name: as_array(rows[name]).cast(kind) for name, kind in types.items()})
    return Parsed(np.array(counts), raw, [(all_offsets, typed)])


def _read(piece: Piece, columns: list[str]) -> pa.Table:
    return pq.ParquetFile(piece.span.path).read(columns, use_threads=False)


SHARDS = Format("shards", (), lambda whole, *_: [whole], parse, is_text=False)
