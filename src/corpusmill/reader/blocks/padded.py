"""`pad=True`: a block for each row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Mask, filtered_by
from corpusmill.manifest import Shard
from corpusmill.reader.rows import Rows


class PaddedRows(Rows):
    """The rows that a mask for each shard marks, or all."""

    def __init__(self, shards: Sequence[Shard], kept: Sequence[Mask] | None) -> None:
        left_out = sum(int((~mask).sum()) for mask in kept or ())
        self._kept = [
            np.split(mask, np.cumsum(shard.row_groups)[:-1])
            for shard, mask in zip(shards, kept or (), strict=False)
            if left_out
        ]
        counts = [[int(mask.sum()) for mask in masks] for masks in self._kept]
        super().__init__(counts or [shard.row_groups for shard in shards])
        self.label = f" padded, without {left_out} rows" if left_out else " padded"

    def items(self, shard: int, group: int, table: pa.Table) -> pa.Table:
        """A row group without the rows that are left out."""
        return filtered_by(table, self._kept[shard][group]) if self._kept else table
