"""The hashes that decide which rows are exact duplicates: XXH3-128, of values and of their hashes.

Rows are hashed by column name, and nulls are skipped. So a row hashes the same whatever the order
of its keys, and before and after a column that it lacks joins the schema. A row with nothing in it
hashes to zero.
"""

import ctypes
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from llvmlite import binding, ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from xxhash import _xxhash  # type: ignore[attr-defined]

from corpusmill.core.arrays import Bytes, Hashes, Indices, list_offsets, valid_mask, value_bytes
from corpusmill.core.kernel import kernel, read_only

HASH_BYTES = 16

# A call from Python for each value would hold the GIL, and cost more than hashing a short row.
_C_NAME = "XXH3_128bits_withSeed"
_C_FUNCTION = getattr(ctypes.CDLL(_xxhash.__file__), _C_NAME, None)
if _C_FUNCTION:
    binding.add_symbol(_C_NAME, ctypes.cast(_C_FUNCTION, ctypes.c_void_p).value)


@intrinsic  # type: ignore[untyped-decorator]
def _xxh3(context: Any, address: Any, size: Any, seed: Any) -> Any:
    """Call the xxhash package's own C function. It returns the low half, then the high one."""
    result = types.UniTuple(types.uint64, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        kind = ir.FunctionType(ir.LiteralStructType([word, word]), [word, word, word])
        pair = builder.call(get_or_insert_function(builder.module, kind, _C_NAME), arguments)
        halves = [builder.extract_value(pair, half) for half in range(2)]
        return context.make_tuple(builder, result, halves)

    return result(types.uint64, types.int64, types.uint64), generate


@kernel
def _hash_spans(data: Bytes, offsets: Indices, seed: np.uint64, out: Hashes) -> None:
    for row in range(len(out)):
        address = np.uint64(data.ctypes.data) + np.uint64(offsets[row])
        out[row, 1], out[row, 0] = _xxh3(address, offsets[row + 1] - offsets[row], seed)


def hash_spans(data: Bytes, offsets: Indices, seed: int = 0) -> Hashes:
    """The high and the low half of the hash of each span between two offsets."""
    out = np.empty((len(offsets) - 1, 2), np.uint64)
    if _C_FUNCTION:
        _hash_spans(read_only(data), read_only(offsets), np.uint64(seed), out)
        return out
    for row in range(len(out)):  # on Windows, where the package exports no C functions
        span = data[offsets[row] : offsets[row + 1]].data
        out[row] = divmod(xxhash.xxh3_128_intdigest(span, seed), 1 << 64)
    return out


def hash_columns(columns: Iterable[tuple[str, pa.Array]], rows: int) -> Hashes:
    """Hash rows, or structs, by the hashes of their values in the order of the names."""
    filled = {name: array for name, array in columns if array.null_count < rows}
    hashes = np.empty((rows, len(filled), 2), np.uint64)
    is_valid = np.empty((rows, len(filled)), np.bool_)
    for position, name in enumerate(sorted(filled)):
        hashes[:, position] = _hash_values(filled[name], xxhash.xxh3_64_intdigest(name.encode()))
        is_valid[:, position] = valid_mask(filled[name])
    counts = is_valid.sum(axis=1)
    values = hashes if is_valid.all() else hashes[is_valid]
    combined = _hash_groups(values, np.concatenate([[0], np.cumsum(counts)]), seed=0)
    combined[counts == 0] = 0
    return combined


def _hash_values(array: pa.Array, seed: int) -> Hashes:
    """What a null hashes to is not defined."""
    kind = array.type
    if pa.types.is_struct(kind):
        fields = hash_columns(zip(kind.names, array.flatten(), strict=True), len(array))
        return _hash_groups(fields, np.arange(len(array) + 1), seed)
    if pa.types.is_map(kind):
        return _hash_values(array.cast(pa.large_list(kind.field(0).type)), seed)
    if pa.types.is_large_list(kind):
        items = array.flatten()
        hashes = np.zeros((len(items), 2), np.uint64)
        if items.null_count < len(items):
            hashes = _hash_values(items, seed=0)
            hashes[~valid_mask(items)] = 0
        return _hash_groups(hashes, list_offsets(array), seed)
    return hash_spans(*value_bytes(array), seed)


def _hash_groups(hashes: Hashes, offsets: Indices, seed: int) -> Hashes:
    """Hash the hashes between each two offsets."""
    return hash_spans(hashes.ravel().view(np.uint8), offsets * HASH_BYTES, seed)
