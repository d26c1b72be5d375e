"""Decontamination, `[dedup] against` and takedowns."""

import json
import random
import shutil

import pytest

import corpusmill
from mill import LENIENT, ROOT, jsonl, prose, run, stored_bytes


def text(seed, words=200):
    return " ".join(prose(seed, words))


def han(seed, count):
    draw = random.Random(seed)
    return "".join(chr(draw.randrange(0x4E00, 0x9000)) for _ in range(count))


def fates(built):
    return [(r["line"], r["reason"], r["kept_file"], r["kept_line"]) for r in built.removed]


def test_thirteen_shared_tokens_remove_a_train_row_and_twelve_do_not(mill):
    english, chinese = prose("quiz", 30), han("quiz", 30)
    quiz = [
        {"source": " ".join(english), "url": text("url", 20)},
        {"q": "?", "options": ["x", chinese]},
    ]
    (mill.folder / "quiz.jsonl").write_text(jsonl(quiz), "utf-8")
    texts = [
        f"{text(1)} {',  '.join(english[17:]).upper()}!",
        f"{text(2)} {' '.join(english[:12])} {text(3)} {text('url', 20)}",
        f"{han(4, 50)}{chinese[:6]}，{chinese[6:13]}{han(5, 50)}",
        f"{han(6, 50)}{chinese[:12]}{han(7, 50)}",
    ]
    mill.write("train.jsonl", [{"text": each} for each in texts])
    mill.write("test.jsonl", [{"text": " ".join(english)}])
    built = mill.build('[decontaminate]\nbenchmarks = "quiz.jsonl"')
    assert fates(built) == [
        (1, "contaminated", "quiz.jsonl", 1),
        (3, "contaminated", "quiz.jsonl", 2),
    ]
    assert built.corpus.splits == {"train": 2, "test": 1}
    (mill.folder / "quiz.jsonl").write_text(jsonl(quiz[:1]), "utf-8")
    assert mill.build('[decontaminate]\nbenchmarks = "quiz.jsonl"').counts.filtered == 1


def test_a_corpus_serves_as_a_benchmark_for_nested_records(mill):
    mill.write("a.jsonl", [{"text": text("held", 20)}])
    mill.build(name="held")
    turns = [[{"role": "user", "content": f"say {text(seed, 15)}"}] for seed in ("held", "free")]
    mill.write("a.jsonl", [{"messages": each} for each in turns])
    built = mill.build('[decontaminate]\ncorpora = "store/held"')
    assert fates(built) == [(1, "contaminated", "held@1/a.jsonl", 1)]


@pytest.mark.parametrize("extra", ["", 'leak_on = "id"'])
def test_what_another_corpus_holds_is_removed_and_a_new_version_of_it_counts(mill, extra):
    mill.write("a.jsonl", [{"id": 0, "text": "short"}, {"id": 1, "text": text(1)}])
    mill.build(name="old")
    texts = [text(2), text(1) + " more", "short", text(3), text(4), text(5)]
    mill.write("a.jsonl", [{"id": n, "text": each} for n, each in enumerate(texts)])
    dev = mill.write("dev.jsonl", [{"id": 99, "text": text(1, 199)}] * bool(extra))
    recipe = f'[dedup]\nagainst = "store/old"\n{extra}'
    built = mill.build(recipe)
    assert fates(built) == [
        (2, "near-duplicate", "old@1/a.jsonl", 2),
        (3, "duplicate", "old@1/a.jsonl", 1),
    ]
    assert built.counts.duplicates == 2
    answer = json.loads(run("why", mill.store / "corpus", "a.jsonl:2", "--json").stdout)
    assert answer["kept"]["row"]["text"] == text(1)
    dev.with_name("b.jsonl").write_text(jsonl([{"id": 7, "text": text(3)}]))
    mill.build('[[source]]\npath = "data/b.jsonl"', name="old")
    dev.with_name("b.jsonl").unlink()
    assert fates(mill.build(recipe)) == [(4, "duplicate", "old@2/b.jsonl", 1)]


