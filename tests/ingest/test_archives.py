import bz2
import gzip
import lzma
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mill import jsonl, prose, tarred, zipped

ROWS = [{"text": " ".join(prose(n, 5))} for n in range(200)]
HALVES = jsonl(ROWS[:100]).encode(), jsonl(ROWS[100:]).encode()
CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
PACKERS = {"zip": zipped, "tar": tarred, "tgz": lambda members: tarred(members, "gz")} | {
    f"tar.{name}": lambda members, pack=pack: pack(tarred(members)) for name, pack in CODECS.items()
}


@pytest.mark.parametrize("codec", CODECS)
def test_every_member_or_frame_of_a_compressed_file_is_read(mill, codec):
    mill.write(f"a.jsonl.{codec.upper()}", b"".join(map(CODECS[codec], HALVES)))
    assert mill.build().rows() == ROWS


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("damage", ["empty", "cut", "cut at the end", "bad second header"])
def test_a_damaged_compressed_file_fails_the_build(mill, codec, damage):
    first, second = map(CODECS[codec], HALVES)
    data = {
        "empty": b"",
        "cut": first + second[:200],
        "cut at the end": first + second[:-2],
        "bad second header": first + b"?" + second[1:],
    }
    mill.write(f"a.jsonl.{codec}", data[damage])
    assert f"Cannot unpack a.jsonl.{codec}" in mill.refusal()


@pytest.mark.parametrize("suffix", PACKERS)
def test_an_archive_is_read_by_member_in_the_order_of_their_names(mill, suffix):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"text": ["held out"]}), sink)
    members = {
        "d/b.jsonl.gz": gzip.compress(HALVES[1]),
        "./d/a.jsonl": HALVES[0],
        "d/dev.parquet": sink.getvalue().to_pybytes(),
        "d/._a.jsonl": b"\0\5\26\7",
        "d/.DS_Store": b"\0",
        "__MACOSX/d/a.jsonl": b"\0",
        "README.txt": "About this set",
        "d/empty.jsonl": b"",
    }
    mill.write(f"dump.{suffix}", PACKERS[suffix](members))
    built = mill.build()
    assert built.rows() == ROWS
    assert built.rows("dev", ["text", "_file"]) == [
        {"text": "held out", "_file": f"dump.{suffix}/d/dev.parquet"}
    ]
    assert len(built.manifest.sources[0].skipped) == 4
    assert built.manifest.sources[0].inputs[0].splits == ["train", "dev"]


def test_members_picks_from_an_archive(mill):
    mill.write(
        "a.zip", zipped({"x/a.tsv": "text\none", "x/b.jsonl": "broken", "y/c.tsv": "text\ntwo"})
    )
    assert mill.build('members = "**/*.tsv"').column("text") == ["one", "two"]
    assert mill.build('members = "*.tsv"\nexclude = "x"').column("text") == ["two"]
    assert "no file to read among the `members` *.csv" in mill.refusal('members = "*.csv"')


def test_member_paths_and_links_never_reach_the_file_system(mill):
    private = mill.folder / "private.jsonl"
    private.write_text('{"text": "private"}')
    members = {"../up.txt": "up", f"{mill.folder}/root.txt": "root", "link.jsonl": private}
    mill.write("a.tar", tarred(members))
    built = mill.build('split = "train"', scratch=mill.folder / "scratch")
    assert sorted(built.column("text")) == ["root", "up"]
    assert built.manifest.sources[0].skipped == {"a.tar/link.jsonl": "a link or a device"}
    assert not list(mill.folder.glob("**/*.txt"))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("a.tar", lambda data: data[:1024]),
        ("a.tar", lambda data: data[:1600]),
        ("a.tar", lambda data: data[:1024] + b"?" * 10 + data[1034:]),
        ("a.zip", lambda data: data[:-30]),
        ("a.zip", lambda data: data[:40] + b"??" + data[42:]),
    ],
)
def test_a_damaged_archive_fails_the_build(mill, name, damage):
    mill.write(name, damage(PACKERS[name[2:]]({"a.txt": "one " * 20, "b.txt": "two " * 100})))
    assert f"Cannot unpack {name}" in mill.refusal()


def test_archives_that_were_joined_are_read_to_the_end(mill):
    mill.write("a.tar", tarred({"a.txt": "old", "b.txt": "two"}) + tarred({"a.txt": "new"}))
    assert mill.build().column("text") == ["new", "two"]


def test_archives_nest_up_to_a_limit(mill):
    three = zipped({"b.tar": tarred({"c.zip": zipped({"d.txt": "deep"})})})
    mill.write("a.zip", three)
    assert mill.build().column("_file") == ["a.zip/b.tar/c.zip/d.txt"]
    mill.write("a.zip", zipped({"more.zip": three}))
    assert "nest deeper than the limit of 3" in mill.refusal()


def test_expansion_is_limited_across_all_members(mill, monkeypatch):
    monkeypatch.setattr("corpusmill.ingest.sources.extract.FREE_BYTES", 1 << 20)
    mill.write("a.zip", zipped({f"{n}.txt": "a\n" * 300_000 for n in range(3)}))
    assert "The limit is 250 times" in mill.refusal()


def test_a_line_without_end_is_refused(mill, small_parts, monkeypatch):
    monkeypatch.setattr("corpusmill.ingest.formats.lines.MAX_ROW_BYTES", 1 << 20)
    mill.write("a.txt", "a" * (2 << 20))
    assert "longer than the limit of 1 MiB for a row" in mill.refusal()


def test_a_name_that_is_not_utf8_is_spelt_out(mill):
    mill.write(str(Path(os.fsdecode(b"\xd6\xd0.txt"))), "text")
    assert mill.build().column("_file") == ["\\xd6\\xd0.txt"]
