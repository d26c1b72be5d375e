import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from corpusmill.curate.edits.mask import KINDS, masked
from mill import KEEP_ALL, LENIENT, jsonl, prose, quick, run, stored_bytes

PRIVATE = {
    "<EMAIL>": [
        "ann@example.org",
        "a.o'brien+x@mail.example.co.uk",
        "josé@münchen.example",
        "1@a.cn",
    ],
    "<IP>": ["203.0.113.7", "10.0.0.1", "2001:db8::1", "fe80::a:b", "2001:db8:0:1:2:3:4:5"],
    "<PHONE>": [
        *("+44 20 7946 0958", "+8613800138000", "+1 (415) 555-0132", "(415) 555-0132"),
        *("415-555-0132", "415.555.0132", "13800138000", "138 0013 8000", "010-12345678"),
        *("020 7946 0958", "01 99 00 12 34", "415\xa0555\xa00132", "415‑555‑0132"),
    ],
}
HARMLESS = [
    *("2024-01-05 12:30:45", "3.14159265358", "+1.23456789", "1,234,567,890", "1.2.3", "a[1::2]"),
    *("1.2.3.4.5", "999.1.1.1", "@user", "react@18.2.0", "std::vector", "1700000000000"),
    *("ISBN 978-3-16-148410-0", "123e4567-e89b-12d3-a456-426614174000", "00:1a:2b:3c:4d:5e"),
]


def mask(texts):
    return masked(KINDS, Counter(), pa.array(texts, pa.large_string())).to_pylist()


@pytest.mark.parametrize(
    "form", ["{}", "Call {}.", "联系方式：{}，谢谢", "是{}或", "<{}>", "tel:{}\n"]
)
def test_private_values_are_masked_in_any_setting_and_look_alikes_are_not(form):
    for token, values in PRIVATE.items():
        assert mask(map(form.format, values)) == [form.format(token)] * len(values)
    harmless = [*map(form.format, HARMLESS), None]
    assert mask(harmless) == harmless


@quick
@given(st.lists(st.lists(st.sampled_from([(v, t) for t, vs in PRIVATE.items() for v in vs]))))
def test_any_mix_of_values_is_masked_row_by_row(rows):
    texts, expected = ([", ".join(pair[n] for pair in row) for row in rows] for n in (0, 1))
    assert mask(texts) == expected


def test_masked_values_survive_nowhere_in_the_store_or_the_report(mill):
    secret = "ann.secret@example.org"
    page = " ".join(prose(1))
    rows = [
        {"text": f"{page} {secret}", "who": [{"mail": secret}], "raw": {secret: f"\n{secret}"}},
        {"text": f"{page} and {secret} 203.0.113.7", "who": None},
        {"text": f"short {secret}"},
        {"text": "cut off", "n": f"{'x' * 25} {secret}"},
    ]
    mill.write("a.jsonl", jsonl(rows) + f'{{"text": "{secret}\n')
    built = mill.build(
        f'{LENIENT}[schema]\nraw = "json"\nn = "int"\n[dedup]\non = "text"\n[edit]\nmask = true\n'
        '[[filter]]\nwhere = "length(text) > 50"'
    )
    (row,) = built.rows()
    assert row["who"] == [{"mail": "<EMAIL>"}]
    assert json.loads(row["raw"]) == {"<EMAIL>": "\n<EMAIL>"}
    assert [(r["line"], r["raw"]) for r in built.rejects] == [(4, None), (5, None)]
    assert built.manifest.sources[0].edits == {"email": 6, "ip": 1}
    assert run("report", mill.store / "corpus", "--out", mill.store / "r.html").returncode == 0
    everything = stored_bytes(mill.store)
    assert b"<EMAIL>" in everything
    assert b"ann.s" not in everything and b"203.0.113" not in everything
    assert "not kept" in run("rejects", mill.store / "corpus").stdout


def test_maps_are_masked_and_an_address_cannot_hide_in_a_name(mill):
    pairs = pa.array([[("a@example.org", "10.0.0.1")], None], pa.map_(pa.string(), pa.string()))
    mill.data.mkdir()
    pq.write_table(pa.table({"m": pairs, "n": [1, 2]}), mill.data / "a.parquet")
    assert mill.build("[edit]\nmask = true").column("m") == [[("<EMAIL>", "<IP>")], None]
    mill.write("b.jsonl", [{"who": {"a@example.org": 1}}])
    assert "b.jsonl: `who` has" in mill.refusal("[edit]\nmask = true", corpusmill.UsageError)
    assert b"a@example" not in stored_bytes(mill.store)


def test_masking_does_not_make_different_keys_equal(mill):
    mill.write("a.jsonl", [{"url": f"http://10.0.0.{n % 3}/", "text": f"{n}"} for n in range(4)])
    built = mill.build('[edit]\nmask = true\n[dedup]\non = "url"')
    assert built.rows() == [{"url": "http://<IP>/", "text": f"{n}"} for n in range(3)]


def test_normalising_comes_before_masking_and_deduplication(mill):
    texts = ["cafe\u0301", "café", "ａ＠ｅｘａｍｐｌｅ．ｏｒｇ"]
    mill.write("a.jsonl", [{"id": "①", "text": text} for text in texts])
    built = mill.build('[edit]\nnormalize = "nfkc"\nmask = "email"')
    assert built.rows() == [{"id": "①", "text": "café"}, {"id": "①", "text": "<EMAIL>"}]
    assert built.manifest.sources[0].edits == {"email": 1, "normalized": 2}


def page(seed, *extra):
    return {"text": "\n".join([" ".join(prose(seed)), *extra])}


def test_lines_of_many_documents_go_but_copies_and_layout_do_not_count(mill, small_parts):
    pages = [page(n, "}", "", " Share this \r") for n in range(5)]
    mill.write("a.jsonl", [*pages, *[page(9, "rare")] * 6, {"text": "Share this"}])
    built = mill.build(f"{KEEP_ALL}[edit]\nboilerplate = 5")
    assert built.rows() == [page(n, "}", "") for n in range(5)] + [page(9, "rare")] * 6
    assert [(row["line"], row["reason"]) for row in built.removed] == [(12, "boilerplate")]
    assert built.manifest.sources[0].edits == {"boilerplate": 6}


def test_a_line_that_becomes_boilerplate_redoes_only_the_files_that_have_it(
    mill, small_parts, parsed
):
    recipe = "[edit]\nboilerplate = 3"
    mill.write("a.jsonl", [page(1, "footer"), page(2, "footer")])
    mill.write("b.jsonl", [page(3), page(4)])
    assert "footer" in mill.build(recipe).column("text")[0]
    parsed.clear()
    mill.write("c.jsonl", [page(5, "footer"), page(6)])
    refreshed = mill.build(recipe)
    assert sorted(parsed) == ["a.jsonl", "c.jsonl"]
    assert refreshed.rows() == [page(n) for n in range(1, 7)]
    assert refreshed.checksums == mill.build(recipe, store=mill.folder / "new", workers=1).checksums