def test_a_corpus_is_not_compared_with_itself_or_with_other_columns(mill):
    mill.write("a.jsonl", [{"body": "x"}])
    mill.build()
    mill.build(name="old")
    mill.write("a.jsonl", [{"text": "x"}])
    for other, cause in (("corpus", "being built"), ("old", "`text`, which old@1 lacks")):
        assert cause in mill.refusal(f'[dedup]\nagainst = "store/{other}"', corpusmill.UsageError)


def page(number, body):
    return {"id": number, "url": f"https://example.org/{number}", "text": body}


def test_a_takedown_removes_its_duplicates_from_every_split_even_if_a_filter_drops_the_row(mill):
    private = text("private")
    rows = [page(1, private + " early"), page(2, private), page(3, text(3)), page(4, text(4))]
    mill.write("train.jsonl", jsonl(rows) + '{"url": "https://example.org/2", "text": "cut\n')
    mill.write("dev.jsonl", [page(5, private), page(6, text(6))])
    mill.write("quant.jsonl", [page(7, private + " too")])
    (mill.folder / "list.txt").write_text("\ufeff# requests\r\n4  # by mail\r\n\r\n")
    built = mill.build(
        f'{LENIENT}[[filter]]\nwhere = "id != 2"\n'
        '[takedown]\nurls = "HTTP://www.Example.org/2/#top"\nfile = "list.txt"'
    )
    assert (built.column("id"), built.column("id", "dev")) == ([3], [6])
    assert built.manifest.sources[0].filtered == {"takedown": 2, "takedown: duplicate": 3}
    everything = stored_bytes(mill.store)
    assert private[:40].encode() not in everything and b"xample.org/2" not in everything.lower()


def test_a_new_takedown_redoes_only_its_own_file(mill, small_parts, parsed, caplog):
    for name, first in (("a", 0), ("b", 10)):
        mill.write(f"{name}.jsonl", [page(n, text(n)) for n in (first, first + 1)])
    mill.build("[takedown]\nids = [0]")
    parsed.clear()
    assert mill.build("[takedown]\nids = [0, 11, 404]").column("id") == [1, 10]
    assert parsed == ["b.jsonl"]
    assert "1 of 3 takedowns match no row of the sources or of an older version: 404" in caplog.text
    assert mill.build("[takedown]\nids = [11]").column("id") == [0, 1, 10]


def test_a_takedown_needs_a_column_to_go_by(mill):
    mill.write("a.jsonl", [{"link": "x", "text": "a"}])
    assert "`rename`" in mill.refusal('[takedown]\nurls = "x"', corpusmill.UsageError)


def test_purge_deletes_just_the_versions_that_hold_a_takedown_and_lists_tagged_ones(mill):
    private, clean, corpus = (
        text("private"),
        [page(n, text(n)) for n in (1, 2, 3)],
        mill.store / "corpus",
    )
    for rows, recipe in (
        ([], ""),
        ([page(9, private)], ""),
        ([page(8, private + " copied")], ""),
        ([page(9, private)], '[[filter]]\nwhere = "id != 9"'),
        ([page(9, private), page(7, text(7))], ""),
    ):
        mill.write("a.jsonl", clean + rows)
        mill.build(recipe)
    assert run("gc", corpus, "--purge").returncode == 2
    mill.build("[takedown]\nids = 9")
    run("tag", f"{corpus}@5", "paper")
    assert json.loads(run("gc", corpus, "--purge", "--json").stdout)["purged"] == [2, 3, 4]
    said = run("gc", corpus, "--purge", "--apply").stdout
    assert "Version 5 still holds rows that are taken down, as it is tagged paper" in said
    assert private[:40].encode() in stored_bytes(mill.store)
    run("tag", corpus, "paper", "--delete")
    run("gc", corpus, "--purge", "--apply")
    for folder in ("manifests", "cards"):
        assert sorted(int(path.stem) for path in (corpus / folder).iterdir()) == [1, 6]
    assert private[:40].encode() not in stored_bytes(mill.store)
    assert run("verify", f"{corpus}@1").returncode == run("verify", corpus).returncode == 0


