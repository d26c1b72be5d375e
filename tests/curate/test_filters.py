import os
import shutil

import pytest

import corpusmill
from mill import KEEP_ALL, ROOT, Built, prose, run
from texts import CHINESE, ENGLISH, GERMAN, JAPANESE, OTHER_ENGLISH, RUSSIAN

ALL_RULES = ("gopher_repetition", "gopher_quality", "c4", "fineweb")
LINES = ENGLISH.split("\n")


def reasons(mill, texts, recipe):
    mill.write("a.jsonl", [{"text": text} for text in texts])
    removed = {row["line"]: row["reason"] for row in mill.build(KEEP_ALL + recipe).removed}
    return [removed.get(line) for line in range(1, len(texts) + 1)]


def each_line(form):
    return "\n".join(form.format(line) for line in LINES)


@pytest.mark.parametrize(
    ("rules", "broken"),
    [
        (
            "gopher_quality",
            {
                "min_words": LINES[0],
                "max_hashes_per_word": each_line("{} #a #b #c"),
                "max_bullet_lines": each_line("- {}"),
                "max_ellipsis_lines": each_line("{}.."),
                "min_letter_words": ENGLISH + " 12" * 40,
                "min_word_length": ENGLISH + " a i" * 90,
                "max_word_length": ENGLISH + f" {'x' * 400}" * 3,
                "min_stop_words": "cheap shoes best price free shipping online store " * 8,
            },
        ),
        (
            "gopher_repetition",
            {
                "max_repeated_paragraphs": ENGLISH + "\n\nMore." * 4,
                "max_repeated_lines": ENGLISH + "\nMore." * 5,
                "max_repeated_line_characters": "\n".join([*LINES, *LINES[:2]]),
                "max_top_2gram": ENGLISH + " extraordinary discounts" * 8,
                "max_repeated_5grams": f"{ENGLISH} {LINES[0]} {LINES[1]}",
            },
        ),
        (
            "c4",
            {"drop_pages_with": ENGLISH + "\nLorem ipsum dolor sit.", "min_sentences": LINES[0]},
        ),
        (
            "fineweb",
            {
                "min_punctuated_lines": ENGLISH.replace(".", ""),
                "max_short_lines": ENGLISH + "".join(f"\nItem {n}." for n in range(20)),
                "max_repeated_line_characters": f"{ENGLISH}\n{LINES[0]}",
                "max_lines_per_word": ENGLISH.replace("\n", "\n" * 9),
            },
        ),
    ],
)
def test_each_rule_drops_what_it_is_for_and_can_be_turned_off(mill, rules, broken):
    texts, recipe = [ENGLISH, *broken.values()], f'[[filter]]\nrules = "{rules}"\n'
    assert reasons(mill, texts, recipe) == [None, *(f"{rules}: {rule}" for rule in broken)]
    last = list(broken)[-1]
    assert reasons(mill, texts, f"{recipe}{last} = false")[-1] != f"{rules}: {last}"


def test_good_prose_passes_every_rule_in_any_language_and_with_any_line_ends(mill):
    texts = [ENGLISH, GERMAN, RUSSIAN, CHINESE, JAPANESE, OTHER_ENGLISH.replace("\n", "\r\n")]
    recipe = "".join(f'[[filter]]\nrules = "{name}"\n' for name in ALL_RULES)
    assert reasons(mill, texts, recipe) == [None] * len(texts)


def test_chinese_junk_is_dropped_by_rules_of_its_own(mill):
    texts = {
        CHINESE: None,
        "今天的天气是晴天。": "gopher_quality: min_words",
        CHINESE + "点击领取优惠" * 12: "gopher_repetition: max_top_3gram",
        "".join(chr(0x8D00 + n) for n in range(150)): "gopher_quality: min_stop_words",
    }
    recipe = '[[filter]]\nrules = "gopher_quality"\n[[filter]]\nrules = "gopher_repetition"\n'
    assert reasons(mill, texts, recipe) == list(texts.values())


def test_c4_cuts_lines_and_the_cut_texts_are_deduplicated(mill):
    cited = ENGLISH.replace("earth.", "earth.[12]")
    noisy = f"Home\nPlease enable JavaScript now.\n{cited}\nSee our Privacy Policy."
    mill.write("a.jsonl", [{"text": noisy}, {"text": f"Menu\n{ENGLISH}"}])
    built = mill.build('[[filter]]\nrules = "c4"')
    assert built.column("text") == [ENGLISH]
    assert [row["reason"] for row in built.removed] == ["duplicate"]
    assert built.manifest.sources[0].edits == {"c4: rows edited": 2}


def test_languages_are_identified_and_limit_a_filter(mill):
    texts = [ENGLISH + "\x00\ufffe", GERMAN, CHINESE, RUSSIAN]
    recipe = (
        '[[filter]]\nkeep_languages = ["EN", "German", "zh-CN"]\n'
        '[[filter]]\nname = "long"\nwhere = "length(text) > 1000"\nlanguages = "de"\n'
    )
    assert reasons(mill, texts, recipe) == [None, "long", None, "language: ru"]


