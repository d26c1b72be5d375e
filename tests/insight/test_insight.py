import json
import os
import shutil
import subprocess
from decimal import Decimal
from html.parser import HTMLParser

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.insight.why import why
from mill import LENIENT, ROOT, jsonl, prose, run, zipped

HOSTILE = "</pre><script>document.title='run'</script><img src=x onerror=alert(1)>"
PAGE = " ".join(prose(1))
RECIPE = f'{LENIENT}[[filter]]\nname = "<b>short</b>"\nwhere = "length(text) > 100"'


def fill(mill, **options):
    texts = [PAGE, PAGE, PAGE.replace(prose(1)[9], HOSTILE[:14]), HOSTILE, " ".join(prose(2))]
    mill.write("<i>/train.jsonl", jsonl({"text": text} for text in texts) + f"\n{HOSTILE}\n")
    mill.write("dev.jsonl", [{"text": texts[-1]}])
    mill.build(RECIPE, **options)
    return f"{options.get('store', mill.store)}/corpus"


def test_why_tells_each_fate_and_shows_the_kept_row(mill):
    corpus = fill(mill)
    said = [run("why", corpus, f"train.jsonl:{line}") for line in range(1, 8)]
    assert [each.returncode for each in said] == [0, 0, 0, 0, 0, 1, 0]
    assert "<i>/train.jsonl:1: published in train, at index 0 of" in said[0].stdout
    assert "removed: duplicate" in said[1].stdout and PAGE[:100] in said[1].stdout
    assert f"{{+{prose(1)[9]} +}}[-{HOSTILE[:14]} -]" in said[2].stdout
    assert "filtered: <b>short</b>" in said[3].stdout and HOSTILE in said[3].stdout
    assert "removed: leaked" in said[4].stdout and "kept in dev" in said[4].stdout
    assert "The row before it starts at line 5" in said[5].stderr
    assert "rejected: Not valid JSON" in said[6].stdout


def test_why_finds_every_row_across_parts_and_archives_by_any_spelling_of_its_file(
    mill, small_parts
):
    rows = [{"text": f"row {n % 150} {'x' * 60}"} for n in range(200)]
    mill.write("en/a.jsonl", rows[:120])
    mill.write("zh/a.jsonl", [{"text": "zh"}])
    mill.write("z.zip", zipped({"b/c.jsonl": jsonl(rows[120:160]), "b.jsonl": jsonl(rows[160:])}))
    built = mill.build()
    for row in built.rows(columns=["_file", "_line", "text"]):
        assert why(built.corpus, f"{row['_file']}:{row['_line']}")["text"] == row["text"]
    for row in built.removed:
        assert (
            why(built.corpus, f"{mill.data}/{row['file']}:{row['line']}")["kept_line"]
            == row["kept_line"]
        )
    for place, cause in (
        ("a.jsonl:1", "could be any of"),
        ("q.jsonl:1", "Its files"),
        ("a", "FILE:LINE"),
    ):
        with pytest.raises(corpusmill.CorpusmillError, match=cause):
            why(built.corpus, place)


@pytest.mark.parametrize("on_s3", [False, True])
def test_sql_sees_the_splits_the_rejects_and_the_removals(mill, request, on_s3):
    corpus = fill(mill, store=request.getfixturevalue("s3") if on_s3 else mill.folder / "a=[1]")
    query = (
        "SELECT reason, length(text) size, (SELECT count(*) FROM rejects, dev) n FROM removed "
        "JOIN train ON (kept_file, kept_line) = (_file, _line) ORDER BY line"
    )
    rows = list(map(json.loads, run("sql", corpus, query, "--json").stdout.splitlines()))
    assert rows == [
        {"reason": r, "size": len(PAGE), "n": 1} for r in ("duplicate", "near-duplicate")
    ]
    wrong = run("sql", corpus, "FROM test")
    assert wrong.returncode == 2 and "The tables are: train, dev, rejects, removed" in wrong.stderr
    assert run(
        "sql", corpus, "SELECT line, chr(27) c FROM removed", "-n", 1
    ).stdout.splitlines() == [
        "line  c",
        "   2  \\x1b",
        "… and more. Print them with -n or --json.",
    ]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("in_browser", [False, True])
