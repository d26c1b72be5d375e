import json
import struct

import duckdb
import numpy as np
import pytest

from corpusmill import UsageError
from corpusmill.export import export
from corpusmill.history.gc import collect
from corpusmill.history.verify import faults
from corpusmill.write.tokens.tokenizer import Tokenizer
from letters import TOKENIZE, spelt, with_tokenizer
from mill import SAMPLES, needs_samples, run

TEMPLATE = "{% for m in messages %}<|turn|>{{ m.role }}:{{ m.content }}<|endoftext|>;{% endfor %}"


def test_documents_get_their_tokens_and_the_corpus_its_tokenizer(mill):
    texts = ["a", "says <|endoftext|> as text", "a", ""]
    with_tokenizer(mill).write("a.jsonl", [{"text": text} for text in texts])
    built = mill.build(TOKENIZE)
    found = duckdb.execute("SELECT text, input_ids FROM read_parquet(?)", [built.corpus.files()])
    assert found.fetchall() == [(text, list(text.encode())) for text in texts[:2]]
    assert built.manifest.splits["train"].tokens == 27
    collect(built.corpus.store, 1, None, True)
    assert built.corpus.tokenizer_json() == (mill.folder / "tokenizer.json").read_text()
    assert not faults(built.corpus.store, built.manifest)


def test_a_src_column_without_tgt_does_not_make_documents_dialogues(mill):
    with_tokenizer(mill).write("a.jsonl", [{"text": "ab", "src": "wiki"}])
    assert mill.build(TOKENIZE).column("input_ids") == [[97, 98]]


def test_only_rows_that_survive_and_have_changed_are_tokenized(mill, small_parts, monkeypatch):
    seen, real = [], Tokenizer.encode
    monkeypatch.setattr(
        Tokenizer, "encode", lambda self, texts: seen.extend(texts) or real(self, texts)
    )
    with_tokenizer(mill).write("a.txt", "a" * 3000)
    mill.build(TOKENIZE)
    mill.write("b.txt", "b\n" * 1500)
    mill.build(TOKENIZE)
    assert seen == ["a" * 3000, "b"]
    path = mill.folder / "tokenizer.json"
    path.write_text(path.read_text().replace('"a": 97, "b": 98', '"a": 98, "b": 97'))
    assert mill.build(TOKENIZE).column("input_ids")[1] == [97]


@pytest.mark.parametrize(
    "row",
    [
        {"src": ["q", "<|turn|>"], "tgt": ["aa", "b"]},
        {"instruction": "<|turn|>", "output": "b", "history": [["q", "aa"]]},
        {
            "conversations": [
                {"from": f, "value": v}
                for f, v in zip(["human", "gpt"] * 2, ["q", "aa", "<|turn|>", "b"], strict=True)
            ]
        },
        {"src": ["q", "aa", "<|turn|>"], "tgt": "b"},
    ],
)
def test_the_mask_covers_every_answer_and_no_prompt(mill, row):
    with_tokenizer(mill).write("a.jsonl", [row])
    for recipe, text, learnt in (
        ("", "q\naa$<|turn|>\nb$", "__aa$_________b$"),
        (TOKENIZE, "q\naa$<|turn|>\nb$", "__aa$_________b$"),
        (
            f"{TOKENIZE}chat_template = '{TEMPLATE}'",
            "^user:q$;^assistant:aa$;^user:<|turn|>$;^assistant:b$;",
            "_" * 20 + "aa$" + "_" * 28 + "b$_",
        ),
    ):
        corpus = mill.build(recipe).corpus
        (batch,) = corpus.stream(batch_size=1, seq_len=60, pad=True, as_bytes=not recipe)
        assert spelt(batch["input_ids"][0]) == text.ljust(60, "$")
        assert spelt(batch["input_ids"][0], batch["loss_mask"][0]) == learnt.ljust(60, "_")


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (f"{TOKENIZE}eos = '</s>'", "has no token '</s>'"),
        (f"{TOKENIZE}column = 'body'", "no string column `body`"),
        (f"{TOKENIZE}chat_template = '{{% if'", "not valid Jinja"),
        (f"{TOKENIZE}chat_template = '{{{{ 1 }}}}'", "does not write the assistant's answers"),
        ("[tokenize]\ntokenizer = 'none.json'", "has no tokenizer.json"),
    ],
)
def test_a_wrong_tokenizer_is_explained(mill, recipe, message):
    with_tokenizer(mill).write("a.jsonl", [{"src": "q", "tgt": "a"}])
    assert message in mill.refusal(recipe, UsageError)


def test_mmap_has_a_sequence_and_an_end_for_each_document(mill):
    with_tokenizer(mill).write("a.txt", "ab\nc\n")
    mill.build(TOKENIZE)
    (out := mill.folder / "out").mkdir()
    (out / "train.lsm").write_bytes(b"stale")
    assert run("export", mill.store / "corpus", "--format", "mmap", "--out", out).returncode == 0
    assert sorted(path.name for path in out.iterdir()) == ["train.bin", "train.idx"]
    assert spelt(np.fromfile(out / "train.bin", "<u2")) == "ab$c$"
    index = struct.unpack("<9sQBQQ2i2q3q", (out / "train.idx").read_bytes())
    assert index == (b"MMIDIDX\0\0", 1, 8, 2, 3, 3, 2, 0, 6, 0, 1, 2)


@needs_samples
@pytest.mark.parametrize(("name", "kind"), [("u16", "uint16"), ("i32", "int32")])
def test_mmap_equals_what_paddlenlp_writes(mill, name, kind):
    mill.write("a.jsonl", [{"input_ids": [[1, 2, 3], [4, 5]]}, {"input_ids": [[65000]]}])
    corpus = mill.build(f'[schema]\ninput_ids = "list<list<{kind}>>"').corpus
    for path in export(corpus, "mmap", mill.folder / "out"):
        assert (
            path.read_bytes()
            == (SAMPLES / f"paddlenlp/mmap_generated/{name}{path.suffix}").read_bytes()
        )


def test_jsonl_gives_back_each_split(mill):
    rows = {
        "train": [{"src": "一", "tgt": "b"}, {"src": "c", "tgt": "", "system": "s"}],
        "quant": [{"src": "d", "tgt": "e"}],
    }
    for split, content in rows.items():
        mill.write(f"{split}.json", content)
    paths = export(mill.build().corpus, "jsonl", mill.folder / "out")
    assert {p.stem: list(map(json.loads, p.read_bytes().splitlines())) for p in paths} == rows


def test_knovers_tsv_cannot_crash_its_reader_and_keeps_its_roles(mill, caplog):
    mill.write(
        "a.jsonl",
        [{"src": ["a\tb", "c\r\n[SEP]d"], "tgt": ["e\x01", "f"]}, {"src": [""], "tgt": [""]}],
    )
    (path,) = export(mill.build().corpus, "knover", mill.folder / "out")
    assert path.read_text() == "src\ttgt\na b [SEP] e  [SEP] c  d\tf\n\t\n"
    assert "In 1 rows of train" in caplog.text
    original = mill.write(
        "own/a.tsv", "src\ttgt\tknowledge\na\x011 [SEP] b\x010\tc\x012\tk [SEP] l\n"
    )
    own = mill.build('[[source]]\npath = "data/own"\nformat = "knover"', name="own").corpus
    assert next(export(own, "knover", mill.folder / "out")).read_bytes() == original.read_bytes()
