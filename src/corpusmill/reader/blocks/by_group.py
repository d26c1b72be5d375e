"""Blocks that are cut within each row group, which is how states of corpusmill 0.1.0 count them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpusmill.manifest import Shard
from corpusmill.reader.blocks.cells import COLUMNS, BlockFormat
from corpusmill.reader.blocks.tape import group_tokens
from corpusmill.reader.rows import Rows


class BlocksByGroup(Rows):
    """Each row group's tokens in file order, of which the last block is padded."""

    def __init__(self, shards: Sequence[Shard], form: BlockFormat, *, masked: bool) -> None:
        tokens = (np.array(shard.tokens) if masked else group_tokens(shard) for shard in shards)
        super().__init__([(-(-each // form.seq_len)).tolist() for each in tokens])
        self._form = form
        self.label = f" in blocks of {form.seq_len}"

    def items(self, shard: int, group: int, table: pa.Table) -> pa.Table:
        """Cut a row group into its blocks."""
        (tokens,) = self._form.sides(table)
        offsets = np.append(np.arange(0, len(tokens.ids), self._form.seq_len), len(tokens.ids))
        return pa.table(tokens._replace(offsets=offsets).cells(), COLUMNS)
