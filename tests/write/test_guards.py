"""Only a change to the recipe that explains a loss excuses it."""

import pytest

OTHER = '[[source]]\npath = "other.jsonl"\n'
MAIN = '[[source]]\npath = "data"\n'


def rows(count, **columns):
    return [{"id": n, "text": f"row {n}", **columns} for n in range(count)]


@pytest.mark.parametrize(
    "change",
    [
        "[takedown]\nids = 3",
        '[[filter]]\nwhere = "id != 3"',
        "[dedup]\nnear = 0.9",
        "[edit]\nmask = true",
        "[validate]\nmax_reject_rate = 0.1",
        "[split]\ndev = 0.01",
        'exclude = "b.jsonl"',
        'set = { lang = "en" }',
        OTHER,
    ],
)
def test_an_unrelated_change_does_not_excuse_a_shrunk_source(mill, change):
    (mill.folder / "other.jsonl").write_text('{"text": "other"}')
    mill.write("b.jsonl", [{"id": -1, "text": "b"}])
    mill.write("a.jsonl", rows(100))
    mill.build()
    mill.write("a.jsonl", rows(10))
    assert "train shrinks from 101 rows" in mill.refusal(MAIN + change)
    assert mill.build(MAIN + change, accept_changes=True).manifest.version == 2


@pytest.mark.parametrize(
    "recipe",
    [
        f"{MAIN}[takedown]\nids = {list(range(90))}",
        f'{MAIN}[[filter]]\nwhere = "id < 10"',
        f'{MAIN}[dedup]\non = "source"',
        f"{MAIN}[split]\ndev = 0.8",
        f'{MAIN}exclude = "a.*"',
        f'{MAIN}split = "dev"',
        f'{MAIN}columns = "source"',
        f'{MAIN}[validate]\nmax_reject_rate = 1\n[schema]\nid = {{ type = "int", values = [1] }}',
        '[[source]]\npath = "data/b.jsonl"',
    ],
)
def test_a_change_excuses_the_loss_that_it_causes(mill, recipe):
    mill.write("b.jsonl", [{"id": -1, "text": "b", "source": "b"}])
    mill.write("a.jsonl", rows(100, source="a"))
    mill.build()
    assert mill.build(recipe).corpus.splits.get("train", 0) < 50


def test_a_changed_filter_does_not_excuse_what_an_unchanged_one_drops(mill):
    recipe = "[[filter]]\nwhere = \"lang = 'en'\"\n"
    mill.write("a.jsonl", rows(100, lang="en"))
    mill.build(recipe)
    mill.write("a.jsonl", rows(10, lang="en") + rows(90, lang="EN"))
    assert "train shrinks" in mill.refusal(f'{recipe}[[filter]]\nwhere = "id != 3"')


@pytest.mark.parametrize(
    ("now", "cause"),
    [
        (rows(5), "`lang` is gone"),
        (rows(5, lang=1), "changes from"),
        (rows(5, lang="en", y=1), "records"),
    ],
)
def test_an_unrelated_change_does_not_excuse_other_columns(mill, now, cause):
    mill.write("a.jsonl", rows(5, lang="en"))
    mill.build()
    mill.write("a.jsonl", now)
    assert cause in mill.refusal("[takedown]\nids = 3")


LONG = MAIN + '[[filter]]\nwhere = "length(text) > {}"'


@pytest.mark.parametrize(
    ("before", "now", "text"),
    [
        (LONG.format(3), LONG.format(4), "403"),
        (MAIN, MAIN + "[dedup]\nnear = 0.85", "Access denied"),
        (MAIN, MAIN.replace("data", "data/*.jsonl"), None),
    ],
)
def test_a_small_change_does_not_excuse_a_source_that_broke_that_day(mill, before, now, text):
    mill.write("a.jsonl", rows(100))
    mill.build(before)
    broken = [{"id": n, "text": text} for n in range(10, 100)] if text else []
    mill.write("a.jsonl", rows(10) + broken)
    assert "train shrinks from 100 rows" in mill.refusal(now)


@pytest.mark.parametrize(
    "recipe", [f'{MAIN}exclude = "dev.*"', '[[source]]\npath = "data/a.jsonl"']
)
def test_leaving_out_a_splits_files_excuses_its_loss(mill, recipe):
    mill.write("a.jsonl", rows(100))
    mill.write("dev.jsonl", [{"id": -1, "text": "held out"}])
    mill.build()
    assert mill.build(recipe).corpus.splits == {"train": 100}
