"""A published corpus as a source."""

import json

import corpusmill
from letters import TOKENIZE, with_tokenizer
from mill import Built, run

PARENT = '[[column]]\nname = "q"\nsql = "length(text)"\n[schema]\nmeta = "json"\n'
ROWS = [{"id": f"r{n}", "text": "x" * n, "meta": {f"k{n}": n}} for n in range(8)]


def parent(mill, more="", **options):
    mill.write("train/a.jsonl", ROWS[:4])
    mill.write("train/b.jsonl", [ROWS[1], *ROWS[4:7]])
    mill.write("dev.jsonl", ROWS[7:])
    return mill.build(PARENT + more, name="web", **options)


def test_a_child_keeps_the_splits_the_types_the_places_and_the_tokenizer(mill):
    web = parent(with_tokenizer(mill, bos=True), TOKENIZE)
    (mill.folder / "tokenizer.json").unlink()
    assert (
        run("build", mill.store / "web@1", "--store", mill.store, "--name", "copy").returncode == 0
    )
    corpusmill.build(mill.store / "copy", store=mill.store, name="grandchild")
    copy = Built(corpusmill.open(mill.store / "grandchild"))
    columns = [*web.schema, "_file", "_line", "input_ids"]
    assert (copy.schema, copy.manifest.dedup.documents) == (web.schema, True)
    assert all(copy.rows(split, columns) == web.rows(split, columns) for split in ("train", "dev"))


def test_why_leads_back_to_the_original_file_and_line(mill):
    parent(mill)
    mill.build('[[source]]\ncorpus = "store/web"\n[[filter]]\nwhere = "q > 1"')

    def why(place):
        return json.loads(run("why", mill.store / "corpus", place, "--json").stdout)

    assert (why("b.jsonl:3")["file"], why("train/b.jsonl:3")["row"]["q"]) == ("train/b.jsonl", 5)
    assert (why("a.jsonl:2")["fate"], why("a.jsonl:2")["value"]) == ("filtered", 1)
    assert (why("b.jsonl:1")["reason"], why("b.jsonl:1")["corpus"][-5:]) == ("duplicate", "web@1")


def test_a_name_follows_the_newest_version_and_so_its_takedowns(mill, s3):
    parent(mill, store=s3)
    following, pinned = (f'[[source]]\ncorpus = "{s3}/web{at}"\n' for at in ("", "@1"))
    assert "r5" in mill.build(following).column("id")
    assert mill.build(following).manifest.version == 1
    parent(mill, '[takedown]\nids = ["r5"]', store=s3)
    assert "r5" not in mill.build(following).column("id")
    assert "r5" in mill.build(pinned, name="pinned").column("id")
    assert mill.build(f'{following}split = "dev"', name="dev").corpus.splits == {"dev": 1}


def test_a_child_keeps_copies_down_and_can_be_purged(mill):
    parent(mill)
    child = '[[source]]\ncorpus = "store/web"\n'
    mill.build(child)
    parent(mill, '[takedown]\nids = ["r5"]')
    mill.write("../more.jsonl", [{"id": "copy", "text": "xxxxx"}, {"id": "new", "text": "y"}])
    built = mill.build(f'{child}[[source]]\npath = "more.jsonl"')
    assert {"r5", "copy", "new"} & set(built.column("id")) == {"new"}
    assert run("gc", mill.store / "corpus", "--purge", "--apply").returncode == 0
    assert run("show", mill.store / "corpus@1").returncode != 0


def test_a_parents_added_columns_do_not_tell_records_apart(mill):
    rows = [{"text": text, "label": "a"} for text in ("hello", "bye", "again")]
    mill.write("a.jsonl", rows)
    mill.build('[[column]]\nname = "z"\nsql = "length(text)"', name="web")
    mill.write("../dev.jsonl", rows[:1])
    built = mill.build('[[source]]\ncorpus = "store/web"\n[[source]]\npath = "dev.jsonl"')
    assert (built.column("text"), built.manifest.counts.leaked) == (["bye", "again"], 1)
