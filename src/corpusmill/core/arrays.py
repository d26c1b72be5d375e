"""Look into Arrow arrays, and pass their buffers to NumPy and Numba without a copy."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

Hashes = NDArray[np.uint64]

Mask = NDArray[np.bool_]

Indices = NDArray[np.int64]

FieldPath = tuple[str | None, ...]
"""Keys from the row down. None stands for the items of a list."""

RowOf = Callable[[Indices], Indices]
"""Maps indices into a nested field's values to the rows that hold them."""

_Fields = Iterator[tuple[FieldPath, int, pa.Array, RowOf]]


def as_array(column: pa.ChunkedArray) -> pa.Array:
    """A column as one array, with no copy if it is one already."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def filtered_by(table: pa.Table, mask: Mask) -> pa.Table:
    """The rows that a mask marks, with no copy if that is all of them."""
    return table if mask.all() else table.filter(mask)


def concat_promoted(arrays: list[pa.Array]) -> pa.Array:
    """Join arrays in a type that holds them all. Raises ArrowTypeError if there is none."""
    if len({array.type for array in arrays}) == 1:
        return pa.concat_arrays(arrays)
    tables = [pa.table({"value": array}) for array in arrays]
    return as_array(pa.concat_tables(tables, promote_options="permissive")["value"])


def valid_mask(array: pa.Array) -> Mask:
    """Which values are not null."""
    return np.asarray(array.is_valid())


def list_offsets(array: pa.LargeListArray) -> Indices:
    """Where each list starts in `array.flatten()`, and where the last one ends."""
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    return np.concatenate([[0], np.cumsum(lengths)])


def walk_fields(table: pa.Table) -> _Fields:
    """Each column and nested field: its path, position and values, and their way back to rows."""

    def below(path: FieldPath, position: int, array: pa.Array, row_of: RowOf) -> _Fields:
        yield path, position, array, row_of
        if pa.types.is_struct(array.type):
            for index, child in enumerate(array.flatten()):
                yield from below((*path, array.type.field(index).name), index, child, row_of)
        elif pa.types.is_large_list(array.type):
            yield from below((*path, None), 0, array.flatten(), _through(array, row_of))

    for position, name in enumerate(table.column_names):
        yield from below((name,), position, as_array(table[name]), lambda rows: rows)


def _through(array: pa.LargeListArray, row_of: RowOf) -> RowOf:
    return lambda items: row_of(np.searchsorted(list_offsets(array), items, side="right") - 1)


def binary_array(data: Bytes, offsets: Indices) -> pa.LargeBinaryArray:
    """View bytes as a binary array whose values lie between the offsets."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def bytes_and_offsets(array: pa.Array) -> tuple[Bytes, Indices]:
    """The bytes of a large string or binary array, and each value's offset in them."""
    _, offsets, data = array.buffers()
    return (
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1],
    )


def value_bytes(array: pa.Array) -> tuple[Bytes, Indices]:
    """As `bytes_and_offsets`, for an array of any type that is not nested."""
    if array.type in (pa.large_string(), pa.large_binary()):
        return bytes_and_offsets(array)
    if array.type == pa.bool_():
        array = array.cast(pa.uint8())
    offsets = (array.offset + np.arange(len(array) + 1)) * array.type.byte_width
    return np.frombuffer(array.buffers()[1], np.uint8), offsets


def isin_sorted(values: NDArray[Any], ordered: NDArray[Any]) -> NDArray[np.bool_]:
    """Which values are in a sorted array. It is faster than `np.isin`, which sorts again."""
    return np.searchsorted(ordered, values, "right") > np.searchsorted(ordered, values, "left")
