import gzip
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusmill import UsageError
from mill import KEEP_ALL, LENIENT, SAMPLES, Mill, jsonl, needs_samples, quick

ROWS = [{"n": n, "text": f'行 {n}: "}}],[{{\\', "tags": [[], ["a  b"]]} for n in range(150)]


@pytest.mark.parametrize(
    "save",
    [
        json.dumps,
        lambda rows: json.dumps(rows, indent=2, ensure_ascii=False),
        lambda rows: "\ufeff\n" + json.dumps(rows, indent="\t").replace("\n", "\r\n") + "\n\n",
        lambda rows: "[\n" + jsonl(rows).replace("\n", ",\n") + "]",
        lambda rows: "\n".join(json.dumps(row, indent=1) for row in rows),
        jsonl,
        lambda rows: json.dumps({"data": rows}, indent=1),
    ],
    ids=["array", "indented", "windows", "trailing comma", "indented objects", "lines", "wrapped"],
)
def test_a_json_file_may_be_an_array_or_lines(mill, small_parts, monkeypatch, save):
    monkeypatch.setattr("corpusmill.ingest.formats.json_array.BLOCK", 777)
    mill.write("a.json", save(ROWS))
    built = mill.build()
    assert built.rows() == ROWS
    assert built.column("_line") == list(range(1, 151))


@pytest.mark.parametrize(
    "rows", [[{"data": [{"a": 1}], "b": 2}], [{"data": [{"a": 1}]}, {"data": []}]]
)
def test_rows_that_only_begin_as_a_wrapper_does_stay_whole(mill, rows):
    mill.write("a.json", rows)
    assert mill.build().rows() == rows


def test_a_bad_element_of_an_array_costs_no_other(mill):
    mill.write("a.json", '[{"a": 1}, 7, {"a": 1 2},\n{"a": 2}, {"a": 3}]')
    built = mill.build(LENIENT)
    assert built.column("a") == [1, 2, 3]
    assert [(r["line"], r["raw"]) for r in built.rejects] == [(2, b"7"), (3, b'{"a": 1 2}')]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"a": 1},\n{"a": 2}', "a.json:3: the file ends before"),
        ('[\n{"a": "x},\n{"a": "y"}]', "a.json:2: a string is not closed"),
        ('[\n{"a": 1}\n]\n[{"a": 2}]', "a.json:4: text follows the end"),
        ('[{"a": 1}]\n[{"a": 2}]', "a.json:1: The row is a list, not an object"),
    ],
)
def test_an_array_that_is_broken_as_a_whole_fails_the_build(mill, text, message):
    mill.write("a.json", text)
    assert message in mill.refusal()


@quick
@given(
    st.lists(st.fixed_dictionaries({"s": st.text(), "l": st.lists(st.text('\\"]} '))}), min_size=1)
)
def test_any_array_comes_back(rows):
    with tempfile.TemporaryDirectory() as folder:
        mill = Mill(Path(folder))
        mill.write("a.json", json.dumps(rows, indent=1, ensure_ascii=False))
        assert mill.build(KEEP_ALL).rows() == rows


def test_text_is_a_row_for_each_line_that_ends_at_lf_or_crlf(mill):
    mill.write("a.txt", "\ufeffone\r\n\n  \ntwo\rstill\u2028two\x0c\n three ")
    built = mill.build()
    assert built.column("text") == ["one", "two\rstill\u2028two\x0c", " three "]
    assert built.column("_line") == [1, 4, 5]


def test_text_may_be_a_row_for_each_file_and_a_bad_one_costs_no_other(mill):
    for n in range(120):
        mill.write(f"{n:03}.md", f"# Page {n}\r\n\nBody\n")
    mill.write("bad.md", b"\xff")
    built = mill.build('format = "text"\nunit = "file"')
    assert built.column("text") == [f"# Page {n}\r\n\nBody\n" for n in range(120)]
    assert [reject["file"] for reject in built.rejects] == ["bad.md"]


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "big5", "shift_jis"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "中文\n文中\n"),
        ("a.csv", "text\n中文\n文中\n"),
        ("a.json", '[{"text": "中文"},\n{"text": "文中"}]'),
    ],
)
def test_another_encoding_is_asked_for_and_then_read(mill, name, text, encoding):
    mill.write(f"{name}.gz", gzip.compress(text.encode(encoding)))
    assert "`encoding`" in mill.refusal()
    assert mill.build(f'encoding = "{encoding}"').column("text") == ["中文", "文中"]


def test_utf16_without_a_mark_is_not_taken_for_text(mill):
    mill.write("a.txt", "one\ntwo".encode("utf-16-le"))
    assert "`encoding`" in mill.refusal()


def test_bytes_that_the_encoding_lacks_cost_their_row_alone(mill):
    mill.write("a.txt", "一\n".encode("gbk") + b"x\x81\n" + "三".encode("gbk"))
    built = mill.build(f'encoding = "GBK"\n{LENIENT}')
    assert built.column("text") == ["一", "三"]
    assert built.rejects[0]["line"] == 2
    assert "not an encoding" in mill.refusal('encoding = "hex"', UsageError)


def record(kind, body: bytes, *headers):
    head = ["WARC/1.0", f"WARC-Type: {kind}", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(head).encode() + body + b"\r\n\r\n"


def test_wet_records_are_framed_by_their_lengths(mill, small_parts):
    pages = [f"页 {n}\n\r\n\r\nWARC/1.0\r\nContent-Length: 3\r\n" + "x" * n * 9 for n in range(60)]
    records = [record("warcinfo", b"about")]
    records += [
        record("conversion", p.encode(), f"WARC-Target-URI: http://a.test/{n}")
        for n, p in enumerate(pages)
    ]
    records.append(record("conversion", b"\xff"))
    mill.write("a.warc.wet.gz", b"".join(map(gzip.compress, records)))
    mill.write("b.wet", record("conversion", b"last", "WARC-Identified-Content-Language: eng"))
    built = mill.build(LENIENT)
    assert built.column("text") == [*pages, "last"]
    assert built.column("url")[7] == "http://a.test/7"
    assert built.column("language")[-2:] == [None, "eng"]
    lines = [b"".join(records[:n]).count(b"\n") + 1 for n in range(1, 62)]
    assert built.column("_line") == [*lines[:-1], 1]
    assert built.rejects[0]["line"] == lines[-1]
    assert built.manifest.dedup.documents


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-8], lambda data: data.replace(b": 9", b": 5")]
)
def test_a_wet_file_that_loses_its_frame_fails_the_build(mill, damage):
    mill.write("a.wet", damage(record("conversion", b"one") + record("conversion", b"some text")))
    assert "a.wet: there is no whole WARC record at byte 61" in mill.refusal()


@needs_samples
@pytest.mark.parametrize("name", ["whirlwind.warc.wet", "whirlwind.warc.wet.gz"])
def test_a_real_wet_file_is_read(mill, name):
    mill.write(name, (SAMPLES / "wet" / name).read_bytes())
    (row,) = mill.build().rows()
    assert (row["url"], row["language"]) == ("https://an.wikipedia.org/wiki/Escopete", "spa")
    assert len(row["text"].encode()) == 4456
