"""Against a mirror on loopback whose archives are laid out like the real ones."""

import hashlib
import json
import shutil

import pytest

from corpusmill import UsageError
from corpusmill.ingest.datasets.xnli import LANGUAGES
from corpusmill.recipe.load import load_recipe
from mill import KEEP_ALL, LENIENT, ROOT, SAMPLES, needs_samples, tarred, zipped


def source(name, site, more=""):
    return f'[[source]]\ndataset = "{name}"\nmirror = "{site.url}/"\nmd5 = false\n{more}\n'


def story_name(url):
    return f"{hashlib.sha1(url.encode()).hexdigest()}.story"


@pytest.fixture
def news(site):
    cnn = {
        "http://a": " Title \r\n\r\nIt said \u201cso.\u201d\n"
        "@highlight\n\nOne\nTwo!\n@highlight\nThree",
        "http://b": "\n@highlight\n\nNo article",
        "http://c": "Held out.\n@highlight\nYes.",
        "http://unlisted": "Text.\n@highlight\nYes.",
    }
    site.put(
        "cnn_stories.tgz",
        tarred({f"./cnn/stories/{story_name(u)}": s for u, s in cnn.items()}, "gz"),
    )
    mail = {
        f"dailymail/stories/{story_name(u)}": f"{u}\n@highlight\nx"
        for u in ("http://d", "http://e")
    }
    site.put("dailymail_stories.tgz", tarred(mail, "gz"))
    site.put("all_train.txt", "http://d\r\nhttp://b\nhttp://a\n")
    site.put("all_val.txt", "http://c")
    site.put("all_test.txt", "http://e\n")
    return site


def test_cnn_dailymail_follows_its_lists_and_its_rule(mill, news):
    built = mill.build(source("cnn_dailymail", news))
    assert built.corpus.splits == {"train": 2, "dev": 1, "test": 1}
    assert built.rows()[0] == {
        "article": "Title . It said \u201cso.\u201d",
        "highlights": "One .\nTwo!\nThree .",
        "id": story_name("http://a")[:40],
    }
    assert [(row["reason"], row["kept_file"]) for row in built.removed] == [("no article", None)]
    assert built.counts.filtered == 1
    assert list(built.manifest.sources[0].skipped.values()) == ["in no list of URLs"]
    assert mill.build(source("cnn_dailymail", news, 'split = "val"')).corpus.splits == {"dev": 1}


def test_a_mirror_is_held_to_the_published_checksums(mill, news):
    message = mill.refusal(source("cnn_dailymail", news).replace("md5 = false", ""))
    assert "should have 85ac23a1926a831e8f46a6b8eaf57263" in message
    assert "md5 = false" in message


@needs_samples
def test_cnn_dailymail_equals_paddlenlps_rows(mill, news):
    folder = SAMPLES / "cnn_dailymail"
    stories = {
        f"cnn/stories/{path.name}": path.read_bytes() for path in folder.glob("cnn_stories/*")
    }
    news.put("cnn_stories.tgz", tarred(stories, "gz"))
    for path in folder.glob("url_lists/*"):
        news.put(path.name, path.read_bytes())
    built = mill.build(source("cnn_dailymail", news))
    expected = list(map(json.loads, (folder / "expected_3.0.0.jsonl").read_bytes().splitlines()))
    assert sorted(built.rows() + built.rows("dev"), key=lambda row: row["id"]) == expected
    assert built.rows("test") == built.rows("dev")


def put_xnli(site, change=lambda language, lines: lines):
    train = {}
    for language in LANGUAGES:
        lines = [
            "premise\thypo\tlabel",
            f'"P {language}\tH1\tneutral',
            f'"P {language}\tH2\tcontradictory',
        ]
        lines.append(f"{'' if language == 'en' else 'P'}\tH3 {language}\tentailment")
        text = "\n".join(change(language, lines)) + "\n"
        train[f"XNLI-MT-1.0/XNLI-MT-1.0/multinli/multinli.train.{language}.tsv"] = text
    train["XNLI-MT-1.0/xnli/xnli.dev.en.tsv"] = "unused"
    site.put("XNLI-MT-1.0.zip", zipped(train))
    held = {"__MACOSX/XNLI-1.0/._xnli.dev.tsv": "\0"}
    for split in ("dev", "test"):
        lines = ["language\tgold_label\tsentence1\tsentence2\tpairID\tmatch"]
        lines += [
            f"{n}\tneutral\t{split} {n}\tH{pair}\t{pair}\tTrue"
            for n in LANGUAGES
            for pair in (1, 2)
        ]
        held[f"XNLI-1.0/xnli.{split}.tsv"] = "\n".join(lines)
    site.put("XNLI-1.0.zip", zipped(held))


