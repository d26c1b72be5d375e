"""Parquet. A row's line is its number."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.isolate import isolate
from corpusmill.core.schema.types import stored
from corpusmill.core.schema.values import json_text
from corpusmill.errors import BadFileError, DataError
from corpusmill.ingest.formats.base import PART_BYTES, Format, Parsed, Piece, ReadOptions
from corpusmill.ingest.formats.spans import Spool

SAMPLE_ROWS = 64


@contextmanager
def _opened(piece: Piece) -> Iterator[pq.ParquetFile]:
    span = piece.span
    try:
        with pa.OSFile(str(span.path)) as file:
            source = file
            if span.size != file.size():
                mapped = pa.memory_map(str(span.path)).read_buffer()
                source = pa.BufferReader(mapped[span.start : span.stop])
            yield pq.ParquetFile(
                source, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
            )
            span.check(file.fileno())
    except (pa.ArrowException, OSError) as error:
        message = f"{piece.file} is not a whole Parquet file: {error}"
        raise BadFileError(piece.file, message) from error


def cut(whole: Piece, options: ReadOptions, spool: Spool) -> Iterator[Piece]:
    """Cut a file into runs of row groups. A group too large to hold is spooled in slices."""
    with _opened(whole) as file:
        if repeats := [n for n, count in Counter(file.schema_arrow.names).items() if count > 1]:
            raise DataError(f"{whole.file} has two columns named `{repeats[0]}`. Rename one.")
        sample = next(file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        if sample is None:
            return
        # A dictionary hides the size of what it encodes, so the footer alone may say too little.
        row_bytes = _plain(pa.table(sample)).nbytes / len(sample)
        groups: list[int] = []
        size = 0
        line = whole.line
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            weight = max(group.total_byte_size, int(group.num_rows * row_bytes))
            if groups and size + weight > PART_BYTES:
                yield whole._replace(size=size, line=line, rows=tuple(groups))
                groups = []
                size = 0
                line = None
            if weight <= 2 * PART_BYTES:
                groups.append(index)
                size += weight
                continue
            rows = max(1, group.num_rows * PART_BYTES // weight)
            for batch in file.iter_batches(rows, row_groups=[index]):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                yield whole.with_span(spool.add([memoryview(sink.getvalue())]))._replace(line=line)
                line = None
        if groups:
            yield whole._replace(size=size, line=line, rows=tuple(groups))


def _plain(table: pa.Table) -> pa.Table:
    return table.cast(pa.schema([(field.name, stored(field.type)) for field in table.schema]))


def _read(piece: Piece) -> pa.Table:
    if not piece.rows:
        return _plain(pa.ipc.open_stream(piece.span.read()).read_all())
    with _opened(piece) as file:
        return _plain(file.read_row_groups(piece.rows, use_threads=False))


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Read the pieces' row groups. Rows with a string that is not UTF-8 become rejects."""
    tables = [_read(piece) for piece in pieces]
    counts = np.array([len(table) for table in tables])
    starts = np.cumsum(counts) - counts

    def raw(offset: int) -> bytes:
        index = int(np.searchsorted(starts, offset, side="right")) - 1
        row = tables[index].slice(offset - starts[index], 1)
        return json_text({name: _value(row[name][0]) for name in row.column_names})

    parsed = Parsed(counts, raw)
    for start, table in zip(starts.tolist(), tables, strict=True):
        _add_valid(table, start, parsed)
    return parsed


def _add_valid(table: pa.Table, start: int, parsed: Parsed) -> None:
    """Parquet's reader does not check that strings are UTF-8."""

    def checked(low: int, high: int) -> pa.Table:
        # Taken, not sliced: validation looks at all of a nested column's values.
        rows = table if high - low == len(table) else table.take(np.arange(low, high))
        rows.validate(full=True)
        return rows

    for low, high, rows in isolate(checked, 0, len(table)):
        if rows is None:
            parsed.rejects[start + low] = "A string holds bytes that are not UTF-8."
        else:
            parsed.tables.append((np.arange(start + low, start + high), rows))


def _value(cell: pa.Scalar) -> object:
    try:
        return cell.as_py()
    except UnicodeDecodeError as error:
        return error.object.decode(errors="backslashreplace")
    except (ValueError, OverflowError):  # a time that Python's types cannot hold
        return f"<{cell.type}>"


PARQUET = Format("parquet", (".parquet", ".pq"), cut, parse, is_text=False)
