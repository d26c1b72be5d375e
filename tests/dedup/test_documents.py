"""Which rows are documents, and what follows from that."""

import json
import re

import pytest

import corpusmill
from letters import TOKENIZE, with_tokenizer
from mill import KEEP_ALL, prose, run
from texts import ENGLISH

TWO = '[[source]]\npath = "data/web.jsonl"\n[[source]]\npath = "data/chat.jsonl"\n'


def text(seed, words=200):
    return " ".join(prose(seed, words))


def chat(content):
    return {"messages": [{"role": "user", "content": content}]}


def reasons(built):
    return [(row["file"], row["line"], row["reason"]) for row in built.removed]


@pytest.mark.parametrize("settings", ["", '[dedup]\non = ["text"]', "[dedup]\nnear = 0.9"])
def test_each_source_is_documents_or_records_by_its_own_columns(mill, settings):
    mill.write("web.jsonl", [{"text": text(1)}, {"text": text(1) + " more"}])
    mill.write("chat.jsonl", [chat(text(2)), chat(text(2) + " more"), chat(text(2))])
    built = mill.build(TWO + settings)
    assert reasons(built) == [("web.jsonl", 2, "near-duplicate"), ("chat.jsonl", 3, "duplicate")]
    assert not built.rejects
    summary = run("show", mill.store / "corpus").stdout
    assert "web.jsonl: Compared as documents on text" in summary
    assert "chat.jsonl: Compared as records on messages" in summary
    answer = json.loads(run("why", mill.store / "corpus", "chat.jsonl:1", "--json").stdout)
    assert text(2) in answer["text"]


def test_the_advice_on_records_works_when_followed(mill):
    mill.write("web.jsonl", [{"text": text(1) + end, "topic": end} for end in ("", " more")])
    mill.write("chat.jsonl", [chat("hello")])
    note = mill.build(TWO).manifest.dedup_of("web.jsonl").note
    built = mill.build(f"{TWO}[dedup]\n{re.search(r'on = .*?]', note)[0]}")
    assert (built.counts.published, built.counts.duplicates) == (2, 1)
    one_source = mill.build(name="folder").manifest.dedup.note
    assert "[[source]] of their own" in one_source and "on =" not in one_source


def test_a_text_rule_does_not_drop_the_dialogues_of_another_source_in_silence(mill):
    mill.write("web.jsonl", [{"text": ENGLISH}])
    mill.write("chat.jsonl", [chat(ENGLISH)])
    rule = '[[filter]]\nrules = "gopher_quality"\n'
    assert "`sources`" in mill.refusal(TWO + rule, corpusmill.UsageError)
    languages = '[[filter]]\nkeep_languages = "en"'
    assert mill.build(f'{TWO}{rule}sources = "web.jsonl"\n{languages}').counts.published == 2


@pytest.mark.parametrize(
    ("column", "others"),
    [
        ("content", "path"),
        ("content", "hexsha ext max_stars_repo_path max_forks_repo_name alphanum_fraction"),
        ("content", "blob_id path repo_name gha_language is_vendor"),
        ("content", "url timestamp dump segment image_urls"),
        ("code", "repo_name path language license size"),
        ("raw_content", "doc_id meta quality_signals"),
        ("text", "meta red_pajama_subset"),
        ("Content", "Title dataType"),
    ],
)
def test_well_known_layouts_are_documents(mill, column, others):
    texts = [text(1), text(1), text(1) + " more", " ", text(2)]
    rows = [{column: t, **dict.fromkeys(others.split(), f"{n}")} for n, t in enumerate(texts)]
    mill.write("a.jsonl", rows)
    built = mill.build('[[filter]]\nrules = "gopher_repetition"')
    assert [why for *_, why in reasons(built)] == ["duplicate", "near-duplicate", "empty"]


@pytest.mark.parametrize("row", [{"code": "US", "title": ""}, {"text": "yes", "path": ""}])
def test_look_alikes_of_those_layouts_stay_records(mill, row):
    mill.write("a.jsonl", [{key: value or f"{n}" for key, value in row.items()} for n in (1, 2)])
    assert mill.build().counts.published == 2


