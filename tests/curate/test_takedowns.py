"""Once a row is down, it and its copies stay down."""

import json
import shutil

import pytest

import corpusmill
from mill import LENIENT, ROOT, jsonl, prose, run, stored_bytes

SECRET = " ".join(prose("secret"))


def page(number, body=None, url=None):
    body = body or " ".join(prose(number))
    return {"id": number, "url": url or f"https://example.org/{number}", "text": body}


def purged(mill):
    return json.loads(run("gc", mill.store / "corpus", "--purge", "--json").stdout)["purged"]


@pytest.mark.parametrize("later", ["", "[dedup]\nnear = false", '[dedup]\non = "url"'])
def test_copies_stay_down_after_the_listed_row_has_gone_until_the_entry_is_removed(mill, later):
    rest = [page(2, SECRET), page(3, SECRET + " more"), *map(page, (4, 5, 6))]
    mill.write("a.jsonl", [page(1, SECRET), *rest])
    assert mill.build("[takedown]\nids = [1, 6]").column("id") == [4, 5]
    shutil.rmtree(mill.store / "corpus" / "work")
    mill.write("a.jsonl", [*rest, page(7, "new " + SECRET)])
    for _ in range(2):
        built = mill.build(f"{later}\n[takedown]\nids = [1, 6]")
        assert (built.column("id"), built.manifest.version) == ([4, 5], 2)
        shutil.rmtree(mill.store / "corpus" / "work")
    assert mill.build("[takedown]\nids = [6]").column("id") == [2, 4, 5]


@pytest.mark.parametrize("now", [[], [page(1, "This page was removed.")]])
def test_a_row_that_went_upstream_before_it_was_listed_is_found_in_an_older_version(mill, now):
    mill.write("a.jsonl", [page(1, SECRET), page(4), page(5)])
    mill.build()
    mill.write("a.jsonl", [*now, page(2, SECRET + " more"), page(4), page(5)])
    assert mill.build("[takedown]\nids = 1").column("id") == [4, 5]
    assert purged(mill) == [1]


@pytest.mark.parametrize("copy", [SECRET, SECRET + " more"])
def test_a_removed_duplicate_that_went_upstream_takes_the_row_that_was_kept(mill, copy):
    mill.write("a.jsonl", [page(1, copy), page(4), page(5)])
    mill.write("b.jsonl", [page(2, SECRET), page(6)])
    assert mill.build().counts.duplicates == 1
    mill.write("b.jsonl", [page(6)])
    assert mill.build('[takedown]\nurls = "example.org/2"').column("id") == [4, 5, 6]
    assert purged(mill) == [1]


@pytest.mark.parametrize(
    "content", [lambda t: {"text": t}, lambda t: {"messages": [{"role": "user", "content": t}]}]
)
def test_a_copy_goes_whatever_its_other_columns_hold(mill, content):
    texts = [SECRET, SECRET, "public"]
    mill.write("a.jsonl", [{"id": n, "by": f"bot {n}"} | content(t) for n, t in enumerate(texts)])
    assert mill.build("[takedown]\nids = 0").column("id") == [2]


def test_records_that_share_only_a_short_text_with_a_listed_one_stay(mill):
    mill.write(
        "a.jsonl", [{"id": n, "question": f"Is it {n % 2}?", "text": "yes"} for n in range(3)]
    )
    assert mill.build("[takedown]\nids = 0").column("id") == [1]


@pytest.mark.parametrize(
    "entry",
    ['urls = "p.org/~ann/café"', 'urls = "p.org/%7eann/caf%C3%A9"', 'prefixes = "p.org/~ann/"'],
)
def test_percent_encoding_and_default_ports_do_not_count(mill, entry):
    urls = [
        "p.org/~ann/café",
        "p.org/%7Eann/caf%C3%A9",
        "p.org:443/~ann/café",
        "p.org:8443/~ann/café",
    ]
    mill.write("a.jsonl", [page(n, url=f"https://{url}") for n, url in enumerate(urls)])
    assert mill.build(f"[takedown]\n{entry}").column("id") == [3]


def test_copies_that_the_first_release_took_down_stay_down(mill, caplog):
    """Its page 1 was listed, and is gone. Its page 2 was a near-copy."""
    shutil.copytree(ROOT / "tests" / "stored" / "format1-takedown", mill.store / "corpus")
    mill.write("a.jsonl", [page(2, SECRET + " more"), page(3), page(4), page(5, "new " + SECRET)])
    for extra in ("", ", 99", ", 4"):
        assert 2 not in (ids := mill.build(f"[takedown]\nids = [1{extra}]").column("id"))
        assert 5 not in ids and 3 in ids
    assert "older version: 1" not in caplog.text
    assert mill.build("[takedown]\nids = 4").column("id") == [2, 3]


def test_a_stored_record_keeps_its_copies_down(mill):
    """Its page 1 was listed by its domain, and is gone."""
    shutil.copytree(ROOT / "tests" / "stored" / "format1-record", mill.store / "corpus")
    assert run("verify", mill.store / "corpus").returncode == 0
    mill.write("a.jsonl", [page(2, SECRET), page(3), page(4), page(5, "new " + SECRET)])
    assert mill.build('[takedown]\ndomains = "private.example"').column("id") == [3, 4]