def test_filters_run_in_order_before_deduplication_and_only_on_their_sources(mill):
    mill.write("a.jsonl", [{"text": "x", "n": 1}, {"text": "y", "n": None}, {"text": "z", "n": 9}])
    mill.write("b.jsonl", [{"text": "x", "n": 1}])
    built = mill.build(
        '[[source]]\npath = "data/a.jsonl"\n[[source]]\npath = "data/b.jsonl"\n'
        """[[filter]]\nwhere = "text != 'y' -- a comment"\n"""
        '[[filter]]\nname = "big"\nwhere = "n > 5"\nsources = "a.jsonl"\n'
    )
    assert built.column("_file") == ["a.jsonl", "b.jsonl"]
    assert built.manifest.sources[0].filtered == {"big": 1, "text != 'y' -- a comment": 1}


def test_a_condition_may_name_a_column_that_only_some_files_have(mill, small_parts):
    mill.write("a.jsonl", [{"text": " ".join(prose(n))} for n in range(4)])
    mill.write("b.jsonl", [{"text": f"t{n}", "meta": {"score": n}} for n in range(4)])
    built = mill.build('[[filter]]\nwhere = "coalesce(meta.score, 9) > 1"')
    assert (built.counts.published, built.counts.filtered) == (6, 2)


def test_filtered_rows_do_not_make_a_file_mostly_rejected(mill):
    mill.write("a.jsonl", "".join(f'{{"n": {n}}}\n' for n in range(300)) + "{\n{\n")
    assert mill.build('[[filter]]\nwhere = "n = 0"').counts.rejected == 2


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('where = "lenght(text) > 1"', "lenght does not exist"),
        ('where = "txt > 1"', "The columns are: text (string). [schema] can"),
        ('where = "text >"', "no SQL condition"),
        ('where = "random() < 0.5"', "random gives another value"),
        ('where = "text < current_date"', "current_date gives another value"),
        ('where = "length(text) > avg(length(text))"', "aggregate"),
        ('rules = "gopher"', "gopher_quality, gopher_repetition"),
        ('rules = "c4"\nmin_sentence = 1', "Did you mean `min_sentences`"),
        ('rules = "c4"\nmin_sentences = "3"', "`min_sentences`: it should be a number"),
        ('rules = "c4"\nwhere = "true"', "one of the keys"),
        ('rules = "c4"\ncolumn = "body"', "it reads `body`"),
        ('rules = "c4"\nsources = ["web"]', "the sources are: data"),
        ('keep_languages = ["english!"]', "not a language"),
        ('where = "true"\nname = "leaked"', "reason for other removals"),
        ('python = "none.py:keep"', "Cannot read"),
    ],
)
def test_a_wrong_filter_is_refused_with_its_cause(mill, table, cause):
    mill.write("a.jsonl", [{"text": "a"}])
    assert cause in mill.refusal(f"[[filter]]\n{table}", corpusmill.UsageError)


def test_a_build_that_filters_everything_says_by_what(mill):
    mill.write("a.jsonl", [{"text": "a"}])
    assert "1 c4: min_sentences" in mill.refusal('[[filter]]\nrules = "c4"')


def test_a_python_filter_is_redone_when_its_code_or_a_module_beside_it_changes(mill, parsed):
    mill.write("a.jsonl", [{"n": n} for n in range(10)])
    recipe = '[[filter]]\npython = "mine.py:keep"'
    (mill.folder / "mine.py").write_text(
        "import pyarrow.compute as pc\nfrom limits import LEAST\n"
        "def keep(batch):\n    return pc.greater_equal(batch['n'], LEAST)\n"
    )
    for least, times in ((2, 1), (2, 1), (3, 2)):
        (mill.folder / "limits.py").write_text(f"LEAST = {least}")
        assert mill.build(recipe).column("n") == list(range(least, 10))
        assert len(parsed) == times


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def keep(batch):\n    return 1 / 0", "mine.py:2: ZeroDivisionError"),
        ("def keep(batch):\n    return [True]", "a boolean for each of its 2 rows"),
        ("def keep(batch):\n    pass", "a boolean for each"),
        ("def other(batch): ...", "no function keep"),
        ("def keep(", "SyntaxError"),
    ],
)
def test_a_broken_python_filter_names_its_fault(mill, code, cause):
    mill.write("a.jsonl", [{"n": 1}, {"n": 2}])
    (mill.folder / "mine.py").write_text(code)
    assert cause in mill.refusal('[[filter]]\npython = "mine.py:keep"', corpusmill.UsageError)


