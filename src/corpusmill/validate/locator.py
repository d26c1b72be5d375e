"""Turn row ids into the files and lines that users know."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.core.row_ids import first_row_id, last_row_id
from corpusmill.core.schema.types import STRING
from corpusmill.manifest import PROVENANCE, LocationRange, location_order
from corpusmill.validate.part import PartSummary


class RowLocator:
    """Knows the file and the first line of every piece of a corpus."""

    def __init__(self, parts: Sequence[PartSummary]) -> None:
        files, first_ids, first_lines, line_counts = [], [], [], []
        line = 1
        for summary in parts:
            row_id = first_row_id(summary.index)
            for piece, count in zip(summary.part.piece_infos, summary.lines.tolist(), strict=True):
                line = line if piece.line is None else piece.line
                files.append(piece.file)
                first_ids.append(row_id)
                first_lines.append(line)
                line_counts.append(count)
                row_id += count
                line += count
        self._files = pa.array(files, STRING)
        self._first_ids = np.array(first_ids, np.int64)
        self._first_lines = np.array(first_lines, np.int64)
        self._last_lines = self._first_lines + np.array(line_counts, np.int64) - 1

    def locate(self, row_ids: Indices) -> tuple[pa.Array, pa.Array]:
        """The file and the line of each row."""
        pieces = np.searchsorted(self._first_ids, row_ids, side="right") - 1
        lines = self._first_lines[pieces] + row_ids - self._first_ids[pieces]
        return self._files.take(pieces), pa.array(lines, pa.int64())

    def with_provenance(self, rows: pa.Table, row_ids: Indices) -> pa.Table:
        """The rows with these ids, with `_file` and `_line` added."""
        for name, column in zip(PROVENANCE, self.locate(row_ids), strict=True):
            rows = rows.append_column(name, column)
        return rows

    def with_locations(self, table: pa.Table, part_index: int) -> pa.Table:
        """A table about a part's rows, with `file` and `line` first, in place of `offset`."""
        files, lines = self.locate(first_row_id(part_index) + table["offset"].to_numpy())
        return (
            table.drop_columns("offset").add_column(0, "line", lines).add_column(0, "file", files)
        )

    def range_of(self, part_index: int) -> LocationRange:
        """The first and the last location of a part, by `location_order`."""
        ids = first_row_id(part_index), last_row_id(part_index)
        pieces = slice(*np.searchsorted(self._first_ids, ids).tolist())
        files = self._files[pieces].to_pylist()
        firsts = zip(files, self._first_lines[pieces].tolist(), strict=True)
        lasts = zip(files, self._last_lines[pieces].tolist(), strict=True)
        return min(firsts, key=location_order), max(lasts, key=location_order)

    def name(self, row_id: int) -> str:
        """A row's location as FILE:LINE."""
        files, lines = self.locate(np.array([row_id]))
        return f"{files[0].as_py()}:{lines[0].as_py()}"