def test_the_report_shows_everything_and_users_text_stays_text(mill, in_browser):
    if in_browser and not shutil.which("chromium"):
        pytest.skip("no chromium")
    corpus = fill(mill)
    mill.write("more.jsonl", [{"text": " ".join(prose(3))}])
    mill.build(RECIPE)
    path = mill.folder / run("report", corpus, cwd=mill.folder).stdout.strip()
    html = path.read_text("utf-8")
    if in_browser:
        flags = "headless disable-gpu no-first-run disable-background-networking"
        flags += " disable-component-update dump-dom" + " no-sandbox" * (os.geteuid() == 0)
        command = ["chromium", *(f"--{flag}" for flag in flags.split()), path.as_uri()]
        command += [
            f"--user-data-dir={mill.folder / 'browser'}",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        html = subprocess.run(
            command, capture_output=True, text=True, timeout=90, check=True
        ).stdout
    page = Page(html)
    assert not {"script", "img"} & set(page.tags) and "<title>corpus@2</title>" in html
    assert page.text.count(HOSTILE) == 2, "as a filtered sample, and as a reject"
    assert f"<ins>{prose(1)[9]} </ins><del>&lt;/pre&gt;&lt;script&gt; </del>" in html
    assert "datatrain721211" in page.text, "the funnel's row"
    for words in ("<b>short</b>", "2removed for <i>/train.jsonl:1", "more.jsonl: added", "Median"):
        assert words in page.text


def test_each_version_has_a_card_and_a_lost_one_comes_back(mill):
    corpus, card = fill(mill), mill.store / "corpus" / "cards" / "000001.md"
    text = card.read_text("utf-8")
    assert text == run("show", corpus, "--card").stdout and "2 rows, of 7 read from 2 files" in text
    assert all(line.startswith("    ") for line in text.splitlines() if "<" in line)
    card.unlink()
    mill.build(RECIPE)
    assert card.read_text("utf-8") == text


def test_a_stored_corpus_without_excerpts_can_be_looked_into(tmp_path):
    corpus = ROOT / "tests" / "stored" / "format1"
    assert "rejected" in run("why", corpus, "train.jsonl:8").stdout
    assert run("report", corpus, "--out", tmp_path / "r.html").returncode == 0
    assert "removed for" in (tmp_path / "r.html").read_text("utf-8")


def test_sql_prints_only_valid_and_whole_json():
    corpus = ROOT / "tests" / "stored" / "format1"
    assert run("sql", corpus, "SELECT 'nan'::DOUBLE x", "--json").stdout == '{"x": null}\n'
    assert "one name" in run("sql", corpus, "SELECT 1 a, 2 a", "--json").stderr


def test_sql_prints_numbers_of_every_width_as_exact_numbers():
    corpus = ROOT / "tests" / "stored" / "format1"
    printed = {
        "sum(n)": "3",
        f"{-(2**127) + 1}::HUGEINT": str(-(2**127) + 1),
        f"{2**128 - 1}::UHUGEINT": str(2**128 - 1),
        f"['{-(10**45)}'::BIGNUM, NULL]": f"[{-(10**45)}, null]",
        "(1, 2::BIGNUM)": "[1, 2]",
        "NULL::BIGNUM": "null",
        "1.5::VARIANT": "1.5",
        "12345678901234567890.123456789": "12345678901234567890.123456789",
        "0::DECIMAL(18, 10)": "0.0000000000",
        "{'a': [1.10, NULL], 'b': 'inf'::DOUBLE}": '{"a": [1.10, null], "b": null}',
        "MAP {'NaN': sum(n)}": '[["NaN", 3]]',
        "['2020-01-02 03:04:05.123456789'::TIMESTAMP_NS]": '["2020-01-02 03:04:05.123456789"]',
        "[DATE '2020-01-02']": '["2020-01-02"]',
    }
    columns = ", ".join(f"{expression} AS c{n}" for n, expression in enumerate(printed))
    query = f"SELECT {columns} FROM range(3) t(n)"
    members = ", ".join(f'"c{n}": {text}' for n, text in enumerate(printed.values()))
    assert run("sql", corpus, query, "--json").stdout == f"{{{members}}}\n"
    assert run("sql", corpus, query).stdout.splitlines()[1].split() == (
        " ".join(printed.values()).split()
    )


def test_every_command_writes_a_decimal_column_as_exact_numbers(mill):
    price = Decimal("12345678901234567890.123456789")
    row = {"price": price, "parts": [{"price": price}]}
    mill.data.mkdir()
    pq.write_table(pa.Table.from_pylist([row]), mill.data / "a.parquet")
    mill.build()
    corpus = mill.store / "corpus"
    run("export", corpus, "--format", "jsonl", "--out", mill.folder / "out")
    exported = (mill.folder / "out" / "train.json").read_text()
    head = run("head", corpus, "--json").stdout
    answer = run("why", corpus, "a.parquet:1", "--json").stdout
    assert json.loads(exported, parse_float=Decimal) == row
    assert json.loads(head, parse_float=Decimal) == row | {"_file": "a.parquet", "_line": 1}
    assert json.loads(answer, parse_float=Decimal)["row"] == row
