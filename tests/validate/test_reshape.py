import pytest

from corpusmill import UsageError
from mill import LENIENT


def test_sources_with_different_columns_combine(mill):
    mill.write("a.jsonl", [{"content": "one", "junk": [1]}, {"content": "two", "junk": "x"}])
    mill.write("b.csv", "URL,Text\nu,two\nv,three\n")
    built = mill.build(
        '[[source]]\npath = "data/a.jsonl"\nrename = { content = "text" }\ncolumns = ["text"]\n'
        'set = { origin = "a", weight = 2 }\n'
        '[[source]]\npath = "data/b.csv"\ncolumns = ["text", "url"]\nset = { origin = "b" }'
    )
    assert built.rows(columns=["text", "url", "origin", "weight"]) == [
        {"text": "one", "url": None, "origin": "a", "weight": 2},
        {"text": "two", "url": None, "origin": "a", "weight": 2},
        {"text": "three", "url": "v", "origin": "b", "weight": None},
    ]
    assert built.manifest.dedup.documents


@pytest.mark.parametrize("padding", ["", "x" * 1_100_000], ids=["short", "long"])
def test_rename_joins_two_columns_unless_a_row_has_both(mill, padding):
    rows = [{"body": "a"}, {"text": "b"}, {"body": "c", "text": "d"}, {"body": "e", "text": None}]
    mill.write("a.jsonl", [row | {"meta": padding} for row in rows])
    built = mill.build(f'rename = {{ body = "text" }}\n{LENIENT}')
    assert built.column("text") == ["a", "b", "e"]
    assert "both `body` and `text`" in built.rejects[0]["reason"]


def test_rename_can_swap(mill):
    mill.write("a.tsv", "src\ttgt\na\tb\n")
    assert mill.build('rename = { src = "tgt", tgt = "src" }').rows() == [{"tgt": "a", "src": "b"}]


def test_a_declared_type_applies_under_the_new_name(mill):
    mill.write("a.jsonl", '{"v": 1.10}')
    assert mill.build('rename = { v = "w" }\n[schema]\nw = "string"').rows() == [{"w": "1.10"}]


@pytest.mark.parametrize(
    "setting", ['rename = { txet = "a" }', 'columns = ["txet"]', '[split]\ndev = 0.1\nby = "txet"']
)
def test_a_misspelt_column_is_an_error(mill, setting):
    mill.write("a.jsonl", [{"text": "a"}])
    message = mill.refusal(setting, UsageError)
    assert "names `txet`" in message
    assert message.endswith("columns are: text.")


def pairs(count):
    return [{"id": n, "src": f"question {n // 2}", "tgt": f"answer {n}"} for n in range(count)]


def test_split_carves_by_a_hash_that_no_refresh_or_release_moves(mill):
    mill.write("b.jsonl", pairs(4000))
    mill.write("test.jsonl", [{"id": -1, "src": "own", "tgt": "test"}])
    recipe = '[split]\ndev = 0.05\nby = ["src"]\n'
    dev = mill.build(recipe).column("id", "dev")
    assert 140 < len(dev) < 260
    assert {n ^ 1 for n in dev} == set(dev), "rows that agree stay together"
    assert dev[:6:2] == [40, 56, 92]

    mill.write("a.jsonl", [row | {"label": 1} for row in pairs(5000)[4000:]])
    later = mill.build(f"{recipe}test = 0.1\nquant = 0.01")
    assert [n for n in later.column("id", "dev") if n < 4000] == dev
    assert 400 < later.corpus.splits["test"] < 600
    assert 15 < later.corpus.splits["quant"] < 80


def test_by_default_copies_of_a_row_land_in_one_split(mill):
    mill.write("a.jsonl", [{"id": n, "text": f"page {n % 500}"} for n in range(1000)])
    built = mill.build("[split]\ndev = 0.2")
    assert built.counts.leaked == 0
    assert built.corpus.splits["train"] + built.corpus.splits["dev"] == 500


def test_shares_that_leave_no_train_are_refused(mill):
    assert "leave nothing for train" in mill.refusal("[split]\ndev = 1", UsageError)
