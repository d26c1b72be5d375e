"""Blocks of tokens: documents packed end to end, or each row padded on its own.

Blocks are cut within each row group, so a block needs one fetch and the manifest tells their
number. On its way to a batch, a block is a row of two binary cells: its ids and a flag for each.
"""

import math
import warnings
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Indices, as_array, binary_array, bytes_and_offsets
from corpusmill.core.chat import CHAT_COLUMNS, is_answer, is_chat, turns_of
from corpusmill.errors import DataError, UsageError
from corpusmill.manifest import TOKEN_COLUMNS, Manifest, Shard

BYTE_END = 0xFF
"""Without a tokenizer the tokens are UTF-8 bytes. This one, which is never UTF-8, ends a text."""

IN_LOSS = 1
STARTS_DOCUMENT = 2
"""The two bits of a token's flags."""
COLUMNS = ["ids", "flags"]


class Packing(NamedTuple):
    """How rows become blocks of tokens. The streams of a mix must agree in it."""

    seq_len: int
    pad: bool
    tokenizer: str | None
    eos: int

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a token id in a block's cell."""
        return np.dtype(np.int32 if self.tokenizer else np.uint8)

    def in_blocks(self, shard: Shard, adds_ends: bool) -> Shard:
        """A copy of a shard's entry that counts blocks instead of rows."""
        if self.pad:
            return shard
        groups = []
        for tokens, rows in zip(shard.tokens or [], shard.row_groups, strict=True):
            end_tokens = rows if adds_ends else 0
            groups.append(math.ceil((tokens + end_tokens) / self.seq_len))
        return shard.model_copy(update={"rows": sum(groups), "row_groups": groups})

    def blocks(self, table: pa.Table) -> pa.Table:
        """Cut the rows of a row group into blocks."""
        ids, flags, offsets = self._tokens(table)
        flags[offsets[:-1][np.diff(offsets) > 0]] |= STARTS_DOCUMENT
        if not self.pad:
            offsets = np.append(np.arange(0, len(ids), self.seq_len), len(ids))
        return pa.table([_cells(ids, offsets), _cells(flags, offsets)], COLUMNS)

    def _tokens(self, table: pa.Table) -> tuple[NDArray[Any], Bytes, Indices]:
        if "loss_mask" in table.column_names:
            ids, mask = (table[name].combine_chunks() for name in TOKEN_COLUMNS)
            flags = mask.values.to_numpy(zero_copy_only=False).astype(np.uint8)
            return ids.values.to_numpy(), flags, ids.offsets.to_numpy()
        if not self.tokenizer and is_chat(table.column_names):
            return _dialogue_bytes(table)
        column = as_array(table.column(0))
        if self.tokenizer:
            cells = _cells(column.values.to_numpy(), column.offsets.to_numpy())
        else:
            cells = column.view(pa.large_binary()).fill_null(b"")
        end = pa.scalar(self.dtype.type(self.eos).tobytes(), pa.large_binary())
        nothing = pa.scalar(b"", pa.large_binary())
        ids, offsets = _values(pc.binary_join_element_wise(cells, end, nothing), self.dtype)
        return ids, np.full(len(ids), IN_LOSS, np.uint8), offsets

    def batch(self, blocks: pa.Table) -> dict[str, NDArray[Any]]:
        """Turn blocks into the arrays `input_ids`, `position_ids` and `loss_mask`."""
        id_cells, flag_cells = (as_array(each.cast(pa.large_binary())) for each in blocks.columns)
        ids, offsets = _values(id_cells, self.dtype)
        flags, _ = _values(flag_cells, np.dtype(np.uint8))
        shape = blocks.num_rows, self.seq_len
        sizes = np.diff(offsets)
        if (sizes > self.seq_len).any():
            warnings.warn(
                f"Rows longer than the seq_len of {self.seq_len} are cut off.", stacklevel=1
            )
        if (sizes == self.seq_len).all():
            ids = ids.astype(np.int32)
            flags = flags.copy()
        else:
            ids, flags = self._padded(ids, flags, offsets)
        flags[:: self.seq_len] |= STARTS_DOCUMENT
        starts = np.flatnonzero(flags >= STARTS_DOCUMENT).astype(np.int32)
        positions = np.arange(len(ids), dtype=np.int32)
        positions -= np.repeat(starts, np.diff(starts, append=len(ids)))
        return {
            "input_ids": ids.reshape(shape),
            "position_ids": positions.reshape(shape),
            "loss_mask": (flags & IN_LOSS).view(np.bool_).reshape(shape),
        }

    def _padded(
        self, ids: NDArray[Any], flags: Bytes, offsets: Indices
    ) -> tuple[NDArray[Any], Bytes]:
        """Pad or cut each block to `seq_len`. The padding counts as a document of its own."""
        shape = len(offsets) - 1, self.seq_len
        padded_ids = np.full(shape, self.eos, np.int32)
        padded_flags = np.zeros(shape, np.uint8)
        for row, (start, stop) in enumerate(pairwise(offsets.tolist())):
            size = min(stop - start, self.seq_len)
            padded_ids[row, :size] = ids[start : start + size]
            padded_flags[row, :size] = flags[start : start + size]
            padded_flags[row, size : size + 1] = STARTS_DOCUMENT
        return padded_ids.ravel(), padded_flags.ravel()


def packing_for(manifest: Manifest, seq_len: int, pad: bool) -> tuple[Packing, list[str]]:
    """Return the packing for a version, and the columns that it reads."""
    if tokens := manifest.tokens:
        return Packing(seq_len, pad, tokens.sha256, tokens.eos), manifest.token_columns
    packing = Packing(seq_len, pad, None, BYTE_END)
    columns = manifest.columns
    if is_chat(columns):
        if not pad:
            raise UsageError(
                "Dialogues need tokens to be packed. Pass pad=True, or build with [tokenize]."
            )
        return packing, [name for name in columns if name in CHAT_COLUMNS or name == "text"]
    if columns.get("text") != "string":
        raise UsageError(
            f"{manifest.name} has no tokens, dialogues or `text`. Build it with [tokenize]."
        )
    return packing, ["text"]


def _cells(values: NDArray[Any], offsets: Indices) -> pa.Array:
    """Each span of numbers as one binary cell, without a copy."""
    return binary_array(values.view(np.uint8), offsets * values.itemsize)


def _values(cells: pa.Array, dtype: np.dtype[Any]) -> tuple[NDArray[Any], Indices]:
    """The inverse of `_cells`."""
    data, offsets = bytes_and_offsets(cells)
    return data[offsets[0] : offsets[-1]].view(dtype), (offsets - offsets[0]) // dtype.itemsize


def _dialogue_bytes(table: pa.Table) -> tuple[Bytes, Bytes, Indices]:
    """Dialogues as bytes: a line break behind each prompt, and the end token behind each answer."""
    ids = bytearray()
    flags = bytearray()
    offsets = [0]
    for row in table.to_pylist():
        try:
            turns = turns_of(row)
        except ValueError as error:
            raise DataError(
                f"A row is no dialogue. {error} Build with `convert`, to reject it."
            ) from error
        for role, text in turns:
            ids += text.encode() + (bytes([BYTE_END]) if is_answer(role) else b"\n")
            flags += bytes([IN_LOSS if is_answer(role) else 0]) * (len(ids) - len(flags))
        offsets.append(len(ids))
    return np.frombuffer(ids, np.uint8), np.frombuffer(flags, np.uint8), np.array(offsets)
