"""Collect what becomes of some pages: rows, rejects, and those that are left out."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.core.schema.types import STRING
from corpusmill.ingest.html.extractor import NO_MAIN_TEXT, Extractor

RAW_BYTES = 4096
"""What a reject keeps of its page."""


@dataclass
class Pages:
    """The outcome for each page, by its offset."""

    rows: dict[int, dict[str, str | None]] = field(default_factory=dict)
    filtered: dict[int, str] = field(default_factory=dict)
    rejects: dict[int, str] = field(default_factory=dict)
    raws: dict[int, bytes] = field(default_factory=dict)

    def add(
        self,
        offset: int,
        extractor: Extractor,
        html: bytes | str,
        charset: str | None = None,
        **columns: str | None,
    ) -> None:
        """Extract a page, whose row is to have these other columns."""
        try:
            title, text = extractor.extract(html, charset, columns.get("url"))
        except ValueError as error:
            start = html[:RAW_BYTES]
            self.reject(offset, str(error), start.encode() if isinstance(start, str) else start)
            return
        if text:
            self.rows[offset] = {"text": text, "title": title, **columns}
        else:
            self.filtered[offset] = NO_MAIN_TEXT

    def reject(self, offset: int, reason: str, raw: bytes) -> None:
        """Note a page that cannot be read."""
        self.rejects[offset] = reason
        self.raws[offset] = raw[:RAW_BYTES]

    def table(self, names: tuple[str, ...]) -> tuple[Indices, pa.Table]:
        """The rows' offsets, and these of their columns."""
        columns = {
            name: pa.array((row[name] for row in self.rows.values()), STRING) for name in names
        }
        return np.fromiter(self.rows, np.int64), pa.table(columns)