def test_pages_that_only_share_a_template_with_a_listed_one_stay(mill):
    template = " ".join(prose("template", 330))
    mill.write("a.jsonl", [page(n, f"{template} {' '.join(prose(n, 73))}") for n in range(1500)])
    assert mill.build("[takedown]\nids = 0").counts.published == 1499


URLS = [
    "https://example.org/blog/a",
    "http://WWW.Example.org:8080/blog",
    "https://ann@news.example.org./x",
    "https://notexample.org/blog/a",
    "https://example.org.evil.net/",
    "https://example.org/blogs/a",
    "https://xn--mnchen-3ya.example/",
    "example.org/blog",
]


@pytest.mark.parametrize(
    ("table", "line", "gone"),
    [
        ('domains = "example.org"', "domain: Example.org", [0, 1, 2, 5, 7]),
        ('domains = "https://news.example.org/"', "*.news.example.org", [2]),
        ('domains = "münchen.example"', "domain = münchen.example", [6]),
        ('prefixes = "https://example.org/blog/"', "example.org/blog/*", [0, 7]),
        ('prefixes = "example.org/blog"', "prefix: http://www.example.org/blog", [0, 5, 7]),
        ('prefixes = "https://example.org"', "https://example.org/*", [0, 5, 7]),
        ('values.meta.repo = "ann/3"', "meta.repo = ann/3", [3]),
        ('values = { "Meta.Stars" = [4, 40] }', "meta.stars = 4", [4]),
    ],
)
def test_an_entry_can_be_a_domain_a_prefix_or_a_value(mill, table, line, gone):
    rows = [
        page(n, url=url) | {"meta": {"repo": f"ann/{n}", "stars": [n, 100]}}
        for n, url in enumerate(URLS)
    ]
    copy = page(9, rows[gone[0]]["text"], "https://mirror.net/")
    mill.write("a.jsonl", [*rows, copy])
    (mill.folder / "list.txt").write_text(line, "utf-8")
    mill.build()
    for settings in (table, 'file = "list.txt"'):
        built = mill.build(f"[takedown]\n{settings}")
        assert built.column("id") == [n for n in range(len(URLS)) if n not in gone]
    assert purged(mill) == [1]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('values.rep = "x"', "names `rep`, but the columns are"),
        ('domains = "example.org"', "`url`"),
        ('domains = "example.org/blog"', "A path makes it a prefix"),
        ('prefixes = "https://"', "no start of a URL"),
    ],
)
def test_an_entry_that_could_match_nothing_is_refused(mill, table, cause):
    mill.write("a.jsonl", [{"id": 1, "repo": "x", "content": "a"}])
    assert cause in mill.refusal(f"[takedown]\n{table}", corpusmill.UsageError)


def test_a_new_domain_redoes_only_the_files_that_have_it(mill, small_parts, parsed):
    for name in "abc":
        mill.write(
            f"{name}.jsonl", [page(f"{name}{n}", url=f"http://{name}.org/{n}") for n in (1, 2)]
        )
    mill.build('[takedown]\nids = "none"')
    parsed.clear()
    mill.build('[takedown]\ndomains = "b.org"\nprefixes = "c.org/1"')
    assert sorted(parsed) == ["b.jsonl", "c.jsonl"]


@pytest.mark.parametrize("end", [len(SECRET) // 2, None])
@pytest.mark.parametrize("as_row", [lambda t: {"text": t}, lambda t: {"q": "?", "a": [t]}])
def test_a_rejected_copy_keeps_no_bytes_and_is_purged(mill, end, as_row):
    broken = json.dumps({"id": 2} | as_row(SECRET[:end])).rstrip('"]}') + "\n"
    others = jsonl({"id": n} | as_row(page(n)["text"]) for n in (3, 4)) + '{"text": "harmless\n'
    mill.write("a.jsonl", broken + others)
    mill.build(LENIENT)
    mill.write("b.jsonl", [{"id": 1} | as_row(SECRET)])
    built = mill.build(f"{LENIENT}[takedown]\nids = 1")
    assert [row["raw"] for row in built.rejects] == [None, b'{"text": "harmless']
    assert run("gc", mill.store / "corpus", "--purge", "--apply").returncode == 0
    assert SECRET[:40].encode() not in stored_bytes(mill.store)
    assert mill.build(LENIENT).rejects[0]["raw"] == broken.strip().encode()


def test_the_copies_of_a_listed_reject_go(mill):
    rows = jsonl([page(2, SECRET), page(3), page(4)])
    unrelated = json.dumps({"id": 8, "score": 1, "text": page(3)["text"]})[:-1]
    mill.write("a.jsonl", f"{json.dumps(page(1, SECRET))[:-1]}\n{unrelated}\n{rows}")
    assert mill.build(f"{LENIENT}[takedown]\nids = 1").column("id") == [3, 4]
