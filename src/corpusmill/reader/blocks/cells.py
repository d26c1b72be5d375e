"""Turn rows into tokens, and blocks of tokens into a batch.

On its way to a batch, a row or a block is two binary cells: its ids, and a flag for each.
A preference pair has two for each side.
"""

import warnings
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Indices, as_array, binary_array, bytes_and_offsets
from corpusmill.core.chat import is_chat, plain_turns
from corpusmill.errors import DataError
from corpusmill.manifest import PAIR_TOKEN_COLUMNS

BYTE_END = 0xFF
"""Without a tokenizer the tokens are UTF-8 bytes. This one, which is never UTF-8, ends a text."""

IN_LOSS = 1
STARTS_DOCUMENT = 2
"""The two bits of a token's flags."""
COLUMNS = ["ids", "flags"]

Batch = dict[str, NDArray[Any]]


class Tokens(NamedTuple):
    """The tokens of some rows or blocks, end to end."""

    ids: NDArray[Any]
    flags: Bytes
    offsets: Indices
    """Where each starts, and where the last one ends."""

    @classmethod
    def in_cells(cls, ids: pa.ChunkedArray, flags: pa.ChunkedArray, width: int) -> "Tokens":
        """The inverse of `cells`, for ids of `width` bytes."""
        flag_bytes, offsets = _values(as_array(flags.cast(pa.large_binary())))
        id_bytes, _ = _values(as_array(ids.cast(pa.large_binary())))
        return cls(id_bytes.view(np.uint8 if width == 1 else np.int32), flag_bytes, offsets)

    def cells(self) -> list[pa.Array]:
        """The cells of ids and those of flags, without a copy."""
        id_cells = binary_array(self.ids.view(np.uint8), self.offsets * self.ids.itemsize)
        return [id_cells, binary_array(self.flags, self.offsets)]