def test_xnli_gives_one_language(mill, site):
    put_xnli(site)
    built = mill.build(source("xnli", site, 'languages = "en"'))
    assert built.rows() == [
        {"premise": '"P en', "hypothesis": "H1", "label": "neutral"},
        {"premise": '"P en', "hypothesis": "H2", "label": "contradiction"},
    ]
    assert built.counts.filtered == 1
    assert built.rows("dev", ["premise", "_line"]) == [
        {"premise": "dev en", "_line": n} for n in (10, 11)
    ]


def test_xnli_gives_several_languages_with_a_column_for_it(mill, site):
    put_xnli(site)
    built = mill.build(source("xnli", site, 'languages = ["zh", "en"]\nsplit = "test"'))
    assert built.column("language", "test") == ["zh", "zh", "en", "en"]
    assert [path for path, _ in site.gets] == ["/XNLI-1.0.zip"]


def test_xnli_aligns_all_languages_by_default(mill, site):
    put_xnli(site, lambda n, lines: [*lines, "a\tb\t\tneutral" if n == "fr" else "a\tb\tneutral"])
    built = mill.build(source("xnli", site, LENIENT))
    assert built.corpus.splits == {"train": 3, "dev": 2, "test": 2}
    assert built.column("premise")[0] == {language: f'"P {language}' for language in LANGUAGES}
    assert built.column("premise")[2]["en"] is None
    assert built.column("premise", "dev")[1] == {
        language: f"dev {language}" for language in LANGUAGES
    }
    assert [(reject["line"], reject["raw"]) for reject in built.rejects] == [
        (5, b"a\tb\t\tneutral")
    ]


def test_xnli_files_of_different_lengths_are_not_aligned_in_silence(mill, site):
    put_xnli(site, lambda language, lines: lines[:-1] if language == "ru" else lines)
    assert "multinli.train.ru.tsv ends before line 4" in mill.refusal(source("xnli", site))


@needs_samples
def test_real_xnli_rows_load_from_a_folder_as_mirror(mill):
    for name in ("XNLI-1.0", "XNLI-MT-1.0"):
        shutil.make_archive(mill.data / name, "zip", SAMPLES / "xnli", name)
    recipe = '[[source]]\ndataset = "xnli"\nmirror = "data"\nmd5 = false\n'
    assert mill.build(recipe).corpus.splits == {"train": 4, "dev": 1, "test": 1}
    assert mill.build(f"{recipe}aligned = false\n{KEEP_ALL}").corpus.splits == {
        "train": 60,
        "dev": 15,
        "test": 15,
    }


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('dataset = "squad"', "Use one of: cnn_dailymail, xnli"),
        ('dataset = "xnli"\nlanguages = ["cn"]', "'cn' is not a language"),
        ('dataset = "xnli"\npath = "data"', "either a `path` or a `dataset`"),
        ('path = "data"\nlanguages = ["en"]', "are for datasets"),
    ],
)
def test_a_wrong_dataset_is_explained(mill, keys, message):
    assert message in mill.refusal(f"[[source]]\n{keys}", UsageError)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("examples/*/*.toml")), ids=lambda p: p.parent.name
)
def test_every_example_builds(mill, news, path):
    put_xnli(news)
    text = path.read_text("utf-8")
    if load_recipe(str(path)).sources[0].dataset:
        text = text.replace("[[source]]", f'[[source]]\nmirror = "{news.url}"\nmd5 = false')
    else:
        shutil.copytree(path.parent, mill.folder, dirs_exist_ok=True)
    assert {"train", "dev"} <= mill.build(text).corpus.splits.keys()
