"""NumPy batches hold exact values, in one dtype for each column."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from mill import KEEP_ALL

BIG = 2**53 + 1
DAY = datetime.date(2024, 2, 29)
INTEGERS = pa.list_(pa.int64())
RECORD = pa.struct({"n": pa.int64(), "x": pa.float64(), "day": pa.date32(), "list": INTEGERS})
FULL_RECORD = {"n": BIG, "x": 0.5, "day": DAY, "list": [BIG]}

# For each column: its type, its dtype, a value without a null, and one with a null inside.
COLUMNS = {
    "int64": (pa.int64(), "int64", BIG, None),
    "uint64": (pa.uint64(), "uint64", 2**64 - 1, None),
    "int8": (pa.int8(), "int8", -128, None),
    "bool": (pa.bool_(), "bool", True, None),
    "date": (pa.date32(), "datetime64[D]", DAY, None),
    "list": (INTEGERS, "object", [BIG, 1], [None, BIG]),
    "bools": (pa.list_(pa.bool_()), "object", [False], [True, None]),
    "lists": (pa.list_(INTEGERS), "object", [[BIG], []], [None, [BIG, None]]),
    "struct": (RECORD, "object", FULL_RECORD, dict.fromkeys(FULL_RECORD) | {"list": [None]}),
    "structs": (pa.list_(RECORD), "object", [FULL_RECORD], [None, FULL_RECORD | {"n": None}]),
    "map": (pa.map_(pa.string(), pa.int64()), "object", [("a", BIG)], [("a", None), ("b", BIG)]),
}


def plain(value):
    """Arrays as lists, at any depth."""
    if isinstance(value, np.ndarray):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return type(value)(map(plain, value)) if isinstance(value, list | tuple) else value


@pytest.fixture
def corpus(mill):
    columns = {
        name: pa.array([full, full, full, holed, None, full, None, None], kind)
        for name, (kind, _, full, holed) in COLUMNS.items()
    }
    pq.write_table(pa.table(columns | {"id": range(8)}), mill.write("a.parquet", b""))
    return mill.build(KEEP_ALL).corpus


def assert_exact(make_stream):
    """Compare by repr, since 1 == 1.0 == True."""
    batches = list(zip(make_stream("numpy"), make_stream("python"), strict=True))
    assert len(batches) > 1
    for arrays, lists in batches:
        assert repr(plain(arrays)) == repr(lists)
        for name, (_, dtype, _, _) in COLUMNS.items():
            assert arrays[name].dtype == dtype
            assert arrays[name].flags.writeable
        assert all(cell is None or cell.dtype == np.int64 for cell in arrays["list"])
        assert all(cell is None or cell.dtype == np.bool_ for cell in arrays["bools"])


@pytest.mark.parametrize(("batch_size", "shuffle"), [(1, False), (3, False), (5, True)])
def test_nulls_change_no_value_and_no_dtype(corpus, batch_size, shuffle):
    assert_exact(
        lambda format: corpus.stream(batch_size=batch_size, shuffle=shuffle, format=format)
    )


def test_a_column_that_one_source_of_a_mix_lacks_keeps_its_type(corpus, mill):
    mill.write("other.jsonl", [{"id": n, "int8": None} for n in range(3000)])
    other = mill.build('[[source]]\npath = "data/other.jsonl"\n' + KEEP_ALL, name="other").corpus

    def mixed(format):
        options = {"batch_size": 7, "format": format}
        ours = corpus.stream(columns=[*COLUMNS, "_file", "_line"], **options)
        return corpusmill.mix({ours: 1, other.stream(**options): 200})

    assert_exact(mixed)
    first, *others = (batch.schema for batch in mixed("arrow"))
    assert all(schema == first for schema in others)
