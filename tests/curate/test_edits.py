import json
import re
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


@pytest.mark.parametrize(
    "texts",
    [
        pytest.param(
            [
                *("version 1.2.3.4", "Version: 10.0.2.1", '__version__ = "4.10.0.84"', "v1.2.3.4"),
                *("opencv-python==4.10.0.84", "zlib-1.2.3.4.tar.gz", "dash (0.5.10.2-6) unstable"),
                *("Upgrade to 1.2.3.4 or 1.2.3.5", "Chrome/120.0.0.0 Safari", "lib@1.2.3.4"),
                *("版本 1.2.3.4", "版本号：2.0.1.108", "升级到1.2.3.4", "1.2.3.4版"),
            ],
            id="versions",
        ),
        pytest.param(
            [
                *("section 3.2.1.1", "RFC 7540 § 8.1.2.1", "3.2.1.1. name", "## 3.2.1.1 Scope"),
                *("10.2.1 Scope\n10.2.1.1 terms", "见第3.2.1.1节", "3.2.1.1 总则"),
                *("49.6.4.1. Startup Callback", "F.28.3.8.2. compress-algo"),
                *('ObjectIdentifier("1.3.101.113")', 'OID_COMMON_NAME = "2.5.4.3"'),
            ],
            id="sections and identifiers",
        ),
        pytest.param(
            [
                *("icon@2x.png", "<email@1.5x.webp>", "图标icon@3x.jpg", "getty@tty1.service"),
                *("po/sr@latin.po", "vue@3.0.0-beta.rc1", "pkg@1.2.3.tgz", "libgomp@8.5.0-28.el8"),
                *("git@example.org:team/repo.git", r'"\n@pytest.fixture"', "f'@app.route'"),
            ],
            id="files, packages and decorators",
        ),
        pytest.param(
            [
                *("y = W@self.weight", "return x@self.fc", "h = x@self.net(y)", "x@layer.weight.T"),
                *("q@k.transpose(-2, -1)", "A@np.linalg.inv(B)", "y = X@model.coef_"),
                *("y = x@w.to(device)", "out = hidden@head.kernel", "计算W@x.data的值"),
            ],
            id="matrix products",
        ),
        pytest.param(
            [
                *("17179869184", "n = 15000000000", "read_bytes=18626220032", "13421772812 bytes"),
                *("lo+4294967296*hi", "1e+1000000000", "U+2282-2287", "+2147483647", "+12345678"),
                *("1:11~++20200123111717", "8b 83 3c 01 00 00 89 44", "+1980-02-29 01"),
                *("a[2000::2]", "rust_2021::*", "x:1000:1000::/home", "Face::add", "::1"),
                *("published at example.org", "look at os.path", "Tel: 2024-01-05"),
            ],
            id="numbers and words",
        ),
    ],
)
def test_look_alikes_are_kept(texts):
    assert mask(texts) == texts


@pytest.mark.parametrize(
    ("token", "texts"),
    [
        pytest.param(
            "<EMAIL>",
            [
                *("to = «ann@self.com»", "«ann@np.edu.sg»", "«ann@tf.uni.de»", "«ann@2x.io»"),
                *("owner = «me@firm.solutions»", "user=«ann@corp.local»", "«ann@example.to»(Ann)"),
                *("x = «ann@gmail.con»", "«ann@example.orgPhone»", "«ann@example.de.json»"),
                *("Write to «ann@firm.newtld».", "<«ann@firm.data»>", "«13800138000@163.com»"),
                *("«git@example.org», a list", r'"«ann\@example.org»"', "«ann&#64;example.org»"),
                *("«ann [at] example.org»", "«ann(at)example(dot)de»", "<«ann at example.org»>"),
                *("Ask «ann dot lee at example dot org».", "«ann AT example.org»"),
                *(
                    "邮箱：«ann＠example.org»。",
                    "是«ａｎｎ＠ｅｘａｍｐｌｅ．ｏｒｇ»，",
                    "—«a@b.cn»",
                ),
            ],
            id="email",
        ),
        pytest.param(
            "<IP>",
            [
                *("«1.2.3.4»", "«8.8.8.8» is down", "«10.1.2.3» Printer", "«1.2.3.4»:80 since May"),
                *("version 1.2.3 runs on host «1.2.3.4»", "version 1.2.3.4 on «203.0.113.7»"),
                *("DHCP release «10.0.0.5»", "IP version «203.0.113.7»", "see http://«5.9.1.2»/"),
                *("See «35.12.8.20» for the update", "«45.33.12.7» Berlin", "A.«203.0.113.7». B"),
                *("ssh ann@«5.9.1.2»", "if addr == «5.9.1.2»", "«5.9.1.2»-«5.9.1.9»"),
                *("更新服务器地址为«1.2.3.4»", "«1.2.3.4»节点", "1．«192.168.1.1»"),
                *(
                    "«１９２．１６８．１．１»",
                    "[«2001::1»]:80",
                    "«::ffff:c000:280»",
                    "«64:ff9b::c000:221»",
                ),
                *("IPv6:«2001:db8::7»", "地址：«fd12:3456::1»", "«::ffff:203.0.113.7»"),
            ],
            id="ip",
        ),
        pytest.param(
            "<PHONE>",
            [
                *(
                    "Ann«+447700900149»",
                    "(«+14155550132»)",
                    "«(+86) 138 0013 8000»",
                    "«+683 4002 1»",
                ),
                *("phone = «13800000000»", "account: «13800138000»", "Max «13800138000»"),
                "Ann * «13812345678» * Beijing",
                *("Tel: «2155550132»", "Fax: «33 (0)1 99 00 12 34»", "电话：«87654321»"),
                *(
                    "«010-12345678» «010-12345679»",
                    "1．«13800138000»",
                    "«13800138000»–«13900139000»",
                ),
                *("«１３８００１３８０００»", "«（010）12345678»", "«０３－１２３４－５６７８»"),
            ],
            id="phone",
        ),
    ],
)
def test_values_in_a_look_alikes_setting_or_in_another_spelling_are_masked(token, texts):
    """What has to go is between « and »."""
    plain = [re.sub("[«»]", "", text) for text in texts]
    assert mask(plain) == [re.sub("«.*?»", token, text) for text in texts]


@quick
@given(st.lists(st.none() | st.text("aZ1２．－–\xa0é中😀@: \n")), st.ip_addresses(v=4))
def test_text_around_a_value_keeps_its_bytes_in_a_slice_of_any_rows(rows, address):
    texts = [row and f"{row}\nhost {address}，\n{row}" for row in rows]
    expected = [row and f"{row}\nhost <IP>，\n{row}" for row in mask(rows)]
    sliced = pa.array(["１０．０．０．１", *texts], pa.large_string())[1:]
    assert masked(KINDS, Counter(), sliced).to_pylist() == expected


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
