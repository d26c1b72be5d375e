"""Exact duplicates go by XXH3-128."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.core.arrays import bytes_and_offsets
from corpusmill.dedup import hashing
from mill import quick


@pytest.mark.parametrize("natively", [True, False])
def test_values_hash_as_the_library_hashes_them(monkeypatch, natively):
    if not natively:
        monkeypatch.setattr(hashing, "_C_FUNCTION", None)
    draw = np.random.default_rng(0)
    values = [draw.bytes(size) for size in (5, 0, 1, 3, 8, 16, 17, 128, 129, 240, 241, 5000)]
    array = pa.array(values, pa.large_binary())[1:]
    hashes = hashing.hash_spans(*bytes_and_offsets(array), seed=2**63 + 1).tolist()
    expected = [xxhash.xxh3_128_intdigest(value, 2**63 + 1) for value in values[1:]]
    assert [high << 64 | low for high, low in hashes] == expected


words = st.sampled_from([None, "", "a", "b", "ab"])
turns = st.none() | st.lists(
    st.none() | st.fixed_dictionaries({"x": words, "y": words}), max_size=2
)
rows = st.fixed_dictionaries(
    {"p": words, "q": words, "turns": turns, "n": st.sampled_from([None, 0])}
)
TURNS = pa.large_list(pa.struct({"x": pa.large_string(), "y": pa.large_string()}))
SCHEMA = pa.schema(
    {"p": pa.large_string(), "q": pa.large_string(), "turns": TURNS, "n": pa.int64()}
)


@quick
@given(st.lists(rows, min_size=1, max_size=60))
def test_records_hash_alike_just_if_they_are_equal_in_any_table(rows):
    def hashed(some, names):
        table = pa.Table.from_pylist(some, SCHEMA)
        columns = [(name, table[name].combine_chunks()) for name in names]
        return list(map(tuple, hashing.hash_columns(columns, len(some)).tolist()))

    together = hashed(rows, SCHEMA.names)
    assert together == [hashed([row], SCHEMA.names[::-1])[0] for row in rows]
    by_hash = defaultdict(set)
    for row, key in zip(rows, together, strict=True):
        by_hash[key].add(repr(sorted(row.items())))
    assert all(len(equal) == 1 for equal in by_hash.values())