class BlockFormat(NamedTuple):
    """What a stream's blocks are made of. The streams of a mix must agree in it."""

    seq_len: int
    tokenizer: str | None
    eos: int
    pairs: bool

    @property
    def width(self) -> int:
        """The bytes of a token id in a cell."""
        return 4 if self.tokenizer else 1

    @property
    def columns(self) -> list[str]:
        """The names of a row's cells."""
        return list(PAIR_TOKEN_COLUMNS) if self.pairs else COLUMNS

    def cells(self, rows: pa.Table) -> pa.Table:
        """The cells of each row."""
        if not self.tokenizer:
            sides = [_dialogue_bytes(rows) if is_chat(rows.column_names) else self._documents(rows)]
        elif rows.num_columns == 1:
            sides = [self._documents(rows)]
        else:
            sides = list(map(_masked, rows.columns[::2], rows.columns[1::2]))
        for _, flags, offsets in sides:
            flags[offsets[:-1][np.diff(offsets) > 0]] |= STARTS_DOCUMENT
        return pa.table([cells for side in sides for cells in side.cells()], self.columns)

    def sides(self, cells: pa.Table) -> list[Tokens]:
        """The tokens in some cells: once, or for each side of pairs."""
        pairs = zip(cells.columns[::2], cells.columns[1::2], strict=True)
        return [Tokens.in_cells(ids, flags, self.width) for ids, flags in pairs]

    def batch(self, blocks: pa.Table, *, warns_of_cuts: bool) -> Batch:
        """`input_ids`, `position_ids` and `loss_mask`, or the ids and the mask of each side."""
        sides = self.sides(blocks)
        if warns_of_cuts and (np.diff(sides[0].offsets) > self.seq_len).any():
            warnings.warn(
                f"Rows longer than the seq_len of {self.seq_len} are cut off.", stacklevel=1
            )
        padded = list(map(self._padded, sides))
        if self.pairs:
            arrays = (array for ids, flags in padded for array in (ids, _loss_mask(flags)))
            return dict(zip(PAIR_TOKEN_COLUMNS, arrays, strict=True))
        ((ids, flags),) = padded
        return {"input_ids": ids, "position_ids": _positions(flags), "loss_mask": _loss_mask(flags)}

    def _documents(self, rows: pa.Table) -> Tokens:
        """Each text or list of ids, with the end token."""
        column = as_array(rows.column(0))
        if self.tokenizer:
            ids = column.values.to_numpy()
            cells = binary_array(ids.view(np.uint8), column.offsets.to_numpy() * self.width)
        else:
            cells = column.view(pa.large_binary()).fill_null(b"")
        dtype = np.dtype(np.int32 if self.tokenizer else np.uint8)
        end = pa.scalar(np.array(self.eos, dtype).tobytes(), pa.large_binary())
        nothing = pa.scalar(b"", pa.large_binary())
        data, offsets = _values(pc.binary_join_element_wise(cells, end, nothing))
        flags = np.full(len(data) // self.width, IN_LOSS, np.uint8)
        return Tokens(data.view(dtype), flags, offsets // self.width)

    def _padded(self, blocks: Tokens) -> tuple[NDArray[np.int32], Bytes]:
        """Pad or cut each block to `seq_len`. The padding counts as a document of its own."""
        ids, flags, offsets = blocks
        shape = len(offsets) - 1, self.seq_len
        if (np.diff(offsets) == self.seq_len).all():
            return ids.astype(np.int32).reshape(shape), flags.copy().reshape(shape)
        padded_ids = np.full(shape, self.eos, np.int32)
        padded_flags = np.zeros(shape, np.uint8)
        for row, (start, stop) in enumerate(pairwise(offsets.tolist())):
            size = min(stop - start, self.seq_len)
            padded_ids[row, :size] = ids[start : start + size]
            padded_flags[row, :size] = flags[start : start + size]
            padded_flags[row, size : size + 1] = STARTS_DOCUMENT
        return padded_ids, padded_flags


def _values(cells: pa.Array) -> tuple[Bytes, Indices]:
    data, offsets = bytes_and_offsets(cells)
    return data[offsets[0] : offsets[-1]], offsets - offsets[0]


def _masked(ids: pa.ChunkedArray, mask: pa.ChunkedArray) -> Tokens:
    lists = as_array(ids)
    flags = as_array(mask).values.to_numpy(zero_copy_only=False).astype(np.uint8)
    return Tokens(lists.values.to_numpy(), flags, lists.offsets.to_numpy())


def _loss_mask(flags: Bytes) -> NDArray[np.bool_]:
    return (flags & IN_LOSS).view(np.bool_)


def _positions(flags: Bytes) -> NDArray[np.int32]:
    """Each token's place in its document. A block begins a new one."""
    flags[:, 0] |= STARTS_DOCUMENT
    starts = np.flatnonzero(flags >= STARTS_DOCUMENT).astype(np.int32)
    positions = np.arange(flags.size, dtype=np.int32)
    positions -= np.repeat(starts, np.diff(starts, append=flags.size))
    return positions.reshape(flags.shape)


def _dialogue_bytes(table: pa.Table) -> Tokens:
    """Dialogues as bytes: a line break behind each prompt, and the end token behind each answer."""
    ids = bytearray()
    flags = bytearray()
    offsets = [0]
    for row in table.to_pylist():
        try:
            turns = plain_turns(row)
        except ValueError as error:
            raise DataError(
                f"A row is no dialogue. {error} Build with `convert`, to reject it."
            ) from error
        for text, is_answer, is_learnt in turns:
            ids += text.encode() + (bytes([BYTE_END]) if is_answer else b"\n")
            flags += bytes([IN_LOSS if is_learnt else 0]) * (len(ids) - len(flags))
        offsets.append(len(ids))
    return Tokens(np.frombuffer(ids, np.uint8), np.frombuffer(flags, np.uint8), np.array(offsets))
