import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mill import KEEP_ALL, LENIENT, SAMPLES, needs_samples

ROWS = [{"id": n, "text": f"row {n} " * 10, "tags": ["a"] * (n % 3)} for n in range(500)]


def parquet(table, **options) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("group", [7, 500])
def test_rows_are_numbered_whatever_the_row_groups(mill, small_parts, group):
    mill.write("a.parquet", parquet(pa.Table.from_pylist(ROWS), row_group_size=group))
    built = mill.build()
    assert built.rows() == ROWS
    assert built.column("_line") == list(range(1, 501))
    assert len(built.checksums) > 5


def test_a_row_is_the_same_in_any_format(mill):
    narrow = pa.Table.from_pylist(ROWS)
    narrow = narrow.set_column(0, "id", narrow["id"].cast(pa.int16()))
    mill.write(
        "a.parquet", parquet(narrow.set_column(1, "text", narrow["text"].dictionary_encode()))
    )
    mill.write("b.jsonl", ROWS)
    built = mill.build()
    assert built.rows() == ROWS
    assert built.counts.duplicates == 500


def test_a_string_that_is_not_utf8_is_a_reject(mill):
    texts = pa.array([b"one", b"\xff", b"three"]).view(pa.string())
    mill.write("a.parquet", parquet(pa.table({"text": texts})))
    built = mill.build(LENIENT)
    assert built.column("text") == ["one", "three"]
    assert built.rejects[0]["line"] == 2


def test_a_file_that_is_cut_off_fails_the_build(mill):
    mill.write("a.parquet", parquet(pa.Table.from_pylist(ROWS))[:-20])
    assert "a.parquet is not a whole Parquet file" in mill.refusal()


def test_rows_with_a_file_and_line_of_their_own_get_new_ones(mill):
    mill.write("a.jsonl", ROWS)
    (shard,) = mill.build().corpus.files()
    pq.write_table(pq.read_table(shard), mill.folder / "copy.parquet")
    again = mill.build("[[source]]\npath = 'copy.parquet'", name="again")
    assert again.rows() == ROWS and set(again.column("_file")) == {"copy.parquet"}


@needs_samples
@pytest.mark.parametrize(
    "path", sorted(SAMPLES.glob("parquet-testing/*.parquet")), ids=lambda path: path.stem
)
def test_parquet_testing_comes_back_value_for_value(mill, path):
    mill.write(path.name, path.read_bytes())
    assert mill.build(KEEP_ALL).rows() == pq.read_table(path).to_pylist()
