"""WARC files: what becomes of each record, however it is compressed, encoded or damaged."""

import gzip
import random
import zlib

import brotli
import pytest
from backports import zstd
from hypothesis import given
from hypothesis import strategies as st

from mill import KEEP_ALL, LENIENT, SAMPLES, Mill, needs_samples, quick, tarred
from warcs import PARAGRAPHS, gzipped, numbered, page, record, response

HTML = page(*PARAGRAPHS).encode()
TEXT = "\n".join(PARAGRAPHS)


def with_dictionary(records):
    dictionary = zstd.train_dict(numbered(200), 4000)
    stored = zstd.compress(dictionary.dict_content)
    frames = (zstd.compress(each, zstd_dict=dictionary) for each in records)
    return b"\x5d\x2a\x4d\x18" + len(stored).to_bytes(4, "little") + stored + b"".join(frames)


FORMS = {
    "a.warc": b"".join,
    "a.warc.gz": gzipped,
    "a.warc.zst": lambda records: b"".join(map(zstd.compress, records)),
    "dictionary.warc.zst": with_dictionary,
    "whole.warc.gz": lambda records: gzip.compress(b"".join(records)),
    "whole.warc.zst": lambda records: zstd.compress(b"".join(records)),
    "a.tar": lambda records: tarred({"A.WARC.GZ": gzipped(records)}),
}


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("corpusmill.ingest.formats.warc.LEAST_PIECE_BYTES", 3000)


def test_a_page_becomes_a_row_and_every_other_response_is_accounted_for(mill):
    records = [
        record(b"software: x", "warcinfo"),
        record(b"GET / HTTP/1.1\r\n\r\n", "request"),
        response(HTML, "<http://a.example/tides>"),
        response(HTML, status=404),
        response(b"%PDF", kind="application/pdf"),
        response(page()),
        record(b"a.example. 60 IN A 192.0.2.1", url="dns:a.example"),
    ]
    mill.write("a.warc.gz", gzipped(records))
    built = mill.build()
    assert built.rows(columns=[*built.schema, "_line"]) == [
        {
            "text": TEXT,
            "url": "http://a.example/tides",
            "title": "Tides",
            "date": "2026-01-02T03:04:05Z",
            "id": "<urn:<http://a.example/tides>>",
            "_line": 3,
        }
    ]
    reasons = ["status other than 200", "not HTML", "no main text", "not an HTTP response"]
    found = [(row["line"], row["reason"]) for row in built.removed]
    assert found == [(line, f"page: {reason}") for line, reason in enumerate(reasons, 4)]
    assert built.manifest.dedup.documents


@pytest.mark.parametrize("name", FORMS)
def test_one_file_is_cut_into_many_parts_however_it_is_compressed(mill, small_pieces, name):
    quoting = response(
        page(PARAGRAPHS[0], inner=f"<!--\r\n\r\n{numbered(1, 99)[0].decode() * 9}-->")
    )
    mill.write(name, FORMS[name]([*numbered(30), quoting, *numbered(30, 30)]))
    built = mill.build()
    assert [text.split()[0] for text in built.column("text")] == [
        *map(str, range(30)),
        "The",
        *map(str, range(30, 60)),
    ]
    assert built.column("_line") == list(range(1, 62))
    assert len(built.manifest.shards()) > 4


def chunked(data):
    chunks = [data[start : start + 100] for start in range(0, len(data), 100)]
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])


def test_bodies_are_decoded_as_a_browser_would(mill):
    content, transfer = "Content-Encoding: {}\r\n".format, "Transfer-Encoding: chunked\r\n"
    bodies = [
        (transfer, chunked(HTML)),
        (transfer, chunked(HTML)[:-20]),
        (transfer, HTML),
        (content("gzip") + transfer, chunked(gzip.compress(HTML))),
        (content("X-GZIP"), gzip.compress(HTML) + b"\n\njunk"),
        (content("gzip"), gzip.compress(HTML)[:-12]),
        (content("gzip"), HTML),
        (content("deflate"), zlib.compress(HTML)),
        (content("deflate"), zlib.compress(HTML)[2:-4]),
        (content("br"), brotli.compress(HTML)),
        (content("br"), HTML),
        (content("zstd"), zstd.compress(HTML)),
        (content("UTF-8"), HTML),
    ]
    mill.write("a.warc", b"".join(response(body, headers=headers) for headers, body in bodies))
    assert mill.build(KEEP_ALL).column("text") == [TEXT] * len(bodies)


