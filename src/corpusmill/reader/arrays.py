"""Convert batches to NumPy, with exact values and dtypes that depend on the column's type alone.

Arrow's own conversion turns integers into floats, and booleans into objects, wherever one of them
is null. Here those become masked arrays. Everything else is left to Arrow, which is faster.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import as_array, valid_mask


def to_arrays(batch: pa.Table) -> dict[str, NDArray[Any]]:
    """One writable array for each column of a batch."""
    # Arrow's memory is read-only, which tensor libraries warn about or refuse.
    return {
        name: np.require(_to_array(as_array(column)), requirements="W")
        for name, column in zip(batch.column_names, batch.columns, strict=True)
    }


def _to_array(array: pa.Array) -> NDArray[Any]:
    if not _arrow_would_change(array):
        converted: NDArray[Any] = array.to_numpy(zero_copy_only=False)
        return converted
    if not pa.types.is_nested(array.type):
        zero = pa.scalar(0).cast(array.type)
        values = array.fill_null(zero).to_numpy(zero_copy_only=False, writable=True)
        return np.ma.MaskedArray(values, mask=~valid_mask(array))
    cells = _struct_cells(array) if pa.types.is_struct(array.type) else _list_cells(array)
    objects = np.fromiter(cells, dtype=object, count=len(array))
    objects[~valid_mask(array)] = None
    return objects


def _arrow_would_change(array: pa.Array) -> bool:
    """Whether Arrow might meet a null integer or boolean, at any depth."""
    kind = array.type
    if pa.types.is_map(kind):
        return True  # For a map, Arrow goes by the nulls outside of the slice too.
    if pa.types.is_struct(kind):
        return any(map(_arrow_would_change, array.flatten()))
    if pa.types.is_nested(kind):
        return _arrow_would_change(array.flatten())
    return bool(array.null_count) and bool(pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def _items(lists: pa.Array) -> pa.Array:
    """The items of all lists, end to end. Those of maps are structs of a key and a value."""
    offsets = lists.offsets
    return lists.values[offsets[0].as_py() : offsets[-1].as_py()]


def _fields(structs: pa.Array) -> list[list[Any]]:
    """Each field's values as Python objects, and None for a null."""
    fields = []
    for field in structs.flatten():
        values = _to_array(field).astype(object)
        fields.append(np.where(valid_mask(field), values, np.array(None)).tolist())
    return fields


def _struct_cells(structs: pa.Array) -> list[Any]:
    names = structs.type.names
    return [dict(zip(names, row, strict=True)) for row in zip(*_fields(structs), strict=True)]


def _list_cells(lists: pa.Array) -> list[Any]:
    """An array for each list, or a list of (key, value) pairs for each map."""
    offsets = lists.offsets.to_numpy()
    offsets = (offsets - offsets[0]).tolist()
    spans = list(map(slice, offsets, offsets[1:]))
    if pa.types.is_map(lists.type):
        pairs = list(zip(*_fields(_items(lists)), strict=True))
        return [pairs[span] for span in spans]
    items = _to_array(_items(lists))
    nulls = np.ma.getmaskarray(items)
    plain = np.ma.getdata(items)
    # A list without a null is a plain array, whichever other rows share its batch.
    return [items[span] if nulls[span].any() else plain[span] for span in spans]
