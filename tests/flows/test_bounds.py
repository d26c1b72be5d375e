"""Sparse rows stay within memory, and what the first rows show fails before a whole pass."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from mill import LENIENT, jsonl

PEAK = """
import re, sys
import corpusmill.ingest.formats.base as formats
import corpusmill.dedup.partition as partition
formats.PART_BYTES //= int(sys.argv[3])
partition.KEYS_PER_PARTITION //= int(sys.argv[3])
import corpusmill
corpusmill.build(sys.argv[1], store=sys.argv[2], workers=1, memory="650MB")
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def peak_bytes(mill, store, scaled_down=1):
    command = [sys.executable, "-c", PEAK, mill.recipe(), store, str(scaled_down)]
    return 1024 * int(subprocess.run(command, capture_output=True, check=True).stdout)


@needs_proc
def test_ten_times_the_input_takes_little_more_memory(mill):
    """With small parts and partitions, the smaller input fills them already. It grows by 180 MB."""
    draw, peaks = np.random.default_rng(0), {}
    vocabulary = np.array([f"w{n}" for n in range(50_000)], object)
    for megabytes in (1, 20, 200):  # the first build compiles the kernels
        for file in range(max(peaks, default=0), megabytes):
            texts = list(map(" ".join, draw.choice(vocabulary, (140, 1000))))
            near_copies = [f"{text} more" for text in texts[:10]]
            mill.write(f"{file}.jsonl", [{"text": text} for text in texts + near_copies])
        peaks[megabytes] = peak_bytes(mill, mill.folder / f"store{megabytes}", scaled_down=16)
    assert corpusmill.open(mill.folder / "store200" / "corpus").manifest.counts.duplicates == 2000
    assert peaks[200] - peaks[20] < 45e6, peaks


@needs_proc
def test_sparse_rows_take_no_more_memory_than_was_given(mill):
    mill.write("a.jsonl", [{"text": f"row {n}", f"c{n % 990}": "v"} for n in range(60_000)])
    assert peak_bytes(mill, mill.store) < 650e6
    corpus = corpusmill.open(mill.store / "corpus")
    assert corpus.splits == {"train": 60_000}
    assert sum(shard.bytes for shard in corpus.manifest.shards()) < 20e6


@pytest.fixture
def few_cells(monkeypatch):
    monkeypatch.setattr("corpusmill.core.schema.sparse.CELLS_AT_ONCE", 2000)
    monkeypatch.setattr("corpusmill.core.schema.sparse.MOST_CELLS", 6000)


def sparse(n):
    return {"text": f"row {n % 500}\nShare this", f"c{n % 70}": "v"}


def write_json(mill):
    mill.write(
        "a.jsonl", jsonl(map(sparse, range(300))) + "\nbad\n" + jsonl(map(sparse, range(700)))
    )
    mill.write("narrow.jsonl", [{"text": f"{n}"} for n in range(500)])


def write_nested(mill):
    mill.write(
        "a.jsonl", [{"text": f"{n}", "meta": [sparse(n), sparse(n + 1)]} for n in range(500)]
    )
    mill.write("b.parquet", b"")
    pq.write_table(pa.table({"text": ["x"], "meta": [[{"c1": "v"}]]}), mill.data / "b.parquet")


def write_csv(mill):
    header = ",".join(["text", *(f"c{n}" for n in range(70))])
    mill.write("a.csv", header + "\n" + "".join(f'"row\n{n}"{"," * 70}\n' for n in range(400)))


def write_files(mill):
    mill.data.mkdir()
    for n in range(70):
        table = pa.table({"text": [f"{n} {i}" for i in range(5)], f"c{n}": ["v"] * 5})
        pq.write_table(table, mill.data / f"{'dev' if n == 30 else 'x'}{n}.parquet")


@pytest.mark.parametrize("write", [write_json, write_nested, write_csv, write_files])
def test_a_divided_part_gives_the_same_rows_and_is_reused(mill, request, parsed, write):
    write(mill)
    recipe = f"{LENIENT}[edit]\nboilerplate = 50\n[[filter]]\nwhere = \"text != '7'\""
    whole = mill.build(recipe, name="whole")
    request.getfixturevalue("few_cells")
    built = mill.build(recipe)
    assert len(built.manifest.shards()) > len(whole.manifest.shards())
    names = [*built.schema, "_file", "_line"]
    assert built.rows(columns=names) == whole.rows(columns=names)
    assert (built.rejects, built.removed) == (whole.rejects, whole.removed)
    assert built.manifest.sources == whole.manifest.sources
    parsed.clear()
    assert mill.build(f"{recipe}\n[dedup]\nmax_leak_rate = 0.9").checksums == built.checksums
    assert not parsed


@pytest.fixture
def large(mill, small_parts, monkeypatch):
    """A hundred files that count as a large input."""
    monkeypatch.setattr("corpusmill.ingest.sample.LARGE_BYTES", 0)
    for file in range(100):
        mill.write(f"{file:02}.jsonl", [{"text": f"{file} {n} {'x' * 90}"} for n in range(30)])


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ('[[filter]]\nwhere = "length(txt) > 1"', "txt"),
        ('[[filter]]\nrules = "c4"\ncolumn = "txt"', "`txt`"),
        ('rename = { txt = "body" }', "`txt`"),
        ('[dedup]\non = "txt"', "`txt`"),
        ('[split]\ndev = 0.1\nby = "txt"', "`txt`"),
        ('[edit]\nboilerplate = 5\ncolumn = "txt"', "`txt`"),
        ("[takedown]\nids = 1", "`rename`"),
        ('[schema]\ntext = "int"', "is rejected"),
    ],
)
def test_what_the_first_rows_show_fails_before_the_rest_is_read(mill, large, parsed, recipe, cause):
    assert cause in mill.refusal(recipe, corpusmill.CorpusmillError)
    assert len(set(parsed)) < 25


def test_a_column_of_later_files_is_found_or_can_be_declared(mill, large):
    recipe = '[[filter]]\nwhere = "score IS NULL"\n'
    rare = mill.write("50x.jsonl", [{"text": "a", "score": 1}])
    rare = rare.rename(rare.with_name("02x.jsonl"))
    assert "declare it under [schema]" in mill.refusal(recipe, corpusmill.UsageError)
    assert mill.build(f'{recipe}[schema]\nscore = "int"').counts.filtered == 1
    rare.rename(rare.with_name("zz.jsonl"))
    assert mill.build(recipe).counts.filtered == 1


def test_a_broken_file_that_is_skipped_does_not_put_off_the_failure(mill, large, parsed):
    mill.write("00.jsonl", "{bad\n" * 9)
    recipe = 'on_bad_file = "skip"\n[[filter]]\nwhere = "nope IS NULL"'
    assert "nope" in mill.refusal(recipe, corpusmill.UsageError)
    assert len(set(parsed)) < 25
