import json
import struct

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from corpusmill import UsageError
from corpusmill.export import export
from corpusmill.history.gc import collect
from corpusmill.history.verify import faults
from corpusmill.write.tokens.tokenizer import Tokenizer
from letters import END, TOKENIZE, TURN, with_tokenizer
from mill import KEEP_ALL, SAMPLES, Mill, needs_samples, quick, run

TEMPLATE = "{% for m in messages %}<|turn|>{{ m.role }}:{{ m.content }}<|endoftext|>;{% endfor %}"


def spelt(ids, mask=None):
    """With $ for an end, and ^ for a turn. What the mask leaves out becomes _."""
    letters = [{END: "$", 255: "$", TURN: "^"}.get(n) or chr(n) for n in map(int, ids)]
    return "".join(
        letters if mask is None else (c if m else "_" for c, m in zip(letters, mask, strict=True))
    )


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
        (batch,) = mill.build(recipe).corpus.stream(batch_size=1, seq_len=60, pad=True)
        assert spelt(batch["input_ids"][0]) == text.ljust(60, "$")
        assert spelt(batch["input_ids"][0], batch["loss_mask"][0]) == learnt.ljust(60, "_")


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (f"{TOKENIZE}eos = '</s>'", "has no token '</s>'"),
        (f"{TOKENIZE}column = 'body'", "no string column `body`"),
        (f"{TOKENIZE}chat_template = '{{% if'", "not valid Jinja"),
        ("[tokenize]\ntokenizer = 'none.json'", "has no tokenizer.json"),
    ],
)
def test_a_wrong_tokenizer_is_explained(mill, recipe, message):
    with_tokenizer(mill).write("a.txt", "one")
    assert message in mill.refusal(recipe, UsageError)


@pytest.fixture(scope="module", params=["", TOKENIZE], ids=["bytes", "tokens"])
def packed(request, tmp_path_factory):
    mill = with_tokenizer(Mill(tmp_path_factory.mktemp("packed")))
    texts = [f"{n}" + "x" * (n * 7 % 90) for n in range(300)]
    mill.write("a.txt", "\n".join(texts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("corpusmill.write.parquet.ROW_GROUP_BYTES", 8000)
        return mill.build(request.param + KEEP_ALL).corpus, texts


@quick
@given(st.integers(1, 300))
def test_blocks_hold_every_token_with_ends_and_boundaries(packed, seq_len):
    corpus, texts = packed
    stream = corpus.stream(batch_size=64, seq_len=seq_len, shuffle=False)
    batches = list(stream)
    ids, positions, mask = (np.concatenate([b[name] for b in batches]) for name in batches[0])
    assert (len(batches), ids.dtype, ids.shape[1]) == (len(stream), np.int32, seq_len)
    assert spelt(ids[mask]) == "".join(f"{text}$" for text in texts)
    assert (~mask).any(axis=1).sum() <= len(corpus.manifest.splits["train"].shards[0].row_groups)
    after_end = np.isin(ids[:, :-1], (END, 255))
    expected = np.where(after_end, 0, positions[:, :-1] + 1)
    assert not positions[:, 0].any()
    assert (positions[:, 1:] == expected)[mask[:, 1:]].all()


def test_a_padded_row_that_is_cut_off_is_reported(packed):
    with pytest.warns(UserWarning, match="are cut off"):
        batch = next(iter(packed[0].stream(batch_size=2, seq_len=4, pad=True, shuffle=False)))
    assert list(map(spelt, batch["input_ids"])) == ["0$$$", "1xxx"]


def test_blocks_are_elastic_and_resume_exactly(packed):
    def steps(world_size, state=None):
        streams = [
            packed[0].stream(
                global_batch_size=30,
                seq_len=32,
                epochs=2,
                drop_last=True,
                rank=r,
                world_size=world_size,
            )
            for r in range(world_size)
        ]
        for stream in streams if state else ():
            stream.load_state_dict(state)
        return [
            sorted(spelt(row) for b in step for row in b["input_ids"])
            for step in zip(*streams, strict=True)
        ]

    stream = packed[0].stream(batch_size=30, seq_len=32)
    stream.skip(7)
    assert steps(4, stream.state_dict()) == steps(1)[7:]
    with pytest.raises(UsageError, match=r"blocks of 32, and this stream reads .* blocks of 16"):
        packed[0].stream(batch_size=30, seq_len=16).load_state_dict(stream.state_dict())
    mixed = corpusmill.mix({packed[0].stream(batch_size=4, seq_len=8, seed=n): 1 for n in (0, 1)})
    assert next(iter(mixed))["input_ids"].shape == (4, 8)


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