def test_copies_that_a_filter_drops_or_edits_apart_are_taken_down_and_purged_too(mill):
    private = "\n".join(f"{text(f'p{n}', 12)}." for n in range(6)) + "\n" + text("menu", 60)
    others = [page(n, text(n)) for n in (5, 6)]
    mill.write("a.jsonl", [page(1, private)])
    mill.write("b.jsonl", [page(2, private + " more"), page(3, private), *others])
    sources = '[[source]]\npath = "data/a.jsonl"\n[[source]]\npath = "data/b.jsonl"\n'
    mill.build(sources + '[[filter]]\nwhere = "id > 4"\n[[filter]]\nwhere = "id != 9"')
    mill.build(sources + '[[filter]]\nwhere = "id != 1"\n[[filter]]\nwhere = "id != 2"')
    built = mill.build(
        sources + '[[filter]]\nrules = "c4"\nsources = "a.jsonl"\n[[filter]]\nwhere = "id != 2"\n'
        "[takedown]\nids = 1"
    )
    assert built.column("id") == [5, 6]
    assert (
        "Expired versions: 1, 2." in run("gc", mill.store / "corpus", "--purge", "--apply").stdout
    )
    assert private[:40].encode() not in stored_bytes(mill.store)


def test_purge_knows_a_copy_from_before_masking_was_turned_on(mill):
    mill.write("a.jsonl", [page(n, "write to ann@example.org") for n in (2, 1)] + [page(3, "x")])
    mill.build()
    mill.build("[edit]\nmask = true\n[takedown]\nids = 1")
    assert json.loads(run("gc", mill.store / "corpus", "--purge", "--json").stdout)["purged"] == [1]


def test_a_listed_reject_keeps_no_bytes_and_counts_as_a_match(mill, caplog):
    mill.write("a.jsonl", [{"id": "doc 17", "n": "SECRET"}, {"id": "b", "n": 1}])
    built = mill.build(f'{LENIENT}[schema]\nn = "int"\n[takedown]\nids = "doc 17"')
    assert built.counts.rejected == 1 and b"SECRET" not in stored_bytes(mill.store)
    assert "match no row" not in caplog.text


def test_a_benchmark_row_that_does_not_fit_is_still_looked_for(mill):
    quiz = [{"q": text(n, 20), "answer": 1} for n in range(200)] + [
        {"q": f"\n{han(1, 13)}", "answer": "B"}
    ]
    (mill.folder / "quiz.jsonl").write_text("".join(json.dumps(row) + "\n" for row in quiz))
    mill.write("a.jsonl", [{"text": han(1, 13)}, {"text": "clean"}])
    built = mill.build('[decontaminate]\nbenchmarks = "quiz.jsonl"')
    assert fates(built) == [(1, "contaminated", "quiz.jsonl", 201)]


def test_a_stored_curated_version_opens_and_can_be_purged(mill):
    """Version 1 holds page 1 only as a sample. The stored hashes have to mean the same today."""
    corpus = shutil.copytree(ROOT / "tests" / "stored" / "format1-curated", mill.store / "corpus")
    assert run("verify", corpus).returncode == 0
    assert "private words" in run("why", f"{corpus}@1", "a.jsonl:1").stdout
    assert json.loads(run("gc", corpus, "--purge", "--json").stdout)["purged"] == [1]
    mill.write("a.jsonl", [page(2, "public words"), page(3, "more")])
    mill.build('[takedown]\nurls = "example.org/1"')
    assert json.loads(run("gc", corpus, "--purge", "--json").stdout)["purged"] == [1]


def test_purge_knows_a_sample_whose_url_was_masked(mill):
    mill.write("a.jsonl", [{"url": "http://10.1.2.3/p", "text": "a"}, {"url": "b", "text": "bb"}])
    mill.build('[edit]\nmask = true\n[[filter]]\nwhere = "length(text) > 1"')
    mill.write("a.jsonl", [{"url": "b", "text": "bb"}])
    mill.build('[takedown]\nurls = "http://10.1.2.3/p"')
    assert json.loads(run("gc", mill.store / "corpus", "--purge", "--json").stdout)["purged"] == [1]