@pytest.mark.parametrize(
    ("text", "codec", "in_header", "in_page"),
    [
        (
            "潮汐表𠀀在码头的办公室里，每天早上更新一次，请在出海之前查看。",
            "gb18030",
            "GB2312",
            None,
        ),
        (
            "潮見表①は港の事務所にあり、毎朝更新されます。出航前に確認してください。",
            "cp932",
            None,
            "shift_jis",
        ),
        ("The “tide” costs 5 € at the café, they say.", "cp1252", '"iso-8859-1"', "utf-8"),
        (
            "Таблица приливов висит в конторе порта, и её обновляют каждое утро.",
            "cp1251",
            None,
            None,
        ),
        ("Zoë’s tide table hangs in the office.", "utf-8", "no-such-thing", None),
        ("Zoë’s tide table hangs in the office.", "utf-16", "latin1", None),
    ],
)
def test_a_page_is_read_in_its_own_charset(mill, text, codec, in_header, in_page):
    html = page(text, text, head=f"<meta charset={in_page}>" if in_page else "")
    kind = f"text/html; charset={in_header}" if in_header else "text/html"
    mill.write("a.warc", response(html.encode(codec), kind=kind))
    assert mill.build().column("text") == [f"{text}\n{text}"]


@pytest.fixture(scope="module")
def shared_mill(tmp_path_factory):
    return Mill(tmp_path_factory.mktemp("warc"))


@quick
@given(st.sampled_from(["", "gz", "zst"]), st.integers(0, 11), st.integers(0, 10**6))
def test_a_damaged_record_costs_only_itself(shared_mill, small_pieces, codec, victim, seed):
    compress = {"": bytes, "gz": gzip.compress, "zst": zstd.compress}[codec]
    frames = list(map(compress, numbered(12)))
    draw = random.Random(seed)
    place = draw.randrange(20, len(frames[victim]) - 20)
    cut_off, garbled = frames[victim][:place], b"\0\0" + frames[victim][2:]
    frames[victim] = draw.choice([cut_off, garbled])
    name = f"{codec or 'plain'}.warc" + f".{codec}" * bool(codec)
    shared_mill.write(name, b"".join(frames))
    built = shared_mill.build(f'[[source]]\npath = "data/{name}"\n{LENIENT}', name=f"c{seed}{name}")
    assert built.column("url") == [f"http://a.example/{n}" for n in range(12) if n != victim]
    assert len(built.rejects) == 1
    assert "cannot be read" in built.rejects[0]["reason"]


def test_a_reject_holds_its_own_url_and_no_page(mill):
    frames = list(map(gzip.compress, numbered(3)))
    frames[1] = frames[1][:-30]
    odd = response(page(*PARAGRAPHS), "http://a.example/WARC/1.0", kind="text/html, text/html")
    mill.write("a.warc.gz", b"".join(frames) + gzip.compress(odd))
    (reject,) = mill.build(LENIENT).rejects
    assert b"w1x" not in reject["raw"]
    assert b"\x1f\x8b" not in reject["raw"]


def test_huge_pages_and_bombs_leave_the_other_rows_unharmed(mill):
    spaces = b"<p>" + b" " * (200 << 20)
    hard = [
        response(page(*PARAGRAPHS * 20_000)),
        response("<div>" * 100_000 + PARAGRAPHS[0]),
        response("<b>" * 1_100_000),
        response(gzip.compress(spaces, 1), headers="Content-Encoding: gzip\r\n"),
        response(zstd.compress(spaces), headers="Content-Encoding: zstd\r\n"),
        response(spaces),
        response(spaces, kind="video/mp4"),
    ]
    mill.write("a.warc.zst", b"".join(map(zstd.compress, [*hard, *numbered(5)])))
    built = mill.build(LENIENT)
    assert built.column("_line") == [1, 2, 8, 9, 10, 11, 12]
    assert [reject["line"] for reject in built.rejects] == [3, 4, 5, 6]
    assert all("limit" in reject["reason"] for reject in built.rejects)


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz"])
def test_a_file_that_is_no_warc_is_explained(mill, name):
    mill.write(name, b"plain text")
    assert f"{name}:1: The record at byte 0 cannot be read" in mill.refusal()


@needs_samples
def test_common_crawls_own_sample_is_read(mill):
    (row,) = mill.build(f'[[source]]\npath = "{SAMPLES}/wet/whirlwind.warc.gz"').rows()
    assert row["url"] == "https://an.wikipedia.org/wiki/Escopete"
    assert "Escopete ye un municipio" in row["text"]
    assert "Creyar cuenta" not in row["text"]