def test_the_fineweb_example_shows_each_step(mill):
    corpusmill.build(ROOT / "examples" / "fineweb" / "recipe.toml", store=mill.store)
    built = Built(corpusmill.open(mill.store / "fineweb"))
    kinds = {row["reason"].partition(":")[0] for row in built.removed}
    assert kinds >= {"blocked sites", "language", "gopher_repetition", "contaminated", "takedown"}
    texts = " ".join(built.column("text") + built.column("text", "dev"))
    assert "<EMAIL>" in texts and "<PHONE>" in texts and "About us" not in texts


def test_dialogues_have_a_language_too(mill):
    mill.write(
        "a.jsonl", [{"messages": [{"role": "user", "content": t}]} for t in (GERMAN, ENGLISH)]
    )
    assert [row["reason"] for row in mill.build('[[filter]]\nkeep_languages = "en"').removed] == [
        "language: de"
    ]


KEEP = "def keep(batch):\n    return [str(n) not in BLOCKED() for n in batch['n'].to_pylist()]\n"
READERS = {
    "as it loads": "WORDS = open(f'{HERE}/blo' + 'ck.txt').read()\nBLOCKED = lambda: WORDS",
    "once": "BLOCKED = functools.cache(lambda: (HERE / ('blo' + 'ck.txt')).read_text())",
    "natively": "BLOCKED = lambda: pa.OSFile(str(HERE / 'block.txt')).read().decode()",
    "computed": "BLOCKED = lambda: str(pa.OSFile(f'{HERE}/block.tx' + 't').read())",
    "by a glob": "BLOCKED = lambda: ''.join(p.read_text() for p in HERE.glob('bl*'))",
    "by a program": "BLOCKED = lambda: subprocess.getoutput(f'cat {HERE}/bl*')",
    "from a variable": "BLOCKED = lambda: os.environ['BLOCKED_ROWS']",
}


@pytest.mark.parametrize("way", READERS)
def test_a_python_filter_is_redone_when_what_it_reads_changes(mill, parsed, monkeypatch, way):
    mill.write("a.jsonl", [{"n": n} for n in range(5)])
    (here := mill.folder / "filters").mkdir()
    (here / "mine.py").write_text(
        "import functools, os, pathlib, subprocess\nimport pyarrow as pa\n"
        f"HERE = pathlib.Path(__file__).parent\n{READERS[way]}\n{KEEP}"
    )
    for blocked in ("1", "2", "2"):
        parsed.clear()
        (here / "block.txt").write_text(blocked)
        monkeypatch.setenv("BLOCKED_ROWS", blocked)
        built = mill.build('[[filter]]\npython = "filters/mine.py:keep"')
        assert built.column("n") == [n for n in range(5) if n != int(blocked)]
    assert bool(parsed) == (way == "by a program")


@pytest.mark.parametrize("path", ["f'{HERE}/lists/block.txt'", "json.load(open(HERE / 'a.json'))"])
def test_a_python_filter_is_redone_when_a_native_read_elsewhere_changes(mill, path):
    mill.write("a.jsonl", [{"n": n} for n in range(3)])
    (blocked := mill.folder / "lists" / "block.txt").parent.mkdir()
    (mill.folder / "a.json").write_text(f'"{blocked}"')
    (mill.folder / "mine.py").write_text(
        "import json, pathlib\nimport pyarrow as pa\nHERE = pathlib.Path(__file__).parent\n"
        f"BLOCKED = lambda: str(pa.OSFile({path}).read())\n{KEEP}"
    )
    for number, left in (("1", [0, 2]), ("2", [0, 1])):
        blocked.write_text(number)
        assert mill.build('[[filter]]\npython = "mine.py:keep"').column("n") == left


@pytest.mark.parametrize("changed", ["version", "source"])
def test_a_python_filter_is_redone_when_a_package_that_it_imports_changes(mill, changed):
    mill.write("a.jsonl", [{"n": n} for n in range(5)])
    (mill.folder / "mine.py").write_text(f"from blocking import BLOCKED\n{KEEP}")
    (package := mill.folder / "site" / "blocking").mkdir(parents=True)
    (package / "__init__.py").write_text("from blocking.inner import BLOCKED")
    by_version = "import importlib.metadata as m\nBLOCKED = lambda: m.version('words')"
    env = os.environ | {"PYTHONPATH": str(package.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    recipe = mill.recipe('[[filter]]\npython = "mine.py:keep"')
    (package / "inner.py").write_text(by_version)
    for blocked in (1, 2):
        if changed == "source":
            (package / "inner.py").write_text(f"BLOCKED = lambda: '{blocked}'")
        else:
            shutil.rmtree(package.with_name("words-1.dist-info"), ignore_errors=True)
            (info := package.with_name(f"words-{blocked}.dist-info")).mkdir()
            (info / "METADATA").write_text(f"Name: words\nVersion: {blocked}")
        assert run("build", recipe, "--store", mill.store, env=env).returncode == 0
        assert blocked not in Built(corpusmill.open(mill.store / "corpus")).column("n")