def test_documents_match_across_layouts(mill):
    mill.write("web.jsonl", [{"text": text(1)}])
    mill.write("chat.jsonl", [{"content": text(n), "path": "a.py"} for n in (1, 2)])
    assert reasons(mill.build(TWO)) == [("chat.jsonl", 1, "duplicate")]


def test_each_source_is_tokenized_by_its_own_text(mill):
    mill.write("web/a.jsonl", [{"text": "ab"}])
    mill.write("code/a.jsonl", [{"content": "cd", "path": "a.py"}])
    sources = '[[source]]\npath = "data/web"\n[[source]]\npath = "data/code"\n'
    built = with_tokenizer(mill).build(sources + TOKENIZE)
    assert built.column("input_ids") == [list(b"ab"), list(b"cd")]


def test_an_empty_document_is_accounted_for_and_left_out_but_an_empty_cell_of_a_record_is_not(mill):
    mill.write("a.jsonl", [{"text": each} for each in ("", " \n\t", "\u3000\xa0", "x")])
    built = mill.build()
    assert built.column("text") == ["x"]
    assert built.manifest.sources[0].filtered == {"empty": 3}
    mill.write("a.jsonl", [{"text": "", "label": 1}])
    assert mill.build(name="records").counts.published == 1


def test_a_document_that_an_edit_empties_or_an_empty_file_is_left_out(mill):
    mill.write("a.txt", "no full stop")
    mill.write("b.txt", " \n")
    mill.write("c.txt", ENGLISH)
    built = mill.build('unit = "file"\n[[filter]]\nrules = "c4"\nmin_sentences = false')
    assert reasons(built) == [("a.txt", 1, "empty"), ("b.txt", 1, "empty")]


@pytest.mark.parametrize("extra", ["", 'by = "id"'])
def test_a_carved_split_is_deduplicated_and_a_given_one_is_not(mill, small_parts, extra):
    pages = [text(n % 40, 80) + " more" * (n % 3) for n in range(400)]
    mill.write("a.jsonl", [{"id": n, "text": page} for n, page in enumerate(pages)])
    mill.write("test.jsonl", [{"id": -1, "text": pages[0]}] * 2)
    built = mill.build(
        f"[dedup]\nmax_leak_rate = 1\n[split]\ndev = 0.2\ntest = 0.1\nquant = 0.1\n{extra}"
    )
    starts = [page[:50] for split in built.corpus.splits for page in built.column("text", split)]
    assert sorted(starts) == sorted([pages[0][:50], *(page[:50] for page in pages[:40])])
    assert built.corpus.splits["dev"] > 3
    published = {
        (row["_file"], row["_line"])
        for split in built.corpus.splits
        for row in built.rows(split, ["_file", "_line"])
    }
    assert {(row["kept_file"], row["kept_line"]) for row in built.removed} <= published


def test_each_edit_takes_sources(mill):
    mill.write("web.jsonl", [{"text": f"ａ{n} ann@example.org\nShare this"} for n in range(3)])
    mill.write("chat.jsonl", [{"text": f"ｂ{n} ann@example.org\nShare this"} for n in range(3)])
    built = mill.build(
        f'{TWO}{KEEP_ALL}[[edit]]\nboilerplate = 3\nsources = "web.jsonl"\n'
        '[[edit]]\nmask = true\nsources = "chat.jsonl"\n[[edit]]\nnormalize = "NFKC"'
    )
    assert built.column("text")[::3] == ["a0 ann@example.org", "b0 <EMAIL>\nShare this"]
    one = mill.build(f'{TWO}[edit]\nboilerplate = 4\nsources = "web.jsonl"')
    assert all("Share this" in page for page in one.column("text"))
    for tables, cause in (
        ('[edit]\nmask = true\nsources = "webb"', "names the source 'webb'"),
        ("[[edit]]\nboilerplate = 2\n[[edit]]\nboilerplate = 3", "Give each `sources`"),
        ("[[edit]]\nmask = true\n[[edit]]\nmsk = true", "[[edit]] 2: unknown key `msk`"),
    ):
        assert cause in mill.refusal(TWO + tables, corpusmill.UsageError)
