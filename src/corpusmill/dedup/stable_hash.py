"""A hash of rows whose values are part of the stored format, and so can never change.

It decides which split a row is carved into, and takedown records and excerpts hold it. Duplicates
go by XXH3: see `hashing`, which has the same interface.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from corpusmill.core.arrays import (
    Bytes,
    Hashes,
    Indices,
    list_offsets,
    valid_mask,
    value_bytes,
)
from corpusmill.core.kernel import kernel, read_only
from corpusmill.dedup.tokens import mix64

_U = np.uint64


@intrinsic  # type: ignore[untyped-decorator]
def _load(context: Any, data: Any, index: Any) -> Any:
    """Eight bytes at any alignment, which NumPy's indexing cannot express."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.gep(array.data, [arguments[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.int64), generate


@kernel
def _hash_spans(data: Bytes, starts: Indices, stops: Indices, out: Hashes) -> None:
    """Two lanes of multiply and rotate that feed each other, after MurmurHash3's x64 variant."""
    for row in range(len(starts)):
        i, stop = starts[row], stops[row]
        a, b = _U(stop - i) + _U(0x243F6A8885A308D3), _U(0x13198A2E03707344)
        while i < stop:
            x, y = _U(0), _U(0)
            if i + 16 <= stop:
                x, y = _load(data, i), _load(data, i + 8)
            elif stop - starts[row] >= 16:
                x, y = _load(data, stop - 16), _load(data, stop - 8)
            else:
                for j in range(i, stop):
                    x, y = x << _U(8) | y >> _U(56), y << _U(8) | _U(data[j])
            x *= _U(0x87C37B91114253D5)
            a ^= (x << _U(31) | x >> _U(33)) * _U(0x4CF5AD432745937F)
            a = ((a << _U(27) | a >> _U(37)) + b) * _U(5) + _U(0x52DCE729)
            y *= _U(0x4CF5AD432745937F)
            b ^= (y << _U(33) | y >> _U(31)) * _U(0x87C37B91114253D5)
            b = ((b << _U(31) | b >> _U(33)) + a) * _U(5) + _U(0x38495AB5)
            i += 16
        out[row, 0], out[row, 1] = a + b, a + b + b


def hash_spans(data: Bytes, offsets: Indices) -> Hashes:
    """The two halves of the hash of each span between two offsets."""
    out = np.empty((len(offsets) - 1, 2), np.uint64)
    _hash_spans(read_only(data), read_only(offsets[:-1]), read_only(offsets[1:]), out)
    return mix64(out)


def hash_columns(columns: Iterable[tuple[str, pa.Array]], rows: int) -> Hashes:
    """Hash rows, or structs, by column name and skipping nulls."""
    total = np.zeros((rows, 2), np.uint64)
    for name, array in columns:
        salt = np.frombuffer(xxhash.xxh3_128_digest(name.encode()), "<u8")
        if array.null_count < rows:
            hashes = mix64(_hash_values(array) ^ salt)
            hashes[~valid_mask(array)] = 0
            total += hashes
    return total


def _hash_values(array: pa.Array) -> Hashes:
    """What a null hashes to is not defined."""
    kind = array.type
    if pa.types.is_struct(kind):
        return hash_columns(zip(kind.names, array.flatten(), strict=True), len(array))
    if pa.types.is_map(kind):
        return _hash_values(array.cast(pa.large_list(kind.field(0).type)))
    if pa.types.is_large_list(kind):
        offsets = list_offsets(array)
        items = array.flatten()
        position = np.arange(len(items)) - np.repeat(offsets[:-1], np.diff(offsets)) + 1
        hashes = hash_columns([("", items)], len(items))
        hashes = mix64(hashes + mix64(position.astype(np.uint64))[:, None])
        sums = np.concatenate([np.zeros((1, 2), np.uint64), np.cumsum(hashes, axis=0)])
        return np.diff(sums[offsets], axis=0)
    return hash_spans(*value_bytes(array))
