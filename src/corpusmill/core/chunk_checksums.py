"""A checksum for each column chunk of a shard, so that a ranged read can be checked whole.

Parquet's own checksums leave out the page headers, where one flipped bit can give wrong rows. Ours
lie just before the footer, among the bytes that Parquet keeps for indexes and other readers skip.
The manifest vouches for them and the footer together.
"""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest as checksum

__all__ = ["Tail", "add_checksums", "checksum"]


def _span(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return start, start + chunk.total_compressed_size


def add_checksums(parquet: pa.Buffer, index: bytes = b"") -> tuple[bytes, bytes]:
    """Add the checksums to a Parquet file, behind any `index`.

    Returns the file, and its tail: the checksums and the footer.
    """
    data = memoryview(parquet)
    metadata = pq.read_metadata(pa.BufferReader(parquet))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    spans = (_span(group.column(leaf)) for group in groups for leaf in range(metadata.num_columns))
    sums = np.array([checksum(data[start:stop]) for start, stop in spans], "<u8")
    cut = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    tail = sums.tobytes() + data[cut:]
    return b"".join((data[:cut], index, tail)), tail


class Tail:
    """The end of a shard: its Parquet footer, and the checksum of each column chunk."""

    def __init__(self, tail: bytes) -> None:
        reader = pq.ParquetReader()
        reader.open(pa.BufferReader(tail))
        self.metadata = reader.metadata
        self.columns: list[str] = [path[0] for path in reader.column_paths]
        """The column that each leaf belongs to: a struct has several."""
        count = self.metadata.num_row_groups * len(self.columns)
        self._sums = np.frombuffer(tail, "<u8", count).reshape(-1, len(self.columns))

    def chunks(self, group: int, leaves: list[int]) -> list[tuple[int, int, int]]:
        """The start, stop and checksum of the chunks of these leaf columns in a row group."""
        column = self.metadata.row_group(group).column
        return [(*_span(column(leaf)), int(self._sums[group, leaf])) for leaf in leaves]
