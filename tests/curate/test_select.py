"""`[select]` and `prefer`, against plain SQL on the same rows."""

import json
import random

import duckdb
import pyarrow as pa
import pytest

from corpusmill import UsageError
from letters import TOKENIZE, with_tokenizer
from mill import prose, run

DRAW = random.Random(0)
ROWS = [
    {
        "id": n,
        "text": f"{n} {'x' * DRAW.randrange(90)}",
        "score": DRAW.choice([None, *range(20)]),
        "lang": DRAW.choice(["en", "en", "de", None]),
    }
    for n in range(300)
]


def by_sql(condition):
    database = duckdb.connect()
    database.register("rows", pa.Table.from_pylist(ROWS))
    return [
        n
        for (n,) in database.sql(f"SELECT id FROM rows QUALIFY {condition} ORDER BY id").fetchall()
    ]


@pytest.mark.parametrize(
    ("settings", "condition"),
    [
        ("by = 'score'\ntop = 0.29", "row_number() OVER (ORDER BY score DESC, id) <= 87"),
        ("by = 'score ASC'\nrows = 40", "row_number() OVER (ORDER BY score, id) <= 40"),
        (
            "by = 'greatest(score, 9), text ASC'\nrows = '0.02K'\nper = 'lang'",
            "row_number() OVER (PARTITION BY lang ORDER BY greatest(score, 9) DESC, text) <= 20",
        ),
        (
            "by = '-score'\ntop = 0.5\nper = 'lang'",
            "2 * row_number() OVER (PARTITION BY lang ORDER BY score, id) <= count(*) OVER (PARTITION BY lang)",  # noqa: E501
        ),
        (
            f"by = 'score'\ntokens = '5k'\n{TOKENIZE}",
            "sum(length(text)) OVER (ORDER BY score DESC, id) <= 5000",
        ),
    ],
)
def test_select_keeps_the_rows_that_sql_does(mill, small_parts, settings, condition):
    with_tokenizer(mill).write("train.jsonl", ROWS)
    mill.write("dev.jsonl", [{"id": -1, "text": "held out", "score": 0}])
    built = mill.build(f"[select]\n{settings}", workers=3)
    assert built.column("id") == by_sql(condition)
    assert built.counts.filtered == 300 - len(by_sql(condition))
    assert built.column("id", "dev") == [-1]
    assert mill.build(f"[select]\n{settings}", name="alone", workers=1).checksums == built.checksums


def test_a_random_sample_is_stable_and_comes_after_deduplication(mill):
    mill.write("a.jsonl", ROWS[:200] * 2)
    few, more = (
        mill.build(f"[select]\ntop = {top}", name=f"c{top}").column("id") for top in (0.1, 0.5)
    )
    assert (len(few), len(more), {*few} < {*more}, max(few) > 100) == (20, 100, True, True)
    mill.write("a.jsonl", ROWS[199::-1])
    assert sorted(mill.build("[select]\ntop = 0.1").column("id")) == few


def test_why_and_the_report_give_the_value_and_the_limit(mill):
    mill.write("a.jsonl", [{"text": f"{n} {'word ' * n}", "score": n} for n in range(1, 11)])
    recipe = "[[filter]]\nrules = 'gopher_quality'\nmin_words = 3\n"
    recipe += "min_letter_words = 0.5\nmin_stop_words = false\nmin_word_length = 1\n"
    mill.build(recipe)
    built = mill.build(f"{recipe}[select]\nby = 'score'\nrows = 2")
    assert built.manifest.cutoffs == {"": 9}
    corpus = mill.store / "corpus"
    assert "Its value is 2, and the limit is 3." in run("why", corpus, "a.jsonl:1").stdout
    assert "Its score is 8, and the cut-off is 9." in run("why", corpus, "a.jsonl:8").stdout
    answer = json.loads(run("why", corpus, "a.jsonl:8", "--json").stdout)
    assert (answer["fate"], answer["reason"], answer["text"][:6]) == (
        "filtered",
        "select",
        "8 word",
    )
    assert run("report", corpus, "--out", mill.folder / "r.html").returncode == 0
    section = (
        (mill.folder / "r.html").read_text().partition('id="distributions"')[2].partition("<h2>")[0]
    )
    kept, _, dropped = section.partition("and dropped")
    assert "cut-off 9" in kept and "a.jsonl:9" in kept and "a.jsonl:8" in dropped


@pytest.mark.parametrize("near", [False, True])
def test_prefer_keeps_the_best_copy_wherever_it_lies(mill, small_parts, near):
    draw = random.Random(1)
    rows = [
        {
            "id": n,
            "text": " ".join([*prose(n % 12, 120), f"v{n}" * near]),
            "score": draw.choice([None, 1, 2, 3]),
        }
        for n in range(60)
    ]
    mill.write("train.jsonl", rows)
    mill.write("dev.jsonl", [rows[0] | {"score": 0}])
    built = mill.build('[[column]]\nname = "q"\nsql = "score * 2"\n[dedup]\nprefer = "q DESC"')
    best = [max(rows[n::12], key=lambda row: row["score"] or 0)["id"] for n in range(1, 12)]
    assert built.column("id") == sorted(best)
    assert {row["kept_line"] - 1 for row in built.removed if row["reason"] != "leaked"} == {*best}
    assert built.counts.leaked == 5


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("[select]\ntop = 0.5\nrows = 3", "give it one of"),
        ("[select]\ntop = 30", "`top`"),
        ("[select]\ntokens = 'many'", '"10B"'),
        ("[select]\ntokens = 5", "needs a [tokenize]"),
        ("[select]\nrows = 1\nby = 'nope'", "[select] failed: Binder Error"),
        ("[dedup]\nprefer = 'text DESC ASC'", "`prefer`"),
        ("[dedup]\nprefer = 'nope DESC'", "[dedup] prefer failed"),
    ],
)
def test_a_wrong_order_or_amount_is_explained(mill, recipe, message):
    mill.write("a.txt", "one\ntwo")
    assert message in mill.refusal(recipe, UsageError)
